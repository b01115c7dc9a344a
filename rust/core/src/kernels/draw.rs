//! Where numbers enter a plan: random draws and supplied inputs.

use super::{Context, Instruction, Job, SCRATCH, for_each_job};
use crate::random::{Backlog, Key, STREAM_STATE, Sampler, Source, Stage, WithSampler, fill};
use crate::simd::*;

/// What one job of a draw covers.
#[derive(Clone, Copy)]
pub enum Span {
    /// A tile of one group. A full tile has `len` elements.
    Tile { len: usize },
    /// Every group in turn, with `len` elements for each.
    Groups { len: usize },
}

impl Span {
    /// A job's words, from where the last tile left off. A variate takes `words`.
    #[inline(always)]
    pub(super) fn source<S: Simd>(
        self,
        s: S,
        key: Key,
        context: &Context,
        (group, job): (usize, Job),
        words: usize,
    ) -> Source<S> {
        let first = context.first.wrapping_add((group * LANES) as u64);
        let mut source = match self {
            Self::Groups { len } => Source::groups(s, key, first, len, words),
            Self::Tile { len } => Source::chunks(s, key, first, len * context.tile, words),
        };
        if context.tile > 0 {
            source.restore(job.part(SCRATCH, 0, STREAM_STATE));
        }
        source
    }
}

/// Keeps a source's place for the next tile.
#[inline(always)]
pub(super) fn carry<S: Simd>(source: &Source<S>, context: &Context, job: Job) {
    if !context.last_tile {
        source.save(job.part(SCRATCH, 0, STREAM_STATE));
    }
}

pub struct Draw<'a, S> {
    pub s: S,
    pub instruction: &'a Instruction,
    pub context: &'a Context<'a>,
    pub stage: &'a mut Stage,
    pub key: Key,
    pub span: Span,
}

impl<S: Simd> WithSampler<S> for Draw<'_, S> {
    fn call<D: Sampler<S>>(self) {
        if self.instruction.strides[1..=D::PARAMETERS].iter().any(|&stride| stride != 0) {
            self.run::<D, true>();
        } else {
            self.run::<D, false>();
        }
    }
}

impl<'a, S: Simd> Draw<'a, S> {
    fn run<D: Sampler<S>, const VARYING: bool>(self) {
        let Self { s, instruction, context, stage, key, span } = self;
        vectorized!(s, {
            let backlog = &mut Backlog::<S, D>::new(s);
            let draw = inlined!(|group: usize, job: Job<'a>| {
                let mut source = span.source(s, key, context, (group, job), D::WORDS);
                let part = inlined!(|operand: usize| job.strip(operand.min(D::PARAMETERS)));
                fill::<S, D, VARYING>(
                    s,
                    (&mut source, stage, backlog),
                    [part(1), part(2), part(3)],
                    part(0),
                );
                carry(&source, context, job);
            });
            instruction.each_job(context, draw);
            backlog.finish();
        })
    }
}

pub fn input<S: Simd>(s: S, instruction: &Instruction, context: &Context, start: usize) {
    let inputs = context.inputs;
    let last = inputs.values.len() / inputs.width - 1;
    for_each_job!(s, instruction, context, |group, job| {
        let first = (context.first - inputs.first) as usize + group * LANES;
        let records: [_; LANES] = std::array::from_fn(|lane| {
            &inputs.values[(first + lane).min(last) * inputs.width + start..][..job.len]
        });
        let out = job.strip(0);
        let element = inlined!(|row: usize| by_lane(s, inlined!(|lane: usize| records[lane][row])));
        for row in 0..job.len {
            out.set(row, element(row));
        }
    })
}
