//! Student's t distribution, for the intervals and p-values that follow from a standard error.

use super::elementary::{exp, exp_in_range, log1p};
use super::polynomial;
use super::special::ndtr;
use crate::simd::*;
use std::cell::Cell;
use std::f64::consts::PI;

/// Γ(a + ½) / Γ(a) as `(f, l)`, where it is √f · e^l, without cancellation at large `a`.
#[inline(always)]
fn gamma_step<S: Simd>(a: Floats<S>) -> (Floats<S>, Floats<S>) {
    // From this far on, the asymptotic series is exact to rounding.
    const SHIFT: u8 = 12;
    const SERIES: [f64; 6] =
        [-1.0 / 8.0, 1.0 / 192.0, -1.0 / 640.0, 17.0 / 14336.0, -31.0 / 18432.0, 691.0 / 180224.0];
    let (mut above, mut below) = (a, a + 0.5);
    for step in (1..SHIFT).map(f64::from) {
        (above, below) = (above * (a + step), below * (a + (step + 0.5)));
    }
    let (ratio, shifted) = (above / below, a + f64::from(SHIFT));
    let inverse = shifted.recip();
    (shifted * ratio * ratio, inverse * polynomial(inverse * inverse, &SERIES))
}

/// The continued fraction of the incomplete beta function (DLMF 8.17.22), divided by `a`. With its
/// denominators cleared, it takes one division for every few terms.
#[inline(always)]
fn beta_fraction<S: Simd>(a: Floats<S>, b: Floats<S>, x: Floats<S>) -> Floats<S> {
    let odd = inlined!(|m: f64| -(a + m) * (a + b + m) * x);
    // The numerators and denominators of the last two convergents, and how far apart they are.
    let (mut tops, mut bottoms) = ([a, fma(a, a + 1.0, odd(0.0))], [splat(a.simd, 1.0), a + 1.0]);
    let (mut gap, mut value, mut going) = (odd(0.0), a, Mask::splat(a.simd, true));
    for round in 0..250 {
        for m in (4 * round + 1..4 * round + 5).map(f64::from) {
            for (above, below) in [((b - m) * m * x, a + 2.0 * m), (odd(m), a + (2.0 * m + 1.0))] {
                tops = [tops[1], fma(below, tops[1], above * tops[0])];
                bottoms = [bottoms[1], fma(below, bottoms[1], above * bottoms[0])];
                gap *= above;
            }
        }
        let scale = tops[1].recip();
        (tops, gap) = ([tops[0] * scale, splat(a.simd, 1.0)], gap * scale * scale);
        bottoms = [bottoms[0] * scale, bottoms[1] * scale];
        value = choose(going, bottoms[1], value);
        going &= gap.abs().simd_gt(bottoms[0].abs() * 1e-16);
        if going.all_false() {
            break;
        }
    }
    value
}

/// Above this the continued fraction loses more than an expansion in 1/df does.
const NEARLY_NORMAL: f64 = 1e5;

/// P(|T| ≥ |t|). Infinite degrees of freedom give the normal.
#[inline(always)]
fn tails<S: Simd>(t: Floats<S>, df: Floats<S>) -> Floats<S> {
    let (large, df) = (df.simd_gt(NEARLY_NORMAL), choose(df.simd_gt(0.0), df, f64::NAN));
    let (a, ratio) = (choose(large, 1.0, df * 0.5), t * t / df);
    let (x, rest) = ((ratio + 1.0).recip(), (ratio.recip() + 1.0).recip());
    let (logged, (square, exponent)) = (log1p(ratio), gamma_step(a));
    let front = exp(fma(-a, logged, exponent)) * (square * rest * (1.0 / PI)).sqrt();
    let far = rest.simd_gt(0.6) | (rest * (a + 2.5)).simd_gt(3.5);
    let part =
        front * beta_fraction(choose(far, a, 0.5), choose(far, 0.5, a), choose(far, x, rest));
    let both = choose(far, part, -part + 1.0);
    if large.all_false() {
        return both;
    }
    // The leading term of Hill's (1970) normalising transformation.
    let finite = df.is_finite();
    let square = choose(finite, (df - 0.5) * logged, t * t);
    let z = square.sqrt() * (masked(square.is_finite(), (square + 3.0) / (df * df * 48.0)) + 1.0);
    choose(large, ndtr(-z) * 2.0, both)
}

/// The distribution function.
#[inline(always)]
pub fn stdtr<S: Simd>(df: Floats<S>, t: Floats<S>) -> Floats<S> {
    let tail = tails(t, df) * 0.5;
    choose(t.simd_gt(0.0), -tail + 1.0, tail)
}

/// [`tails`] for one number.
pub fn two_sided_p(t: f64, df: f64) -> f64 {
    dispatch!(Isa::supported()[0], s => vectorized!(s, tails(splat(s, t), splat(s, df))[0]))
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
