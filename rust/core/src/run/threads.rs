//! Shares the replications of many scenarios among threads that live for one call.
//!
//! The calling thread only serves the host: it reports progress, notices interrupts, and reruns the
//! replications that a plan could not finish. A pool that outlived the call would hang after `fork`.

use super::{MAX_REPLICATIONS, Machine};
use crate::compile::Plan;
use crate::kernels::Inputs;
use crate::measures::{Part, REPLAY, Scratch, Sheet, Tally, by_block};
use crate::simd::{Isa, LANES};
use crate::{Error, Result, require};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

/// A task is about this many elements of work for each lane: a millisecond or two.
const TASK_WORK: usize = 1 << 23;
/// What tallying a replication costs, in the same units.
const TALLY_WORK: usize = 16;
/// Workers are limited so that their rows together take no more than this.
const MEMORY_FOR_WORKERS: usize = 3 << 30;
const POLL: Duration = Duration::from_millis(50);
/// A host whose poll took this long has work of its own to go on with, and is not kept waiting.
const BUSY: Duration = Duration::from_micros(200);

pub struct Job<'a> {
    pub plan: &'a Plan,
    pub tally: &'a Tally,
    pub replications: Range<u64>,
}

/// Called on the thread that called [`run`]. `poll` and `replay` stop the run by returning `false`.
pub trait Host {
    fn poll(&mut self, done: u64) -> bool;
    /// Whether to end the run once the tasks in hand are finished, so that no work is thrown away.
    fn wants_pause(&self) -> bool {
        false
    }
    /// Finishes records that have a status of [`REPLAY`].
    fn replay(&mut self, job: usize, replications: &[u64], records: &mut [f64]) -> bool;
}

struct Replay {
    job: usize,
    replications: Vec<u64>,
    records: Vec<f64>,
    reply: mpsc::Sender<Vec<f64>>,
}

struct Shared<'a> {
    isa: Isa,
    jobs: &'a [Job<'a>],
    /// The next job, and how many of its replications are taken.
    cursor: Mutex<(usize, u64)>,
    done: AtomicU64,
    cancelled: AtomicBool,
    paused: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Adds the jobs' replications to their tallies. A stopped run leaves the tasks that it finished.
pub fn run(isa: Isa, jobs: &[Job], workers: usize, host: &mut impl Host) -> Result<()> {
    for Job { plan, tally, replications } in jobs {
        require!(replications.end <= MAX_REPLICATIONS, "replications are numbered below 2**53");
        require!(
            plan.record_width() <= tally.record.width,
            "the plan does not fit the tally's record"
        );
    }
    let tasks = |job: &Job| {
        job.replications.end.saturating_sub(job.replications.start).div_ceil(task_size(job.plan))
    };
    let largest = jobs.iter().map(|job| job.plan.bytes()).max().unwrap_or(0).max(1);
    let useful = jobs.iter().fold(0u64, |sum, job| sum.saturating_add(tasks(job))) as usize;
    let workers = workers.min(useful).min(MEMORY_FOR_WORKERS / largest).max(1);
    let (cursor, done, cancelled, paused) = Default::default();
    let shared = &Shared { isa, jobs, cursor, done, cancelled, paused };
    std::thread::scope(|scope| {
        let (requests, inbox) = mpsc::channel::<Replay>();
        let spawn = |requests: mpsc::Sender<Replay>| {
            let work = move || {
                shared.work(&requests).inspect_err(|_| shared.cancelled.store(true, Relaxed))
            };
            std::thread::Builder::new().spawn_scoped(scope, work)
        };
        let threads: Vec<_> = std::iter::repeat_n(requests, workers)
            .map_while(|requests| spawn(requests).ok())
            .collect();
        require!(!threads.is_empty(), "the system would not start a thread");
        let mut patience = Duration::ZERO;
        loop {
            let served = match inbox.recv_timeout(patience) {
                Ok(Replay { job, replications, mut records, reply }) => {
                    !shared.cancelled.load(Relaxed)
                        && host.replay(job, &replications, &mut records)
                        && reply.send(records).is_ok()
                }
                Err(mpsc::RecvTimeoutError::Timeout) => true,
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            };
            let polled = Instant::now();
            let going_on = !shared.cancelled.load(Relaxed) && served;
            if !(going_on && host.poll(shared.done.load(Relaxed))) {
                shared.cancelled.store(true, Relaxed);
            }
            patience = if polled.elapsed() > BUSY { Duration::ZERO } else { POLL };
            shared.paused.fetch_or(host.wants_pause(), Relaxed);
        }
        let crashed = |_| Err(Error::Invalid("a worker thread crashed".into()));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(crashed))
    })
}

/// A power of two, so that tasks nest in blocks or blocks in tasks.
fn task_size(plan: &Plan) -> u64 {
    (TASK_WORK / (plan.work + TALLY_WORK)).next_power_of_two().max(plan.width()) as u64
}

impl Shared<'_> {
    fn next_task(&self) -> Option<(usize, Range<u64>)> {
        let (index, taken) = &mut *lock(&self.cursor);
        while !self.cancelled.load(Relaxed) && !self.paused.load(Relaxed) {
            let job = self.jobs.get(*index)?;
            let start = job.replications.start + *taken;
            if start < job.replications.end {
                let end = (start + 1).next_multiple_of(task_size(job.plan));
                *taken += end - start;
                return Some((*index, start..job.replications.end.min(end)));
            }
            (*index, *taken) = (*index + 1, 0);
        }
        None
    }

    fn work(&self, requests: &mpsc::Sender<Replay>) -> Result<()> {
        let mut scratch = Scratch::default();
        let mut current: Option<(usize, Machine)> = None;
        while let Some((index, task)) = self.next_task() {
            let job = &self.jobs[index];
            let reused =
                current.take().filter(|(old, _)| *old == index).map(|(_, machine)| Ok(machine));
            let mut machine = reused.unwrap_or_else(|| {
                Machine::new(self.isa, job.plan, Inputs::default(), &self.cancelled)
            })?;
            let mut sheet = Sheet::new(job.tally.record.width);
            let mut part = Part::default();
            for piece in by_block(task) {
                let (first, len) = (piece.start, piece.count());
                fill(&mut machine, &mut sheet, first, len);
                if self.cancelled.load(Relaxed) {
                    break;
                }
                let Some(replayed) = replay(requests, index, job, &mut sheet, first, len) else {
                    break;
                };
                job.tally.add_sheet(self.isa, &mut sheet, first, len, &mut scratch, &mut part)?;
                self.done.fetch_add(len as u64, Relaxed);
                if replayed {
                    // It may now have columns that the plan never overwrites.
                    sheet = Sheet::new(sheet.width());
                }
            }
            job.tally.absorb(part)?;
            current = Some((index, machine));
        }
        Ok(())
    }
}

fn fill(machine: &mut Machine, sheet: &mut Sheet, first: u64, len: usize) {
    let plan = machine.plan;
    for start in (0..len).step_by(plan.width()) {
        machine.pass(first + start as u64, len - start);
        for column in &plan.columns {
            if column.place.group_stride == 0 {
                sheet.fill(column.index, machine.read(column, 0).0[0]);
                continue;
            }
            let rows = &mut sheet.column_mut(column.index)[start / LANES..][..plan.groups];
            rows.iter_mut().enumerate().for_each(|(group, row)| *row = machine.read(column, group));
        }
    }
}

/// Has the host finish what the plan could not. Says whether there was any, or `None` to stop.
fn replay(
    requests: &mpsc::Sender<Replay>,
    index: usize,
    job: &Job,
    sheet: &mut Sheet,
    first: u64,
    len: usize,
) -> Option<bool> {
    sheet.truncate(len);
    let statuses = || job.tally.record.statuses().chain([0]);
    let flagged = |column| {
        let any = || {
            sheet
                .column(column)
                .iter()
                .flat_map(|row| row.0)
                .fold(false, |any, status| any | (status == REPLAY))
        };
        sheet.filled(column).map_or_else(any, |status| status == REPLAY)
    };
    if !statuses().any(flagged) {
        return Some(false);
    }
    let positions: Vec<_> =
        (0..len).filter(|&at| statuses().any(|column| sheet.get(column, at) == REPLAY)).collect();
    let replications = positions.iter().map(|&at| first + at as u64).collect();
    let records = positions.iter().flat_map(|&at| sheet.record(at)).collect();
    let (reply, answer) = mpsc::channel();
    requests.send(Replay { job: index, replications, records, reply }).ok()?;
    let records = answer.recv().ok()?;
    positions
        .iter()
        .zip(records.chunks(sheet.width()))
        .for_each(|(&at, record)| sheet.set_record(at, record));
    Some(true)
}
