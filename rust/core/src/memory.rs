//! Strided access to a machine's rows. Bounds are checked once for each run of rows.

use crate::simd::*;
use crate::{Error, Result};
use fearless_simd::u64x4;
use std::cell::Cell;
use std::marker::PhantomData;

#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;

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
}

/// Lanes of a strip's rows, each lane from a row of its own.
///
/// Positions come a batch at a time, since the scalar reads would otherwise wait on the vector work.
pub struct Named<'a, 'b, S: Simd> {
    s: S,
    strip: Strip<'a>,
    steps: &'b mut Steps,
    entries: usize,
}

/// Room for [`Named`] to work in: for each entry and lane, the words from the strip's lowest row.
pub struct Steps([[u64; LANES / 2]; Steps::BATCH]);

impl Steps {
    pub const BATCH: usize = 64;
}

impl Default for Steps {
    fn default() -> Self {
        Self([[0; _]; _])
    }
}

/// A batch that is being made.
pub struct Batch<'a> {
    steps: &'a mut Steps,
    entries: usize,
    /// The strip's last position, and the words from row to row and from the lowest to the first.
    shape: [u32; 3],
}

impl Batch<'_> {
    /// A position out of range names some row.
    #[inline(always)]
    pub fn push<S: Simd>(&mut self, positions: Halves<S>) {
        let [last, step, first] = self.shape;
        let steps = positions.min(last) * step + first;
        self.steps.0[self.entries] = steps.bitcast::<u64x4<S>>().to_array();
        self.entries += 1;
    }
}

impl<'a, 'b, S: Simd> Named<'a, 'b, S> {
    #[inline(always)]
    pub fn new(s: S, strip: Strip<'a>, steps: &'b mut Steps) -> Self {
        let reach = strip.len.wrapping_sub(1).saturating_mul(strip.stride.unsigned_abs());
        assert!(strip.len > 0 && reach < (1 << 31) / LANES);
        Self { s, strip, steps, entries: 0 }
    }

    /// The words from the strip's lowest row to its first.
    #[inline(always)]
    fn first(&self) -> usize {
        -self.strip.stride.min(0) as usize * (self.strip.len - 1) * LANES
    }

    /// Makes a new batch of the positions that `give` pushes.
    #[inline(always)]
    pub fn refill<T>(&mut self, mut give: impl FnMut(&mut Batch) -> T) -> T {
        let Strip { len, stride, .. } = self.strip;
        let shape =
            [len - 1, (stride as usize).wrapping_mul(LANES), self.first()].map(|x| x as u32);
        let mut batch = Batch { steps: self.steps, entries: 0, shape };
        let given = give(&mut batch);
        self.entries = batch.entries;
        given
    }

    /// Makes a new batch of these rows of positions.
    #[inline(always)]
    pub fn read(&mut self, index: Strip) {
        let s = self.s;
        self.refill(inlined!(|batch: &mut Batch| for row in 0..index.len {
            batch.push(to_halves(index.get(s, row)));
        }));
    }

    #[inline(always)]
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// The bits that an entry of the batch names.
    #[inline(always)]
    pub fn at(&self, entry: usize) -> [&'a Cell<u64>; LANES] {
        let steps = &self.steps.0[..self.entries][entry];
        let lowest = self.strip.first.cast::<Cell<u64>>().wrapping_sub(self.first());
        // SAFETY: a reference is valid for a read. Volatile keeps the steps out of the vector
        // registers, which are the bottleneck.
        let pairs: [_; LANES / 2] =
            each(inlined!(|at| unsafe { std::ptr::read_volatile::<u64>(&steps[at]) }));
        each(inlined!(|lane: usize| {
            let step = (pairs[lane % 4] >> (lane / 4 * 32)) as u32 as usize;
            // SAFETY: `push` made the step lead to one of the strip's rows, of eight words.
            unsafe { &*lowest.add(step + lane) }
        }))
    }

    /// The positions that an entry names, in a strip whose rows are distinct.
    #[inline(always)]
    pub fn position(&self, entry: usize) -> Floats<S> {
        let pairs = u64x4::simd_from(self.s, self.steps.0[entry]);
        let steps = (pairs & u64::from(u32::MAX)).combine(pairs >> 32);
        let steps = Floats::from_bits(steps | ROUNDER.to_bits()) - (ROUNDER + self.first() as f64);
        (steps * (1.0 / (self.strip.stride * LANES as isize) as f64)).round_ties_even()
    }

    /// Takes each entry as the later place that a shuffle swaps with the entry's own, and makes it
    /// name the row whose value would end up there.
    #[inline(always)]
    pub fn undo_swaps(&mut self) {
        let (s, first, step) =
            (self.s, self.first() as u32, (self.strip.stride * LANES as isize) as u32);
        assert!(self.entries <= self.strip.len);
        let entries = &mut self.steps.0[..self.entries];
        let read = inlined!(|entry: [u64; 4]| u64x4::simd_from(s, entry).bitcast::<Halves<S>>());
        for start in (0..entries.len()).step_by(4).rev() {
            let swaps: [_; 4] = each(inlined!(|swap: usize| {
                let place = (start + swap).min(entries.len() - 1);
                (
                    read(entries[place]),
                    Halves::splat(s, first.wrapping_add(step.wrapping_mul(place as u32))),
                )
            }));
            let undo = inlined!(|entry: &mut [u64; 4], swaps: &[(Halves<S>, Halves<S>)]| {
                let mut named = read(*entry);
                for &(picked, own) in swaps.iter().rev() {
                    named = named.simd_eq(picked).select(own, named);
                }
                *entry = named.bitcast::<u64x4<S>>().to_array();
            });
            for swap in 1..4 {
                if let Some(entry) = entries.get_mut(start + swap) {
                    undo(entry, &swaps[..swap]);
                }
            }
            for entry in entries.iter_mut().skip(start + 4) {
                undo(entry, &swaps);
            }
        }
    }

    /// Visits each row of `index` with the bits that it names.
    #[inline(always)]
    pub fn each(mut self, index: Strip, mut visit: impl FnMut(usize, [&'a Cell<u64>; LANES])) {
        for start in (0..index.len).step_by(Steps::BATCH) {
            self.read(index.slice(start, Steps::BATCH.min(index.len - start)));
            for entry in 0..self.entries {
                visit(start + entry, self.at(entry));
            }
        }
    }

    /// Writes to `out` the numbers that `index` names.
    #[inline(always)]
    pub fn gather(self, index: Strip, out: Strip) {
        let s = self.s;
        self.each(index, inlined!(|row: usize, named| out.set(row, to_store(s, named))));
    }
}

#[inline(always)]
pub fn numbers<S: Simd>(s: S, named: [&Cell<u64>; LANES]) -> Floats<S> {
    by_lane(s, inlined!(|lane: usize| f64::from_bits(named[lane].get())))
}

/// The same numbers. The `max` changes nothing, but keeps the optimiser from storing lane by lane.
#[inline(always)]
pub fn to_store<S: Simd>(s: S, named: [&Cell<u64>; LANES]) -> Floats<S> {
    let values = numbers(s, named);
    values.max(values)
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
