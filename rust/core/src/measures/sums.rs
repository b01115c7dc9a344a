//! What is known of a run of blocks, and the tree along which runs merge.

use super::{BLOCK, Moments, Record};
use crate::{Result, require};
use std::collections::BTreeMap;
use std::ops::Range;

/// For one component of one cell. Without a truth, the error is the value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RowSums {
    /// (value, truth).
    pub estimate: Moments,
    /// (error, |error|).
    pub error: Moments,
    /// x is se²; only its mean and variance are kept.
    pub se: Moments,
    /// (error, se²).
    pub error_and_se: Moments,
    /// (width, width).
    pub width: Moments,
    /// Intervals with a truth to compare, those wholly below it and those wholly above; p-values,
    /// and those that reject.
    pub counts: [f64; 5],
}

impl RowSums {
    pub const LEN: usize = 5 * Moments::LEN + 5;

    fn moments(&mut self) -> [&mut Moments; 5] {
        [&mut self.estimate, &mut self.error, &mut self.se, &mut self.error_and_se, &mut self.width]
    }

    pub fn to_vec(mut self) -> Vec<f64> {
        let counts = self.counts;
        self.moments().iter().flat_map(|moments| moments.to_array()).chain(counts).collect()
    }

    pub fn from_array(numbers: [f64; Self::LEN]) -> Self {
        let mut sums = Self::default();
        let (moments, counts) = numbers.as_chunks();
        sums.moments()
            .into_iter()
            .zip(moments)
            .for_each(|(to, from)| *to = Moments::from_array(*from));
        sums.counts.copy_from_slice(counts);
        sums
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    /// With weights, their sum.
    pub count: f64,
    /// The first replication that failed so.
    pub replication: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sums {
    pub replications: u64,
    pub rows: Vec<RowSums>,
    /// For each cell, (squared error summed over components, loss).
    pub cells: Vec<Moments>,
    /// For each pair of cells, (first loss − second, second).
    pub pairs: Vec<Moments>,
    /// By estimator and code.
    pub failures: BTreeMap<(usize, u64), Failure>,
}

impl Sums {
    pub fn empty(record: &Record) -> Self {
        Self {
            rows: vec![RowSums::default(); record.rows()],
            cells: vec![Moments::default(); record.cells().count()],
            pairs: vec![Moments::default(); record.pairs.len()],
            ..Self::default()
        }
    }

    /// Whether these could be the sums of such records.
    pub fn fits(&self, record: &Record) -> bool {
        self.rows.len() == record.rows()
            && self.cells.len() == record.cells().count()
            && self.pairs.len() == record.pairs.len()
            && self.failures.keys().all(|&(estimator, _)| estimator < record.estimators.len())
    }

    pub fn add_failure(&mut self, key: (usize, u64), failure: Failure) {
        let old = self.failures.entry(key).or_insert(Failure { count: 0.0, ..failure });
        old.count += failure.count;
        old.replication = old.replication.min(failure.replication);
    }

    /// `later` must be the later replications, since rounding depends on the order.
    pub fn merge(&mut self, later: &Self) {
        self.replications += later.replications;
        for (row, mut other) in self.rows.iter_mut().zip(later.rows.iter().copied()) {
            row.counts = std::array::from_fn(|slot| row.counts[slot] + other.counts[slot]);
            row.moments().into_iter().zip(other.moments()).for_each(|(a, b)| *a = a.merged(*b));
        }
        let ours = self.cells.iter_mut().chain(&mut self.pairs);
        ours.zip(later.cells.iter().chain(&later.pairs)).for_each(|(a, b)| *a = a.merged(*b));
        later.failures.iter().for_each(|(&key, &failure)| self.add_failure(key, failure));
    }
}

/// Complete subtrees of the binary tree on block indices. Siblings join as soon as both are there.
#[derive(Clone, Debug, Default)]
pub struct Forest {
    /// From the first block to the height and the sums.
    trees: BTreeMap<u64, (u32, Sums)>,
}

impl Forest {
    pub fn insert(&mut self, mut first: u64, mut height: u32, mut sums: Sums) -> Result<()> {
        require!(
            height < 53 && first < 1 << 53 && first.is_multiple_of(1 << height),
            "blocks are misaligned"
        );
        require!(
            !self.overlaps(first, height),
            "some replications of block {first} were tallied twice"
        );
        while self.trees.get(&(first ^ 1 << height)).is_some_and(|sibling| sibling.0 == height) {
            let sibling = first ^ 1 << height;
            let (_, mut other) = self.trees.remove(&sibling).expect("just found");
            if sibling < first {
                std::mem::swap(&mut sums, &mut other);
            }
            sums.merge(&other);
            (first, height) = (first.min(sibling), height + 1);
        }
        self.trees.insert(first, (height, sums));
        Ok(())
    }

    /// Whether it has any block of this subtree.
    pub fn overlaps(&self, first: u64, height: u32) -> bool {
        let before = self.trees.range(..first + (1 << height)).next_back();
        before.is_some_and(|(start, (height, _))| start + (1 << height) > first)
    }

    /// Those of each tree, in order.
    pub fn replications(&self) -> impl Iterator<Item = Range<u64>> {
        let start = |block: u64| block * BLOCK as u64;
        self.trees().map(move |(first, height, _)| start(first)..start(first + (1 << height)))
    }

    /// (first block, height, sums), in order.
    pub fn trees(&self) -> impl Iterator<Item = (u64, u32, &Sums)> {
        self.trees.iter().map(|(&first, (height, sums))| (first, *height, sums))
    }

    pub fn absorb(&mut self, other: Self) -> Result<()> {
        other
            .trees
            .into_iter()
            .try_for_each(|(first, (height, sums))| self.insert(first, height, sums))
    }
}
