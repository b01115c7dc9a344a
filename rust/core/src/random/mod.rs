//! Keyed random streams and the samplers that read them.
//!
//! Every variate takes a fixed number of words from its stream, and a rejected candidate is
//! retried on a side stream. So element `i` of a draw depends on neither the draw's length nor the
//! neighbouring lanes.

mod bits;
mod continuous;
mod discrete;
mod gamma;
mod law;
mod stream;
mod ziggurat;

pub use bits::Bits;
pub use law::{Law, MAX_PARAMETERS};
pub use stream::{CHUNK, Key, Stream};

use crate::memory::Strip;
use crate::simd::*;
use crate::{Result, require};

/// Changes whenever a seed would give other draws.
pub const STREAM_VERSION: u32 = 1;

/// A distribution, ready to draw from: its parameters and whatever follows from them.
///
/// Invalid parameters give NaN, and never an endless loop.
pub trait Sampler<S: Simd>: Copy {
    const PARAMETERS: usize;
    /// The words that each variate takes.
    const WORDS: usize;
    /// Whether to make a batch of words before using any. That costs a trip through memory, and
    /// pays unless the variate is very simple: the stream's state need not stay in registers.
    const STAGED: bool = true;
    fn new(parameters: [Floats<S>; MAX_PARAMETERS]) -> Self;
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S>;
}

/// Work that is written once for any sampler; [`Law::apply`] supplies the sampler.
pub trait WithSampler<S: Simd> {
    fn call<D: Sampler<S>>(self);
}

/// The most words that a variate takes.
const MAX_WORDS: usize = 4;
const STAGE: usize = 48;

/// Room for a batch of words.
pub type Stage<S> = [Words<S>; STAGE];

/// Fills `len` rows from a stream. The parameters are read again for each row only if they vary.
#[inline(always)]
pub fn fill<S: Simd, D: Sampler<S>>(
    s: S,
    (stream, stage): (&mut Stream<S>, &mut Stage<S>),
    parameters: [Strip; MAX_PARAMETERS],
    varying: bool,
    out: Strip,
    len: usize,
) {
    let sampler_at = inlined!(|row: usize| {
        let mut values = [splat(s, 0.0); MAX_PARAMETERS];
        for slot in 0..D::PARAMETERS {
            values[slot] = parameters[slot].get(s, row);
        }
        D::new(values)
    });
    let fixed = sampler_at(0);
    let batch = if D::STAGED { STAGE / D::WORDS } else { len };
    for start in (0..len).step_by(batch) {
        let rows = batch.min(len - start);
        let out = out.split(start).1.split(rows).0;
        for word in &mut stage[..if D::STAGED { rows * D::WORDS } else { 0 }] {
            *word = stream.word();
        }
        let mut draw = inlined!(|row: usize, sampler: &D| {
            let fresh = [if D::STAGED { stage[0] } else { stream.word() }];
            let words = if D::STAGED { &stage[row * D::WORDS..][..D::WORDS] } else { &fresh };
            out.set(row, sampler.sample(&mut Bits::new(words)));
        });
        if varying {
            for row in 0..rows {
                draw(row, &sampler_at(start + row));
            }
        } else {
            for row in 0..rows {
                draw(row, &fixed);
            }
        }
    }
}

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
        vectorized!(s, {
            let mut sampler = None;
            let mut rows = [[0; LANES]; MAX_WORDS];
            for (chunk, out) in out.chunks_mut(CHUNK).enumerate() {
                let mut stream = Stream::consecutive(s, key, replication, chunk as u64);
                for (group, out) in out.chunks_mut(LANES).enumerate() {
                    let first = chunk * CHUNK + group * LANES;
                    if varying || first == 0 {
                        let mut values = [splat(s, 0.0); MAX_PARAMETERS];
                        for (values, given) in values.iter_mut().zip(parameters) {
                            let last = given.len() - 1;
                            *values =
                                by_lane(s, inlined!(|lane: usize| given[last.min(first + lane)]));
                        }
                        sampler = Some(D::new(values));
                    }
                    // Spare lanes go on reading the stream, which ends here anyway.
                    for lane in 0..LANES {
                        for row in &mut rows[..D::WORDS] {
                            row[lane] = stream.word()[0];
                        }
                    }
                    let mut words = [Words::splat(s, 0); MAX_WORDS];
                    for slot in 0..D::WORDS {
                        words[slot] = Words::simd_from(s, rows[slot]);
                    }
                    if let Some(sampler) = &sampler {
                        let drawn = sampler.sample(&mut Bits::new(&words[..D::WORDS])).to_array();
                        match out.first_chunk_mut() {
                            Some(whole) => *whole = drawn,
                            None => out.copy_from_slice(&drawn[..out.len()]),
                        }
                    }
                }
            }
        })
    }
}

/// One step of the inside-out Fisher-Yates shuffle: `new` takes a picked place, whose holder moves
/// to the end.
#[inline(always)]
pub fn shuffle_step<T: Copy>(end: &std::cell::Cell<T>, picked: &std::cell::Cell<T>, new: T) {
    end.set(picked.get());
    picked.set(new);
}
