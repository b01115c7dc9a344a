//! The logarithm of the gamma function and its first two derivatives, which likelihoods need.
//!
//! A small argument is moved up by recurrence to where Stirling's series is exact to rounding. Near
//! a root the error is therefore absolute, at about 10^-14.

use super::elementary::log;
use super::polynomial;
use crate::simd::*;
use fearless_simd::Fallback;
use std::f64::consts::PI;

const SHIFT: u8 = 10;
/// ln √(2π).
const LN_ROOT_TAU: f64 = 0.9189385332046728;

/// The Bernoulli numbers B2, B4 and so on.
const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];

/// Σ B(2k) `square`^(k − 1) / `divisor(2k)`.
#[inline(always)]
fn series<S: Simd>(square: Floats<S>, divisor: impl Fn(f64) -> f64) -> Floats<S> {
    let coefficients: [_; 8] =
        each(inlined!(|k: usize| BERNOULLI[k] / divisor(2.0 * (k + 1) as f64)));
    polynomial(square, &coefficients)
}

/// Where the series is taken.
struct Shifted<S: Simd> {
    is_moved: Mask<S>,
    x: Floats<S>,
    inverse: Floats<S>,
}

#[inline(always)]
fn shifted<S: Simd>(x: Floats<S>) -> Shifted<S> {
    let is_moved = x.simd_lt(f64::from(SHIFT));
    let x = x + masked(is_moved, f64::from(SHIFT));
    Shifted { is_moved, x, inverse: x.recip() }
}

/// The sum of 1 / `term(x + k)` over the steps of the shift, as a numerator and a denominator.
#[inline(always)]
fn passed<S: Simd>(x: Floats<S>, term: impl Fn(Floats<S>) -> Floats<S>) -> [Floats<S>; 2] {
    let (mut above, mut below) = (splat(x.simd, 1.0), term(x));
    for step in 1..SHIFT {
        let next = term(x + f64::from(step));
        (above, below) = (fma(above, next, below), below * next);
    }
    [above, below]
}

#[inline(always)]
pub fn gammaln<S: Simd>(x: Floats<S>) -> Floats<S> {
    let Shifted { is_moved, x: far, inverse } = shifted(x);
    let rest = fma(inverse, series(inverse * inverse, |n| n * (n - 1.0)), LN_ROOT_TAU - 0.5);
    let product = choose(is_moved, passed(x, inlined!(|x| x))[1], 1.0);
    let value = fma(far - 0.5, log(far) - 1.0, rest - log(product));
    // SciPy's is −∞ at −∞.
    let slow = move |lane: usize| if x[lane].is_finite() { libm::lgamma(x[lane]) } else { x[lane] };
    patched(masked(x.simd_ne(1.0) & x.simd_ne(2.0), value), x.simd_gt(0.0) & x.is_finite(), slow)
}

#[inline(always)]
fn positive_digamma<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (Shifted { is_moved, x: far, inverse }, [above, below]) =
        (shifted(x), passed(x, inlined!(|x| x)));
    let rest = inverse * fma(inverse, series(inverse * inverse, |n| n), 0.5);
    log(far) - rest - masked(is_moved, above / below)
}

#[inline(always)]
pub fn digamma<S: Simd>(x: Floats<S>) -> Floats<S> {
    let reflected = move |lane: usize| {
        let (x, part) = (x[lane], x[lane] - x[lane].round());
        if part == 0.0 {
            return f64::NAN;
        }
        positive_digamma(splat(Fallback::new(), 1.0 - x))[0] - PI / libm::tan(PI * part)
    };
    patched(positive_digamma(x), !x.simd_lt(0.0), reflected)
}

#[inline(always)]
fn positive_trigamma<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (Shifted { is_moved, inverse, .. }, [above, below]) =
        (shifted(x), passed(x, inlined!(|x: Floats<S>| x * x)));
    let rest = fma(inverse, series(inverse * inverse, |_| 1.0), 0.5);
    fma(inverse * inverse, rest, inverse) + masked(is_moved, above / below)
}

#[inline(always)]
pub fn trigamma<S: Simd>(x: Floats<S>) -> Floats<S> {
    let reflected = move |lane: usize| {
        let (x, part) =
            (x[lane], if x[lane].is_finite() { x[lane] - x[lane].round() } else { 0.0 });
        (PI / libm::sin(PI * part)).powi(2) - positive_trigamma(splat(Fallback::new(), 1.0 - x))[0]
    };
    patched(positive_trigamma(x), !x.simd_lt(0.0), reflected)
}
