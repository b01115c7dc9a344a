//! Reductions and running folds.
//!
//! Element `i` goes to accumulator `i mod WAYS`, and tiles are multiples of four rows. So the order
//! of the arithmetic, and with it every bit, is the same however the array is tiled.

use super::{Context, Instruction, Job, OPERANDS, SCRATCH, for_each_job};
use crate::memory::Strip;
use crate::simd::*;

/// The rows that carry one reduction from tile to tile.
pub const FOLD_STATE: usize = 6;

macro_rules! folds {
    ($total:ident; $($name:ident($($argument:ident),+): $kind:ident => $step:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
        pub enum Fold {
            $($name,)*
            /// The sum of squared deviations from the mean.
            Spread,
        }

        impl Fold {
            pub const ALL: &[Self] = &[$(Self::$name,)* Self::Spread];

            pub fn arguments(self) -> usize {
                match self {
                    $(Self::$name => [$(stringify!($argument)),+].len(),)*
                    Self::Spread => 1,
                }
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
                match self {
                    $(Self::$name => {
                        let step = inlined!(|$total: Floats<S>, [$($argument),+]: [Floats<S>; _]| $step);
                        match short {
                            Some(short) => for_each_job!(s, instruction, context, |_, job| {
                                short_folds(s, job, short, Kind::$kind, step)
                            }),
                            None => for_each_job!(s, instruction, context, |_, job| {
                                fold(s, job, ends, Kind::$kind, step)
                            }),
                        }
                    })*
                    Self::Spread => for_each_job!(s, instruction, context, |_, job| spread(s, job, ends)),
                }
            }
        }
    };
}

folds! { total;
    Sum(x): Sum => total + x,
    Product(x): Product => total * x,
    Min(x): Min => minimum(total, x),
    Max(x): Max => maximum(total, x),
    Dot(x, y): Sum => fma(x, y, total),
    SumWhere(x, keep): Sum => total + masked(truthy(keep), x),
    // The first place that holds the extreme, or a NaN.
    FirstAt(x, extreme, place): Min => minimum(total, choose(x.simd_eq(extreme) | x.simd_ne(x), place, f64::INFINITY)),
    // Those that the compiler makes of a function and one of the above.
    SumAbsolute(x): Sum => total + x.abs(),
    CountLess(x, y): Sum => total + masked(x.simd_lt(y), 1.0),
    CountEqual(x, y): Sum => total + masked(x.simd_eq(y), 1.0),
    CountLessEqual(x, y): Sum => total + masked(x.simd_le(y), 1.0),
    SumSquaredDifference(x, y): Sum => fma(x - y, x - y, total),
    DotDifference(x, y, z): Sum => fma(x - y, z, total),
    DotProduct(x, y, z): Sum => fma(x * y, z, total),
    SumWhereProduct(a, b, x): Sum => total + masked(truthy(a * b), x),
    SumWhereDifference(a, b, x): Sum => total + masked(truthy(a - b), x),
}

/// How a fold starts, and how its parts are joined.
#[derive(Clone, Copy)]
enum Kind {
    Sum,
    Product,
    Min,
    Max,
}

impl Kind {
    #[inline(always)]
    fn identity(self) -> f64 {
        [0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY][self as usize]
    }

    #[inline(always)]
    fn join<S: Simd>(self, x: Floats<S>, y: Floats<S>) -> Floats<S> {
        match self {
            Self::Sum => x + y,
            Self::Product => x * y,
            Self::Min => minimum(x, y),
            Self::Max => maximum(x, y),
        }
    }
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

impl Fold {
    fn running(self) -> Option<Kind> {
        match self {
            Self::Sum => Some(Kind::Sum),
            Self::Product => Some(Kind::Product),
            Self::Min => Some(Kind::Min),
            Self::Max => Some(Kind::Max),
            _ => None,
        }
    }

    pub fn scans(self) -> bool {
        self.running().is_some()
    }

    pub(super) fn scan<S: Simd>(self, s: S, instruction: &Instruction, context: &Context) {
        let kind = self.running().expect("the graph checked that it scans");
        for_each_job!(s, instruction, context, |_, job| {
            let (out, x) = (job.strip(0), job.strip(1));
            let mut running = x.get(s, 0);
            out.set(0, running);
            for row in 1..job.len {
                running = kind.join(running, x.get(s, row));
                out.set(row, running);
            }
        })
    }
}

/// Feeds `0..count` to the accumulators in turn.
#[inline(always)]
pub(super) fn in_turn<T: Copy, const WAYS: usize>(
    totals: &mut [T; WAYS],
    count: usize,
    step: impl Fn(T, usize) -> T,
) {
    for round in 0..count / WAYS {
        for (way, total) in totals.iter_mut().enumerate() {
            *total = step(*total, round * WAYS + way);
        }
    }
    for (way, total) in totals.iter_mut().enumerate().take(WAYS - 1) {
        if way < count % WAYS {
            *total = step(*total, count - count % WAYS + way);
        }
    }
}

/// Feeds the rows of a job's arguments to `WAYS` accumulators in turn.
#[inline(always)]
fn interleaved<S: Simd, T: Copy, const WAYS: usize, const N: usize>(
    s: S,
    totals: &mut [T; WAYS],
    job: Job,
    step: impl Fn(T, [Floats<S>; N]) -> T,
) {
    let mut rest: [Strip; N] = each(inlined!(|slot| job.strip(slot + 1)));
    let read =
        inlined!(|strips: [Strip; N], row| each(inlined!(|slot: usize| strips[slot].get(s, row))));
    while rest[0].rows() >= WAYS {
        let parts: [_; N] = each(inlined!(|slot: usize| rest[slot].split(WAYS)));
        for (way, total) in totals.iter_mut().enumerate() {
            *total = step(*total, read(each(inlined!(|slot: usize| parts[slot].0)), way));
        }
        rest = each(inlined!(|slot: usize| parts[slot].1));
    }
    for (way, total) in totals.iter_mut().enumerate().take(WAYS - 1) {
        if way < rest[0].rows() {
            *total = step(*total, read(rest, way));
        }
    }
}

/// Many short folds, one for each row of the job, where starting each apart would cost the most.
#[inline(always)]
fn short_folds<S: Simd, const N: usize>(
    s: S,
    job: Job,
    Short { len, strides }: Short,
    kind: Kind,
    step: impl Fn(Floats<S>, [Floats<S>; N]) -> Floats<S>,
) {
    let out = job.strip(0);
    let arguments: [_; N] =
        each(inlined!(|slot: usize| job.strips(slot + 1, strides[slot + 1], len)));
    // Several folds at once, since each alone would wait on its own last step.
    macro_rules! fold_rows {
        ($first:expr, $count:expr) => {{
            let mut totals = [splat(s, kind.identity()); $count];
            for term in 0..len {
                for (row, total) in totals.iter_mut().enumerate() {
                    let read =
                        inlined!(|slot: usize| arguments[slot].strip($first + row).get(s, term));
                    *total = step(*total, each(read));
                }
            }
            for (row, total) in totals.into_iter().enumerate() {
                out.set($first + row, total);
            }
        }};
    }
    for quartet in 0..job.len / 4 {
        fold_rows!(4 * quartet, 4);
    }
    for row in job.len - job.len % 4..job.len {
        fold_rows!(row, 1);
    }
}

#[inline(always)]
fn fold<S: Simd, const N: usize>(
    s: S,
    job: Job,
    (first, last): (bool, bool),
    kind: Kind,
    step: impl Fn(Floats<S>, [Floats<S>; N]) -> Floats<S>,
) {
    let mut totals = [splat(s, kind.identity()); 4];
    if !first {
        let state = job.part(SCRATCH, 0, 4);
        totals = each(inlined!(|row| state.get(s, row)));
    }
    interleaved(s, &mut totals, job, step);
    let [a, b, c, d] = totals;
    if last {
        job.part(0, 0, 1).set(0, kind.join(kind.join(a, b), kind.join(c, d)));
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
        job,
        inlined!(|(sum, squares): (Floats<S>, _), [x]: [Floats<S>; 1]| {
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
