//! Matrix products, a block of the result at a time so that its sums stay in registers.
//!
//! Each sum runs in order of `k`, so neither blocks nor tiles change a bit.

use super::{Context, Instruction, Job, OPERANDS, for_each_job};
use crate::memory::Strip;
use crate::simd::*;

/// The shape of a block, and the steps in memory along its two sides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    pub rows: usize,
    pub columns: usize,
    /// For the result and the two factors: from row to row, and from column to column.
    pub row_steps: [isize; 3],
    pub column_steps: [isize; 3],
    /// Whether the block is also written to its mirror image in a symmetric result, which the
    /// last operand locates.
    pub mirrored: bool,
    /// Whether the left factor is first multiplied by a third, which varies only by term.
    pub weighted: bool,
}

impl Block {
    /// The most rows that go with one column and with two, within AVX2's sixteen registers.
    pub const MOST_ROWS: [usize; 2] = [5, 2];

    pub(super) fn run<S: Simd>(
        self,
        s: S,
        instruction: &Instruction,
        context: &Context,
        tiled: bool,
    ) {
        let fresh = !tiled || context.tile == 0;
        macro_rules! shapes {
            ($(($rows:literal, $columns:literal))*) => {
                match (self.rows, self.columns) {
                    $(($rows, $columns) => for_each_job!(s, instruction, context, |_, job| {
                        self.multiply::<S, $rows, $columns>(s, job, fresh)
                    }),)*
                    _ => unreachable!("the compiler keeps to MOST_ROWS"),
                }
            };
        }
        shapes!((1, 1)(2, 1)(3, 1)(4, 1)(5, 1)(1, 2)(2, 2));
    }

    /// The left factor varies only by row, and the right only by column.
    #[inline(always)]
    fn multiply<S: Simd, const R: usize, const C: usize>(self, s: S, job: Job, fresh: bool) {
        let at = inlined!(|operand: usize, row: usize, column: usize| {
            let shift = row as isize * self.row_steps[0] + column as isize * self.column_steps[0];
            job.part(operand, shift, 1)
        });
        let (mut left, mut right) = ([job.strip(1); R], [job.strip(2); C]);
        for (row, strip) in left.iter_mut().enumerate().skip(1) {
            *strip = job.part(1, row as isize * self.row_steps[1], job.len);
        }
        for (column, strip) in right.iter_mut().enumerate().skip(1) {
            *strip = job.part(2, column as isize * self.column_steps[2], job.len);
        }
        let mut sums = [[splat(s, 0.0); C]; R];
        if !fresh {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (column, sum) in sums.iter_mut().enumerate() {
                    *sum = at(0, row, column).get(s, 0);
                }
            }
        }
        let mut add_terms = inlined!(|weights: Option<Strip>| {
            for k in 0..job.len {
                for (sums, left) in sums.iter_mut().zip(&left) {
                    let left = match weights {
                        Some(weights) => left.get(s, k) * weights.get(s, k),
                        None => left.get(s, k),
                    };
                    for (sum, right) in sums.iter_mut().zip(&right) {
                        *sum = fma(left, right.get(s, k), *sum);
                    }
                }
            }
        });
        if self.weighted {
            add_terms(Some(job.strip(3)))
        } else {
            add_terms(None)
        }
        for (row, sums) in sums.iter().enumerate() {
            for (column, &sum) in sums.iter().enumerate() {
                at(0, row, column).set(0, sum);
                if self.mirrored {
                    at(OPERANDS - 1, column, row).set(0, sum);
                }
            }
        }
    }
}

/// A few columns of a tall left factor, to be combined with weights that stay in registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    pub count: usize,
    /// For the two factors, from term to term.
    pub steps: [isize; 2],
    /// Whether these are the sum's first terms.
    pub fresh: bool,
}

impl Terms {
    pub const MOST: usize = 6;

    pub(super) fn run<S: Simd>(self, s: S, instruction: &Instruction, context: &Context) {
        macro_rules! counts {
            ($($count:literal)*) => {
                match self.count {
                    $($count => for_each_job!(s, instruction, context, |_, job| self.combine::<S, $count>(s, job)),)*
                    _ => unreachable!("the compiler keeps to MOST"),
                }
            };
        }
        counts!(1 2 3 4 5 6);
    }

    #[inline(always)]
    fn combine<S: Simd, const K: usize>(self, s: S, job: Job) {
        let (out, left) = (job.strip(0), job.strips(1, self.steps[0], K));
        let (right, mut weights) = (job.strips(2, self.steps[1], K).strip(0), [splat(s, 0.0); K]);
        for (term, weight) in weights.iter_mut().enumerate() {
            *weight = right.get(s, term);
        }
        for row in 0..job.len {
            let mut sum = if self.fresh { splat(s, 0.0) } else { out.get(s, row) };
            for (term, &weight) in weights.iter().enumerate() {
                sum = fma(left.strip(row).get(s, term), weight, sum);
            }
            out.set(row, sum);
        }
    }
}
