//! Strided access to a machine's rows. Bounds are checked once for each run of rows.

use crate::simd::*;
use crate::{Error, Result};
use fearless_simd::{u32x8, u32x16, u64x4};
use std::cell::Cell;
use std::marker::PhantomData;

#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;

const _: () =
    assert!(cfg!(target_endian = "little"), "`each_named` takes words apart by their halves");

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
        let reach = (len.wrapping_sub(1) as isize).checked_mul(stride);
        let last = reach.map_or(-1, |reach| start.wrapping_add(reach));
        assert!(len as isize > 0 && (start as usize).max(last as usize) < memory.len());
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

    /// The lanes of a row from `first` on that fill a vector.
    #[inline(always)]
    pub fn get_part<S: Simd, V: Vector<S>>(&self, s: S, index: usize, first: usize) -> V {
        let lanes = &lanes(self.at(index))[first..first + V::LEN];
        // SAFETY: `Cell` is transparent, and nothing writes to these lanes while the slice lives.
        V::from_slice(s, unsafe { std::slice::from_raw_parts(lanes.as_ptr().cast(), V::LEN) })
    }

    #[inline(always)]
    pub fn set_part<S: Simd, V: Vector<S>>(&self, index: usize, first: usize, value: V) {
        for (lane, &value) in lanes(self.at(index))[first..].iter().zip(value.as_slice()) {
            lane.set(value);
        }
    }

    /// The first `len` rows, and the rest.
    #[inline(always)]
    pub fn split(&self, len: usize) -> (Self, Self) {
        assert!(len <= self.len);
        let rest = self.first.wrapping_offset(len as isize * self.stride);
        (Self { len, ..*self }, Self { first: rest, len: self.len - len, ..*self })
    }

    /// `len` rows, from `start`.
    #[inline(always)]
    pub fn slice(&self, start: usize, len: usize) -> Self {
        self.split(start).1.split(len).0
    }

    /// The same strip, with the optimiser told that its rows are neighbours.
    #[inline(always)]
    pub fn packed(self) -> Self {
        assert!(self.stride == 1);
        Self { stride: 1, ..self }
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

    /// Visits each row of `index` with the bits that it names: for each lane, that lane of one
    /// of these rows. An index out of range names some row.
    #[inline(always)]
    pub fn each_named<S: Simd>(
        &self,
        s: S,
        (index, steps): (Strip, &mut Steps),
        mut visit: impl FnMut(usize, [&'a Cell<u64>; LANES]),
    ) {
        let step = self.stride * LANES as isize;
        assert!(self.len > 0 && (self.len - 1).saturating_mul(step.unsigned_abs()) < 1 << 31);
        let lowest = step.min(0) * (self.len as isize - 1);
        let last = u32x8::splat(s, (self.len - 1) as u32);
        // Two loops, since the vector half would otherwise wait on the scalar half.
        for start in (0..index.len).step_by(steps.0.len()) {
            let rows = steps.0.len().min(index.len - start);
            let index = index.slice(start, rows);
            for (row, steps) in steps.0[..rows].iter_mut().enumerate() {
                let (first, second) = (index.get(s, row) + ROUNDER).bitcast::<u32x16<S>>().split();
                let named = first.unzip_low(second).min(last);
                *steps = (named * step as u32 - lowest as u32).bitcast::<u64x4<S>>().to_array();
            }
            for (row, steps) in steps.0[..rows].iter().enumerate() {
                // SAFETY: a reference is valid for a read. Volatile keeps the steps out of the
                // vector registers, which are the bottleneck.
                let pairs: [_; LANES / 2] =
                    each(inlined!(|at| unsafe { std::ptr::read_volatile::<u64>(&steps[at]) }));
                let number = inlined!(|lane: usize| {
                    let step = (pairs[lane / 2] >> (lane % 2 * 32)) as u32 as usize;
                    // SAFETY: the step leads to one of this strip's rows, and a row is eight words.
                    unsafe { &*self.first.cast::<Cell<u64>>().offset(lowest).add(step + lane) }
                });
                visit(start + row, each(number));
            }
        }
    }

    /// Writes to `out` the numbers that `index` names.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, s: S, index: (Strip, &mut Steps), out: Strip) {
        let write = inlined!(|row: usize, named: [&Cell<u64>; LANES]| {
            // The `max` changes nothing, but keeps the optimiser from storing lane by lane.
            let values = numbers(s, named);
            out.set(row, values.max(values));
        });
        self.each_named(s, index, write);
    }
}

#[inline(always)]
pub fn numbers<S: Simd>(s: S, named: [&Cell<u64>; LANES]) -> Floats<S> {
    by_lane(s, inlined!(|lane: usize| f64::from_bits(named[lane].get())))
}

/// Room for [`Strip::each_named`] to work in.
pub struct Steps([[u64; LANES / 2]; 64]);

impl Default for Steps {
    fn default() -> Self {
        Self([[0; _]; _])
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

#[inline(always)]
fn lanes(row: &Cell<Row>) -> &[Cell<f64>; LANES] {
    // SAFETY: `Row` is `repr(C)` around `[f64; LANES]`, and `Cell` is transparent.
    unsafe { &*std::ptr::from_ref(row).cast() }
}

/// A row as words, which move between addresses quicker than floats do.
#[inline(always)]
pub fn words(row: &Cell<Row>) -> &[Cell<u64>; LANES] {
    // SAFETY: as for `lanes`, and any bits are both a word and a float.
    unsafe { &*std::ptr::from_ref(row).cast() }
}

/// One lane of a row.
#[inline(always)]
pub fn lane(row: &Cell<Row>, lane: usize) -> &Cell<f64> {
    &lanes(row)[lane]
}

/// Rows of zeros, or an error if the system has no room for them.
pub fn allocate(len: usize) -> Result<Vec<Row>> {
    let (mut rows, bytes) = (Vec::<Row>::new(), len * size_of::<Row>());
    rows.try_reserve_exact(len).map_err(|_| {
        Error::TooLarge(format!("a worker needs {} MB, which the system refused", bytes >> 20))
    })?;
    // Huge pages make a large array quicker to touch first, and to read at random.
    #[cfg(target_os = "linux")]
    if bytes >= 2 * HUGE_PAGE {
        let skipped = rows.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let start = rows.as_mut_ptr().wrapping_byte_add(skipped);
        // SAFETY: the range lies within the allocation, and this advice changes no contents.
        unsafe { libc::madvise(start.cast(), bytes - skipped, libc::MADV_HUGEPAGE) };
    }
    rows.resize(len, Row::default());
    Ok(rows)
}

/// Shares rows that the caller holds alone.
pub fn shared(rows: &mut [Row]) -> Memory<'_> {
    Cell::from_mut(rows).as_slice_of_cells()
}
