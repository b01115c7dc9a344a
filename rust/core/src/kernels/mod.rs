//! The operations of a plan, each on strips of rows.
//!
//! The compiler turns every loop but the innermost into a table of starting rows. So a kernel knows
//! nothing of shapes, groups or tiles: it does one job for each entry of the table.

mod contract;
mod draw;
mod elementwise;
mod fold;
mod foreign;
mod indexing;
mod linalg;
mod network;
mod resample;
mod select;
mod sort;

pub use contract::{Block, Terms};
pub use draw::Span;
pub use elementwise::Function;
pub use fold::{FOLD_STATE, Fold, Short};
pub use foreign::Foreign;
pub use resample::{Resample, Shuffle};
pub use sort::Sorter;

use crate::memory::{Memory, Strip, Strips};
use crate::random::{Key, Law, Stage};
use crate::simd::Simd;
use std::sync::Arc;

pub const MAX_ARGUMENTS: usize = 4;

/// The result, then the arguments. A kernel with state or scratch rows has them last.
pub const OPERANDS: usize = MAX_ARGUMENTS + 1;
pub const SCRATCH: usize = OPERANDS - 1;

#[derive(Clone)]
pub enum Kernel {
    /// `per_tile` is the number of elements in a full tile.
    Input {
        start: usize,
        per_tile: usize,
    },
    Draw {
        law: Law,
        key: Key,
        span: Span,
    },
    Map(Function),
    Foreign(Arc<dyn Foreign>),
    /// `tiled` where the fold runs on from tile to tile.
    Reduce {
        fold: Fold,
        tiled: bool,
        short: Option<Short>,
    },
    Scan(Fold),
    Contract {
        block: Block,
        tiled: bool,
    },
    Combine(Terms),
    /// `uniform` where every lane has the same index.
    Gather {
        from: usize,
        uniform: bool,
    },
    Resample(Resample, Span),
    Scatter {
        to: usize,
        add: bool,
    },
    Shuffle(Shuffle, Span),
    Sort(Arc<Sorter>),
    ArgSort(Arc<Sorter>),
    Solve {
        columns: usize,
    },
    Eigenvalues,
}

#[derive(Clone)]
pub struct Instruction {
    pub kernel: Kernel,
    /// The length of the innermost loop, and each operand's stride along it.
    pub len: usize,
    pub strides: [isize; OPERANDS],
    /// How far each operand moves from one tile to the next.
    pub advances: [isize; OPERANDS],
    /// Each operand's first row, for each job.
    pub jobs: Vec<[isize; OPERANDS]>,
}

/// Supplied numbers: one record for each replication, or one that all share.
#[derive(Clone, Copy, Default)]
pub struct Inputs<'a> {
    pub values: &'a [f64],
    pub width: usize,
    /// The replication of the first record. Those past the last record repeat it.
    pub first: u64,
}

/// What an instruction runs on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub memory: Memory<'a>,
    pub inputs: Inputs<'a>,
    /// The replication in lane 0 of group 0.
    pub first: u64,
    pub tile: usize,
    pub last_tile: bool,
}

/// What the kernels keep from one instruction to the next, for one plan.
#[derive(Default)]
pub struct Room {
    stage: Stage,
    recent: foreign::Recent,
}

/// One entry of an instruction's table.
#[derive(Clone, Copy)]
struct Job<'a> {
    memory: Memory<'a>,
    starts: &'a [isize; OPERANDS],
    offsets: [isize; OPERANDS],
    strides: [isize; OPERANDS],
    len: usize,
}

impl<'a> Job<'a> {
    #[inline(always)]
    fn strip(&self, operand: usize) -> Strip<'a> {
        self.part(operand, 0, self.len)
    }

    /// `len` rows of an operand, starting `shift` rows of memory from its usual place.
    #[inline(always)]
    fn part(&self, operand: usize, shift: isize, len: usize) -> Strip<'a> {
        let start = self.starts[operand] + self.offsets[operand] + shift;
        Strip::new(self.memory, start, self.strides[operand], len)
    }

    /// From each row of an operand's strip, another strip of `len` rows.
    #[inline(always)]
    fn strips(&self, operand: usize, stride: isize, len: usize) -> Strips<'a> {
        self.grid(operand, [self.strides[operand], stride], [self.len, len])
    }

    /// Strips from an operand's first row: the step to the next and the stride of each, then how
    /// many there are and the length of each.
    #[inline(always)]
    fn grid(&self, operand: usize, steps: [isize; 2], shape: [usize; 2]) -> Strips<'a> {
        Strips::new(self.memory, self.starts[operand] + self.offsets[operand], steps, shape)
    }
}

impl Instruction {
    #[inline(always)]
    fn each_job<'a>(&'a self, context: &Context<'a>, mut work: impl FnMut(usize, Job<'a>)) {
        let mut offsets = self.advances;
        for offset in &mut offsets {
            *offset *= context.tile as isize;
        }
        let (memory, strides, len) = (context.memory, self.strides, self.len);
        for (index, starts) in self.jobs.iter().enumerate() {
            work(index, Job { memory, starts, offsets, strides, len });
        }
    }

    pub fn run<S: Simd>(&self, s: S, context: &Context, Room { stage, recent }: &mut Room) {
        match &self.kernel {
            &Kernel::Input { start, per_tile } => {
                draw::input(s, self, context, start + per_tile * context.tile);
            }
            &Kernel::Draw { law, key, span } => {
                law.apply(draw::Draw { s, instruction: self, context, stage, key, span });
            }
            Kernel::Map(function) => function.run(s, self, context),
            Kernel::Foreign(function) => foreign::foreign(&**function, self, context, recent),
            &Kernel::Reduce { fold, tiled, short } => fold.reduce(s, self, context, tiled, short),
            Kernel::Combine(terms) => terms.run(s, self, context),
            Kernel::Scan(fold) => fold.scan(s, self, context),
            &Kernel::Contract { block, tiled } => block.run(s, self, context, tiled),
            &Kernel::Gather { from, uniform } => indexing::gather(s, self, context, from, uniform),
            &Kernel::Resample(resample, span) => resample.run(s, self, context, span),
            &Kernel::Scatter { to, add: true } => {
                indexing::scatter::<S, true>(s, self, context, to)
            }
            &Kernel::Scatter { to, .. } => indexing::scatter::<S, false>(s, self, context, to),
            &Kernel::Shuffle(shuffle, span) => shuffle.run(s, self, context, span),
            Kernel::Sort(sorter) => sorter.sort(s, self, context),
            Kernel::ArgSort(sorter) => sorter.argsort(s, self, context),
            &Kernel::Solve { columns } => linalg::solve(s, self, context, columns),
            Kernel::Eigenvalues => linalg::eigenvalues(s, self, context),
        }
    }
}

/// Runs a block for each job of an instruction, as a function of its own for the instruction set.
macro_rules! for_each_job {
    ($s:expr, $instruction:expr, $context:expr, |$index:pat_param, $job:ident| $body:expr) => {
        $crate::simd::vectorized!(
            $s,
            $instruction.each_job(
                $context,
                #[inline(always)]
                |$index, $job| $body
            )
        )
    };
}
use for_each_job;
