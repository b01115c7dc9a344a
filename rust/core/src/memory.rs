//! Strided access to a machine's rows. Bounds are checked once for each run of rows.

use crate::simd::*;
use fearless_simd::u32x16;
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

    /// The first `len` rows, and the rest.
    #[inline(always)]
    pub fn split(&self, len: usize) -> (Self, Self) {
        assert!(len <= self.len);
        let rest = self.first.wrapping_offset(len as isize * self.stride);
        (Self { len, ..*self }, Self { first: rest, len: self.len - len, ..*self })
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.len
    }

    /// One lane of the row at `index`, or of the last row where `index` is past the end.
    #[inline(always)]
    pub fn clamped(&self, index: usize, lane_index: usize) -> &'a Cell<f64> {
        lane(self.at(index.min(self.len - 1)), lane_index)
    }

    /// Writes to `out` each lane of the row that `index` names for it. An index out of range reads
    /// some row between this strip's ends.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, s: S, index: Strip, out: Strip) {
        const BATCH: usize = 32;
        assert!(self.len > 0);
        let reach = (self.len as isize - 1) * self.stride;
        let lowest = self.first.wrapping_offset(reach.min(0)).cast::<u64>();
        let limit = u32x16::splat(
            s,
            u32::try_from(reach.unsigned_abs() * LANES).expect("memory is under 32 GB"),
        );
        let (step, origin) = (
            (self.stride * LANES as isize) as f64,
            ROUNDER - (reach.min(0) * LANES as isize) as f64,
        );
        let mut steps = [[0; 2 * LANES]; BATCH];
        // Two loops, since the vector half would otherwise wait on the scalar half.
        for start in (0..out.len).step_by(BATCH) {
            let steps = &mut steps[..BATCH.min(out.len - start)];
            for (row, steps) in steps.iter_mut().enumerate() {
                *steps = fma(index.get(s, start + row), step, origin)
                    .bitcast::<u32x16<S>>()
                    .min(limit)
                    .to_array();
            }
            for (row, steps) in steps.iter().enumerate() {
                for which in 0..LANES {
                    let low_half =
                        steps[2 * which + usize::from(cfg!(target_endian = "big"))] as usize;
                    // SAFETY: a step is at most `|reach|` rows, so this lies between the strip's
                    // ends. Volatile keeps it out of the vector registers, which are the bottleneck.
                    let bits = unsafe { lowest.add(low_half + which).read_volatile() };
                    lane(out.at(start + row), which).set(f64::from_bits(bits));
                }
            }
        }
    }
}

/// Evenly spaced strips, all known to lie in their memory.
#[derive(Clone, Copy)]
pub struct Strips<'a> {
    first: Strip<'a>,
    step: isize,
    count: usize,
}

impl<'a> Strips<'a> {
    #[inline(always)]
    pub fn new(
        memory: Memory<'a>,
        start: isize,
        [step, stride]: [isize; 2],
        [count, len]: [usize; 2],
    ) -> Self {
        let last =
            (count as isize - 1).checked_mul(step).and_then(|reach| reach.checked_add(start));
        Strip::new(memory, last.expect("strips are in range"), stride, len);
        Self { first: Strip::new(memory, start, stride, len), step, count }
    }

    #[inline(always)]
    pub fn strip(&self, index: usize) -> Strip<'a> {
        // It lies between the first and the last, which `new` checked.
        assert!(index < self.count);
        Strip { first: self.first.first.wrapping_offset(index as isize * self.step), ..self.first }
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
