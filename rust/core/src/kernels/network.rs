//! Bitonic sorting networks, cut into blocks of rows that stay in registers for several stages.

use crate::memory::Strip;
use crate::simd::*;
use std::ops::RangeInclusive;

const WIDEST: usize = 8;

/// The rows after the array, which hold −∞ and +∞ for the places that a block leaves empty.
pub const PADDING: usize = 2;

/// Loads a block's rows, puts each of the listed pairs in order, and stores the rows.
macro_rules! exchange {
    ($s:ident, $rows:ident, $block:ident, $count:literal: $($low:literal $high:literal),+) => {{
        let (mut places, mut values) = ([$rows.at(0); $count], [splat($s, 0.0); $count]);
        for slot in 0..$count {
            places[slot] = $rows.at($block.rows[slot].into());
            values[slot] = places[slot].get().load($s);
        }
        $((values[$low], values[$high]) =
            (values[$low].min(values[$high]), values[$low].max(values[$high]));)+
        for slot in 0..$count {
            places[slot].set(values[slot].into());
        }
    }};
}

#[derive(Clone, Copy)]
enum Work {
    Sort,
    /// Stages of a merge. Its first stage compares each position with its mirror image.
    Merge {
        stages: u8,
        mirrored: bool,
    },
}

#[derive(Clone, Copy)]
struct Block {
    work: Work,
    rows: [u16; WIDEST],
}

pub struct Network {
    blocks: Vec<Block>,
    len: usize,
    /// How many of the lowest and of the highest values hold all the wanted ranks.
    ends: [usize; 2],
}

impl Network {
    /// Rows are numbered in sixteen bits.
    pub const LONGEST: usize = 1 << 15;

    /// Gets at least the wanted ranks right. They are sorted and apart.
    pub fn new(len: usize, windows: &[RangeInclusive<usize>]) -> Self {
        let split = |at: usize| {
            let lowest = windows[..at].last().map_or(0, |window| window.end() + 1);
            [lowest, windows.get(at).map_or(0, |window| len - window.start())]
        };
        let ends = (0..=windows.len()).map(split).min_by_key(|[low, high]| low + high);
        let mut network = Self { blocks: Vec::new(), len, ends: ends.unwrap_or_default() };
        network.sort((0..len as u16).collect());
        let mut wanted = vec![false; len];
        windows.iter().for_each(|window| wanted[window.clone()].fill(true));
        network.blocks.reverse();
        network.blocks.retain(|block| {
            let rows = block.rows.iter().map(|&row| usize::from(row)).filter(|&row| row < len);
            let needed = rows.clone().any(|row| wanted[row]);
            rows.for_each(|row| wanted[row] = needed);
            needed
        });
        network.blocks.reverse();
        network
    }

    /// About how many comparisons it makes.
    pub fn cost(&self) -> usize {
        let comparisons = |block: &Block| match block.work {
            Work::Sort => 19,
            Work::Merge { stages, .. } => usize::from(stages) << (stages - 1),
        };
        self.blocks.iter().map(comparisons).sum()
    }

    fn push(&mut self, work: Work, given: impl Iterator<Item = u16>) {
        let mut rows = [self.len as u16 + 1; WIDEST];
        rows.iter_mut().zip(given).for_each(|(row, given)| *row = given);
        if rows.iter().filter(|&&row| usize::from(row) < self.len).count() > 1 {
            self.blocks.push(Block { work, rows });
        }
    }

    /// Sorts these rows, and returns those whose values can still have a wanted rank.
    fn sort(&mut self, mut rows: Vec<u16>) -> Vec<u16> {
        if rows.len() <= WIDEST {
            self.push(Work::Sort, rows.iter().copied());
        } else {
            let upper = rows.split_off(rows.len().next_power_of_two() / 2);
            let (lower, upper) = (self.sort(rows), self.sort(upper));
            let half = lower.len().max(upper.len()).next_power_of_two();
            let mut padded = vec![self.len as u16; half - lower.len()];
            rows = [lower, upper].concat();
            padded.extend(&rows);
            padded.resize(2 * half, self.len as u16 + 1);
            self.merge(&padded, true);
        }
        let [lowest, highest] = self.ends;
        if rows.len() > lowest + highest {
            rows.drain(lowest..rows.len() - highest);
        }
        rows
    }

    fn merge(&mut self, rows: &[u16], mirrored: bool) {
        // A stage alone would be bound by its stores, so four are taken as two and two.
        let stages = match rows.len().ilog2() {
            0 => return,
            4 => 2,
            left => left.min(WIDEST.ilog2()),
        };
        let gap = rows.len() >> stages;
        for offset in 0..gap {
            let row = |part: usize| {
                let reflected = mirrored && part >> (stages - 1) == 1;
                rows[part * gap + if reflected { gap - 1 - offset } else { offset }]
            };
            self.push(Work::Merge { stages: stages as u8, mirrored }, (0..1 << stages).map(row));
        }
        rows.chunks(gap).for_each(|part| self.merge(part, false));
    }

    /// The rows hold no NaN and no −0, which instruction sets order differently, and then padding.
    #[inline(never)]
    pub fn run<S: Simd>(&self, s: S, rows: Strip) {
        vectorized!(s, {
            let rows = rows.packed();
            rows.set(self.len, splat(s, f64::NEG_INFINITY));
            rows.set(self.len + 1, splat(s, f64::INFINITY));
            for block in &self.blocks {
                match block.work {
                    Work::Sort => exchange!(s, rows, block, 8:
                        0 2, 1 3, 4 6, 5 7, 0 4, 1 5, 2 6, 3 7, 0 1, 2 3, 4 5, 6 7,
                        2 4, 3 5, 1 4, 3 6, 1 2, 3 4, 5 6),
                    Work::Merge { stages: 3, mirrored: true } => exchange!(s, rows, block, 8:
                        0 7, 2 5, 0 2, 5 7, 1 6, 3 4, 1 3, 0 1, 2 3, 4 6, 4 5, 6 7),
                    Work::Merge { stages: 3, .. } => exchange!(s, rows, block, 8:
                        0 4, 2 6, 0 2, 4 6, 1 5, 3 7, 1 3, 0 1, 2 3, 5 7, 4 5, 6 7),
                    Work::Merge { stages: 2, mirrored: true } => exchange!(s, rows, block, 4:
                        0 3, 1 2, 0 1, 2 3),
                    Work::Merge { stages: 2, .. } => exchange!(s, rows, block, 4:
                        0 2, 1 3, 0 1, 2 3),
                    Work::Merge { .. } => exchange!(s, rows, block, 2: 0 1),
                }
            }
        })
    }
}
