//! Student's t distribution, for the intervals and p-values that follow from a standard error.

use super::elementary::exp_in_range;
use crate::simd::*;
use std::cell::Cell;
use std::f64::consts::{FRAC_1_SQRT_2, PI};

/// ln Γ(a + ½) − ln Γ(a), without the cancellation at large `a`.
fn log_gamma_step(a: f64) -> f64 {
    if a < 30.0 {
        return libm::lgamma(a + 0.5) - libm::lgamma(a);
    }
    let r = 1.0 / (a * a);
    0.5 * libm::log(a) - (0.125 - r * (1.0 / 192.0 - r * (1.0 / 640.0 - r * 17.0 / 14336.0))) / a
}

/// The continued fraction of the incomplete beta function (DLMF 8.17.22), by Lentz's method.
fn beta_fraction(a: f64, b: f64, x: f64) -> f64 {
    let (mut value, mut upper, mut lower) = (1.0, 1.0, 0.0);
    for step in 1..2000 {
        let m = f64::from(step / 2);
        let top = if step % 2 == 1 { -(a + m) * (a + b + m) } else { m * (b - m) };
        let term = top * x / ((a + f64::from(step - 1)) * (a + f64::from(step)));
        lower = 1.0 / (1.0 + term * lower);
        upper = 1.0 + term / upper;
        value *= upper * lower;
        if step % 2 == 1 && (upper * lower - 1.0).abs() < 2e-16 {
            break;
        }
    }
    1.0 / value
}

/// Above this the continued fraction loses more than an expansion in 1/df does.
const NEARLY_NORMAL: f64 = 1e5;

/// P(|T| ≥ |t|). Infinite degrees of freedom give the normal.
pub fn two_sided_p(t: f64, df: f64) -> f64 {
    if t.is_infinite() {
        return 0.0;
    }
    if df > NEARLY_NORMAL {
        // The leading term of Hill's (1970) normalising transformation.
        let square = if df.is_finite() { (df - 0.5) * libm::log1p(t * t / df) } else { t * t };
        let z = square.sqrt() * (1.0 + (square + 3.0) / (48.0 * df * df));
        return if square.is_infinite() { 0.0 } else { libm::erfc(z * FRAC_1_SQRT_2) };
    }
    let (a, ratio) = (0.5 * df, t * t / df);
    let (x, rest) = (1.0 / (1.0 + ratio), 1.0 / (1.0 + 1.0 / ratio));
    let front = libm::exp(log_gamma_step(a) - a * libm::log1p(ratio)) * (rest / PI).sqrt();
    if rest > 1.5 / (a + 2.5) {
        front / a * beta_fraction(a, 0.5, x)
    } else {
        1.0 - 2.0 * front * beta_fraction(0.5, a, rest)
    }
}

/// The t > 0 with P(|T| ≥ t) = `alpha`, by the Illinois method on the logarithms of both.
pub fn critical_value(alpha: f64, df: f64) -> f64 {
    let excess = |log_t: f64| libm::log(two_sided_p(libm::exp(log_t), df).max(1e-300) / alpha);
    let (mut old, mut new) = (0.0, excess(0.0).signum());
    while excess(new) * new > 0.0 {
        if new.abs() > 300.0 {
            return libm::exp(new * f64::INFINITY);
        }
        (old, new) = (new, new + 0.5 * new.signum() + 0.1 * new);
    }
    let (mut at_old, mut at_new) = (excess(old), excess(new));
    for _ in 0..100 {
        if at_new == at_old || at_new.abs() < 1e-15 || (new - old).abs() < 1e-15 {
            break;
        }
        let next = new - at_new * (new - old) / (at_new - at_old);
        let at_next = excess(next);
        if at_next * at_new < 0.0 {
            (old, at_old) = (new, at_new);
        } else {
            at_old *= 0.5;
        }
        (new, at_new) = (next, at_next);
    }
    libm::exp(new)
}

/// Chebyshev terms that hold the logarithm of a critical value to about 12 digits for df ≥ 1.
const TERMS: usize = 40;

/// Critical values at one level, quick even where the degrees of freedom differ each time.
#[derive(Debug)]
pub struct CriticalValues {
    pub alpha: f64,
    normal: f64,
    /// The Chebyshev series of ln(critical value) in 2/√df − 1.
    series: [f64; TERMS],
}

impl CriticalValues {
    pub fn new(alpha: f64) -> Self {
        let angle = |node: usize| PI * (node as f64 + 0.5) / TERMS as f64;
        let values: [f64; TERMS] = std::array::from_fn(|node| {
            let root = 2.0 / (libm::cos(angle(node)) + 1.0);
            libm::log(critical_value(alpha, root * root))
        });
        let series = std::array::from_fn(|term| {
            let weighted = |node: usize| values[node] * libm::cos(term as f64 * angle(node));
            (0..TERMS).map(weighted).sum::<f64>() * if term == 0 { 1.0 } else { 2.0 } / TERMS as f64
        });
        Self { alpha, normal: critical_value(alpha, f64::INFINITY), series }
    }

    /// [`Self::at`] for one number.
    pub fn scalar(&self, df: f64) -> f64 {
        thread_local! {
            /// Callers ask for the same value many times running.
            static LAST: Cell<[u64; 3]> = const { Cell::new([0; 3]) };
        }
        let (alpha, asked) = (self.alpha.to_bits(), df.to_bits());
        if LAST.get()[..2] != [alpha, asked] {
            let value = self.at(splat(fearless_simd::Fallback::new(), df))[0];
            LAST.set([alpha, asked, value.to_bits()]);
        }
        f64::from_bits(LAST.get()[2])
    }

    /// NaN degrees of freedom are missing, and mean the normal; those up to 0 give NaN.
    #[inline(always)]
    pub fn at<S: Simd>(&self, df: Floats<S>) -> Floats<S> {
        let s = df.simd;
        let x = splat(s, 2.0) / df.sqrt() - 1.0;
        let (mut next, mut after) = (splat(s, 0.0), splat(s, 0.0));
        for &term in self.series[1..].iter().rev() {
            (next, after) = (fma(x * 2.0, next, -after + term), next);
        }
        let student = df.simd_lt(f64::INFINITY);
        let fitted = exp_in_range(fma(x, next, -after + self.series[0]), None);
        let slow = move |lane: usize| match df[lane] {
            df if df > 0.0 => critical_value(self.alpha, df),
            _ => f64::NAN,
        };
        patched(choose(student, fitted, self.normal), !df.simd_lt(1.0), slow)
    }
}
