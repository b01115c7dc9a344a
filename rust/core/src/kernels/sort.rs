//! Sorting: by a network, which treats every lane alike, or lane by lane where arrays are long.

use super::network::{Network, PADDING};
use super::{Context, Instruction, SCRATCH, for_each_job, select};
use crate::memory::{Named, Steps};
use crate::simd::*;
use std::ops::RangeInclusive;

/// What selecting one window costs, in comparisons of a network: for each element, and to start.
const SELECTION_COST: [usize; 2] = [12, 8000];

/// A way to get at least the wanted ranks of an array right.
pub struct Sorter {
    /// Sorted and apart.
    windows: Vec<RangeInclusive<usize>>,
    selects: bool,
    network: Option<Network>,
}

impl Sorter {
    pub fn new(len: usize, windows: &[RangeInclusive<usize>]) -> Self {
        let network = (len <= Network::LONGEST).then(|| Network::new(len, windows));
        let ranks: usize = windows.iter().map(|window| window.end() - window.start() + 1).sum();
        let selecting = windows.len() * (SELECTION_COST[0] * len + SELECTION_COST[1]);
        let selects = ranks <= len / 4
            && network.as_ref().map_or(windows.len() <= 6, |network| network.cost() > selecting);
        Self { windows: windows.to_vec(), selects, network }
    }

    pub fn scratch_rows(len: usize) -> usize {
        if len <= Network::LONGEST { len + PADDING } else { 0 }
    }

    pub(super) fn sort<S: Simd>(&self, s: S, instruction: &Instruction, context: &Context) {
        for_each_job!(s, instruction, context, |_, job| {
            if self.selects && select::select(s, job, &self.windows) {
                return;
            }
            let Some(network) = &self.network else { return select::sort(job) };
            let (out, source) = (job.strip(0), job.strip(1));
            let sorted = job.part(SCRATCH, 0, job.len + PADDING);
            // Counted as integers, whose additions do not keep each other waiting.
            let mut missing = Words::splat(s, 0);
            for row in 0..job.len {
                let value = source.get(s, row);
                missing -= ones_where(value.simd_ne(value));
                sorted.set(row, choose(value.simd_ne(value), f64::INFINITY, value + 0.0));
            }
            network.run(s, sorted);
            let complete = missing.simd_eq(0).all_true();
            for window in &self.windows {
                for rank in *window.start()..window.end() + 1 {
                    let value = sorted.get(s, rank);
                    let known = inlined!(|| choose(
                        missing.simd_lt((job.len - rank) as u64),
                        value,
                        f64::NAN
                    ));
                    out.set(rank, if complete { value } else { known() });
                }
            }
        })
    }

    /// Sorts the leading bits of each value with its position in place of the rest. Only where
    /// leading bits tie must the rest be sorted too.
    pub(super) fn argsort<S: Simd>(&self, s: S, instruction: &Instruction, context: &Context) {
        for_each_job!(s, instruction, context, |_, job| {
            let Some(network) = &self.network else { return select::argsort(job) };
            let (out, source) = (job.strip(0), job.strip(1));
            let keys = job.part(SCRATCH, 0, job.len + PADDING);
            let place_bits = job.len.next_power_of_two().ilog2();
            let rest_bits = place_bits + 3;
            // Words of 61 bits order as floats do, once this keeps them normal.
            let set_key = inlined!(|row: usize, key: Words<S>| {
                keys.set(row, Floats::from_bits(key | 1 << 61));
            });
            let sort = inlined!(|| {
                network.run(s, keys);
                let (mut before, mut tied) = (Words::splat(s, 0), Mask::splat(s, false));
                for row in 0..job.len {
                    let key = keys.get(s, row).to_bits();
                    tied |= (key >> place_bits).simd_eq(before);
                    before = key >> place_bits;
                    let place = key & ((1 << place_bits) - 1);
                    out.set(row, Floats::from_bits(place | ROUNDER.to_bits()) - ROUNDER);
                }
                tied.any_true()
            });
            for row in 0..job.len {
                set_key(row, ordinal(source.get(s, row)) >> rest_bits << place_bits | row as u64);
            }
            if !sort() {
                return;
            }
            Named::new(s, source, &mut Steps::default()).gather(out, keys.slice(0, job.len));
            let (mut before, mut ties) = (Words::splat(s, 0), Words::splat(s, 0));
            let mut misplaced = Mask::splat(s, false);
            for row in 0..job.len {
                let value = ordinal(keys.get(s, row));
                misplaced |= value.simd_lt(before);
                let tied = (value >> rest_bits).simd_eq(before >> rest_bits);
                (before, ties) = (value, tied.select(ties, Words::splat(s, row as u64)));
                let place = (out.get(s, row) + ROUNDER).to_bits() - ROUNDER.to_bits();
                set_key(
                    row,
                    (ties << rest_bits | value & ((1 << rest_bits) - 1)) << place_bits | place,
                );
            }
            if misplaced.any_true() {
                sort();
            }
        })
    }
}

/// Words that order as NumPy orders the floats.
#[inline(always)]
fn ordinal<S: Simd>(value: Floats<S>) -> Words<S> {
    let bits = (value + 0.0).to_bits();
    let flipped = value.simd_lt(0.0).select(!bits, bits | 1 << 63);
    value.simd_eq(value).select(flipped, Words::splat(value.simd, u64::MAX))
}
