//! Reads and writes at positions that differ from lane to lane.
//!
//! A lane that has already failed carries on with rubbish, so every index is clamped.

use super::{Context, Instruction, for_each_job};
use crate::memory::{Named, Steps, numbers};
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
            let at = index.at(row).get().0[0] as usize;
            out.at(row).set(source.at(at.min(from - 1)).get());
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
            let (index, values) = (index.get(s, row), values.get(s, row));
            let old = numbers(s, targets);
            // Always writing something avoids a branch that masks would make unpredictable.
            let inside = index.simd_ge(0.0) & index.simd_lt(to as f64);
            let new = choose(inside, if add { old + values } else { values }, old);
            targets.iter().zip(new.to_bits().to_array()).for_each(|(target, new)| target.set(new));
        });
        Named::new(s, out, steps).each(index, write);
    })
}
