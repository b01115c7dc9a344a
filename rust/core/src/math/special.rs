//! The normal distribution function and the Poisson mass function on vectors.

use super::elementary::{exp_in_range, log, log1p};
use super::polynomial;
use crate::simd::*;
use std::f64::consts::{FRAC_1_SQRT_2, TAU};
use std::sync::LazyLock;

/// (1 + 2x) e^(x²) erfc(x), in (x − 4)/(x + 4), for x in [0, 27.3].
const ERFC: [f64; 23] = [
    1.2329951186255526, -0.13962111684056286, 0.015379652102621091, 0.0680970542547336,
    -0.10103906603637362, 0.09373283499690535, -0.0663303658110103, 0.03716751556105671,
    -0.016197734065502876, 0.005031969765051122, -0.0007577732963739462, -0.00019925553476007838,
    0.0001506220523230599, -2.4403160497192634e-05, -1.1224293594679385e-05, 5.718067004785881e-06,
    3.006053020270926e-07, -8.356886054802244e-07, 6.326381936013845e-08, 1.1597564919712835e-07,
    -7.796210935750394e-09, -1.3952812123042382e-08, -1.907388627007971e-09,
];

/// The standard normal distribution function.
#[inline(always)]
pub fn ndtr<S: Simd>(z: Floats<S>) -> Floats<S> {
    let x = z.abs() * FRAC_1_SQRT_2;
    let exponent = z * -0.5 * z;
    let density = exp_in_range(exponent, Some(fma(z * -0.5, z, -exponent)));
    let tail = polynomial((x - 4.0) / (x + 4.0), &ERFC) / fma(x, 4.0, 2.0) * density;
    let fast = choose(z.simd_lt(0.0), tail, choose(z.simd_eq(0.0), 0.5, -tail + 1.0));
    patched(fast, x.simd_le(26.0), move |lane| far_ndtr(z[lane]))
}

fn far_ndtr(z: f64) -> f64 {
    let x = -z * FRAC_1_SQRT_2;
    let tail = 0.5 * libm::erfc(x);
    // What rounding `x` did to the exponent −x², which would cost three digits.
    let excess = (0.5 * z).mul_add(z, -(x * x)) - x.mul_add(x, -(x * x));
    if z < 0.0 && tail > 0.0 { tail - tail * excess } else { tail }
}

/// From here on, five terms of Stirling's series are exact to rounding.
const STIRLING_FROM: usize = 16;

/// ln k! − k ln k + k for small k.
static SMALL_STIRLING: LazyLock<[f64; STIRLING_FROM]> = LazyLock::new(|| {
    std::array::from_fn(|k| {
        let k = k as f64;
        libm::lgamma(k + 1.0) - k * libm::log(k.max(1.0)) + k
    })
});

/// ln P(Poisson(mean) = k) for whole k ≥ 0, in the deviance form of Loader (2000), which does not
/// cancel however large the mean is.
#[inline(always)]
pub fn poisson_log_mass<S: Simd>(k: Floats<S>, mean: Floats<S>) -> Floats<S> {
    const SERIES: [f64; 5] = [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0];
    let s = k.simd;
    let positive = choose(k.simd_ge(1.0), k, 1.0);
    let deviance = fma(k, log1p((positive - mean) / mean), mean - k);
    let inverse = splat(s, 1.0) / positive;
    let series = fma(inverse, polynomial(inverse * inverse, &SERIES), log(positive * TAU) * 0.5);
    let tabled = lookup(s, &SMALL_STIRLING, &(k + ROUNDER).to_bits().into());
    -deviance - choose(k.simd_lt(STIRLING_FROM as f64), tabled, series)
}
