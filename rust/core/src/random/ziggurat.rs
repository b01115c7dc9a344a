//! Normal and exponential variates by McFarland's (2016) ziggurat, whose layers lie wholly under
//! the density. One word picks a layer and a point in it, and no test follows.
//!
//! About one word in 600 picks the slivers and the tail that the layers leave over. The word then
//! seeds an exact scalar sampler, so a variate is always a function of one word.

use super::bits::{Bits, in_octave};
use super::stream::{GOLDEN, mix};
use crate::simd::*;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};
use std::sync::LazyLock;

/// Eleven bits choose the layer, and 52 the point.
const SLOTS: usize = 2048;
/// Enough that few of them span more than two slivers.
const GUIDES: usize = 4 * SLOTS;

/// A decreasing density on [0, ∞) that is 1 at 0.
struct Shape {
    density: fn(f64) -> f64,
    /// The area to the right of a point.
    beyond: fn(f64) -> f64,
    /// A bound on |density''| ÷ density anywhere to the left of a point.
    curvature: fn(f64) -> f64,
    /// A variate to the right of a point.
    tail: fn(f64, &mut Seeded) -> f64,
}

/// What lies between the density and the side of a layer, in its bounding box; or the tail.
#[derive(Clone, Copy)]
struct Sliver {
    left: f64,
    width: f64,
    bottom: f64,
    height: f64,
    /// How far the density can stray from the box's diagonal, as a share of its height.
    bulge: f64,
    /// The share of what is left over that lies in this sliver and those before it.
    running_share: f64,
}

pub struct Ziggurat {
    /// Each layer's width, from the bottom up; −0 in the slots that stand for what is left over.
    widths: [f64; SLOTS],
    /// The tail, then one beside each layer above the first, then the cap.
    slivers: Vec<Sliver>,
    /// For each equal part of [0, 1), the first sliver whose running share reaches into it.
    guide: Vec<u16>,
    shape: Shape,
}

pub static HALF_NORMAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    Ziggurat::new(Shape {
        density: |x| libm::exp(-0.5 * x * x),
        beyond: |x| FRAC_PI_2.sqrt() * libm::erfc(x * FRAC_1_SQRT_2),
        curvature: |x| (x * x).max(1.0),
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
        curvature: |_| 1.0,
        tail: |start, source| start + source.exponential(),
    })
});

impl Ziggurat {
    fn new(shape: Shape) -> Self {
        let Shape { density, beyond, curvature, .. } = shape;
        let area = beyond(0.0) / SLOTS as f64;
        let (mut widths, mut slivers) = ([-0.0; SLOTS], Vec::new());
        let (mut right, mut bottom, mut total) = (40.0, 0.0, 0.0);
        while right > 0.0 {
            let layer = widest_layer(|x| x * (density(x) - bottom) - area, right);
            let left = layer.unwrap_or(0.0);
            widths[slivers.len()] = layer.unwrap_or(-0.0);
            let (width, top) = (right - left, density(left));
            total += beyond(left) - beyond(right) - bottom * width;
            let bulge = curvature(right) * top * width * width / 8.0 / (top - bottom);
            slivers.push(Sliver {
                left,
                width,
                bottom,
                height: top - bottom,
                bulge,
                running_share: total,
            });
            (right, bottom) = (left, top);
        }
        slivers.iter_mut().for_each(|sliver| sliver.running_share /= total);
        let first = |slot| {
            slivers.partition_point(|sliver| sliver.running_share <= slot as f64 / GUIDES as f64)
        };
        Self { widths, guide: (0..GUIDES).map(|slot| first(slot) as u16).collect(), slivers, shape }
    }

    fn sample_left_over(&self, word: u64) -> f64 {
        let source = &mut Seeded(word);
        let share = source.uniform();
        let mut index = usize::from(self.guide[(share * GUIDES as f64) as u32 as usize]);
        // One step without a branch nearly always arrives.
        index += usize::from(self.slivers[index].running_share <= share);
        while self.slivers[index].running_share <= share {
            index += 1;
        }
        let Sliver { left, width, bottom, height, bulge, .. } = self.slivers[index];
        if index == 0 {
            return (self.shape.tail)(left, source);
        }
        loop {
            // Uniform on a triangle that covers the sliver, which is nearly all of it.
            let (a, b) = (source.uniform(), source.uniform());
            let (u, v) = (a.min(b) * (1.0 + bulge), (1.0 - a.max(b)) * (1.0 + bulge));
            let x = left + u * width;
            if u + v < 1.0 - bulge || u < 1.0 && bottom + v * height < (self.shape.density)(x) {
                return x;
            }
        }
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

impl<S: Simd> Bits<'_, S> {
    #[inline(always)]
    fn ziggurat(&mut self, table: &Ziggurat, signed: bool) -> Floats<S> {
        let (s, words) = (self.s, self.word());
        let width = lookup(s, &table.widths, words);
        let share = if signed {
            in_octave(words.load(s), 2.0) - 3.0
        } else {
            in_octave(words.load(s), 1.0) - 1.0
        };
        let in_layer = !signed_bits(width.to_bits()).simd_lt(0);
        if !self.careful {
            self.require(in_layer);
            return share * width;
        }
        patched(share * width, in_layer, move |lane| {
            let negative = signed && words.0[lane] & SLOTS as u64 != 0;
            table.sample_left_over(words.0[lane]) * if negative { -1.0 } else { 1.0 }
        })
    }

    #[inline(always)]
    pub fn signed(&mut self, table: &Ziggurat) -> Floats<S> {
        self.ziggurat(table, true)
    }

    #[inline(always)]
    pub fn unsigned(&mut self, table: &Ziggurat) -> Floats<S> {
        self.ziggurat(table, false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_and_what_is_left_over_have_their_share_of_the_area() {
        for table in [&*HALF_NORMAL, &*EXPONENTIAL] {
            let area = (table.shape.beyond)(0.0) / SLOTS as f64;
            let (layers, cap) = table.slivers.split_at(table.slivers.len() - 1);
            for layer in layers {
                assert!((layer.left * layer.height / area - 1.0).abs() < 1e-11);
            }
            assert!((1..=4).contains(&(SLOTS - layers.len())));
            assert_eq!((cap[0].left, cap[0].running_share), (0.0, 1.0));
        }
    }

    /// The layers are too thin for a test of the whole distribution to see a fault in their slivers.
    #[test]
    fn what_is_left_over_has_its_exact_distribution() {
        const DRAWS: u64 = 400_000;
        for table in [&*HALF_NORMAL, &*EXPONENTIAL] {
            let Shape { beyond, .. } = table.shape;
            let layers = &table.slivers[..table.slivers.len() - 1];
            let left_over_beyond = |x: f64| {
                beyond(x)
                    - layers
                        .iter()
                        .map(|layer| (layer.left - x).max(0.0) * layer.height)
                        .sum::<f64>()
            };
            let draws: Vec<_> = (0..DRAWS).map(|word| table.sample_left_over(mix(word))).collect();
            let middles = table.slivers[1..].iter().map(|sliver| sliver.left + sliver.width / 3.0);
            for x in middles
                .clone()
                .step_by(97)
                .chain(middles.rev().take(4))
                .chain([layers[0].left + 0.3])
            {
                let expected = left_over_beyond(x) / left_over_beyond(0.0);
                let found = draws.iter().filter(|&&draw| draw > x).count() as f64 / DRAWS as f64;
                let se = (expected * (1.0 - expected) / DRAWS as f64).sqrt();
                assert!((found - expected).abs() < 4.5 * se, "{found} beyond {x}, not {expected}");
            }
        }
    }
}
