//! Reads and writes at positions that differ from lane to lane.
//!
//! A lane that has already failed carries on with rubbish, so every index is clamped.

use super::{Context, Instruction, for_each_job};
use crate::random::shuffle_step;
use crate::simd::*;

/// Each lane's whole number, as an index. Anything negative becomes huge.
#[inline(always)]
fn indices<S: Simd>(values: Floats<S>) -> [u64; LANES] {
    ((values + ROUNDER).to_bits() - ROUNDER.to_bits()).to_array()
}

pub fn gather<S: Simd>(
    s: S,
    instruction: &Instruction,
    context: &Context,
    from: usize,
    uniform: bool,
) {
    for_each_job!(s, instruction, context, |_, job| {
        let (out, source, index) = (job.strip(0), job.part(1, 0, from), job.strip(2));
        if !uniform {
            return source.gather(s, index, out);
        }
        for row in 0..job.len {
            let at = indices(index.get(s, row))[0] as usize;
            out.at(row).set(source.at(at.min(from - 1)).get());
        }
    })
}

pub fn scatter<S: Simd>(s: S, instruction: &Instruction, context: &Context, to: usize, add: bool) {
    for_each_job!(s, instruction, context, |_, job| {
        let (out, base) = (job.part(0, 0, to), job.part(1, 0, to));
        let (index, values) = (job.strip(2), job.strip(3));
        for row in 0..to {
            out.at(row).set(base.at(row).get());
        }
        for row in 0..job.len {
            for (lane, at) in indices(index.get(s, row)).into_iter().enumerate() {
                // Always writing something avoids a branch that masks would make unpredictable.
                let (target, value) =
                    (out.clamped(at as usize, lane), values.clamped(row, lane).get());
                let new = if add { target.get() + value } else { value };
                let bits = std::hint::select_unpredictable(
                    at < to as u64,
                    new.to_bits(),
                    target.get().to_bits(),
                );
                target.set(f64::from_bits(bits));
            }
        }
    })
}

pub fn shuffle<S: Simd>(s: S, instruction: &Instruction, context: &Context) {
    for_each_job!(s, instruction, context, |_, job| {
        let (out, picks) = (job.strip(0), job.strip(1));
        for row in 0..job.len {
            for (lane, pick) in indices(picks.get(s, row)).into_iter().enumerate() {
                shuffle_step(out.clamped(row, lane), out.clamped(pick as usize, lane), row as f64);
            }
        }
    })
}
