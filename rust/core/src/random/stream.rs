//! One SFC64 generator for each (key, replication, chunk), eight to a vector.
//!
//! A function's key is a cryptographic hash of the seed, the scenario and the function. Each of the
//! generator's three state words then comes from its own word of the key through the SplitMix64
//! mixer, so two streams share a state only if 192 independent bits collide. On AVX2 this takes a
//! quarter of the instructions of Threefry-4x64, which decides the speed of small data sets.

use crate::simd::*;

/// A long draw takes a fresh stream after this many elements.
pub const CHUNK: usize = 1024;

/// Odd constants from the square roots of primes. They differ by word, so that no step in the
/// replication can cancel a step in the chunk.
const REPLICATION_STEPS: [u64; 3] = [0x6a09e667f3bcc909, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b];
const CHUNK_STEPS: [u64; 3] = [0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f];
pub(super) const GOLDEN: u64 = 0x9e3779b97f4a7c15;

/// The output function of SplitMix64 (Steele, Lea and Flood 2014), for a word or a vector.
macro_rules! mix {
    ($word:expr, $constant:expr) => {{
        let mut z = $word;
        z = (z ^ z >> 30) * $constant(0xbf58476d1ce4e5b9_u64);
        z = (z ^ z >> 27) * $constant(0x94d049bb133111eb_u64);
        z ^ z >> 31
    }};
}

#[inline(always)]
pub(super) fn mix_lanes<S: Simd>(words: Words<S>) -> Words<S> {
    mix!(words, std::convert::identity)
}

pub(super) fn mix(word: u64) -> u64 {
    mix!(std::num::Wrapping(word), std::num::Wrapping).0
}

/// Names a family of streams, one for each replication and chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub [u64; 3]);

impl Key {
    /// The key of a function's draw number `ordinal`.
    pub fn draw(self, ordinal: u64) -> Self {
        Self(self.0.map(|word| mix(word.wrapping_add(ordinal.wrapping_mul(GOLDEN)))))
    }
}

#[derive(Clone, Copy)]
pub struct Stream<S: Simd> {
    state: [Words<S>; 3],
    counter: Words<S>,
}

impl<S: Simd> Stream<S> {
    /// The streams of eight consecutive replications.
    #[inline(always)]
    pub fn consecutive(s: S, key: Key, first: u64, chunk: u64) -> Self {
        let word = inlined!(|i: usize| {
            let offset = first.wrapping_mul(REPLICATION_STEPS[i]);
            let offset = offset.wrapping_add(chunk.wrapping_mul(CHUNK_STEPS[i]));
            let lanes = Words::from_fn(s, |lane| (lane as u64).wrapping_mul(REPLICATION_STEPS[i]));
            lanes + offset.wrapping_add(key.0[i])
        });
        Self::mixed([word(0), word(1), word(2)])
    }

    #[inline(always)]
    fn mixed([a, b, c]: [Words<S>; 3]) -> Self {
        Self { state: [mix_lanes(a), mix_lanes(b), mix_lanes(c)], counter: Words::splat(a.simd, 1) }
    }

    /// A stream that a word of another one seeds.
    #[inline(always)]
    pub(super) fn seeded(word: Words<S>) -> Self {
        let [a, b, c] = CHUNK_STEPS;
        Self::mixed([word + a, word + b, word + c])
    }

    #[inline(always)]
    pub fn word(&mut self) -> Words<S> {
        let [a, b, c] = self.state;
        let word = a + b + self.counter;
        self.counter += 1;
        self.state = [b ^ b >> 11, c + (c << 3), (c << 24 | c >> 40) + word];
        word
    }

    /// The state as rows, to be carried from one tile to the next.
    #[inline(always)]
    pub fn save(&self) -> [Row; 4] {
        let [a, b, c] = self.state;
        let row = inlined!(|words: Words<S>| Row::from(Floats::from_bits(words)));
        [row(a), row(b), row(c), row(self.counter)]
    }

    #[inline(always)]
    pub fn restore(s: S, [a, b, c, counter]: [Row; 4]) -> Self {
        let words = inlined!(|row: Row| row.load(s).to_bits());
        Self { state: [words(a), words(b), words(c)], counter: words(counter) }
    }
}
