//! Where numbers enter a plan: random draws and supplied inputs. Each job is one group.

use super::{Context, Instruction, SCRATCH, for_each_job};
use crate::random::{CHUNK, Key, Sampler, Stage, Stream, WithSampler, fill};
use crate::simd::*;

pub struct Draw<'a, S> {
    pub s: S,
    pub instruction: &'a Instruction,
    pub context: &'a Context<'a>,
    pub key: Key,
    /// How many elements earlier tiles have drawn.
    pub position: usize,
}

impl<S: Simd> WithSampler<S> for Draw<'_, S> {
    fn call<D: Sampler<S>>(self) {
        let Self { s, instruction, context, key, position } = self;
        let varying = instruction.strides[1..=D::PARAMETERS].iter().any(|&stride| stride != 0);
        let stage: &mut Stage<S> = &mut [Words::splat(s, 0); _];
        for_each_job!(s, instruction, context, |group, job| {
            let first = context.first.wrapping_add((group * LANES) as u64);
            let mut done = 0;
            while done < job.len {
                let (chunk, within) = ((position + done) / CHUNK, (position + done) % CHUNK);
                let len = (CHUNK - within).min(job.len - done);
                let mut stream = if within == 0 {
                    Stream::consecutive(s, key, first, chunk as u64)
                } else {
                    let saved = job.part(SCRATCH, 0, 4);
                    Stream::restore(s, std::array::from_fn(|row| saved.at(row).get()))
                };
                let part = inlined!(|operand: usize| {
                    let operand = operand.min(D::PARAMETERS);
                    job.part(operand, done as isize * job.strides[operand], len)
                });
                fill::<S, D>(
                    s,
                    (&mut stream, stage),
                    [part(1), part(2), part(3)],
                    varying,
                    part(0),
                    len,
                );
                done += len;
                if !context.last_tile {
                    let saved = job.part(SCRATCH, 0, 4);
                    for (row, value) in stream.save().into_iter().enumerate() {
                        saved.at(row).set(value);
                    }
                }
            }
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
