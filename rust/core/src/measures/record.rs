//! Which column of a replication's record holds what.

use crate::math::student::CriticalValues;
use crate::{Result, require};
use std::sync::Arc;

/// An estimate's fields, in the order of their columns.
#[derive(Clone, Copy)]
pub enum Field {
    Value,
    Se,
    Df,
    Lower,
    Upper,
    Pvalue,
}

pub const FIELDS: usize = 6;

/// The value of a test that gave none. Any other NaN there is a failure.
pub const OMITTED: f64 = f64::from_bits(0x7ff8_0000_0e57_1a7d);

/// A status is 0 for success, this where the host must run the function, or a failure's code.
pub const REPLAY: f64 = -1.0;

/// The failures that the tally finds itself. Their codes are 1, 2, ...; the host's come after.
pub const FAULTS: [&str; 5] = [
    "the value is not finite",
    "se is negative",
    "lower is above upper",
    "pvalue is outside [0, 1]",
    "there is no value, interval or p-value",
];

/// One estimator's result for one estimand.
#[derive(Clone, Debug)]
pub struct Cell {
    /// The first of `FIELDS * size` columns: all the values, then all the SEs, and so on.
    pub first: usize,
    pub size: usize,
    /// The first of the truth's `size` columns.
    pub truth: Option<usize>,
    /// Without one, the loss is the squared error.
    pub loss: Option<usize>,
}

impl Cell {
    pub fn column(&self, field: Field, component: usize) -> usize {
        self.first + field as usize * self.size + component
    }
}

#[derive(Clone, Debug)]
pub struct Estimator {
    pub status: usize,
    pub cells: Vec<Cell>,
}

/// Column 0 is the status of the model and the estimands.
#[derive(Clone, Debug)]
pub struct Record {
    pub width: usize,
    pub estimators: Vec<Estimator>,
    /// The cells, counted through all estimators, whose losses are compared.
    pub pairs: Vec<(usize, usize)>,
    /// The probability of each record, where outcomes are enumerated.
    pub weight: Option<usize>,
    pub critical: Arc<CriticalValues>,
}

impl Record {
    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.estimators.iter().flat_map(|estimator| &estimator.cells)
    }

    /// One for each component of each cell.
    pub fn rows(&self) -> usize {
        self.cells().map(|cell| cell.size).sum()
    }

    pub fn statuses(&self) -> impl Iterator<Item = usize> {
        self.estimators.iter().map(|estimator| estimator.status)
    }

    pub fn check(&self) -> Result<()> {
        const WIDEST: usize = 1 << 20;
        require!(
            self.width <= WIDEST,
            "a replication has {} results, and the limit is {WIDEST}",
            self.width
        );
        let fits = |first: usize, len: usize| first.saturating_add(len) <= self.width;
        let cell_fits = |cell: &Cell| {
            cell.size > 0
                && fits(cell.first, cell.size.saturating_mul(FIELDS))
                && cell.truth.is_none_or(|first| fits(first, cell.size))
        };
        let losses = self.cells().filter_map(|cell| cell.loss);
        let mut singles = self.statuses().chain(losses).chain(self.weight).chain([0]);
        let cells = self.cells().count();
        require!(
            self.cells().all(cell_fits)
                && singles.all(|column| fits(column, 1))
                && self.pairs.iter().all(|&(a, b)| a.max(b) < cells),
            "a record names a column that it does not have"
        );
        Ok(())
    }
}
