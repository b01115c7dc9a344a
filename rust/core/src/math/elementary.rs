//! Exponentials, logarithms and circular functions on vectors.
//!
//! Each reduces its argument and evaluates a Chebyshev fit (from `mpmath.chebyfit`). Lanes outside
//! the ordinary range go to `libm`, one by one.

use super::polynomial;
use crate::simd::*;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

/// ln 2 − `LN_2`.
const LN_2_REST: f64 = 2.3190468138462996e-17;
/// Beyond this, `exp` overflows or leaves the normal numbers.
const EXP_RANGE: f64 = 708.0;

/// (e^r − 1 − r) / r² for |r| ≤ ln(2)/2.
const EXP: [f64; 10] = [
    0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062,
    0.0013888888917213717, 0.00019841269863053618, 2.4801521295954376e-05, 2.7557268459997064e-06,
    2.7620088445409746e-07, 2.510038549551032e-08,
];
/// (2 atanh(s)/s − 2) / s², in s², for |s| ≤ 0.1716.
const LOG: [f64; 7] = [
    0.666666666666667, 0.39999999999899444, 0.2857142862600327, 0.22222211130259878,
    0.18182889455674947, 0.15331710618210773, 0.14616585424888623,
];
/// (sin(r)/r − 1) / r², in r², for |r| ≤ π/4.
const SIN: [f64; 7] = [
    -0.16666666666666666, 0.008333333333333331, -0.0001984126984126504, 2.755731921932058e-06,
    -2.50521062259944e-08, 1.6058530596645953e-10, -7.586636882825159e-13,
];
/// (cos(r) − 1 + r²/2) / r⁴, in r², for |r| ≤ π/4.
const COS: [f64; 6] = [
    0.041666666666666664, -0.0013888888888887389, 2.48015872987544e-05, -2.755731726587808e-07,
    2.087614504941318e-09, -1.138254464534925e-11,
];

/// `(2^k, r)` where `x = k ln 2 + r`.
#[inline(always)]
fn reduced<S: Simd>(x: Floats<S>) -> (Floats<S>, Floats<S>) {
    // With the exponent's bias added here, one shift makes 2^k.
    let biased = fma(x, LOG2_E, ROUNDER + 1023.0);
    let k = biased - (ROUNDER + 1023.0);
    (Floats::from_bits(biased.to_bits() << 52), fma(k, -LN_2_REST, fma(k, -LN_2, x)))
}

/// `(2^k, e^r − 1)` where `x + rest = k ln 2 + r`.
#[inline(always)]
fn exp_parts<S: Simd>(x: Floats<S>, rest: Option<Floats<S>>) -> (Floats<S>, Floats<S>) {
    let (scale, mut r) = reduced(x);
    if let Some(rest) = rest {
        r += rest;
    }
    (scale, fma(r * r, polynomial(r, &EXP), r))
}

/// e^(x + rest) for |x| ≤ 708, where `rest` holds the bits that `x` lacks.
#[inline(always)]
pub fn exp_in_range<S: Simd>(x: Floats<S>, rest: Option<Floats<S>>) -> Floats<S> {
    let (scale, excess) = exp_parts(x, rest);
    fma(scale, excess, scale)
}

#[inline(always)]
pub fn exp<S: Simd>(x: Floats<S>) -> Floats<S> {
    patched(exp_in_range(x, None), x.abs().simd_le(EXP_RANGE), move |lane| libm::exp(x[lane]))
}

#[inline(always)]
pub fn expm1<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (scale, excess) = exp_parts(x, None);
    let fast = fma(scale, excess, scale - 1.0);
    patched(fast, x.abs().simd_le(EXP_RANGE), move |lane| libm::expm1(x[lane]))
}

/// 1 / (1 + e^−x). With e^r as its (6, 6) Padé approximant, one division serves both.
#[inline(always)]
pub fn expit<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (scale, r) = reduced(x);
    let z = r * r;
    let even = fma(fma(fma(z, 1.0 / 665280.0, 1.0 / 792.0), z, 5.0 / 44.0), z, 1.0);
    let odd = fma(fma(z, 1.0 / 15840.0, 1.0 / 66.0), z, 0.5) * r;
    let odds = scale * (even + odd);
    let slow = move |lane: usize| if x[lane] > 0.0 { 1.0 } else { libm::exp(x[lane]) };
    patched(odds / (odds + (even - odd)), x.abs().simd_le(EXP_RANGE), slow)
}

#[inline(always)]
pub fn tanh<S: Simd>(x: Floats<S>) -> Floats<S> {
    // From 20 on, tanh rounds to 1.
    let excess = expm1(choose(x.abs().simd_gt(20.0), 40.0, x.abs() * 2.0));
    (excess / (excess + 2.0)).copysign(x)
}

#[inline(always)]
fn is_positive_normal<S: Simd>(x: Floats<S>) -> Mask<S> {
    x.simd_ge(f64::MIN_POSITIVE) & x.simd_le(f64::MAX)
}

/// `(k, f)` where `x = 2^k (1 + f)` and 1 + f lies in [1/√2, √2).
#[inline(always)]
fn log_parts<S: Simd>(x: Floats<S>) -> (Floats<S>, Floats<S>) {
    let low = FRAC_1_SQRT_2.to_bits();
    let shifted = x.to_bits() + (1f64.to_bits() - low);
    let k = Floats::from_bits(shifted >> 52 | ROUNDER.to_bits()) - (ROUNDER + 1023.0);
    (k, Floats::from_bits((shifted & ((1 << 52) - 1)) + low) - 1.0)
}

#[inline(always)]
fn log_of_normal<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (k, f) = log_parts(x);
    let s = f / (f + 2.0);
    let z = s * s;
    // 2s = f − sf, so the leading term f carries no rounding error.
    let small = fma(s, fma(z, polynomial(z, &LOG), -f), k * LN_2_REST);
    fma(k, LN_2, f + small)
}

#[inline(always)]
pub fn log<S: Simd>(x: Floats<S>) -> Floats<S> {
    patched(log_of_normal(x), is_positive_normal(x), move |lane| libm::log(x[lane]))
}

#[inline(always)]
pub fn log1p<S: Simd>(x: Floats<S>) -> Floats<S> {
    let rounded = x + 1.0;
    let fast = log_of_normal(rounded) + (x - (rounded - 1.0)) / rounded;
    patched(fast, is_positive_normal(rounded), move |lane| libm::log1p(x[lane]))
}

/// `x^y`. The logarithm is kept in two parts, since `y` multiplies its error.
#[inline(always)]
pub fn pow<S: Simd>(x: Floats<S>, y: Floats<S>) -> Floats<S> {
    let (k, f) = log_parts(x);
    let denominator = f + 2.0;
    let inverse = splat(x.simd, 1.0) / denominator;
    let s = f * inverse;
    let s_rest = fma(-s, f - (denominator - 2.0), fma(-s, denominator, f)) * inverse;
    let z = s * s;
    let whole = k * LN_2;
    let sum = whole + s * 2.0;
    let sum_rest = (whole - sum) + s * 2.0 + fma(k, LN_2_REST, fma(k, LN_2, -whole));
    let tail = fma(s * z, polynomial(z, &LOG), fma(s_rest * 2.0, z + 1.0, sum_rest));
    let log = sum + tail;
    let product = y * log;
    let rest = fma(y, (sum - log) + tail, fma(y, log, -product));
    // Past 16 the fit's own error, times y, would show.
    let valid = is_positive_normal(x) & y.abs().simd_le(16.0) & product.abs().simd_le(EXP_RANGE);
    patched(exp_in_range(product, Some(rest)), valid, move |lane| libm::pow(x[lane], y[lane]))
}

/// sin(r) for |r| ≤ π/4.
#[inline(always)]
pub fn small_sin<S: Simd>(r: Floats<S>) -> Floats<S> {
    fma(r * (r * r), polynomial(r * r, &SIN), r)
}

/// sin(x + quarters · π/2).
#[inline(always)]
fn shifted_sine<S: Simd>(x: Floats<S>, quarters: u64, slow: fn(f64) -> f64) -> Floats<S> {
    let rounded = fma(x, FRAC_2_PI, ROUNDER);
    let k = rounded - ROUNDER;
    let r = fma(k, -6.123233995736766e-17, fma(k, -FRAC_PI_2, x));
    let r = fma(k, 1.4973849048591698e-33, r);
    let z = r * r;
    let cosine = fma(z, fma(z, polynomial(z, &COS), -0.5), 1.0);
    let quadrant = rounded.to_bits() + quarters;
    let value = choose((quadrant & 1).simd_eq(0), small_sin(r), cosine);
    let fast = Floats::from_bits(value.to_bits() ^ (quadrant & 2) << 62);
    patched(fast, x.abs().simd_le(1e6), move |lane| slow(x[lane]))
}

#[inline(always)]
pub fn sin<S: Simd>(x: Floats<S>) -> Floats<S> {
    shifted_sine(x, 0, libm::sin)
}

#[inline(always)]
pub fn cos<S: Simd>(x: Floats<S>) -> Floats<S> {
    shifted_sine(x, 1, libm::cos)
}
