//! Resamples and shuffles: positions go straight from a stream to the reads that they steer.
//!
//! The positions are those that a draw of [`Integers`] with the same key would give.

use super::draw::{Span, carry};
use super::fold::in_turn;
use super::{Context, Instruction, for_each_job};
use crate::memory::{Batch, Named, Steps, Strip, numbers, shared, to_store, words};
use crate::random::{Backlog, Integers, Key, Source, Stage, fill, hurried_positions};
use crate::simd::*;
use fearless_simd::i32x16;

/// Picks from an array, with replacement.
#[derive(Clone, Copy)]
pub struct Resample {
    pub key: Key,
    /// The array's length.
    pub from: usize,
    /// Where each result is the sum of a run of picks, in the order of a fold: the run's length.
    pub terms: Option<usize>,
}

impl Resample {
    pub(super) fn run<S: Simd>(
        self,
        s: S,
        instruction: &Instruction,
        context: &Context,
        span: Span,
    ) {
        let steps = &mut Steps::default();
        for_each_job!(s, instruction, context, |group, job| {
            let source = span.source(s, self.key, context, (group, job), 1);
            let picker = &mut Picker { source, end: splat(s, self.from as f64), most: self.from };
            let (out, named) = (job.strip(0), &mut Named::new(s, job.part(1, 0, self.from), steps));
            if let Some(terms) = self.terms {
                for row in 0..job.len {
                    let mut totals = [splat(s, 0.0); 4];
                    for start in (0..terms).step_by(Steps::BATCH) {
                        picker.pick::<false>(named, start, terms);
                        add(s, named, &mut totals);
                    }
                    let [a, b, c, d] = totals;
                    out.set(row, (a + b) + (c + d));
                }
            } else {
                for start in (0..job.len).step_by(Steps::BATCH) {
                    picker.pick::<false>(named, start, job.len);
                    let out = out.slice(start, named.entries());
                    for entry in 0..out.rows() {
                        out.set(entry, to_store(s, named.at(entry)));
                    }
                }
            }
            carry(&picker.source, context, job);
        })
    }
}

/// A function of its own, so that the totals are sure of their registers.
#[inline(never)]
fn add<S: Simd>(s: S, named: &Named<S>, totals: &mut [Floats<S>; 4]) {
    vectorized!(s, {
        let mut own = *totals;
        in_turn(
            &mut own,
            named.entries(),
            inlined!(|total, entry| total + numbers(s, named.at(entry))),
        );
        *totals = own;
    })
}

/// Fisher and Yates's shuffle: each place in turn swaps with itself or a later one.
#[derive(Clone, Copy)]
pub struct Shuffle {
    pub key: Key,
    pub len: usize,
    /// How many places have their turn. Only a lone shuffle may stop early.
    pub settled: usize,
    /// Whether it shuffles its second argument, and not the positions.
    pub of_values: bool,
}

impl Shuffle {
    pub(super) fn run<S: Simd>(
        self,
        s: S,
        instruction: &Instruction,
        context: &Context,
        span: Span,
    ) {
        let (steps, Self { key, len, settled, of_values }) = (&mut Steps::default(), self);
        // Where few places are wanted, comparing their picks in pairs is quicker than moving values.
        let traces_back = settled <= Steps::BATCH && settled * settled <= 32 * settled + 10 * len;
        for_each_job!(s, instruction, context, |group, job| {
            let (source, count) =
                (span.source(s, key, context, (group, job), 1), job.part(1, 0, 1).get(s, 0));
            let end =
                choose(count.simd_ge(0.0) & count.simd_le(len as f64), count.floor(), len as f64);
            let picker = &mut Picker { source, end, most: len };
            for first in (0..job.len).step_by(len) {
                let out = job.strip(0).slice(first, len);
                let values = if of_values { job.part(2, 0, len) } else { out };
                if traces_back {
                    let named = &mut Named::new(s, values, steps);
                    picker.pick::<true>(named, 0, settled);
                    named.undo_swaps();
                    for row in 0..settled {
                        out.set(
                            row,
                            if of_values {
                                to_store(s, named.at(row))
                            } else {
                                named.position(row)
                            },
                        );
                    }
                    continue;
                }
                for row in 0..len {
                    out.set(row, if of_values { values.get(s, row) } else { splat(s, row as f64) });
                }
                let named = &mut Named::new(s, out, steps);
                for start in (0..settled).step_by(Steps::BATCH) {
                    picker.pick::<true>(named, start, settled);
                    let out = out.slice(start, named.entries());
                    for entry in 0..out.rows() {
                        let picked = named.at(entry);
                        let taken = to_store(s, picked);
                        for (own, picked) in words(out.at(entry)).iter().zip(picked) {
                            picked.set(own.get());
                        }
                        out.set(entry, taken);
                    }
                }
            }
            carry(&picker.source, context, job);
        })
    }
}

/// Draws positions under `end`, which is at most `most`.
struct Picker<S: Simd> {
    source: Source<S>,
    end: Floats<S>,
    most: usize,
}

impl<S: Simd> Picker<S> {
    /// Makes a batch for the places from `start`, of `places` in all. With `ONWARD`, no position is
    /// before its place, and one at or past the end is its place.
    #[inline(never)]
    fn pick<const ONWARD: bool>(&mut self, named: &mut Named<S>, start: usize, places: usize) {
        let (s, count) = (self.end.simd, Steps::BATCH.min(places - start));
        vectorized!(s, {
            let (mut ahead, first) = (self.source, if ONWARD { start as i32 } else { 0 });
            // Only the low half of each word counts.
            let mut left = (self.end + ROUNDER).bitcast::<i32x16<S>>() - first;
            let ranges = inlined!(|left: &mut i32x16<S>| {
                if !ONWARD {
                    return left.bitcast();
                }
                std::mem::replace(left, *left - 1).max(1).bitcast()
            });
            let hurry = inlined!(|batch: &mut Batch| {
                let take = inlined!(|place: usize, positions: Halves<S>| {
                    batch.push(if ONWARD { positions + (start + place) as u32 } else { positions })
                });
                hurried_positions(
                    s,
                    &mut ahead,
                    (count, self.most),
                    inlined!(|| ranges(&mut left)),
                    take,
                )
            });
            if named.refill(hurry) {
                self.source = ahead;
            } else {
                self.pick_carefully(named, count, ONWARD.then_some(start));
            }
        })
    }

    #[cold]
    #[inline(never)]
    fn pick_carefully(&mut self, named: &mut Named<S>, count: usize, onward_from: Option<usize>) {
        let s = self.end.simd;
        vectorized!(s, {
            let mut rows = [Row::default(); 3 * Steps::BATCH];
            let memory = shared(&mut rows);
            let [low, high, drawn] = [0, 1, 2].map(|first| Strip::new(memory, first, 3, count));
            for place in 0..count {
                let least = splat(s, onward_from.map_or(0, |start| start + place) as f64);
                low.set(place, least);
                high.set(place, self.end.max(least + 1.0));
            }
            let (stage, backlog) = (&mut Stage::default(), &mut Backlog::new(s));
            fill::<S, Integers<S>, true>(
                s,
                (&mut self.source, stage, backlog),
                [low, high, high],
                drawn,
            );
            backlog.finish();
            named.read(drawn);
        })
    }
}
