//! Everything that is remembered of one scenario's replications, in memory that does not grow.

use super::block::{Block, constant};
use super::sheet::values;
use super::*;
use crate::simd::*;
use crate::{Result, require};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

/// Medians and tails come from this many replications.
pub const HEAD: u64 = 100_000;

/// A column of the kept replications of a block.
#[derive(Clone, Debug, PartialEq)]
pub enum Kept {
    Constant(f64),
    Values(Vec<f64>),
}

/// The tally of some blocks.
#[derive(Default)]
pub struct Part {
    pub forest: Forest,
    /// For each row, the errors of replications below [`HEAD`], in no order.
    pub errors: Vec<Vec<f64>>,
    /// From a block's first replication to how many were kept, and their columns.
    pub kept: BTreeMap<u64, (usize, Vec<Kept>)>,
}

pub struct Tally {
    pub record: Record,
    /// Replications below this are kept.
    keep: u64,
    whole: Mutex<Part>,
}

impl Tally {
    pub fn new(record: Record, keep: u64) -> Result<Self> {
        record.check()?;
        Ok(Self { record, keep, whole: Mutex::default() })
    }

    pub fn whole(&self) -> MutexGuard<'_, Part> {
        self.whole.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Tallies a sheet whose first replication starts a block. Only a last block may be short.
    pub fn add_sheet(
        &self,
        isa: Isa,
        sheet: &mut Sheet,
        first: u64,
        len: usize,
        scratch: &mut Scratch,
        part: &mut Part,
    ) -> Result<()> {
        let head = (HEAD.saturating_sub(first) as usize).min(len);
        if head > 0 {
            part.errors.resize(self.record.rows(), Vec::new());
        }
        let remember = |row: usize, errors: &sheet::Column| {
            if head > 0 {
                let list = &mut part.errors[row];
                let start = list.len();
                errors.iter().for_each(|row| list.extend_from_slice(&row.0));
                list.truncate(start + head);
                if list[start..].iter().fold(false, |missing, error| missing | error.is_nan()) {
                    list.truncate(start);
                    list.extend(values(errors, head).filter(|error| !error.is_nan()));
                }
            }
        };
        let record = &self.record;
        let sums =
            dispatch!(isa, s => Block { s, record, sheet, first, len }.sums(scratch, remember));
        let kept = self.keep.saturating_sub(first).min(len as u64) as usize;
        if kept > 0 {
            let keep = |column| match sheet.present(column) {
                None => Kept::Constant(f64::NAN),
                Some(column) => dispatch!(isa, s => constant(s, column, kept)).map_or_else(
                    || Kept::Values(column.map(|row| row.0).as_flattened()[..kept].to_vec()),
                    Kept::Constant,
                ),
            };
            part.kept.insert(first, (kept, (0..record.width).map(keep).collect()));
        }
        part.forest.insert(first / BLOCK as u64, 0, sums)
    }

    /// Tallies consecutive records, the first of which starts a block.
    pub fn add_records(&self, isa: Isa, first: u64, records: &[f64]) -> Result<()> {
        let width = self.record.width;
        require!(
            first.is_multiple_of(BLOCK as u64) && first < 1 << 62,
            "records must start at a multiple of {BLOCK}"
        );
        require!(records.len().is_multiple_of(width), "each record must have {width} numbers");
        let (mut part, mut scratch) = (Part::default(), Scratch::default());
        for (block, records) in records.chunks(BLOCK * width).enumerate() {
            let mut sheet = Sheet::new(width);
            records
                .chunks(width)
                .enumerate()
                .for_each(|(index, record)| sheet.set_record(index, record));
            let first = first + (block * BLOCK) as u64;
            self.add_sheet(isa, &mut sheet, first, records.len() / width, &mut scratch, &mut part)?;
        }
        self.absorb(part)
    }

    pub fn absorb(&self, mut part: Part) -> Result<()> {
        let mut whole = self.whole();
        whole.forest.absorb(part.forest)?;
        whole.kept.append(&mut part.kept);
        whole.errors.resize(self.record.rows(), Vec::new());
        for (ours, theirs) in whole.errors.iter_mut().zip(part.errors) {
            if ours.is_empty() { *ours = theirs } else { ours.extend(theirs) }
        }
        Ok(())
    }

    pub fn sums(&self) -> Sums {
        let mut total = Sums::empty(&self.record);
        self.whole().forest.trees().for_each(|(_, _, sums)| total.merge(sums));
        total
    }

    pub fn order_statistics(&self, row: usize) -> OrderStatistics {
        OrderStatistics::of(self.whole().errors.get(row).map_or(&[], Vec::as_slice))
    }

    /// Hands over the kept replications: their runs of indices, and their columns.
    pub fn take_kept(&self) -> (Vec<(u64, usize)>, Vec<Kept>) {
        let blocks = std::mem::take(&mut self.whole().kept);
        let join = |column: usize| {
            let mut constants = blocks.values().map(|(_, columns)| match columns[column] {
                Kept::Constant(value) => Some(value.to_bits()),
                Kept::Values(_) => None,
            });
            let first = constants.next().unwrap_or(Some(f64::NAN.to_bits()));
            if let Some(bits) = first.filter(|_| constants.all(|bits| bits == first)) {
                return Kept::Constant(f64::from_bits(bits));
            }
            let mut joined = Vec::with_capacity(blocks.values().map(|block| block.0).sum());
            for (len, columns) in blocks.values() {
                match &columns[column] {
                    Kept::Constant(value) => joined.resize(joined.len() + len, *value),
                    Kept::Values(values) => joined.extend(values),
                }
            }
            Kept::Values(joined)
        };
        (
            blocks.iter().map(|(&first, block)| (first, block.0)).collect(),
            (0..self.record.width).map(join).collect(),
        )
    }
}
