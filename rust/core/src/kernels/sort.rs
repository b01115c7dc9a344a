//! Sorting by Batcher's odd-even merge network, which treats every lane alike.

use super::{Context, Instruction, Job, SCRATCH, for_each_job};
use crate::simd::*;

/// Past this length the rows leave the cache, and sorting each lane alone is quicker.
const LONGEST: usize = 1 << 14;

/// The pairs of positions to put in order, one after another.
pub struct Network(Vec<[u16; 2]>);

impl Network {
    /// A network that gets at least the `wanted` positions right.
    pub fn new(mut wanted: Vec<bool>) -> Self {
        let mut network = Self(Vec::new());
        if wanted.len() <= LONGEST {
            network.sort_range(0, wanted.len().next_power_of_two(), wanted.len());
        }
        network.0.reverse();
        network.0.retain(|&pair| {
            let [low, high] = pair.map(usize::from);
            let needed = wanted[low] || wanted[high];
            (wanted[low], wanted[high]) = (needed, needed);
            needed
        });
        network.0.reverse();
        network
    }

    /// Positions from `len` on stand for +∞, so their comparisons are dropped.
    fn sort_range(&mut self, start: usize, size: usize, len: usize) {
        let half = size / 2;
        if half == 0 || start >= len {
            return;
        }
        self.sort_range(start, half, len);
        self.sort_range(start + half, half, len);
        if start + half >= len {
            return;
        }
        for gap in std::iter::successors(Some(half), |gap| (*gap > 1).then_some(gap / 2)) {
            let lows = (0..size - gap).filter(|low| (low / gap % 2 == 0) == (gap == half));
            let pairs =
                lows.map(|low| [start + low, start + low + gap]).filter(|pair| pair[1] < len);
            self.0.extend(pairs.map(|pair| pair.map(|position| position as u16)));
        }
    }

    pub(super) fn sort<S: Simd>(&self, s: S, instruction: &Instruction, context: &Context) {
        for_each_job!(s, instruction, context, |_, job| {
            let (out, source) = (job.strip(0), job.strip(1));
            if job.len > LONGEST {
                return each_lane(job, |keys| keys.sort_unstable(), |key, _| key, from_key);
            }
            let mut numbers = splat(s, 0.0);
            for row in 0..job.len {
                let value = source.get(s, row);
                numbers += masked(value.simd_eq(value), 1.0);
                // Adding zero removes −0, which instruction sets order differently.
                out.set(row, choose(value.simd_eq(value), value + 0.0, f64::INFINITY));
            }
            for &[low, high] in &self.0 {
                let (low, high) = (out.at(low.into()), out.at(high.into()));
                let (x, y) = (low.get().load(s), high.get().load(s));
                low.set(x.min(y).into());
                high.set(x.max(y).into());
            }
            if numbers.simd_lt(job.len as f64).any_true() {
                for row in 0..job.len {
                    out.set(row, choose(numbers.simd_gt(row as f64), out.get(s, row), f64::NAN));
                }
            }
        })
    }

    pub(super) fn argsort<S: Simd>(&self, s: S, instruction: &Instruction, context: &Context) {
        for_each_job!(s, instruction, context, |_, job| {
            if job.len > LONGEST {
                let entry = |key, row| (key, row);
                return each_lane(job, |keys| keys.sort_unstable(), entry, |(_, row)| row as f64);
            }
            let (out, source, keys) = (job.strip(0), job.strip(1), job.strip(SCRATCH));
            let len = job.len as f64;
            for row in 0..job.len {
                // NaN ties with +∞, and loses the tie by its raised position.
                let value = source.get(s, row);
                keys.set(row, choose(value.simd_eq(value), value, f64::INFINITY));
                out.set(row, masked(value.simd_ne(value), len) + row as f64);
            }
            for &[low, high] in &self.0 {
                let (low, high) = (low.into(), high.into());
                let (x, y) = (keys.get(s, low), keys.get(s, high));
                let (i, j) = (out.get(s, low), out.get(s, high));
                let swap = x.simd_gt(y) | x.simd_eq(y) & i.simd_gt(j);
                keys.set(low, x.min(y));
                keys.set(high, x.max(y));
                out.set(low, swap.select(j, i));
                out.set(high, swap.select(i, j));
            }
            for row in 0..job.len {
                let position = out.get(s, row);
                out.set(row, position - masked(position.simd_ge(len), len));
            }
        })
    }
}

/// An integer that orders as NumPy orders floats.
fn to_key(value: f64) -> i64 {
    let bits = if value.is_nan() { i64::MAX } else { (value + 0.0).to_bits() as i64 };
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn from_key(key: i64) -> f64 {
    f64::from_bits(if key < 0 { key ^ i64::MAX } else { key } as u64)
}

#[inline(never)]
fn each_lane<T: Copy>(
    job: Job,
    sort: fn(&mut [T]),
    entry: fn(i64, usize) -> T,
    result: fn(T) -> f64,
) {
    let (out, source) = (job.strip(0), job.strip(1));
    for lane in 0..LANES {
        let read = |row| entry(to_key(source.clamped(row, lane).get()), row);
        let mut entries: Vec<T> = (0..job.len).map(read).collect();
        sort(&mut entries);
        for (row, entry) in entries.into_iter().enumerate() {
            out.clamped(row, lane).set(result(entry));
        }
    }
}
