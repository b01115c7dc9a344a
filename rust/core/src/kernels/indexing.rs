//! Reads and writes at positions that differ from lane to lane.
//!
//! A lane that has already failed carries on with rubbish, so every index is clamped.

use super::{Context, Instruction, for_each_job};
use crate::memory::{Named, Steps, lane, numbers, words};
use crate::simd::*;
use std::cell::Cell;

pub fn gather<S: Simd>(
    s: S,
    instruction: &Instruction,
    context: &Context,
    from: usize,
    uniform: bool,
) {
    let steps = &mut Steps::default();
    for_each_job!(s, instruction, context, |_, job| {
        let (out, source, index) = (job.strip(0), job.part(1, 0, from), job.strip(2));
        if !uniform {
            return Named::new(s, source, steps).gather(index, out);
        }
        for row in 0..job.len {
            let at = (lane(index.at(row), 0).get() + ROUNDER).to_bits() as u32 as usize;
            out.set(row, source.get(s, at.min(from - 1)));
        }
    })
}

pub fn scatter<S: Simd>(s: S, instruction: &Instruction, context: &Context, to: usize, add: bool) {
    let steps = &mut Steps::default();
    for_each_job!(s, instruction, context, |_, job| {
        let (out, base) = (job.part(0, 0, to), job.part(1, 0, to));
        let (index, values) = (job.strip(2), job.strip(3));
        for row in 0..to {
            out.at(row).set(base.at(row).get());
        }
        let write = inlined!(|row: usize, targets: [&Cell<u64>; LANES]| {
            let (index, given) = (index.get(s, row), values.at(row));
            let inside = index.simd_ge(0.0) & index.simd_lt(to as f64);
            if !add && inside.all_true() {
                return targets
                    .iter()
                    .zip(words(given))
                    .for_each(|(target, new)| target.set(new.get()));
            }
            // Always writing something avoids a branch for each lane, which masks make unpredictable.
            let (old, values) = (numbers(s, targets), given.get().load(s));
            let new = choose(inside, if add { old + values } else { values }, old);
            targets.iter().zip(new.to_bits().to_array()).for_each(|(target, new)| target.set(new));
        });
        Named::new(s, out, steps).each(index, write);
    })
}
