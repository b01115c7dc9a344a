//! Reads and writes at positions that differ from lane to lane.
//!
//! A lane that has already failed carries on with rubbish, so every index is clamped.

use super::{Context, Instruction, for_each_job};
use crate::memory::{Named, Steps, lane, words};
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

pub fn scatter<S: Simd, const ADD: bool>(
    s: S,
    instruction: &Instruction,
    context: &Context,
    to: usize,
) {
    let steps = &mut Steps::default();
    for_each_job!(s, instruction, context, |_, job| {
        let (out, base) = (job.part(0, 0, to), job.part(1, 0, to));
        let (index, values) = (job.strip(2), job.strip(3));
        for row in 0..to {
            out.at(row).set(base.at(row).get());
        }
        // An index out of range names the last row, so that row is worked out apart.
        let mut last = base.get(s, to - 1);
        let write = inlined!(|row: usize, targets: [&Cell<u64>; LANES]| {
            let given = values.get(s, row);
            let is_last = index.get(s, row).simd_eq((to - 1) as f64);
            last = choose(is_last, if ADD { last + given } else { given }, last);
            for (target, given) in targets.iter().zip(words(values.at(row))) {
                let sum = inlined!(|| f64::from_bits(target.get()) + f64::from_bits(given.get()));
                target.set(if ADD { sum().to_bits() } else { given.get() });
            }
        });
        Named::new(s, out, steps).each(index, write);
        out.set(to - 1, last);
    })
}
