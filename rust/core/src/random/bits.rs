//! The few words of a stream that make one attempt at a variate.

use super::stream::{Hash, rehash};
use crate::simd::*;

pub struct Bits<'a, S: Simd> {
    pub s: S,
    words: &'a [WordRow],
    used: usize,
    /// A hurried attempt skips the work that few lanes need, and leaves those lanes unsettled. In a
    /// careful one, an unsettled lane is a rejected candidate. Where both settle, they agree.
    pub careful: bool,
    pub settled: Mask<S>,
}

/// The top 52 bits of each word as a number from `power` up to twice that. `power` is a power of two.
#[inline(always)]
pub(super) fn in_octave<S: Simd>(words: Words<S>, power: f64) -> Floats<S> {
    Floats::from_bits(words >> 12 | power.to_bits())
}

#[inline(always)]
fn open_uniform<S: Simd>(words: Words<S>) -> Floats<S> {
    in_octave(words, 1.0) - (1.0 - f64::EPSILON / 2.0)
}

impl<'a, S: Simd> Bits<'a, S> {
    #[inline(always)]
    pub fn new(s: S, words: &'a [WordRow], careful: bool) -> Self {
        Self { s, words, used: 0, careful, settled: Mask::splat(s, true) }
    }

    /// Leaves the other lanes unsettled.
    #[inline(always)]
    pub fn require(&mut self, holds: Mask<S>) {
        self.settled &= holds;
    }

    #[inline(always)]
    pub fn word(&mut self) -> &'a WordRow {
        self.used += 1;
        &self.words[self.used - 1]
    }

    /// Uniform on [0, 1), with 52 random bits.
    #[inline(always)]
    pub fn uniform(&mut self) -> Floats<S> {
        in_octave(self.word().load(self.s), 1.0) - 1.0
    }

    /// Uniform on (0, 1), symmetric about ½.
    #[inline(always)]
    pub fn open_uniform(&mut self) -> Floats<S> {
        open_uniform(self.word().load(self.s))
    }

    /// A hash of the last word, for a uniform on (0, 1) that only some parameters need.
    #[inline(always)]
    pub fn spare_uniform(&self) -> Floats<S> {
        open_uniform(rehash(self.words[self.used - 1].load(self.s), Hash::Spare))
    }
}
