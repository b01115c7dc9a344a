//! Sorting by Batcher's odd-even merge network, which treats every lane alike.

use super::{Context, Instruction, SCRATCH, for_each_job, select};
use crate::simd::*;
use std::ops::RangeInclusive;

/// Past this length the rows leave the cache, and sorting each lane alone is quicker.
const LONGEST: usize = 1 << 14;

/// Past this length, selection is quicker than a network where few ranks are wanted.
const SELECT_FROM: usize = 1 << 11;

pub struct Network {
    /// The pairs of positions to put in order, one after another.
    pairs: Vec<[u16; 2]>,
    /// The ranks to select instead, if that is quicker.
    windows: Option<Vec<RangeInclusive<usize>>>,
}

impl Network {
    /// A way to get at least the wanted ranks right. They are sorted and apart.
    pub fn new(len: usize, windows: &[RangeInclusive<usize>]) -> Self {
        let ranks: usize = windows.iter().map(|window| window.end() - window.start() + 1).sum();
        let selects = len > SELECT_FROM && windows.len() <= 6 && ranks <= len / 4;
        let mut network = Self { pairs: Vec::new(), windows: selects.then(|| windows.to_vec()) };
        if selects || len > LONGEST {
            return network;
        }
        network.sort_range(0, len.next_power_of_two(), len);
        let mut wanted = vec![false; len];
        windows.iter().for_each(|window| wanted[window.clone()].fill(true));
        network.pairs.reverse();
        network.pairs.retain(|&pair| {
            let [low, high] = pair.map(usize::from);
            let needed = wanted[low] || wanted[high];
            (wanted[low], wanted[high]) = (needed, needed);
            needed
        });
        network.pairs.reverse();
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
            self.pairs.extend(pairs.map(|pair| pair.map(|position| position as u16)));
        }
    }

    pub(super) fn sort<S: Simd>(&self, s: S, instruction: &Instruction, context: &Context) {
        for_each_job!(s, instruction, context, |_, job| {
            let (out, source) = (job.strip(0), job.strip(1));
            if self.windows.as_ref().is_some_and(|windows| select::select(s, job, windows)) {
                return;
            }
            if self.windows.is_some() || job.len > LONGEST {
                return select::sort(job);
            }
            let mut numbers = splat(s, 0.0);
            for row in 0..job.len {
                let value = source.get(s, row);
                numbers += masked(value.simd_eq(value), 1.0);
                // Adding zero removes −0, which instruction sets order differently.
                out.set(row, choose(value.simd_eq(value), value + 0.0, f64::INFINITY));
            }
            for &[low, high] in &self.pairs {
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
                return select::argsort(job);
            }
            let (out, source, keys) = (job.strip(0), job.strip(1), job.strip(SCRATCH));
            let len = job.len as f64;
            for row in 0..job.len {
                // NaN ties with +∞, and loses the tie by its raised position.
                let value = source.get(s, row);
                keys.set(row, choose(value.simd_eq(value), value, f64::INFINITY));
                out.set(row, masked(value.simd_ne(value), len) + row as f64);
            }
            for &[low, high] in &self.pairs {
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
