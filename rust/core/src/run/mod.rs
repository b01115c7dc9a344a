//! Running plans: one pass, a range of replications, or many scenarios on many threads.

mod machine;
mod threads;

pub use machine::Machine;
pub use threads::{Host, Job, run};

use crate::compile::Plan;
use crate::kernels::Inputs;
use crate::simd::{Isa, LANES};
use crate::{Result, require};
use std::sync::atomic::AtomicBool;

/// Replications are numbered below this, so that a float holds each exactly.
pub const MAX_REPLICATIONS: u64 = 1 << 53;

/// Writes the plan's columns into the records of consecutive replications, from `inputs.first`.
pub fn evaluate(
    isa: Isa,
    plan: &Plan,
    inputs: Inputs,
    cancelled: &AtomicBool,
    records: &mut [f64],
    width: usize,
) -> Result<()> {
    require!(
        width >= plan.record_width().max(1) && records.len().is_multiple_of(width),
        "the records are too narrow for the plan"
    );
    require!(inputs.first < MAX_REPLICATIONS, "replications are numbered below 2**53");
    let mut machine = Machine::new(isa, plan, inputs, cancelled)?;
    for (pass, records) in records.chunks_mut(plan.width() * width).enumerate() {
        machine.pass(inputs.first + (pass * plan.width()) as u64, records.len() / width);
        for (group, records) in records.chunks_mut(LANES * width).enumerate() {
            for column in &plan.columns {
                let values = machine.read(column, group).0;
                records
                    .chunks_mut(width)
                    .zip(values)
                    .for_each(|(record, value)| record[column.index] = value);
            }
        }
    }
    Ok(())
}
