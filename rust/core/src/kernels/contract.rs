//! Matrix products, a block of the result at a time so that its sums stay in registers.
//!
//! Each sum runs in order of `k`, so neither blocks nor tiles change a bit.

use super::{Context, Instruction, Job, OPERANDS, for_each_job};
use crate::memory::{Strip, Strips};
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
    /// Whether it lies on such a result's diagonal, so that half of it is enough.
    pub diagonal: bool,
    /// Whether the left factor is first multiplied by a third, which varies only by term.
    pub weighted: bool,
}

impl Block {
    /// The most rows that go with one, two and three columns, within AVX2's sixteen registers.
    pub const MOST_ROWS: [usize; 3] = [5, 4, 4];
    pub const LARGEST_DIAGONAL: usize = 4;

    pub(super) fn run<S: Simd>(
        self,
        s: S,
        instruction: &Instruction,
        context: &Context,
        tiled: bool,
    ) {
        let fresh = !tiled || context.tile == 0;
        macro_rules! shapes {
            ($($vector:ty: $(($rows:literal, $columns:literal, $diagonal:literal))*;)*) => {
                match (self.rows, self.columns, self.diagonal) {
                    $($(($rows, $columns, $diagonal) => for_each_job!(s, instruction, context, |_, job| {
                        for first in (0..LANES).step_by(<$vector>::LEN) {
                            self.multiply::<S, $vector, $rows, $columns, $diagonal>(s, job, first, fresh);
                        }
                    }),)*)*
                    _ => unreachable!("the compiler keeps to the shapes that Block states"),
                }
            };
        }
        // The sums of a large block fit only if a register's worth of lanes is done at a time.
        shapes! {
            Floats<S>: (1, 1, false) (2, 1, false) (3, 1, false) (4, 1, false) (5, 1, false)
                (1, 2, false) (2, 2, false) (1, 3, false) (2, 2, true);
            S::f64s: (3, 2, false) (4, 2, false) (2, 3, false) (3, 3, false) (4, 3, false)
                (3, 3, true) (4, 4, true);
        }
    }

    /// For the lanes from `first`. The left factor varies only by row, and the right only by column.
    #[inline(always)]
    fn multiply<S: Simd, V: Vector<S>, const R: usize, const C: usize, const DIAGONAL: bool>(
        self,
        s: S,
        job: Job,
        first: usize,
        fresh: bool,
    ) {
        let steps = [self.row_steps[0], self.column_steps[0]];
        let out = job.grid(0, steps, [R, C]);
        let left = job.grid(1, [self.row_steps[1], job.strides[1]], [R, job.len]);
        let right = job.grid(2, [self.column_steps[2], job.strides[2]], [C, job.len]);
        let width = |row: usize| if DIAGONAL { row + 1 } else { C };
        let mut sums = [[V::splat(s, 0.0); C]; R];
        if !fresh {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (column, sum) in sums[..width(row)].iter_mut().enumerate() {
                    *sum = out.strip(row).get_part(s, column, first);
                }
            }
        }
        let mut add_terms = inlined!(|weights: Option<Strip>| {
            for k in 0..job.len {
                for (row, sums) in sums.iter_mut().enumerate() {
                    let mut left: V = left.strip(row).get_part(s, k, first);
                    if let Some(weights) = weights {
                        left *= weights.get_part::<S, V>(s, k, first);
                    }
                    for (column, sum) in sums.iter_mut().enumerate() {
                        if column < width(row) {
                            *sum =
                                fma(left, right.strip(column).get_part::<S, V>(s, k, first), *sum);
                        }
                    }
                }
            }
        });
        if self.weighted {
            add_terms(Some(job.strip(3)))
        } else {
            add_terms(None)
        }
        let write = inlined!(|out: Strips| {
            for (row, sums) in sums.iter().enumerate() {
                for (column, &sum) in sums[..width(row)].iter().enumerate() {
                    out.strip(row).set_part(column, first, sum);
                }
            }
        });
        write(out);
        if self.mirrored {
            write(job.grid(OPERANDS - 1, [steps[1], steps[0]], [R, C]));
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
    /// Where two columns of the result are made at once: its step from one to the other, and the
    /// right factor's.
    pub pair: Option<[isize; 2]>,
}

impl Terms {
    pub const MOST: usize = 6;

    pub(super) fn run<S: Simd>(self, s: S, instruction: &Instruction, context: &Context) {
        macro_rules! counts {
            ($($count:literal)*) => {
                match (self.count, self.pair) {
                    $(($count, None) => for_each_job!(s, instruction, context, |_, job| {
                        self.combine::<S, Floats<S>, $count, 1>(s, job, [0; 2])
                    }),
                    ($count, Some(across)) => for_each_job!(s, instruction, context, |_, job| {
                        self.combine::<S, S::f64s, $count, 2>(s, job, across)
                    }),)*
                    _ => unreachable!("the compiler keeps to MOST"),
                }
            };
        }
        counts!(1 2 3 4 5 6);
    }

    #[inline(always)]
    fn combine<S: Simd, V: Vector<S>, const K: usize, const C: usize>(
        self,
        s: S,
        job: Job,
        across: [isize; 2],
    ) {
        let (out, left) = (job.strips(0, across[0], C), job.strips(1, self.steps[0], K));
        let right = job.grid(2, [self.steps[1], across[1]], [K, C]);
        for first in (0..LANES).step_by(V::LEN) {
            let mut weights = [[V::splat(s, 0.0); C]; K];
            for (term, weights) in weights.iter_mut().enumerate() {
                for (column, weight) in weights.iter_mut().enumerate() {
                    *weight = right.strip(term).get_part(s, column, first);
                }
            }
            for row in 0..job.len {
                let mut sums = [V::splat(s, 0.0); C];
                for (column, sum) in sums.iter_mut().enumerate().filter(|_| !self.fresh) {
                    *sum = out.strip(row).get_part(s, column, first);
                }
                for (term, weights) in weights.iter().enumerate() {
                    let left: V = left.strip(row).get_part(s, term, first);
                    for (sum, &weight) in sums.iter_mut().zip(weights) {
                        *sum = fma(left, weight, *sum);
                    }
                }
                for (column, &sum) in sums.iter().enumerate() {
                    out.strip(row).set_part(column, first, sum);
                }
            }
        }
    }
}
