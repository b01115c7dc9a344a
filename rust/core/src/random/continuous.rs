//! Distributions that are a formula of uniform, normal or exponential variates.
//!
//! Parameters are NumPy's, in its order.

use super::ziggurat::{EXPONENTIAL, HALF_NORMAL, Ziggurat};
use super::{Bits, MAX_PARAMETERS, Sampler};
use crate::math::elementary::{exp, expm1, log, small_sin};
use crate::simd::*;
use std::f64::consts::FRAC_PI_3;

/// Defines a sampler by its parameters, how many words it takes, the table it reads and one expression.
macro_rules! formula {
    ($name:ident($($parameter:ident),*), $words:literal $(, $table:ident = $source:ident)?; $bits:ident => $value:expr) => {
        #[derive(Clone, Copy)]
        pub struct $name<S: Simd> {
            $($parameter: Floats<S>,)*
            $($table: &'static Ziggurat,)?
            simd: std::marker::PhantomData<S>,
        }

        impl<S: Simd> Sampler<S> for $name<S> {
            const PARAMETERS: usize = <[&str]>::len(&[$(stringify!($parameter)),*]);
            const WORDS: usize = $words;
            const DIRECT: bool = <[&str]>::is_empty(&[$(stringify!($table))?]);

            #[inline(always)]
            fn new([$($parameter,)* ..]: [Floats<S>; MAX_PARAMETERS]) -> Self {
                Self { $($parameter,)* $($table: &$source,)? simd: std::marker::PhantomData }
            }

            #[inline(always)]
            fn sample(&self, $bits: &mut Bits<S>) -> Floats<S> {
                let Self { $($parameter,)* $($table,)? .. } = *self;
                $value
            }
        }
    };
}

/// NaN in place of a negative scale.
#[inline(always)]
pub fn checked_scale<S: Simd>(scale: Floats<S>) -> Floats<S> {
    choose(scale.simd_ge(0.0), scale, f64::NAN)
}

/// NaN in place of anything but a positive number.
#[inline(always)]
pub fn positive<S: Simd>(value: Floats<S>) -> Floats<S> {
    choose(value.simd_gt(0.0), value, f64::NAN)
}

formula!(StandardUniform(), 1; bits => bits.uniform());

formula!(Uniform(low, high), 1; bits => {
    let range = high - low;
    fma(choose(range.is_finite(), checked_scale(range), f64::NAN), bits.uniform(), low)
});

formula!(StandardNormal(), 1, table = HALF_NORMAL; bits => bits.signed(table));

formula!(Normal(loc, scale), 1, table = HALF_NORMAL; bits => {
    fma(checked_scale(scale), bits.signed(table), loc)
});

formula!(LogNormal(mean, sigma), 1, table = HALF_NORMAL; bits => {
    exp(fma(checked_scale(sigma), bits.signed(table), mean))
});

formula!(Cauchy(), 2, table = HALF_NORMAL; bits => bits.signed(table) / bits.signed(table));

formula!(Exponential(scale), 1, table = EXPONENTIAL; bits => {
    checked_scale(scale) * bits.unsigned(table)
});

formula!(Laplace(loc, scale), 1, table = EXPONENTIAL; bits => {
    fma(checked_scale(scale), bits.signed(table), loc)
});

formula!(Logistic(loc, scale), 1; bits => {
    let u = bits.open_uniform();
    fma(checked_scale(scale), log(u / (-u + 1.0)), loc)
});

formula!(Gumbel(loc, scale), 1; bits => {
    fma(-checked_scale(scale), log(-log(bits.open_uniform())), loc)
});

formula!(Weibull(a), 1, table = EXPONENTIAL; bits => {
    masked(a.simd_ne(0.0), exp(log(bits.unsigned(table)) * checked_scale(a).recip()))
});

formula!(Pareto(a), 1, table = EXPONENTIAL; bits => {
    expm1(bits.unsigned(table) / positive(a))
});

// Bailey's (1994) polar form: one coordinate of a spherical t in the plane.
formula!(StudentT(df), 2, table = EXPONENTIAL; bits => {
    let radius = (df * expm1(bits.unsigned(table) * (positive(df).recip() * 2.0))).sqrt();
    let third = small_sin((bits.open_uniform() - 0.5) * FRAC_PI_3);
    radius * (third * fma(third * third, -4.0, 3.0))
});
