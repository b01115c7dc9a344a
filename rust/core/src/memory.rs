//! Strided access to a machine's rows. Bounds are checked once for each run of rows.

use crate::simd::*;
use std::cell::Cell;
use std::marker::PhantomData;

/// Rows that several operands may read and write in turn.
pub type Memory<'a> = &'a [Cell<Row>];

/// Evenly spaced rows, all known to lie in their memory.
#[derive(Clone, Copy)]
pub struct Strip<'a> {
    first: *const Cell<Row>,
    stride: isize,
    len: usize,
    memory: PhantomData<Memory<'a>>,
}

impl<'a> Strip<'a> {
    #[inline(always)]
    pub fn new(memory: Memory<'a>, start: isize, stride: isize, len: usize) -> Self {
        let last = start as i128 + (len as i128 - 1) * stride as i128;
        assert!(
            len > 0 && (start as usize) < memory.len() && (last as u128) < memory.len() as u128
        );
        Self { first: memory.as_ptr().wrapping_offset(start), stride, len, memory: PhantomData }
    }

    #[inline(always)]
    pub fn at(&self, index: usize) -> &'a Cell<Row> {
        // The optimiser drops this check in a loop up to `len`.
        assert!(index < self.len);
        // SAFETY: `new` checked the first and last rows, and this one lies between them.
        unsafe { &*self.first.offset(index as isize * self.stride) }
    }

    #[inline(always)]
    pub fn get<S: Simd>(&self, s: S, index: usize) -> Floats<S> {
        self.at(index).get().load(s)
    }

    #[inline(always)]
    pub fn set<S: Simd>(&self, index: usize, value: Floats<S>) {
        self.at(index).set(value.into());
    }

    /// One lane of the row at `index`, or of the last row where `index` is past the end.
    #[inline(always)]
    pub fn clamped(&self, index: usize, lane_index: usize) -> &'a Cell<f64> {
        lane(self.at(index.min(self.len - 1)), lane_index)
    }

    /// Each lane from the row that it names; a whole number out of range reads the first row.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, s: S, index: Floats<S>) -> Floats<S> {
        let inside = index.simd_ge(0.0) & index.simd_le((self.len - 1) as f64);
        let rows = fma(masked(inside, index.floor()), self.stride as f64, ROUNDER).to_bits()
            - ROUNDER.to_bits();
        let rows = rows.to_array();
        by_lane(
            s,
            inlined!(|which: usize| {
                // SAFETY: `rows` holds the stride times a whole number below `len`, exactly, since no
                // memory has 2^51 rows. As in `at`, that row lies in the memory.
                lane(unsafe { &*self.first.offset(rows[which] as isize) }, which).get()
            }),
        )
    }
}

/// One lane of a row.
#[inline(always)]
pub fn lane(row: &Cell<Row>, lane: usize) -> &Cell<f64> {
    // SAFETY: `Row` is `repr(C)` around `[f64; LANES]`, and `Cell` is transparent.
    let lanes = unsafe { &*std::ptr::from_ref(row).cast::<[Cell<f64>; LANES]>() };
    &lanes[lane]
}

/// Shares rows that the caller holds alone.
pub fn shared(rows: &mut [Row]) -> Memory<'_> {
    Cell::from_mut(rows).as_slice_of_cells()
}
