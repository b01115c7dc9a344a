//! Reductions and running folds.
//!
//! Element `i` goes to accumulator `i mod WAYS`, and tiles are multiples of four rows. So the order
//! of the arithmetic, and with it every bit, is the same however the array is tiled.

use super::elementwise::{maximum, minimum};
use super::{Context, Instruction, Job, SCRATCH, for_each_job};
use crate::simd::*;

/// The rows that carry one reduction from tile to tile.
pub const FOLD_STATE: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum Fold {
    Sum,
    Product,
    Min,
    Max,
    /// The sum of two arguments' product.
    Dot,
    /// The sum of the first argument where the second is true.
    SumWhere,
    /// The sum of squared deviations from the mean.
    Spread,
}

#[inline(always)]
fn add<S: Simd>(x: Floats<S>, y: Floats<S>) -> Floats<S> {
    x + y
}

#[inline(always)]
fn multiply<S: Simd>(x: Floats<S>, y: Floats<S>) -> Floats<S> {
    x * y
}

impl Fold {
    pub fn arguments(self) -> usize {
        if matches!(self, Self::Dot | Self::SumWhere) { 2 } else { 1 }
    }

    pub fn scans(self) -> bool {
        matches!(self, Self::Sum | Self::Product | Self::Min | Self::Max)
    }

    pub(super) fn reduce<S: Simd>(
        self,
        s: S,
        instruction: &Instruction,
        context: &Context,
        tiled: bool,
    ) {
        let ends = if tiled { (context.tile == 0, context.last_tile) } else { (true, true) };
        macro_rules! fold {
            ($identity:expr, $combine:ident, $second:literal, $($step:tt)+) => {
                for_each_job!(s, instruction, context, |_, job| {
                    fold(job, ends, splat(s, $identity), $combine, $second, inlined!($($step)+))
                })
            };
        }
        match self {
            Self::Sum => fold!(0.0, add, 1, |total, x, _| add(total, x)),
            Self::Product => fold!(1.0, multiply, 1, |total, x, _| multiply(total, x)),
            Self::Min => fold!(f64::INFINITY, minimum, 1, |least, x, _| minimum(least, x)),
            Self::Max => fold!(f64::NEG_INFINITY, maximum, 1, |most, x, _| maximum(most, x)),
            Self::Dot => fold!(0.0, add, 2, |total, x, y| fma(x, y, total)),
            Self::SumWhere => {
                fold!(0.0, add, 2, |total, x, keep| add(total, masked(truthy(keep), x)))
            }
            Self::Spread => for_each_job!(s, instruction, context, |_, job| spread(s, job, ends)),
        }
    }

    pub(super) fn scan<S: Simd>(self, s: S, instruction: &Instruction, context: &Context) {
        for_each_job!(s, instruction, context, |_, job| {
            let (out, x) = (job.strip(0), job.strip(1));
            let mut running = x.get(s, 0);
            out.set(0, running);
            for row in 1..job.len {
                running = match self {
                    Self::Product => running * x.get(s, row),
                    Self::Min => minimum(running, x.get(s, row)),
                    Self::Max => maximum(running, x.get(s, row)),
                    _ => running + x.get(s, row),
                };
                out.set(row, running);
            }
        })
    }
}

/// Feeds the rows `0..len` to `WAYS` accumulators in turn.
#[inline(always)]
fn interleaved<T: Copy, const WAYS: usize>(
    totals: &mut [T; WAYS],
    len: usize,
    step: impl Fn(T, usize) -> T,
) {
    let mut row = 0;
    while len >= WAYS && row <= len - WAYS {
        for (way, total) in totals.iter_mut().enumerate() {
            *total = step(*total, row + way);
        }
        row += WAYS;
    }
    for (way, total) in totals.iter_mut().enumerate().take(WAYS - 1) {
        if row + way < len {
            *total = step(*total, row + way);
        }
    }
}

#[inline(always)]
fn fold<S: Simd>(
    job: Job,
    (first, last): (bool, bool),
    identity: Floats<S>,
    combine: impl Fn(Floats<S>, Floats<S>) -> Floats<S>,
    second: usize,
    step: impl Fn(Floats<S>, Floats<S>, Floats<S>) -> Floats<S>,
) {
    let s = identity.simd;
    let (x, y) = (job.strip(1), job.strip(second));
    let mut totals = [identity; 4];
    if !first {
        let state = job.part(SCRATCH, 0, 4);
        totals = [state.get(s, 0), state.get(s, 1), state.get(s, 2), state.get(s, 3)];
    }
    interleaved(
        &mut totals,
        job.len,
        inlined!(|total, row| step(total, x.get(s, row), y.get(s, row))),
    );
    let [a, b, c, d] = totals;
    if last {
        job.part(0, 0, 1).set(0, combine(combine(a, b), combine(c, d)));
    } else {
        let state = job.part(SCRATCH, 0, 4);
        for (row, total) in totals.into_iter().enumerate() {
            state.set(row, total);
        }
    }
}

/// One pass, about the first element. That element lies within √n standard deviations of the mean,
/// so the final subtraction magnifies rounding by at most n, and typically by 2.
#[inline(always)]
fn spread<S: Simd>(s: S, job: Job, (first, last): (bool, bool)) {
    let x = job.strip(1);
    let zero = splat(s, 0.0);
    let (mut origin, mut count, mut totals) = (x.get(s, 0), zero, [(zero, zero); 2]);
    if !first {
        let state = job.part(SCRATCH, 0, FOLD_STATE);
        (origin, count) = (state.get(s, 4), state.get(s, 5));
        totals = [(state.get(s, 0), state.get(s, 1)), (state.get(s, 2), state.get(s, 3))];
    }
    interleaved(
        &mut totals,
        job.len,
        inlined!(|(sum, squares): (Floats<S>, _), row| {
            let deviation = x.get(s, row) - origin;
            (sum + deviation, fma(deviation, deviation, squares))
        }),
    );
    count += job.len as f64;
    let [(a, a_squares), (b, b_squares)] = totals;
    if last {
        let spread = fma(-(a + b), (a + b) / count, a_squares + b_squares);
        job.part(0, 0, 1).set(0, masked(!spread.simd_lt(0.0), spread));
    } else {
        let state = job.part(SCRATCH, 0, FOLD_STATE);
        for (row, value) in [a, a_squares, b, b_squares, origin, count].into_iter().enumerate() {
            state.set(row, value);
        }
    }
}
