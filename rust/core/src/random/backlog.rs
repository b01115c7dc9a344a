//! The variates that a hurried attempt left unsettled.
//!
//! They wait until they fill a vector, so the rare work of a sampler runs with every lane busy. A
//! rejected candidate stays, with its words hashed for the next attempt.

use super::stream::{Hash, rehash};
use super::{Bits, MAX_PARAMETERS, MAX_WORDS, Sampler};
use crate::simd::*;
use std::cell::Cell;

/// Every sampler accepts over a third of its attempts, so only senseless parameters get this far.
const ATTEMPTS: u8 = 200;

pub struct Backlog<'a, S: Simd, D> {
    s: S,
    words: [WordRow; MAX_WORDS],
    parameters: [Row; MAX_PARAMETERS],
    /// For the parameters above, unless they have changed.
    sampler: Option<D>,
    targets: [Option<&'a Cell<f64>>; LANES],
    attempts: [u8; LANES],
    /// A bit for each lane that holds a variate.
    busy: u8,
}

impl<'a, S: Simd, D: Sampler<S>> Backlog<'a, S, D> {
    #[inline(always)]
    pub fn new(s: S) -> Self {
        Self {
            s,
            words: Default::default(),
            parameters: [Row::default(); MAX_PARAMETERS],
            sampler: None,
            targets: [None; LANES],
            attempts: [0; LANES],
            busy: 0,
        }
    }

    /// Takes on one lane of an attempt. The target is written by the end of [`Self::finish`].
    #[inline(always)]
    pub fn push(
        &mut self,
        target: &'a Cell<f64>,
        (words, lane): (&[WordRow], usize),
        parameter: impl Fn(usize) -> f64,
    ) {
        let free = self.busy.trailing_ones() as usize % LANES;
        for (held, given) in self.words.iter_mut().zip(&words[..D::WORDS]) {
            held.0[free] = given.0[lane];
        }
        for slot in 0..D::PARAMETERS {
            let held = &mut self.parameters[slot].0[free];
            if std::mem::replace(held, parameter(slot)).to_bits() != held.to_bits() {
                self.sampler = None;
            }
        }
        (self.targets[free], self.attempts[free]) = (Some(target), 0);
        self.busy |= 1 << free;
        while self.busy == u8::MAX {
            self.attempt();
        }
    }

    #[inline(always)]
    pub fn finish(&mut self) {
        while self.busy != 0 {
            self.attempt();
        }
    }

    #[inline(never)]
    fn attempt(&mut self) {
        let s = self.s;
        vectorized!(s, {
            let sampler = match self.sampler {
                Some(ref sampler) => sampler,
                None => {
                    let [a, b, c] = self.parameters;
                    self.sampler.insert(D::new([a.load(s), b.load(s), c.load(s)]))
                }
            };
            let mut bits = Bits::new(s, &self.words[..D::WORDS], true);
            let values = sampler.sample(&mut bits);
            let values = choose(bits.settled, values, f64::NAN).to_array();
            let rejected = self.busy & !(bits.settled.to_bitmask() as u8);
            for lane in lanes_of(self.busy) {
                self.targets[lane].inspect(|target| target.set(values[lane]));
            }
            self.busy = rejected;
            if rejected == 0 {
                return;
            }
            for lane in 0..LANES {
                self.attempts[lane] = self.attempts[lane].wrapping_add(1);
                self.busy &= !(u8::from(self.attempts[lane] == ATTEMPTS) << lane);
            }
            for words in &mut self.words[..D::WORDS] {
                *words = rehash(words.load(s), Hash::Retry).into();
            }
        })
    }
}
