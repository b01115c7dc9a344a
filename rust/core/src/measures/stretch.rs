//! The records of consecutive replications, column by column, in as little memory as they need.

use super::block::constant;
use super::{BLOCK, Sheet};
use crate::simd::*;
use std::ops::Range;

/// One column of a [`Stretch`].
#[derive(Clone, Debug, PartialEq)]
pub enum Kept {
    Constant(f64),
    Values(Vec<f64>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    pub first: u64,
    pub len: usize,
    pub columns: Vec<Kept>,
}

impl Stretch {
    /// The first `len` records of a sheet.
    pub fn of(isa: Isa, sheet: &Sheet, first: u64, len: usize) -> Self {
        let copy = |column| match sheet.present(column) {
            None => Kept::Constant(f64::NAN),
            Some(column) => dispatch!(isa, s => constant(s, column, len)).map_or_else(
                || Kept::Values(column.map(|row| row.0).as_flattened()[..len].to_vec()),
                Kept::Constant,
            ),
        };
        Self { first, len, columns: (0..sheet.width()).map(copy).collect() }
    }

    pub fn replications(&self) -> Range<u64> {
        self.first..self.first + self.len as u64
    }

    /// Writes those of its records that are in `replications` to a sheet that starts with them.
    pub fn write(&self, sheet: &mut Sheet, replications: Range<u64>) {
        let own = self.replications();
        let (start, end) = (own.start.max(replications.start), own.end.min(replications.end));
        let from = (start - own.start) as usize..(end - own.start) as usize;
        let to = (start - replications.start) as usize;
        for (index, column) in self.columns.iter().enumerate() {
            if matches!(column, Kept::Constant(value) if value.to_bits() == f64::NAN.to_bits()) {
                continue;
            }
            let target = sheet.column_mut(index);
            for (at, source) in (to..).zip(from.clone()) {
                target[at / LANES].0[at % LANES] = match column {
                    Kept::Constant(value) => *value,
                    Kept::Values(values) => values[source],
                };
            }
        }
    }

    /// One stretch from several that follow on from each other.
    pub fn joined(parts: &[Self]) -> Self {
        let len = parts.iter().map(|part| part.len).sum();
        let join = |column: usize| {
            let mut constants = parts.iter().map(|part| match part.columns[column] {
                Kept::Constant(value) => Some(value.to_bits()),
                Kept::Values(_) => None,
            });
            let first = constants.next().flatten();
            if let Some(bits) = first.filter(|_| constants.all(|bits| bits == first)) {
                return Kept::Constant(f64::from_bits(bits));
            }
            let mut joined = Vec::with_capacity(len);
            for part in parts {
                match &part.columns[column] {
                    Kept::Constant(value) => joined.resize(joined.len() + part.len, *value),
                    Kept::Values(values) => joined.extend(values),
                }
            }
            Kept::Values(joined)
        };
        Self {
            first: parts[0].first,
            len,
            columns: (0..parts[0].columns.len()).map(join).collect(),
        }
    }
}

/// The parts of a range that lie in one block each.
pub fn by_block(replications: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let Range { mut start, end } = replications;
    std::iter::from_fn(move || {
        let part = start..end.min((start + 1).next_multiple_of(BLOCK as u64));
        start = part.end;
        (!part.is_empty()).then_some(part)
    })
}
