//! Mathematical functions that give the same bits on every machine.

pub mod elementary;
pub mod special;
pub mod student;

use crate::simd::{Floats, Simd, fma, splat};

/// The polynomial with these coefficients, constant term first.
///
/// Even and odd terms run as two chains, which halves the latency of Horner's rule.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(x: Floats<S>, coefficients: &[f64; N]) -> Floats<S> {
    let square = x * x;
    let mut chains = [splat(x.simd, coefficients[N - 1]), splat(x.simd, coefficients[N - 2])];
    for degree in (0..N - 2).rev() {
        let chain = (N - 1 - degree) % 2;
        chains[chain] = fma(chains[chain], square, coefficients[degree]);
    }
    fma(chains[N % 2], x, chains[(N - 1) % 2])
}
