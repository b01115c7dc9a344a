//! Small dense linear algebra: scalar algorithms, run on vectors. `job.len` is the matrix's order.

use super::{Context, Instruction, Job, SCRATCH, for_each_job};
use crate::memory::Strip;
use crate::simd::*;

#[inline(always)]
fn copy(to: Strip, from: Strip, len: usize) {
    for row in 0..len {
        to.at(row).set(from.at(row).get());
    }
}

/// Gaussian elimination with partial pivoting. The scratch rows hold the matrix.
pub fn solve<S: Simd>(s: S, instruction: &Instruction, context: &Context, columns: usize) {
    // Knowing a small order lets the optimiser unroll the loops.
    match instruction.len {
        2 => for_each_job!(s, instruction, context, |_, job| eliminate(s, job, 2, columns)),
        3 => for_each_job!(s, instruction, context, |_, job| eliminate(s, job, 3, columns)),
        4 => for_each_job!(s, instruction, context, |_, job| eliminate(s, job, 4, columns)),
        5 => for_each_job!(s, instruction, context, |_, job| eliminate(s, job, 5, columns)),
        n => for_each_job!(s, instruction, context, |_, job| eliminate(s, job, n, columns)),
    }
}

#[inline(always)]
fn eliminate<S: Simd>(s: S, job: Job, n: usize, columns: usize) {
    let (a, b) = (job.part(SCRATCH, 0, n * n).packed(), job.part(0, 0, n * columns).packed());
    let summary = job.part(0, (n * columns) as isize, n + 1);
    copy(a, job.part(1, 0, n * n), n * n);
    copy(b, job.part(2, 0, n * columns), n * columns);
    let swap = inlined!(|matrix: Strip, width: usize, rows: [usize; 2], which: Mask<S>| {
        for column in 0..width {
            let [upper, lower] = rows.map(|row| row * width + column);
            let (x, y) = (matrix.get(s, upper), matrix.get(s, lower));
            matrix.set(upper, which.select(y, x));
            matrix.set(lower, which.select(x, y));
        }
    });
    let mut health = splat(s, 1.0);
    for k in 0..n {
        let mut sign = splat(s, 1.0);
        for row in k + 1..n {
            let larger = a.get(s, row * n + k).abs().simd_gt(a.get(s, k * n + k).abs());
            if larger.any_true() {
                swap(a, n, [k, row], larger);
                swap(b, columns, [k, row], larger);
                sign = larger.select(-sign, sign);
            }
        }
        let pivot = a.get(s, k * n + k);
        summary.set(k, pivot * sign);
        // A pivot far below the terms that were subtracted to make it is mostly rounding.
        let mut terms = pivot.abs();
        for j in 0..k {
            terms = maximum(terms, (a.get(s, k * n + j) * a.get(s, j * n + k)).abs());
        }
        health = minimum(health, pivot.abs() / terms);
        let inverse = pivot.recip();
        a.set(k * n + k, inverse);
        for row in k + 1..n {
            let factor = a.get(s, row * n + k) * inverse;
            a.set(row * n + k, factor);
            for j in k + 1..n {
                a.set(row * n + j, fma(-factor, a.get(s, k * n + j), a.get(s, row * n + j)));
            }
            for j in 0..columns {
                let (upper, lower) = (k * columns + j, row * columns + j);
                b.set(lower, fma(-factor, b.get(s, upper), b.get(s, lower)));
            }
        }
    }
    summary.set(n, health);
    for k in (0..n).rev() {
        for column in 0..columns {
            let mut rest = b.get(s, k * columns + column);
            for j in k + 1..n {
                rest = fma(-a.get(s, k * n + j), b.get(s, j * columns + column), rest);
            }
            b.set(k * columns + column, rest * a.get(s, k * n + k));
        }
    }
}

/// Cyclic Jacobi rotations. A lane that has converged is left exactly as it is.
pub fn eigenvalues<S: Simd>(s: S, instruction: &Instruction, context: &Context) {
    // Convergence is quadratic, and takes under ten sweeps at any order in use.
    const SWEEPS: usize = 40;
    for_each_job!(s, instruction, context, |_, job| {
        let n = job.len;
        let a = job.part(SCRATCH, 0, n * n);
        copy(a, job.part(1, 0, n * n), n * n);
        for _ in 0..SWEEPS {
            let mut rotated = false;
            for (p, q) in (0..n).flat_map(|p| (p + 1..n).map(move |q| (p, q))) {
                let (app, aqq, apq) =
                    (a.get(s, p * n + p), a.get(s, q * n + q), a.get(s, p * n + q));
                let matters = apq.abs().simd_gt((app.abs() + aqq.abs()) * 1e-18);
                if matters.all_false() {
                    continue;
                }
                rotated = true;
                let theta = (aqq - app) / (apq * 2.0);
                let tangent = (theta.abs() + fma(theta, theta, 1.0).sqrt()).recip().copysign(theta);
                let cosine = fma(tangent, tangent, 1.0).sqrt().recip();
                let sine = tangent * cosine;
                let update = inlined!(|i: usize, j: usize, value: Floats<S>| {
                    let value = matters.select(value, a.get(s, i * n + j));
                    a.set(i * n + j, value);
                    a.set(j * n + i, value);
                });
                update(p, p, fma(-tangent, apq, app));
                update(q, q, fma(tangent, apq, aqq));
                update(p, q, splat(s, 0.0));
                for k in (0..n).filter(|&k| k != p && k != q) {
                    let (x, y) = (a.get(s, k * n + p), a.get(s, k * n + q));
                    update(k, p, fma(cosine, x, -sine * y));
                    update(k, q, fma(sine, x, cosine * y));
                }
            }
            if !rotated {
                break;
            }
        }
        let out = job.strip(0);
        for k in 0..n {
            out.set(k, a.get(s, k * n + k));
        }
    })
}
