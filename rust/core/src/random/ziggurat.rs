//! Normal and exponential variates by McFarland's (2016) ziggurat, whose layers lie wholly under
//! the density. One word picks a layer and a point in it, and no test follows.
//!
//! About one word in 600 picks the slivers and the tail that the layers leave over. The word then
//! seeds an exact scalar sampler, so a variate is always a function of one word.

use super::stream::{GOLDEN, Stream, from_one_to_two, mix};
use crate::simd::*;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};
use std::sync::LazyLock;

/// Eleven bits choose the layer, one the sign, and 52 the point.
const SLOTS: usize = 2048;

/// A decreasing density on [0, ∞) that is 1 at 0.
struct Shape {
    density: fn(f64) -> f64,
    /// The area to the right of a point.
    beyond: fn(f64) -> f64,
    /// A variate to the right of a point.
    tail: fn(f64, &mut Seeded) -> f64,
}

pub struct Ziggurat {
    /// Each layer's width, from the bottom up; NaN in the slots that stand for what is left over.
    widths: [f64; SLOTS],
    /// The layers' upper right corners, then (0, 1).
    corners: Vec<(f64, f64)>,
    /// The running area of the tail and of the sliver beside each layer above the first.
    left_over: Vec<f64>,
    shape: Shape,
}

pub static HALF_NORMAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    Ziggurat::new(Shape {
        density: |x| libm::exp(-0.5 * x * x),
        beyond: |x| FRAC_PI_2.sqrt() * libm::erfc(x * FRAC_1_SQRT_2),
        tail: |start, source| loop {
            // Marsaglia (1964).
            let excess = source.exponential() / start;
            if 2.0 * source.exponential() > excess * excess {
                break start + excess;
            }
        },
    })
});

pub static EXPONENTIAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    Ziggurat::new(Shape {
        density: |x| libm::exp(-x),
        beyond: |x| libm::exp(-x),
        tail: |start, source| start + source.exponential(),
    })
});

impl Ziggurat {
    fn new(shape: Shape) -> Self {
        let Shape { density, beyond, .. } = shape;
        let area = beyond(0.0) / SLOTS as f64;
        let (mut corners, mut left_over) = (Vec::new(), Vec::new());
        let (mut edge, mut floor, mut total) = (40.0, 0.0, 0.0);
        loop {
            let width = widest_layer(|x| x * (density(x) - floor) - area, edge).unwrap_or(0.0);
            total += beyond(width) - beyond(edge) - floor * (edge - width);
            (edge, floor) = (width, density(width));
            corners.push((edge, floor));
            left_over.push(total);
            if width == 0.0 {
                break;
            }
        }
        let width =
            |slot: usize| corners.get(slot).map(|corner| corner.0).filter(|&width| width > 0.0);
        let widths = std::array::from_fn(|slot| width(slot).unwrap_or(f64::NAN));
        Self { widths, corners, left_over, shape }
    }

    fn sample_left_over(&self, word: u64) -> f64 {
        let source = &mut Seeded(word);
        let last = self.left_over.len() - 1;
        let target = source.uniform() * self.left_over[last];
        let piece = self.left_over[..last].partition_point(|&area| area <= target);
        let (left, top) = self.corners[piece];
        if piece == 0 {
            return (self.shape.tail)(left, source);
        }
        let (right, bottom) = self.corners[piece - 1];
        loop {
            let x = left + source.uniform() * (right - left);
            if bottom + source.uniform() * (top - bottom) < (self.shape.density)(x) {
                return x;
            }
        }
    }

    #[inline(always)]
    fn sample<S: Simd>(&self, words: Words<S>) -> Floats<S> {
        let width = lookup(&self.widths, words);
        let fast = fma(from_one_to_two(words), width, -width);
        patched(fast, fast.simd_eq(fast), move |lane| self.sample_left_over(words[lane]))
    }
}

/// The largest root of `excess` below `edge`, where it is negative.
fn widest_layer(excess: impl Fn(f64) -> f64, edge: f64) -> Option<f64> {
    let mut steps = std::iter::successors(Some(edge), |x| Some(x * 0.98)).take(200);
    let mut inside = steps.find(|&x| excess(x) > 0.0)?;
    let mut outside = inside / 0.98;
    for _ in 0..20 {
        let next =
            inside - excess(inside) * (inside - outside) / (excess(inside) - excess(outside));
        if !next.is_finite() || (next - inside).abs() < 1e-16 * inside {
            break;
        }
        (outside, inside) = (inside, next);
    }
    Some(inside)
}

/// SplitMix64, for the few scalar draws that one word must seed.
struct Seeded(u64);

impl Seeded {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(GOLDEN);
        ((mix(self.0) >> 12) as f64 + 0.5) * f64::EPSILON
    }

    fn exponential(&mut self) -> f64 {
        -libm::log(self.uniform())
    }
}

impl<S: Simd> Stream<S> {
    #[inline(always)]
    pub fn signed(&mut self, table: &Ziggurat) -> Floats<S> {
        let words = self.word();
        let sign = words << 52 & (1 << 63);
        Floats::from_bits(table.sample(words).to_bits() | sign)
    }

    #[inline(always)]
    pub fn unsigned(&mut self, table: &Ziggurat) -> Floats<S> {
        table.sample(self.word())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_and_what_is_left_over_have_their_share_of_the_area() {
        for table in [&*HALF_NORMAL, &*EXPONENTIAL] {
            let area = (table.shape.beyond)(0.0) / SLOTS as f64;
            let layers = table.corners.len() - 1;
            let mut floor = 0.0;
            for &(width, top) in &table.corners[..layers] {
                assert!((width * (top - floor) / area - 1.0).abs() < 1e-11);
                floor = top;
            }
            let spare = (SLOTS - layers) as f64;
            assert!((1.0..=4.0).contains(&spare));
            assert!((table.left_over[layers] / (spare * area) - 1.0).abs() < 1e-9);
        }
    }
}
