//! Reductions and running folds.
//!
//! Element `i` goes to accumulator `i mod WAYS`, and tiles are multiples of four rows. So the order
//! of the arithmetic, and with it every bit, is the same however the array is tiled.

use super::elementwise::{maximum, minimum};
use super::{Context, Instruction, Job, OPERANDS, SCRATCH, for_each_job};
use crate::memory::Strip;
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

/// The length of a fold that runs in plain order, and each operand's stride along it.
#[derive(Clone, Copy)]
pub struct Short {
    pub len: usize,
    pub strides: [isize; OPERANDS],
}

impl Short {
    /// Below the shortest axis that is tiled, so that a short fold is never split.
    pub const LONGEST: usize = 15;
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
        short: Option<Short>,
    ) {
        let ends = if tiled { (context.tile == 0, context.last_tile) } else { (true, true) };
        macro_rules! fold {
            ($identity:expr, $combine:ident, $second:literal, $($step:tt)+) => {
                match short {
                    Some(short) => for_each_job!(s, instruction, context, |_, job| {
                        short_folds(job, short, splat(s, $identity), $second, inlined!($($step)+))
                    }),
                    None => for_each_job!(s, instruction, context, |_, job| {
                        fold(job, ends, splat(s, $identity), $combine, $second, inlined!($($step)+))
                    }),
                }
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

/// Feeds the rows of two strips to `WAYS` accumulators in turn.
#[inline(always)]
fn interleaved<S: Simd, T: Copy, const WAYS: usize>(
    s: S,
    totals: &mut [T; WAYS],
    (mut x, mut y): (Strip, Strip),
    step: impl Fn(T, Floats<S>, Floats<S>) -> T,
) {
    while x.rows() >= WAYS {
        let (xs, ys);
        ((xs, x), (ys, y)) = (x.split(WAYS), y.split(WAYS));
        for (way, total) in totals.iter_mut().enumerate() {
            *total = step(*total, xs.get(s, way), ys.get(s, way));
        }
    }
    for (way, total) in totals.iter_mut().enumerate().take(WAYS - 1) {
        if way < x.rows() {
            *total = step(*total, x.get(s, way), y.get(s, way));
        }
    }
}

/// Many short folds, one for each row of the job, where starting each apart would cost the most.
#[inline(always)]
fn short_folds<S: Simd>(
    job: Job,
    Short { len, strides }: Short,
    identity: Floats<S>,
    second: usize,
    step: impl Fn(Floats<S>, Floats<S>, Floats<S>) -> Floats<S>,
) {
    let (s, out) = (identity.simd, job.strip(0));
    let (xs, ys) = (job.strips(1, strides[1], len), job.strips(second, strides[second], len));
    for row in 0..job.len {
        let (x, y, mut total) = (xs.strip(row), ys.strip(row), identity);
        for term in 0..len {
            total = step(total, x.get(s, term), y.get(s, term));
        }
        out.set(row, total);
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
    interleaved(s, &mut totals, (x, y), step);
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
        s,
        &mut totals,
        (x, x),
        inlined!(|(sum, squares): (Floats<S>, _), x: Floats<S>, _| {
            let deviation = x - origin;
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
