//! The records of one block of replications, column by column.

use crate::simd::{LANES, Row};

/// The replications in a leaf of the tally's tree. Changing it changes the last bits of results.
pub const BLOCK: usize = 1024;
pub const BLOCK_ROWS: usize = BLOCK / LANES;

pub type Column = [Row; BLOCK_ROWS];

pub static MISSING: Column = [Row::splat(f64::NAN); BLOCK_ROWS];

/// A column that was never written is missing, and takes no memory or time.
pub struct Sheet {
    columns: Vec<Option<Box<Column>>>,
    /// The value of each column that has been filled with one, and not written since.
    fills: Vec<Option<f64>>,
}

impl Sheet {
    pub fn new(width: usize) -> Self {
        Self { columns: vec![None; width], fills: vec![None; width] }
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn present(&self, column: usize) -> Option<&Column> {
        self.columns[column].as_deref()
    }

    pub fn column(&self, column: usize) -> &Column {
        self.present(column).unwrap_or(&MISSING)
    }

    pub fn column_mut(&mut self, column: usize) -> &mut Column {
        self.fills[column] = None;
        self.columns[column].get_or_insert_with(|| Box::new(MISSING))
    }

    /// Costs nothing where the column already holds the value.
    #[inline]
    pub fn fill(&mut self, column: usize, value: f64) {
        if self.fills[column].map(f64::to_bits) != Some(value.to_bits()) {
            self.column_mut(column).fill(Row::splat(value));
            self.fills[column] = Some(value);
        }
    }

    pub fn filled(&self, column: usize) -> Option<f64> {
        self.fills[column]
    }

    pub fn get(&self, column: usize, index: usize) -> f64 {
        self.column(column)[index / LANES].0[index % LANES]
    }

    pub fn set(&mut self, column: usize, index: usize, value: f64) {
        if self.columns[column].is_some() || value.to_bits() != f64::NAN.to_bits() {
            self.column_mut(column)[index / LANES].0[index % LANES] = value;
        }
    }

    pub fn record(&self, index: usize) -> impl Iterator<Item = f64> {
        (0..self.width()).map(move |column| self.get(column, index))
    }

    pub fn set_record(&mut self, index: usize, record: &[f64]) {
        record.iter().enumerate().for_each(|(column, &value)| self.set(column, index, value));
    }

    /// Makes everything from `len` on missing.
    pub fn truncate(&mut self, len: usize) {
        if len == BLOCK {
            return;
        }
        self.fills.fill(None);
        for column in self.columns.iter_mut().flatten() {
            column[len / LANES].0[len % LANES..].fill(f64::NAN);
            column[len / LANES + 1..].fill(MISSING[0]);
        }
    }
}

pub fn values(column: &Column, len: usize) -> impl Iterator<Item = f64> {
    column.iter().flat_map(|row| row.0).take(len)
}
