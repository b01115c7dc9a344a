//! Functions of one element of each argument. Comparisons give 0 or 1.

use super::{Context, Instruction, for_each_job};
use crate::math::{elementary::*, gamma::*, special::ndtr, student::stdtr};
use crate::simd::*;

macro_rules! functions {
    ($s:ident; $($name:ident($($argument:ident),+) => $value:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
        pub enum Function {
            $($name,)*
        }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn arguments(self) -> usize {
                match self {
                    $(Self::$name => [$(stringify!($argument)),+].len(),)*
                }
            }

            pub(super) fn run<S: Simd>(self, $s: S, instruction: &Instruction, context: &Context) {
                match self {
                    $(Self::$name => for_each_job!($s, instruction, context, |_, job| {
                        let out = job.strip(0);
                        let mut operand = 0;
                        $(operand += 1; let $argument = job.strip(operand);)+
                        for row in 0..job.len {
                            $(let $argument = $argument.get($s, row);)+
                            out.set(row, $value);
                        }
                    }),)*
                }
            }
        }
    };
}

functions! { s;
    Copy(x) => x,
    Add(x, y) => x + y,
    Subtract(x, y) => x - y,
    Multiply(x, y) => x * y,
    Divide(x, y) => x / y,
    // Pairs that the compiler fuses. Each step is rounded, as it would be alone.
    MultiplyAdd(x, y, z) => x * y + z,
    MultiplySubtract(x, y, z) => x * y - z,
    SubtractProduct(x, y, z) => z - x * y,
    AddMultiply(x, y, z) => (x + y) * z,
    SubtractMultiply(x, y, z) => (x - y) * z,
    AddAdd(x, y, z) => x + y + z,
    SubtractAdd(x, y, z) => x - y + z,
    AddSubtract(x, y, z) => x + y - z,
    SubtractSubtract(x, y, z) => x - y - z,
    MultiplyMultiply(x, y, z) => x * y * z,
    MultiplyDivide(x, y, z) => x * y / z,
    SubtractDivide(x, y, z) => (x - y) / z,
    DivideBySum(x, y, z) => z / (x + y),
    DivideByDifference(x, y, z) => z / (x - y),
    AbsoluteDifference(x, y) => (x - y).abs(),
    SquaredDifference(x, y) => (x - y) * (x - y),
    AbsoluteMultiply(x, z) => x.abs() * z,
    Clip(x, low, high) => minimum(maximum(x, low), high),
    SelectLess(x, y, yes, no) => choose(x.simd_lt(y), yes, no),
    SelectLessEqual(x, y, yes, no) => choose(x.simd_le(y), yes, no),
    FloorDivide(x, y) => floor_division(x, y).0,
    Remainder(x, y) => floor_division(x, y).1,
    Fmod(x, y) => fmod(x, y),
    Negative(x) => -x,
    Absolute(x) => x.abs(),
    // Zero has no sign, and NaN stays.
    Sign(x) => choose(x.abs().simd_gt(0.0), splat(s, 1.0).copysign(x), x.abs()),
    Copysign(x, y) => x.copysign(y),
    Minimum(x, y) => minimum(x, y),
    Maximum(x, y) => maximum(x, y),
    Floor(x) => x.floor(),
    Ceil(x) => x.ceil(),
    Trunc(x) => x.trunc(),
    Rint(x) => x.round_ties_even(),
    Equal(x, y) => masked(x.simd_eq(y), 1.0),
    NotEqual(x, y) => masked(x.simd_ne(y), 1.0),
    Less(x, y) => masked(x.simd_lt(y), 1.0),
    LessEqual(x, y) => masked(x.simd_le(y), 1.0),
    Select(guard, yes, no) => choose(truthy(guard), yes, no),
    Sqrt(x) => x.sqrt(),
    Exp(x) => exp(x),
    Expm1(x) => expm1(x),
    Expit(x) => expit(x),
    Log(x) => log(x),
    Log1p(x) => log1p(x),
    Power(x, y) => pow(x, y),
    Sin(x) => sin(x),
    Cos(x) => cos(x),
    Tanh(x) => tanh(x),
    Ndtr(x) => ndtr(x),
    Stdtr(df, t) => stdtr(df, t),
    Gammaln(x) => gammaln(x),
    Digamma(x) => digamma(x),
    Trigamma(x) => trigamma(x),
    Log2(x) => scalar(x, libm::log2),
    Log10(x) => scalar(x, libm::log10),
    Cbrt(x) => scalar(x, libm::cbrt),
    Tan(x) => scalar(x, libm::tan),
    Arcsin(x) => scalar(x, libm::asin),
    Arccos(x) => scalar(x, libm::acos),
    Arctan(x) => scalar(x, libm::atan),
    Sinh(x) => scalar(x, libm::sinh),
    Cosh(x) => scalar(x, libm::cosh),
    Arcsinh(x) => scalar(x, libm::asinh),
    Arccosh(x) => scalar(x, libm::acosh),
    Arctanh(x) => scalar(x, libm::atanh),
    Arctan2(y, x) => by_lane(s, |lane| libm::atan2(y[lane], x[lane])),
    Hypot(x, y) => by_lane(s, |lane| libm::hypot(x[lane], y[lane])),
}

#[inline(always)]
fn scalar<S: Simd>(x: Floats<S>, function: fn(f64) -> f64) -> Floats<S> {
    by_lane(x.simd, |lane| function(x[lane]))
}

/// The exact remainder with the sign of `x`.
#[inline(always)]
fn fmod<S: Simd>(x: Floats<S>, y: Floats<S>) -> Floats<S> {
    let quotient = (x.abs() / y.abs()).floor();
    let rest = fma(-quotient, y.abs(), x.abs());
    // The remainder is right unless the quotient was rounded up or is too large to be whole.
    let valid = rest.simd_ge(0.0) & rest.simd_lt(y.abs());
    patched(rest.copysign(x), valid, move |lane| libm::fmod(x[lane], y[lane]))
}

/// Python's `divmod`, except that a zero divisor gives what NumPy gives.
#[inline(always)]
fn floor_division<S: Simd>(x: Floats<S>, y: Floats<S>) -> (Floats<S>, Floats<S>) {
    let rest = fmod(x, y);
    let opposite = rest.simd_ne(0.0) & (rest.simd_lt(0.0) ^ y.simd_lt(0.0));
    let quotient = ((x - rest) / y - masked(opposite, 1.0)).round_ties_even();
    (choose(y.simd_eq(0.0), x / y, quotient), choose(opposite, rest + y, rest).copysign(y))
}
