//! Uniform whole numbers by Lemire's (2019) method, from a fraction of 52 bits.
//!
//! The first 32 bits are half of a word, and nearly always decide. The others are a hash of the word.

use super::bits::in_octave;
use super::discrete::{MAX_COUNT, between};
use super::stream::{Hash, rehash};
use super::{Bits, MAX_PARAMETERS, Sampler, Source};
use crate::simd::*;

const HALF: u64 = u32::MAX as u64;
/// Beyond this range, 32 bits too often leave the number open.
const NARROW: f64 = (1 << 26) as f64;
/// A product that must be rejected has a low half under this.
const BIASED: u32 = 1 << 6;

/// The range times the fraction's first 32 bits. The number is in its high half, if [`is_decided`].
#[inline(always)]
fn product<S: Simd>(words: Words<S>, range: Words<S>) -> Words<S> {
    (words & HALF) * (range & HALF)
}

/// The fraction's other bits would add less than the range to the product.
#[inline(always)]
fn is_decided<S: Simd>(product: Words<S>, range: Words<S>) -> Mask<S> {
    let most = signed_bits((product + range) & HALF);
    most.simd_gt(signed_bits(range + u64::from(BIASED)))
}

/// Gives `take` a source's next `count` variates, each under the range that `ranges` gives for it.
/// Says whether they were all decided, without which they mean nothing. No range is over `most`.
#[inline(always)]
pub fn hurried_positions<S: Simd>(
    s: S,
    source: &mut Source<S>,
    (count, most): (usize, usize),
    mut ranges: impl FnMut() -> Words<S>,
    mut take: impl FnMut(usize, Halves<S>),
) -> bool {
    let mut worst = Halves::splat(s, 0);
    let draw = inlined!(|place, words: Words<S>| {
        let (low, high) = halves(product(words, ranges()));
        worst = worst.max(low - BIASED);
        take(place, high);
    });
    source.each_word(count, true, draw);
    most as f64 <= NARROW && worst.simd_lt(!(most as u32 + BIASED)).all_true()
}

/// From `low` up to but not including `high`.
#[derive(Clone, Copy)]
pub struct Integers<S: Simd> {
    low: Floats<S>,
    range: Floats<S>,
    is_narrow: bool,
}

impl<S: Simd> Sampler<S> for Integers<S> {
    const PARAMETERS: usize = 2;
    const WORDS: usize = 1;
    const HALVES: bool = true;

    #[inline(always)]
    fn new([low, high, _]: [Floats<S>; MAX_PARAMETERS]) -> Self {
        let range = high - low;
        Self { low, range, is_narrow: between(range, 1.0, NARROW).all_true() }
    }

    #[inline(always)]
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S> {
        let (words, range) = (bits.word().load(bits.s), self.range);
        if self.is_narrow && !bits.careful {
            let range = (range + ROUNDER).to_bits() & HALF;
            let product = product(words, range);
            bits.require(is_decided(product, range));
            return Floats::from_bits(product >> 32 | ROUNDER.to_bits()) - ROUNDER + self.low;
        }
        let range = choose(between(range, 1.0, MAX_COUNT), range.round_ties_even(), f64::NAN);
        let u = in_octave(words << 32 | rehash(words, Hash::Spare) >> 32, 1.0) - 1.0;
        let mut whole = (u * range).floor();
        // A fused multiply-add gives the product's low bits.
        let mut fair = !fma(u, range, -whole).simd_lt(range * (1.0 / MAX_COUNT));
        if bits.careful {
            whole = patched(whole, fair, move |lane| exactly(u[lane], range[lane]));
            fair = !whole.simd_lt(0.0);
        }
        bits.require(fair);
        whole + self.low
    }
}

/// The whole part of `u * range`, or −1 for the few `u` that would bias it.
fn exactly(u: f64, range: f64) -> f64 {
    let (product, words) = ((u * MAX_COUNT) as u128 * range as u128, MAX_COUNT as u128);
    if product % words < words % range as u128 { -1.0 } else { (product / words) as f64 }
}
