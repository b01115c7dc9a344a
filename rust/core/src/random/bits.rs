//! The few words of a stream that make one variate.

use super::stream::{GOLDEN, Stream, mix_lanes};
use crate::simd::*;

/// The most words that one attempt of a rejection sampler takes.
const ATTEMPT_WORDS: usize = 2;

pub struct Bits<'a, S: Simd> {
    words: &'a [Words<S>],
    used: usize,
}

/// The top 52 bits of each word as a number in [1, 2).
#[inline(always)]
pub(super) fn from_one_to_two<S: Simd>(words: Words<S>) -> Floats<S> {
    Floats::from_bits(words >> 12 | 1f64.to_bits())
}

#[inline(always)]
fn open_uniform<S: Simd>(words: Words<S>) -> Floats<S> {
    from_one_to_two(words) - (1.0 - f64::EPSILON / 2.0)
}

#[cold]
#[inline(never)]
fn cold<T>(work: impl FnOnce() -> T) -> T {
    work()
}

impl<'a, S: Simd> Bits<'a, S> {
    #[inline(always)]
    pub fn new(words: &'a [Words<S>]) -> Self {
        Self { words, used: 0 }
    }

    #[inline(always)]
    pub fn word(&mut self) -> &'a Words<S> {
        self.used += 1;
        &self.words[self.used - 1]
    }

    /// Uniform on [0, 1), with 52 random bits.
    #[inline(always)]
    pub fn uniform(&mut self) -> Floats<S> {
        from_one_to_two(*self.word()) - 1.0
    }

    /// Uniform on (0, 1), symmetric about ½.
    #[inline(always)]
    pub fn open_uniform(&mut self) -> Floats<S> {
        open_uniform(*self.word())
    }

    /// A hash of the last two words, for a uniform on (0, 1) that only some parameters need.
    #[inline(always)]
    pub fn spare_uniform(&self) -> Floats<S> {
        open_uniform(mix_lanes(
            mix_lanes(self.words[self.used - 2] + GOLDEN) ^ self.words[self.used - 1],
        ))
    }

    /// Takes `attempt` once from these words, then from a side stream until every lane accepts.
    #[inline(always)]
    pub fn until_accepted(
        &mut self,
        attempt: impl Fn(&mut Bits<S>) -> (Floats<S>, Mask<S>),
    ) -> Floats<S> {
        let (value, accepted) = attempt(self);
        if accepted.all_true() {
            return value;
        }
        // Out of line, so that the loop around this keeps its values in registers.
        let (seed, s) = (self.words[self.used - 1], value.simd);
        cold(move || vectorized!(s, retry(seed, value, accepted, attempt)))
    }

    /// Replaces the lanes of `value` that are not `done` by accepted attempts on a side stream,
    /// which the last word seeds.
    #[inline(always)]
    pub fn retry(
        &self,
        value: Floats<S>,
        done: Mask<S>,
        attempt: impl Fn(&mut Bits<S>) -> (Floats<S>, Mask<S>),
    ) -> Floats<S> {
        retry(self.words[self.used - 1], value, done, attempt)
    }
}

#[inline(always)]
fn retry<S: Simd>(
    seed: Words<S>,
    mut value: Floats<S>,
    mut done: Mask<S>,
    attempt: impl Fn(&mut Bits<S>) -> (Floats<S>, Mask<S>),
) -> Floats<S> {
    // Every sampler accepts over a third of its attempts, so only NaN parameters get this far.
    const ATTEMPTS: usize = 200;
    let mut side = Stream::seeded(seed);
    for _ in 0..ATTEMPTS {
        let words: [_; ATTEMPT_WORDS] = [side.word(), side.word()];
        let (candidate, accepted) = attempt(&mut Bits::new(&words));
        value = done.select(value, candidate);
        done |= accepted;
        if done.all_true() {
            return value;
        }
    }
    choose(done, value, f64::NAN)
}
