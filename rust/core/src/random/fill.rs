//! Draws for eight replications at once, a batch of rows at a time.

use super::{Backlog, Bits, MAX_PARAMETERS, Sampler, Source};
use crate::memory::{Strip, lane};
use crate::simd::*;

const STAGE: usize = 64;

/// Room for a batch.
pub struct Stage {
    /// Made ahead, the words need no registers while the sampler works.
    words: [WordRow; STAGE],
    /// Rows, each with a bit for every lane that a hurried attempt left unsettled.
    unsettled: [[u8; 2]; STAGE],
}

impl Default for Stage {
    fn default() -> Self {
        Self { words: [WordRow::default(); STAGE], unsettled: [[0; 2]; STAGE] }
    }
}

type Parameters<'a> = [Strip<'a>; MAX_PARAMETERS];

/// Fills the rows of `out` from a source, but for those lanes that it leaves to the backlog. The
/// parameters are read again for each row only if they are `VARYING`.
#[inline(always)]
pub fn fill<'a, S: Simd, D: Sampler<S>, const VARYING: bool>(
    s: S,
    (source, stage, backlog): (&mut Source<S>, &mut Stage, &mut Backlog<'a, S, D>),
    parameters: Parameters,
    out: Strip<'a>,
) {
    let sampler_at = inlined!(|row: usize| {
        let mut values = [splat(s, 0.0); MAX_PARAMETERS];
        for slot in 0..D::PARAMETERS {
            values[slot] = parameters[slot].get(s, row);
        }
        D::new(values)
    });
    let fixed = sampler_at(0);
    if D::DIRECT {
        let draw = inlined!(|row: usize, word: Words<S>| {
            let sampler = if VARYING { sampler_at(row) } else { fixed };
            out.set(row, sampler.sample(&mut Bits::new(s, &[word.into()], false)));
        });
        return source.each_word(out.rows(), D::HALVES, draw);
    }
    let mut start = 0;
    while start < out.rows() {
        let rows = (STAGE / D::WORDS).min(out.rows() - start);
        let batch = out.slice(start, rows);
        let words = &mut stage.words[..rows * D::WORDS];
        if D::HALVES {
            source.fill::<true>(words)
        } else {
            source.fill::<false>(words)
        };
        let sampler = inlined!(|row: usize| if VARYING { sampler_at(start + row) } else { fixed });
        let listed = hurry(s, stage, batch, sampler);
        if listed > 0 {
            hand_over(stage, listed, backlog, (parameters, out), start);
        }
        start += rows;
    }
}

/// Makes a hurried attempt at each row from the staged words. Returns how many it listed as unsettled.
#[inline(always)]
fn hurry<S: Simd, D: Sampler<S>>(
    s: S,
    Stage { words, unsettled }: &mut Stage,
    out: Strip,
    sampler_at: impl Fn(usize) -> D,
) -> usize {
    let mut listed = 0;
    for row in 0..out.rows() {
        let mut bits = Bits::new(s, &words[row * D::WORDS..][..D::WORDS], false);
        out.set(row, sampler_at(row).sample(&mut bits));
        if !bits.settled.all_true() {
            unsettled[listed % STAGE] = [row as u8, !bits.settled.to_bitmask() as u8];
            listed += 1;
        }
    }
    listed
}

/// Gives the backlog the unsettled lanes of the batch that began at `start`.
#[inline(never)]
fn hand_over<'a, S: Simd, D: Sampler<S>>(
    stage: &Stage,
    listed: usize,
    backlog: &mut Backlog<'a, S, D>,
    (parameters, out): (Parameters, Strip<'a>),
    start: usize,
) {
    for &[row, lanes] in &stage.unsettled[..listed] {
        let (words, row) = (&stage.words[usize::from(row) * D::WORDS..], start + usize::from(row));
        for which in lanes_of(lanes) {
            let parameter = |slot: usize| lane(parameters[slot].at(row), which).get();
            backlog.push(lane(out.at(row), which), (words, which), parameter);
        }
    }
}
