//! Distributions that are a formula of uniform, normal or exponential variates.
//!
//! Parameters are NumPy's, in its order.

use super::ziggurat::{EXPONENTIAL, HALF_NORMAL, Ziggurat};
use super::{MAX_PARAMETERS, Sampler, Stream};
use crate::math::elementary::{exp, expm1, log, pow};
use crate::simd::*;

/// Defines a sampler by its parameters, the table it reads and one expression.
macro_rules! formula {
    ($name:ident($($parameter:ident),*) $(, $table:ident = $source:ident)?; $stream:ident => $value:expr) => {
        #[derive(Clone, Copy)]
        pub struct $name<S: Simd> {
            $($parameter: Floats<S>,)*
            $($table: &'static Ziggurat,)?
            simd: std::marker::PhantomData<S>,
        }

        impl<S: Simd> Sampler<S> for $name<S> {
            const PARAMETERS: usize = <[&str]>::len(&[$(stringify!($parameter)),*]);

            #[inline(always)]
            fn new([$($parameter,)* ..]: [Floats<S>; MAX_PARAMETERS]) -> Self {
                Self { $($parameter,)* $($table: &$source,)? simd: std::marker::PhantomData }
            }

            #[inline(always)]
            fn sample(&self, $stream: &mut Stream<S>) -> Floats<S> {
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

formula!(StandardUniform(); stream => stream.uniform());

formula!(Uniform(low, high); stream => {
    let range = high - low;
    fma(choose(range.is_finite(), checked_scale(range), f64::NAN), stream.uniform(), low)
});

formula!(StandardNormal(), table = HALF_NORMAL; stream => stream.signed(table));

formula!(Normal(loc, scale), table = HALF_NORMAL; stream => {
    fma(checked_scale(scale), stream.signed(table), loc)
});

formula!(LogNormal(mean, sigma), table = HALF_NORMAL; stream => {
    exp(fma(checked_scale(sigma), stream.signed(table), mean))
});

formula!(Cauchy(), table = HALF_NORMAL; stream => stream.signed(table) / stream.signed(table));

formula!(Exponential(scale), table = EXPONENTIAL; stream => {
    checked_scale(scale) * stream.unsigned(table)
});

formula!(Laplace(loc, scale), table = EXPONENTIAL; stream => {
    fma(checked_scale(scale), stream.signed(table), loc)
});

formula!(Logistic(loc, scale); stream => {
    let u = stream.open_uniform();
    fma(checked_scale(scale), log(u / (-u + 1.0)), loc)
});

formula!(Gumbel(loc, scale); stream => {
    fma(-checked_scale(scale), log(-log(stream.open_uniform())), loc)
});

formula!(Weibull(a), table = EXPONENTIAL; stream => {
    masked(a.simd_ne(0.0), pow(stream.unsigned(table), checked_scale(a).recip()))
});

formula!(Pareto(a), table = EXPONENTIAL; stream => {
    expm1(stream.unsigned(table) / choose(a.simd_gt(0.0), a, f64::NAN))
});
