//! Mathematical functions that give the same bits on every machine.

pub mod elementary;
pub mod gamma;
pub mod special;
pub mod student;

use crate::simd::{Floats, Simd, fma, inlined, splat};

/// The polynomial with these coefficients, constant term first.
///
/// By Estrin's scheme, whose short chains of dependence let the processor overlap neighbouring rows.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(x: Floats<S>, coefficients: &[f64; N]) -> Floats<S> {
    let square = x * x;
    let pair = inlined!(|degree: usize| match coefficients.get(degree + 1) {
        Some(&next) => fma(x, next, coefficients[degree]),
        None => splat(x.simd, coefficients[degree]),
    });
    let quartet = inlined!(|degree: usize| {
        if degree + 2 < N { fma(pair(degree + 2), square, pair(degree)) } else { pair(degree) }
    });
    let mut total = quartet((N - 1) / 4 * 4);
    for group in (0..(N - 1) / 4).rev() {
        total = fma(total, square * square, quartet(4 * group));
    }
    total
}
