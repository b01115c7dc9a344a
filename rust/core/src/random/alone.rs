//! One replication's draws, for functions that run as Python.

use super::{Backlog, Bits, Key, Law, MAX_PARAMETERS, MAX_WORDS, Sampler, Source, WithSampler};
use crate::simd::*;
use crate::{Result, require};
use std::cell::Cell;

/// One replication's draw, as the engine would make it. The lanes hold consecutive elements.
///
/// A parameter has one value, or one for each element.
pub fn draw_one(
    isa: Isa,
    law: Law,
    key: Key,
    replication: u64,
    parameters: &[&[f64]],
    out: &mut [f64],
) -> Result<()> {
    require!(
        parameters.len() == law.parameters()
            && parameters.iter().all(|values| values.len() == 1 || values.len() == out.len()),
        "{law:?} needs {} parameters, each of length 1 or {}",
        law.parameters(),
        out.len()
    );
    if !out.is_empty() {
        law.check(parameters)?;
    }
    dispatch!(isa, s => law.apply(OneDraw { s, key, replication, parameters, out }));
    Ok(())
}

struct OneDraw<'a, S> {
    s: S,
    key: Key,
    replication: u64,
    parameters: &'a [&'a [f64]],
    out: &'a mut [f64],
}

impl<S: Simd> WithSampler<S> for OneDraw<'_, S> {
    fn call<D: Sampler<S>>(self) {
        let Self { s, key, replication, parameters, out } = self;
        let varying = parameters.iter().any(|values| values.len() > 1);
        let out = Cell::from_mut(out).as_slice_of_cells();
        let parameter =
            |slot: usize, at: usize| parameters[slot][at.min(parameters[slot].len() - 1)];
        vectorized!(s, {
            let (mut sampler, mut backlog) = (None, Backlog::<S, D>::new(s));
            let mut words = [WordRow::default(); MAX_WORDS];
            let mut source = Source::chunks(s, key, replication, 0, D::WORDS);
            for (group, out) in out.chunks(LANES).enumerate() {
                let first = group * LANES;
                if varying || first == 0 {
                    let mut values = [splat(s, 0.0); MAX_PARAMETERS];
                    for (slot, values) in values[..D::PARAMETERS].iter_mut().enumerate() {
                        *values = by_lane(s, |lane| parameter(slot, first + lane));
                    }
                    sampler = Some(D::new(values));
                }
                // Spare lanes go on reading the stream, which ends here anyway.
                source.each_word(
                    LANES * D::WORDS,
                    D::HALVES,
                    inlined!(|place: usize, word: Words<S>| {
                        words[place % D::WORDS].0[place / D::WORDS] = word[0];
                    }),
                );
                let Some(sampler) = &sampler else { continue };
                let mut bits = Bits::new(s, &words[..D::WORDS], false);
                let drawn = sampler.sample(&mut bits).to_array();
                out.iter().zip(drawn).for_each(|(target, value)| target.set(value));
                for lane in lanes_of(!bits.settled.to_bitmask() as u8) {
                    if let Some(target) = out.get(lane) {
                        backlog.push(target, (&words, lane), |slot| parameter(slot, first + lane));
                    }
                }
            }
            backlog.finish();
        })
    }
}
