//! Central moments of a pair (x, y), which merge without cancellation.

use super::BLOCK;
use super::sheet::Column;
use crate::simd::*;

/// Apart from the means, each is a sum of products of deviations from the means.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    pub n: f64,
    pub x: f64,
    pub xx: f64,
    pub xxx: f64,
    pub xxxx: f64,
    pub y: f64,
    pub yy: f64,
    pub xy: f64,
    pub xxy: f64,
}

impl Moments {
    pub const LEN: usize = 9;

    pub fn to_array(self) -> [f64; Self::LEN] {
        let Self { n, x, xx, xxx, xxxx, y, yy, xy, xxy } = self;
        [n, x, xx, xxx, xxxx, y, yy, xy, xxy]
    }

    pub fn from_array([n, x, xx, xxx, xxxx, y, yy, xy, xxy]: [f64; Self::LEN]) -> Self {
        Self { n, x, xx, xxx, xxxx, y, yy, xy, xxy }
    }

    /// The same sums about other centres.
    fn about(self, x: f64, y: f64) -> Self {
        let (n, p, q) = (self.n, self.x - x, self.y - y);
        Self {
            n,
            x,
            xx: self.xx + n * p * p,
            xxx: self.xxx + p * (3.0 * self.xx + n * p * p),
            xxxx: self.xxxx + p * (4.0 * self.xxx + p * (6.0 * self.xx + n * p * p)),
            y,
            yy: self.yy + n * q * q,
            xy: self.xy + n * p * q,
            xxy: self.xxy + 2.0 * p * self.xy + q * (self.xx + n * p * p),
        }
    }

    pub fn merged(self, other: Self) -> Self {
        if self.n == 0.0 || other.n == 0.0 {
            return if self.n == 0.0 { other } else { self };
        }
        let share = other.n / (self.n + other.n);
        let mean = |a: f64, b: f64| if (b - a).is_finite() { a + (b - a) * share } else { a + b };
        let (x, y) = (mean(self.x, other.x), mean(self.y, other.y));
        let (a, b) = (self.about(x, y).to_array(), other.about(x, y).to_array());
        Self { x, y, ..Self::from_array(std::array::from_fn(|slot| a[slot] + b[slot])) }
    }

    /// The moments of a block, leaving out the pairs with a NaN.
    pub(super) fn of<S: Simd>(s: S, x: &Column, y: &Column, weights: Option<&Column>) -> Self {
        let plain =
            weights.is_none().then(|| vectorized!(s, two_passes::<S, false>(s, x, y, None)));
        plain
            .flatten()
            .or_else(|| vectorized!(s, two_passes::<S, true>(s, x, y, weights)))
            .unwrap_or_default()
    }
}

/// In a fixed order, which a library's reduction need not keep.
#[inline(always)]
pub(super) fn total<S: Simd>(sums: Floats<S>) -> f64 {
    let [a, b, c, d, e, f, g, h] = sums.to_array();
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

/// Without `MASKED`, gives up where there is a NaN. With it, where there is nothing else.
#[inline(always)]
fn two_passes<S: Simd, const MASKED: bool>(
    s: S,
    x: &Column,
    y: &Column,
    weights: Option<&Column>,
) -> Option<Moments> {
    let zero = splat(s, 0.0);
    let deviations = inlined!(|row: usize, centres: (f64, f64)| {
        let (x, y) = (x[row].load(s), y[row].load(s));
        if !MASKED {
            return (x - centres.0, y - centres.1, splat(s, 1.0));
        }
        let weight = weights.map_or(Row::splat(1.0), |weights| weights[row]).load(s);
        let used = x.simd_eq(x) & y.simd_eq(y) & weight.simd_gt(0.0);
        (masked(used, x - centres.0), masked(used, y - centres.1), masked(used, weight))
    });
    // Summing about a member makes the mean of equal numbers exact.
    let member = inlined!(|column: &Column| {
        for row in column {
            if let Some(lane) = lanes_of(row.load(s).is_finite().to_bitmask() as u8).next() {
                return row.0[lane];
            }
        }
        0.0
    });
    let origin = (member(x), member(y));
    let [mut n, mut dx, mut dy] = [zero; 3];
    for row in 0..x.len() {
        let (x, y, weight) = deviations(row, origin);
        (n, dx, dy) = (n + weight, dx + x * weight, dy + y * weight);
    }
    let n = if MASKED { total(n) } else { BLOCK as f64 };
    let means = (origin.0 + total(dx) / n, origin.1 + total(dy) / n);
    if n == 0.0 || !MASKED && (means.0 + means.1).is_nan() {
        return None;
    }
    let [mut xx, mut xxx, mut xxxx, mut yy, mut xy, mut xxy] = [zero; 6];
    // Two loops, so that the sums of each fit AVX2's registers.
    for row in 0..x.len() {
        let (x, _, weight) = deviations(row, means);
        let square = x * weight * x;
        (xx, xxx, xxxx) = (xx + square, fma(square, x, xxx), fma(square, x * x, xxxx));
    }
    for row in 0..x.len() {
        let (x, y, weight) = deviations(row, means);
        let product = x * weight * y;
        (yy, xy, xxy) = (fma(y * weight, y, yy), xy + product, fma(product, x, xxy));
    }
    let (x, y) = means;
    Some(Moments::from_array([
        n,
        x,
        total(xx),
        total(xxx),
        total(xxxx),
        y,
        total(yy),
        total(xy),
        total(xxy),
    ]))
}
