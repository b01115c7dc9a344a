//! The gamma distribution (Marsaglia and Tsang 2000), and the beta built on it.

use super::continuous::{checked_scale, positive};
use super::ziggurat::{HALF_NORMAL, Ziggurat};
use super::{Bits, MAX_PARAMETERS, Sampler};
use crate::math::elementary::{exp, log};
use crate::simd::*;

/// Gamma(shape, 1). Below shape 1 it is Gamma(shape + 1) · U^(1/shape).
#[derive(Clone, Copy)]
struct Standard<S: Simd> {
    shape: Floats<S>,
    boosted: Mask<S>,
    d: Floats<S>,
    c: Floats<S>,
    table: &'static Ziggurat,
}

impl<S: Simd> Standard<S> {
    #[inline(always)]
    fn new(shape: Floats<S>) -> Self {
        let shape = checked_scale(shape);
        let boosted = shape.simd_lt(1.0);
        let d = shape + choose(boosted, 2.0 / 3.0, -1.0 / 3.0);
        Self { shape, boosted, d, c: (d * 9.0).sqrt().recip(), table: &HALF_NORMAL }
    }

    #[inline(always)]
    fn candidate(&self, bits: &mut Bits<S>) -> Floats<S> {
        let y = self.c * bits.signed(self.table);
        let u = bits.uniform();
        let root = y + 1.0;
        let value = self.d * root * (root * root);
        // The test is ln(1 − u) < 3d (ln(1 + y) − y + y²/2 − y³/3). The left side is at most −u and
        // the right at least −(3d/4) y⁴ / min(1, 1 + y), which settles all but 1 in 200 of the
        // accepted candidates. The negation lets a NaN shape through.
        let square = y * y;
        let quick = !(u * root.min(1.0)).simd_le(self.d * 0.75 * (square * square));
        if !bits.careful {
            bits.require(quick);
            return value;
        }
        let positive = root.simd_gt(0.0);
        let cubic = fma(square, fma(y, -1.0 / 3.0, 0.5), -y);
        let bound = self.d * 3.0 * (log(choose(positive, root, 1.0)) + cubic);
        bits.require(quick | positive & log(-u + 1.0).simd_lt(bound));
        value
    }

    /// `(g, l)` for the variate g · e^l, whose second factor can underflow. `l` is `None` where it
    /// is zero in every lane.
    #[inline(always)]
    fn factors(&self, bits: &mut Bits<S>) -> (Floats<S>, Option<Floats<S>>) {
        let main = self.candidate(bits);
        if self.boosted.all_false() {
            return (main, None);
        }
        (main, Some(masked(self.boosted, log(bits.spare_uniform()) / self.shape)))
    }

    #[inline(always)]
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S> {
        match self.factors(bits) {
            (main, None) => main,
            (main, Some(log_boost)) => main * exp(log_boost),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Gamma<S: Simd> {
    standard: Standard<S>,
    scale: Floats<S>,
}

impl<S: Simd> Sampler<S> for Gamma<S> {
    const PARAMETERS: usize = 2;
    const WORDS: usize = 2;

    #[inline(always)]
    fn new([shape, scale, _]: [Floats<S>; MAX_PARAMETERS]) -> Self {
        Self { standard: Standard::new(shape), scale: checked_scale(scale) }
    }

    #[inline(always)]
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S> {
        self.standard.sample(bits) * self.scale
    }
}

/// The logarithm of a Gamma(shape, 1) variate, which stays finite at tiny shapes.
#[derive(Clone, Copy)]
pub struct LogGamma<S: Simd>(Standard<S>);

impl<S: Simd> Sampler<S> for LogGamma<S> {
    const PARAMETERS: usize = 1;
    const WORDS: usize = 2;

    #[inline(always)]
    fn new([shape, ..]: [Floats<S>; MAX_PARAMETERS]) -> Self {
        Self(Standard::new(shape))
    }

    #[inline(always)]
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S> {
        let (main, log_boost) = self.0.factors(bits);
        log(main) + log_boost.unwrap_or(splat(main.simd, 0.0))
    }
}

#[derive(Clone, Copy)]
pub struct Beta<S: Simd>([Standard<S>; 2]);

impl<S: Simd> Sampler<S> for Beta<S> {
    const PARAMETERS: usize = 2;
    const WORDS: usize = 4;

    #[inline(always)]
    fn new([a, b, _]: [Floats<S>; MAX_PARAMETERS]) -> Self {
        Self([Standard::new(positive(a)), Standard::new(positive(b))])
    }

    #[inline(always)]
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S> {
        let (x, x_boost) = self.0[0].factors(bits);
        let (mut y, y_boost) = self.0[1].factors(bits);
        if x_boost.is_some() || y_boost.is_some() {
            // Only the ratio of the boosts matters, and it survives where both would underflow.
            let zero = splat(x.simd, 0.0);
            y *= exp(y_boost.unwrap_or(zero) - x_boost.unwrap_or(zero));
        }
        x / (x + y)
    }
}
