//! Reads and writes at positions that differ from lane to lane.
//!
//! A lane that has already failed carries on with rubbish, so every index is clamped.

use super::{Context, Instruction, for_each_job};
use crate::memory::{Steps, numbers, words};
use crate::random::shuffle_step;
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
            return source.gather(s, (index, steps), out);
        }
        for row in 0..job.len {
            let at = index.at(row).get().0[0] as usize;
            out.at(row).set(source.at(at.min(from - 1)).get());
        }
    })
}

/// The terms are added in the order of a fold.
pub fn gather_sum<S: Simd>(s: S, instruction: &Instruction, context: &Context, from: usize) {
    let steps = &mut Steps::default();
    for_each_job!(s, instruction, context, |_, job| {
        let mut totals = [splat(s, 0.0); 4];
        let add = inlined!(|_, named: [&Cell<u64>; LANES]| {
            let [next, b, c, d] = totals;
            totals = [b, c, d, next + numbers(s, named)];
        });
        job.part(1, 0, from).each_named(s, (job.strip(2), steps), add);
        // The totals have turned once for each term, and must pair as they did at the start.
        let [a, b, c, d] = totals;
        job.part(0, 0, 1)
            .set(0, if job.len % 2 == 0 { (a + b) + (c + d) } else { (b + c) + (d + a) });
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
        out.each_named(s, (index, steps), write);
    })
}

pub fn shuffle<S: Simd>(s: S, instruction: &Instruction, context: &Context, of_values: bool) {
    let steps = &mut Steps::default();
    for_each_job!(s, instruction, context, |_, job| {
        let (out, picks) = (job.strip(0), job.strip(1));
        let values = job.strip(if of_values { 2 } else { 1 });
        let step = inlined!(|row: usize, picked: [&Cell<u64>; LANES]| {
            let (end, value) = (words(out.at(row)), words(values.at(row)));
            for (which, picked) in picked.into_iter().enumerate() {
                let new = if of_values { value[which].get() } else { (row as f64).to_bits() };
                shuffle_step(&end[which], picked, new);
            }
        });
        out.each_named(s, (picks, steps), step);
    })
}
