//! Distributions on the integers. Counts are exact up to 2^52.
//!
//! Small means are sampled by inversion and large ones by rejection, where a candidate that the
//! squeeze leaves undecided is tested against the exact log mass.

use super::ziggurat::{EXPONENTIAL, Ziggurat};
use super::{Bits, MAX_PARAMETERS, Sampler};
use crate::math::elementary::{exp_in_range, log, log1p};
use crate::math::special::poisson_log_mass;
use crate::simd::*;

/// The largest count or range that a sampler takes.
pub const MAX_COUNT: f64 = (1u64 << 52) as f64;

/// Below this mean, summing masses costs less than the logarithms of rejection.
const INVERT_BELOW: f64 = 40.0;
/// The mass beyond this count is under 2^-53 for such a mean, so only rounding can get there.
const INVERT_UP_TO: usize = 112;
static INVERSE_FACTORIALS: [f64; INVERT_UP_TO] = {
    let (mut table, mut k) = ([1.0; INVERT_UP_TO], 1);
    while k < INVERT_UP_TO {
        table[k] = table[k - 1] / k as f64;
        k += 1;
    }
    table
};

#[inline(always)]
pub(super) fn between<S: Simd>(value: Floats<S>, low: f64, high: f64) -> Mask<S> {
    value.simd_ge(low) & value.simd_le(high)
}

/// Binomial(1, p), with the same draws as [`Binomial`] gives for it.
#[derive(Clone, Copy)]
pub struct Bernoulli<S: Simd> {
    p: Floats<S>,
    /// Zero, or NaN for an invalid `p`.
    failure: Floats<S>,
}

impl<S: Simd> Sampler<S> for Bernoulli<S> {
    const PARAMETERS: usize = 1;
    const WORDS: usize = 1;
    const DIRECT: bool = true;

    #[inline(always)]
    fn new([p, ..]: [Floats<S>; MAX_PARAMETERS]) -> Self {
        Self { p, failure: masked(!between(p, 0.0, 1.0), f64::NAN) }
    }

    #[inline(always)]
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S> {
        masked(bits.uniform().simd_lt(self.p), 1.0) + self.failure
    }
}

/// The number of trials up to the first success.
#[derive(Clone, Copy)]
pub struct Geometric<S: Simd> {
    scale: Floats<S>,
    table: &'static Ziggurat,
}

impl<S: Simd> Sampler<S> for Geometric<S> {
    const PARAMETERS: usize = 1;
    const WORDS: usize = 1;

    #[inline(always)]
    fn new([p, ..]: [Floats<S>; MAX_PARAMETERS]) -> Self {
        let p = choose(between(p, f64::MIN_POSITIVE, 1.0), p, f64::NAN);
        Self { scale: -log1p(-p).recip(), table: &EXPONENTIAL }
    }

    #[inline(always)]
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S> {
        (bits.unsigned(self.table) * self.scale).floor() + 1.0
    }
}

/// How many of the running sums of the masses lie at or below `u`. `factor(k)` is the mass at k + 1
/// over that at k, times k + 1. `mean` is zero for the lanes that do not matter.
#[inline(always)]
fn invert<S: Simd>(
    bits: &mut Bits<S>,
    u: Floats<S>,
    [mean, at_zero]: [Floats<S>; 2],
    factor: impl Fn(f64) -> Floats<S>,
) -> Floats<S> {
    // A hurried search stops where the mean says, which the processor knows long before the sums.
    let reach = fma(mean, 1.25, 3.5);
    let (mut left, mut product) = (u, at_zero);
    let (mut summed, mut passed) = (0.0, Words::splat(u.simd, ROUNDER.to_bits()));
    for inverses in INVERSE_FACTORIALS.as_chunks::<4>().0 {
        // Each four masses are summed apart from those before, so the work of several overlaps.
        let (before, mut share, mut ratio) = (left, splat(u.simd, 0.0), splat(u.simd, 1.0));
        for (step, &inverse) in inverses.iter().enumerate() {
            share = if step == 0 { splat(u.simd, inverse) } else { fma(ratio, inverse, share) };
            ratio *= factor(summed + step as f64);
            left = fma(-product, share, before);
            passed += left.to_bits() >> 63;
        }
        product *= ratio;
        summed += 4.0;
        let searching = if bits.careful { left.simd_ge(0.0) } else { reach.simd_gt(summed) };
        if searching.all_false() {
            break;
        }
    }
    if !bits.careful {
        bits.require(!left.simd_ge(0.0));
    }
    -Floats::from_bits(passed) + (ROUNDER + summed)
}

/// The hat of Hörmann's (1993) transformed rejection, shared by the Poisson and the binomial.
struct Hat<S: Simd> {
    a: Floats<S>,
    b: Floats<S>,
    centre: Floats<S>,
    /// Below this height, a central candidate is accepted at once.
    squeeze: Floats<S>,
    scale: Floats<S>,
    largest: Floats<S>,
}

impl<S: Simd> Hat<S> {
    /// A candidate from `u`, for the lanes that are `wanted`.
    #[inline(always)]
    fn candidate(
        &self,
        bits: &mut Bits<S>,
        (u, wanted): (Floats<S>, Mask<S>),
        log_mass: impl Fn(Floats<S>) -> Floats<S>,
    ) -> Floats<S> {
        let (u, v) = (u - (0.5 - f64::EPSILON / 2.0), bits.spare_uniform());
        let edge = -u.abs() + 0.5;
        let whole = self.centre.floor();
        let k = whole + fma(self.a * 2.0 / edge + self.b, u, self.centre - whole).floor();
        let inside = k.simd_ge(0.0) & k.simd_le(self.largest);
        let mut under = edge.simd_ge(0.07) & v.simd_le(self.squeeze);
        if bits.careful {
            let height = log(v * self.scale / (self.a / (edge * edge) + self.b));
            under |= height.simd_le(log_mass(masked(inside, k)));
        }
        bits.require(!wanted | inside & under);
        k
    }
}

#[derive(Clone, Copy)]
pub struct Poisson<S: Simd> {
    mean: Floats<S>,
    large: Mask<S>,
    at_zero: Floats<S>,
}

impl<S: Simd> Sampler<S> for Poisson<S> {
    const PARAMETERS: usize = 1;
    const WORDS: usize = 1;

    #[inline(always)]
    fn new([mean, ..]: [Floats<S>; MAX_PARAMETERS]) -> Self {
        let mean = choose(between(mean, 0.0, MAX_COUNT), mean, f64::NAN);
        let large = mean.simd_ge(INVERT_BELOW);
        Self { mean, large, at_zero: exp_in_range(masked(!large, -mean), None) }
    }

    #[inline(always)]
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S> {
        let Self { mean, large, at_zero } = *self;
        let (u, low) = (bits.uniform(), masked(!large, mean));
        let small = invert(bits, u, [low, at_zero], inlined!(|_| low)) + mean * 0.0;
        if large.all_false() {
            return small;
        }
        let mean = choose(large, mean, INVERT_BELOW);
        let b = fma(mean.sqrt(), 2.53, 0.931);
        let hat = Hat {
            a: fma(b, 0.02483, -0.059),
            b,
            centre: mean + 0.43,
            squeeze: fma((b - 2.0).recip(), -3.6224, 0.9277),
            scale: fma((b - 3.4).recip(), 1.1328, 1.1239),
            largest: splat(b.simd, 2.0 * MAX_COUNT),
        };
        let log_mass = inlined!(|k| poisson_log_mass(k, mean));
        choose(large, hat.candidate(bits, (u, large), log_mass), small)
    }
}

#[derive(Clone, Copy)]
pub struct Binomial<S: Simd> {
    trials: Floats<S>,
    p: Floats<S>,
    /// The smaller of p and 1 − p; the rarer outcome is the one counted.
    rare: Floats<S>,
    large: Mask<S>,
    at_zero: Floats<S>,
    odds: Floats<S>,
}

impl<S: Simd> Sampler<S> for Binomial<S> {
    const PARAMETERS: usize = 2;
    const WORDS: usize = 1;

    #[inline(always)]
    fn new([trials, p, _]: [Floats<S>; MAX_PARAMETERS]) -> Self {
        let valid = between(trials, 0.0, MAX_COUNT) & between(p, 0.0, 1.0);
        let trials = choose(valid, trials, f64::NAN);
        let rare = masked(valid, choose(p.simd_gt(0.5), -p + 1.0, p));
        let large = (trials * rare).simd_ge(INVERT_BELOW);
        let at_zero = exp_in_range(masked(!large, trials * log1p(-rare)), None);
        Self { trials, p, rare, large, at_zero, odds: rare / (-rare + 1.0) }
    }

    #[inline(always)]
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S> {
        let Self { trials, p, rare, large, at_zero, odds } = *self;
        let u = bits.uniform();
        let (mean, odds) = (masked(!large, trials * rare), masked(!large, odds));
        let mut count = invert(bits, u, [mean, at_zero], inlined!(|k: f64| (trials - k) * odds));
        count = choose(count.simd_le(trials), count, trials);
        if large.any_true() {
            let (trials, rare) = (choose(large, trials, 100.0), choose(large, rare, 0.5));
            let (mean, others) = (trials * rare, trials * (-rare + 1.0));
            let spread = (others * rare).sqrt();
            let b = fma(spread, 2.53, 1.15);
            let hat = Hat {
                a: fma(b, 0.0248, fma(rare, 0.01, -0.0873)),
                b,
                centre: mean + 0.5,
                squeeze: fma(b.recip(), -4.2, 0.92),
                scale: fma(b.recip(), 5.1, 2.83) * spread,
                largest: trials,
            };
            // Up to a constant, the binomial mass is a product of two Poisson masses.
            let log_mass =
                inlined!(|k| poisson_log_mass(k, mean) + poisson_log_mass(trials - k, others));
            let mode = ((trials + 1.0) * rare).floor();
            let relative = inlined!(|k| log_mass(k) - log_mass(mode));
            count = choose(large, hat.candidate(bits, (u, large), relative), count);
        }
        let successes = choose(p.simd_gt(0.5), trials - count, count);
        choose(trials.simd_eq(1.0), masked(u.simd_lt(p), 1.0), successes)
    }
}

/// The good items in a sample without replacement, by Stadlober's (1990) ratio of uniforms.
#[derive(Clone, Copy)]
pub struct Hypergeometric<S: Simd> {
    /// The two-by-two table's cells when the count is zero; they move by +k, −k, −k and +k.
    cells: [Floats<S>; 4],
    /// The cells' expected values.
    means: [Floats<S>; 4],
    /// The count, where only one is possible; NaN for invalid parameters.
    forced: Floats<S>,
    free: Mask<S>,
    width: Floats<S>,
    at_mode: Floats<S>,
    /// The lanes with so few possible counts that they are searched in order.
    short: Mask<S>,
    /// For those, the sum of the masses, where that of the least count is 1.
    total_weight: Floats<S>,
}

impl<S: Simd> Hypergeometric<S> {
    const SIGNS: [f64; 4] = [1.0, -1.0, -1.0, 1.0];
    /// No product of this many ratios of masses can overflow.
    const LONGEST_SEARCH: f64 = 16.0;

    /// Adds up masses from the least count until they pass `limit`. Gives the count and the sum.
    #[inline(always)]
    fn search(&self, limit: Floats<S>) -> (Floats<S>, Floats<S>) {
        let [zero, good, sample, rest] = self.cells;
        // `max` would leave the sign of a zero to the instruction set.
        let mut k = masked(rest.simd_lt(0.0), -rest);
        let (mut weight, mut sum) = (zero + 1.0, zero + 1.0);
        let mut going = self.short;
        // Bounded, since parameters that are not whole would step past the end of the support.
        for _ in 0..Self::LONGEST_SEARCH as usize {
            let rise = (good - k) * (sample - k);
            going &= sum.simd_le(limit) & rise.simd_gt(0.0);
            if going.all_false() {
                break;
            }
            k = choose(going, k + 1.0, k);
            weight = masked(going, weight * (rise / (k * (rest + k))));
            sum += weight;
        }
        (k, sum)
    }

    /// Up to a constant, and whether the count is possible at all.
    #[inline(always)]
    fn log_mass(&self, k: Floats<S>) -> (Floats<S>, Mask<S>) {
        let (mut total, mut possible) = (splat(k.simd, 0.0), Mask::splat(k.simd, true));
        for (cell, sign) in Self::SIGNS.into_iter().enumerate() {
            let count = fma(k, sign, self.cells[cell]);
            possible &= count.simd_ge(0.0);
            total += poisson_log_mass(masked(possible, count), self.means[cell]);
        }
        (total, possible)
    }
}

impl<S: Simd> Sampler<S> for Hypergeometric<S> {
    const PARAMETERS: usize = 3;
    const WORDS: usize = 1;

    #[inline(always)]
    fn new([good, bad, sample]: [Floats<S>; MAX_PARAMETERS]) -> Self {
        let zero = splat(good.simd, 0.0);
        let least = good.min(bad).min(sample).min(good + bad - sample);
        let valid = between(good + bad + sample, 0.0, MAX_COUNT) & least.simd_ge(0.0);
        let free = valid & least.simd_gt(0.0);
        let forced = choose(valid, good.min(sample), f64::NAN);
        let (good, bad) = (choose(free, good, 1.0), choose(free, bad, 1.0));
        let sample = choose(free, sample, 1.0);
        let total = good + bad;
        let (taken, left) = (sample / total, (total - sample) / total);
        let means = [good * taken, good * left, bad * taken, bad * left];
        let variance = means[0] * means[3] / (total - 1.0);
        // 2√(2/e) and 3 − 2√(3/e).
        let width = fma((variance + 0.5).sqrt(), 1.7155277699214135, 0.8989161620588988);
        let cells = [zero, good, sample, bad - sample];
        let short = free & least.simd_le(Self::LONGEST_SEARCH);
        let mut sampler =
            Self { cells, means, forced, free, width, at_mode: zero, short, total_weight: zero };
        sampler.total_weight = sampler.search(zero + f64::INFINITY).1;
        if (free & !short).any_true() {
            let mode = ((sample + 1.0) * (good + 1.0) / (total + 2.0)).floor();
            sampler.at_mode = sampler.log_mass(mode).0;
        }
        sampler
    }

    #[inline(always)]
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S> {
        let u = bits.open_uniform();
        let searched = self.search(u * self.total_weight).0;
        let (value, done) = (choose(self.short, searched, self.forced), !self.free | self.short);
        if done.all_true() {
            return value;
        }
        let k = (self.means[0] + 0.5 + self.width * (bits.spare_uniform() - 0.5) / u).floor();
        let (log_mass, possible) = self.log_mass(k);
        bits.require(
            done | possible & (log(u) * 2.0).simd_le(masked(possible, log_mass - self.at_mode)),
        );
        choose(done, value, k)
    }
}
