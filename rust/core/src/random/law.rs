//! The list of distributions, with the names and ranges of their parameters.

use super::WithSampler;
use super::continuous::*;
use super::discrete::*;
use super::gamma::*;
use super::integers::Integers;
use crate::simd::Simd;
use crate::{Result, require};

pub const MAX_PARAMETERS: usize = 3;

#[derive(Clone, Copy)]
enum Range {
    Any,
    NonNegative,
    Positive,
    Probability,
    PositiveProbability,
    Count,
}

impl Range {
    /// As in NumPy, a NaN location, scale or shape is let through, and gives NaN draws.
    fn holds(self, value: f64) -> bool {
        match self {
            Self::Any => true,
            Self::NonNegative => value >= 0.0 || value.is_nan(),
            Self::Positive => value > 0.0 || value.is_nan(),
            Self::Probability => (0.0..=1.0).contains(&value),
            Self::PositiveProbability => value > 0.0 && value <= 1.0,
            Self::Count => (0.0..=MAX_COUNT).contains(&value),
        }
    }

    fn in_words(self) -> &'static str {
        match self {
            Self::Any => "a number",
            Self::NonNegative => "at least 0",
            Self::Positive => "above 0",
            Self::Probability => "between 0 and 1",
            Self::PositiveProbability => "above 0 and at most 1",
            Self::Count => "between 0 and 2**52",
        }
    }
}

macro_rules! laws {
    ($($law:ident($($name:ident: $range:ident),*),)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
        pub enum Law {
            $($law,)*
        }

        impl Law {
            pub const ALL: &[Self] = &[$(Self::$law),*];

            fn ranges(self) -> &'static [(&'static str, Range)] {
                match self {
                    $(Self::$law => &[$((stringify!($name), Range::$range)),*],)*
                }
            }

            pub fn apply<S: Simd>(self, work: impl WithSampler<S>) {
                match self {
                    $(Self::$law => work.call::<$law<S>>(),)*
                }
            }
        }
    };
}

laws! {
    StandardUniform(),
    Uniform(low: Any, high: Any),
    StandardNormal(),
    Normal(loc: Any, scale: NonNegative),
    LogNormal(mean: Any, sigma: NonNegative),
    Cauchy(),
    Exponential(scale: NonNegative),
    Laplace(loc: Any, scale: NonNegative),
    Logistic(loc: Any, scale: NonNegative),
    Gumbel(loc: Any, scale: NonNegative),
    Weibull(a: NonNegative),
    Pareto(a: Positive),
    Gamma(shape: NonNegative, scale: NonNegative),
    LogGamma(alpha: NonNegative),
    Beta(a: Positive, b: Positive),
    StudentT(df: Positive),
    Integers(low: Any, high: Any),
    Bernoulli(p: Probability),
    Geometric(p: PositiveProbability),
    Poisson(lam: Count),
    Binomial(n: Count, p: Probability),
    Hypergeometric(ngood: Count, nbad: Count, nsample: Count),
}

impl Law {
    pub fn parameters(self) -> usize {
        self.ranges().len()
    }

    /// Names the first parameter that is out of range. Short parameters repeat their last value.
    pub fn check(self, parameters: &[&[f64]]) -> Result<()> {
        require!(
            parameters.len() == self.parameters() && parameters.iter().all(|p| !p.is_empty()),
            "{self:?} needs {} parameters, none of them empty",
            self.parameters()
        );
        for (values, &(name, range)) in parameters.iter().zip(self.ranges()) {
            for &value in *values {
                require!(range.holds(value), "{name} must be {}, but is {value}", range.in_words());
            }
        }
        for element in 0..parameters.iter().map(|values| values.len()).max().unwrap_or(0) {
            let at = |slot: usize| parameters[slot][element.min(parameters[slot].len() - 1)];
            match self {
                Self::Uniform => {
                    let (low, high) = (at(0), at(1));
                    require!(
                        (0.0..f64::INFINITY).contains(&(high - low)),
                        "high - low must be finite and at least 0, but low is {low} and high {high}"
                    );
                }
                Self::Integers => {
                    let (low, high) = (at(0), at(1));
                    require!(
                        (1.0..=MAX_COUNT).contains(&(high - low)),
                        "low must be below high, by at most 2**52, but low is {low} and high {high}"
                    );
                }
                Self::Hypergeometric => {
                    let (items, sample) = (at(0) + at(1), at(2));
                    require!(
                        sample <= items && items + sample <= MAX_COUNT,
                        "nsample must be at most ngood + nbad, but they are {sample} and {items}"
                    );
                }
                _ => break,
            }
        }
        Ok(())
    }
}
