//! Everything that is remembered of one scenario's replications, in memory that does not grow.
//!
//! Replications may arrive in any ranges and any order. Those of a block that is not yet whole wait
//! as records, so the sums never depend on how the work was cut.

use super::block::Block;
use super::sheet::values;
use super::*;
use crate::simd::*;
use crate::{Result, require};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

/// Medians and tails come from this many replications.
pub const HEAD: u64 = 100_000;
/// Fewer errors than this are ranked before a thread would have started.
const ERRORS_FOR_A_THREAD: usize = 1 << 16;

/// The tally of some whole blocks.
#[derive(Default)]
pub struct Part {
    pub forest: Forest,
    /// For each row, the errors of replications below [`HEAD`], in the order that they came.
    pub errors: Vec<Vec<f64>>,
    pub kept: Vec<Stretch>,
}

/// What the waiting records come to, each unbroken run of them taken as a short block.
#[derive(Default)]
struct Rest {
    sums: Vec<Sums>,
    errors: Vec<Vec<f64>>,
    records: Vec<Stretch>,
}

#[derive(Default)]
pub struct Whole {
    pub blocks: Part,
    /// By first replication. None crosses the end of a block.
    waiting: BTreeMap<u64, (Isa, Stretch)>,
    rest: OnceLock<Rest>,
}

pub struct Tally {
    pub record: Record,
    /// Replications below this are kept.
    keep: u64,
    whole: Mutex<Whole>,
}

impl Whole {
    fn waits_in(&self, replications: Range<u64>) -> bool {
        let before = self.waiting.range(..replications.end).next_back();
        before.is_some_and(|(_, (_, stretch))| stretch.replications().end > replications.start)
    }
}

impl Tally {
    pub fn new(record: Record, keep: u64) -> Result<Self> {
        record.check()?;
        Ok(Self { record, keep, whole: Mutex::default() })
    }

    pub fn whole(&self) -> MutexGuard<'_, Whole> {
        self.whole.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Adds a sheet's first `len` records, which lie in one block. Whole blocks go to `part`.
    pub fn add_sheet(
        &self,
        isa: Isa,
        sheet: &mut Sheet,
        first: u64,
        len: usize,
        scratch: &mut Scratch,
        part: &mut Part,
    ) -> Result<()> {
        if len < BLOCK {
            return self.wait(isa, Stretch::of(isa, sheet, first, len), scratch, part);
        }
        let sums = self.summarise(isa, sheet, first, len, scratch, &mut part.errors);
        let kept = self.kept_of(first, len);
        if kept > 0 {
            part.kept.push(Stretch::of(isa, sheet, first, kept));
        }
        part.forest.insert(first / BLOCK as u64, 0, sums)
    }

    fn kept_of(&self, first: u64, len: usize) -> usize {
        self.keep.saturating_sub(first).min(len as u64) as usize
    }

    fn wait(&self, isa: Isa, new: Stretch, scratch: &mut Scratch, part: &mut Part) -> Result<()> {
        let first = new.first - new.first % BLOCK as u64;
        let block = first..first + BLOCK as u64;
        let mut whole = self.whole();
        require!(
            !whole.waits_in(new.replications())
                && !whole.blocks.forest.overlaps(first / BLOCK as u64, 0),
            "some replications from {} on were tallied twice",
            new.first
        );
        whole.rest.take();
        whole.waiting.insert(new.first, (isa, new));
        let there = || whole.waiting.range(block.clone());
        if there().map(|(_, (_, stretch))| stretch.len).sum::<usize>() < BLOCK {
            return Ok(());
        }
        let starts: Vec<_> = there().map(|(&start, _)| start).collect();
        let pieces: Vec<_> = starts.iter().filter_map(|at| whole.waiting.remove(at)).collect();
        drop(whole);
        let mut sheet = Sheet::new(self.record.width);
        pieces.iter().for_each(|(_, piece)| piece.write(&mut sheet, block.clone()));
        self.add_sheet(isa, &mut sheet, first, BLOCK, scratch, part)
    }

    fn summarise(
        &self,
        isa: Isa,
        sheet: &mut Sheet,
        first: u64,
        len: usize,
        scratch: &mut Scratch,
        lists: &mut Vec<Vec<f64>>,
    ) -> Sums {
        let head = (HEAD.saturating_sub(first) as usize).min(len);
        if head > 0 {
            lists.resize(self.record.rows(), Vec::new());
        }
        let remember = |row: usize, errors: &sheet::Column| {
            if head > 0 {
                let list = &mut lists[row];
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
        dispatch!(isa, s => Block { s, record, sheet, first, len }.sums(scratch, remember))
    }

    /// Adds consecutive records, one after another.
    pub fn add_records(&self, isa: Isa, first: u64, records: &[f64]) -> Result<()> {
        let width = self.record.width;
        require!(records.len().is_multiple_of(width), "each record must have {width} numbers");
        self.add_blocks(isa, first, records.len() / width, |sheet, block| {
            let rows = records[(block.start - first) as usize * width..].chunks(width);
            for (index, record) in rows.take(block.count()).enumerate() {
                sheet.set_record(index, record);
            }
        })
    }

    pub fn add_stretch(&self, isa: Isa, stretch: &Stretch) -> Result<()> {
        let fits = |column: &Kept| !matches!(column, Kept::Values(all) if all.len() != stretch.len);
        require!(
            stretch.columns.len() == self.record.width && stretch.columns.iter().all(fits),
            "the columns do not fit the tally's record"
        );
        self.add_blocks(isa, stretch.first, stretch.len, |sheet, block| stretch.write(sheet, block))
    }

    fn add_blocks(
        &self,
        isa: Isa,
        first: u64,
        len: usize,
        write: impl Fn(&mut Sheet, Range<u64>),
    ) -> Result<()> {
        require!(first.max(len as u64) < 1 << 61, "replications are numbered below 2**61");
        let (mut part, mut scratch) = (Part::default(), Scratch::default());
        for block in by_block(first..first + len as u64) {
            let mut sheet = Sheet::new(self.record.width);
            write(&mut sheet, block.clone());
            self.add_sheet(isa, &mut sheet, block.start, block.count(), &mut scratch, &mut part)?;
        }
        self.absorb(part)
    }

    pub fn absorb(&self, mut part: Part) -> Result<()> {
        let mut whole = self.whole();
        let twice = part.forest.replications().any(|replications| whole.waits_in(replications));
        require!(!twice, "some replications were tallied twice");
        let blocks = &mut whole.blocks;
        blocks.forest.absorb(part.forest)?;
        blocks.kept.append(&mut part.kept);
        blocks.errors.resize(self.record.rows(), Vec::new());
        for (ours, theirs) in blocks.errors.iter_mut().zip(part.errors) {
            if ours.is_empty() { *ours = theirs } else { ours.extend(theirs) }
        }
        Ok(())
    }

    fn rest<'a>(&self, whole: &'a Whole) -> &'a Rest {
        whole.rest.get_or_init(|| {
            let waiting: Vec<_> = whole.waiting.values().collect();
            let (mut rest, mut scratch) = (Rest::default(), None);
            let unbroken = |a: &Stretch, b: &Stretch| {
                a.replications().end == b.first && !b.first.is_multiple_of(BLOCK as u64)
            };
            for run in waiting.chunk_by(|(_, a), (_, b)| unbroken(a, b)) {
                let (isa, first) = (run[0].0, run[0].1.first);
                let len = run.iter().map(|(_, piece)| piece.len).sum();
                let mut sheet = Sheet::new(self.record.width);
                run.iter()
                    .for_each(|(_, piece)| piece.write(&mut sheet, first..first + len as u64));
                let scratch = scratch.get_or_insert_with(Scratch::default);
                rest.sums
                    .push(self.summarise(isa, &mut sheet, first, len, scratch, &mut rest.errors));
                rest.records.push(Stretch::of(isa, &sheet, first, len));
            }
            rest
        })
    }

    /// The replications that have been added, as few ranges as will do, in order.
    pub fn done(&self) -> Vec<Range<u64>> {
        let whole = self.whole();
        let waiting = whole.waiting.values().map(|(_, stretch)| stretch.replications());
        let mut ranges: Vec<_> = whole.blocks.forest.replications().chain(waiting).collect();
        ranges.sort_by_key(|range| range.start);
        let unbroken = ranges.chunk_by(|a, b| a.end == b.start);
        unbroken.map(|run| run[0].start..run[run.len() - 1].end).collect()
    }

    /// The records of blocks that are not whole. Adding them to another tally gives the same sums.
    pub fn waiting(&self) -> Vec<Stretch> {
        self.rest(&self.whole()).records.clone()
    }

    pub fn sums(&self) -> Sums {
        let (whole, mut total) = (self.whole(), Sums::empty(&self.record));
        let trees = whole.blocks.forest.trees().map(|(_, _, sums)| sums);
        trees.chain(&self.rest(&whole).sums).for_each(|sums| total.merge(sums));
        total
    }

    pub fn order_statistics(&self, row: usize) -> OrderStatistics {
        let whole = self.whole();
        ranked([&whole.blocks.errors, &self.rest(&whole).errors].map(|lists| of_row(lists, row)))
    }

    /// Hands over the kept replications of whole blocks, as one stretch for each unbroken run.
    pub fn take_kept_blocks(&self) -> Vec<Stretch> {
        let mut kept = std::mem::take(&mut self.whole().blocks.kept);
        kept.sort_by_key(|stretch| stretch.first);
        kept.chunk_by(|a, b| a.replications().end == b.first).map(Stretch::joined).collect()
    }

    /// Hands over all the kept replications: their runs of indices, and their columns.
    pub fn take_kept(&self) -> (Vec<(u64, usize)>, Vec<Kept>) {
        let mut kept = std::mem::take(&mut self.whole().blocks.kept);
        for mut stretch in self.waiting() {
            stretch.len = self.kept_of(stretch.first, stretch.len);
            for column in &mut stretch.columns {
                if let Kept::Values(values) = column {
                    values.truncate(stretch.len);
                }
            }
            kept.extend((stretch.len > 0).then_some(stretch));
        }
        if kept.is_empty() {
            return (Vec::new(), vec![Kept::Constant(f64::NAN); self.record.width]);
        }
        kept.sort_by_key(|stretch| stretch.first);
        let runs = kept.iter().map(|stretch| (stretch.first, stretch.len)).collect();
        (runs, Stretch::joined(&kept).columns)
    }
}

fn of_row(lists: &[Vec<f64>], row: usize) -> &[f64] {
    lists.get(row).map_or(&[], Vec::as_slice)
}

fn ranked(errors: [&[f64]; 2]) -> OrderStatistics {
    match errors {
        [only, []] | [[], only] => OrderStatistics::of(only),
        both => OrderStatistics::of(&both.concat()),
    }
}

/// The order statistics of every row of several tallies, which are shared among threads.
pub fn order_statistics(tallies: &[&Tally], workers: usize) -> Result<Vec<Vec<OrderStatistics>>> {
    let places: std::collections::HashSet<_> =
        tallies.iter().map(|&tally| std::ptr::from_ref(tally)).collect();
    require!(places.len() == tallies.len(), "a tally is listed twice");
    let wholes: Vec<_> = tallies.iter().map(|tally| tally.whole()).collect();
    let mut rows = Vec::new();
    for (tally, whole) in tallies.iter().zip(&wholes) {
        let lists = [&whole.blocks.errors, &tally.rest(whole).errors];
        let errors = |row| (lists.map(|lists| of_row(lists, row)), OnceLock::new());
        rows.extend((0..tally.record.rows()).map(errors));
    }
    let errors: usize = rows.iter().map(|([a, b], _)| a.len() + b.len()).sum();
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some((errors, result)) = rows.get(next.fetch_add(1, Relaxed)) {
            result.get_or_init(|| ranked(*errors));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..workers.min(rows.len()).min(errors / ERRORS_FOR_A_THREAD) {
            // This thread does the share of any that cannot start.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let mut results = rows.into_iter().filter_map(|(_, result)| result.into_inner());
    Ok(tallies.iter().map(|tally| results.by_ref().take(tally.record.rows()).collect()).collect())
}
