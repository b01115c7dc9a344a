//! Runs a plan, one pass of consecutive replications at a time.

use crate::compile::{Column, MAX_GROUPS, Place, Plan, Step};
use crate::kernels::{Context, Inputs, Room};
use crate::memory::{Memory, allocate, shared};
use crate::simd::*;
use crate::{Result, require};
use std::sync::atomic::{AtomicBool, Ordering};

/// For each group, one bit for each lane that is on the path being run.
type Active = [u8; MAX_GROUPS];

pub struct Machine<'a> {
    pub plan: &'a Plan,
    isa: Isa,
    rows: Vec<Row>,
    room: Box<Room>,
    inputs: Inputs<'a>,
    /// Once set, a pass stops early and its results mean nothing.
    cancelled: &'a AtomicBool,
}

impl<'a> Machine<'a> {
    pub fn new(
        isa: Isa,
        plan: &'a Plan,
        inputs: Inputs<'a>,
        cancelled: &'a AtomicBool,
    ) -> Result<Self> {
        let enough = inputs.width >= plan.input_width && inputs.values.len() >= inputs.width;
        require!(enough, "the plan needs {} inputs for each replication", plan.input_width);
        let mut rows = allocate(plan.rows)?;
        for (start, values) in &plan.constants {
            rows[*start..]
                .iter_mut()
                .zip(values.iter())
                .for_each(|(row, &value)| *row = Row::splat(value));
        }
        Ok(Self { plan, isa, rows, room: Box::default(), inputs, cancelled })
    }

    /// Runs [`Plan::width`] replications from `first`, of which only `count` matter.
    pub fn pass(&mut self, first: u64, count: usize) {
        // A lane beyond the plan's groups would never leave a loop.
        let count = count.min(self.plan.width());
        let mut active = [0; MAX_GROUPS];
        active[..count / LANES].fill(u8::MAX);
        if let Some(partial) = active.get_mut(count / LANES) {
            *partial = (1 << (count % LANES)) - 1;
        }
        let context = Context {
            memory: shared(&mut self.rows),
            inputs: self.inputs,
            first,
            tile: 0,
            last_tile: true,
        };
        let pass = Pass { context, groups: self.plan.groups, cancelled: self.cancelled };
        dispatch!(self.isa, s => pass.run(s, &self.plan.steps, active, &mut self.room));
    }

    /// A column's values for one group of the last pass.
    #[inline(always)]
    pub fn read(&self, column: &Column, group: usize) -> Row {
        self.rows[column.place.row(group)]
    }
}

impl Place {
    #[inline(always)]
    fn row(self, group: usize) -> usize {
        (self.start + group as isize * self.group_stride) as usize
    }
}

struct Pass<'a> {
    context: Context<'a>,
    groups: usize,
    cancelled: &'a AtomicBool,
}

/// The lanes of `active` where the flag's truth is `wanted`.
fn narrow(memory: Memory, groups: usize, mut active: Active, flag: Place, wanted: bool) -> Active {
    for (group, lanes) in active.iter_mut().enumerate() {
        let values = if group < groups { memory[flag.row(group)].get().0 } else { break };
        *lanes &= (0..LANES)
            .fold(0, |bits, lane| bits | u8::from((values[lane] != 0.0) == wanted) << lane);
    }
    active
}

impl Pass<'_> {
    fn goes_on(&self, active: Active) -> bool {
        active != [0; MAX_GROUPS] && !self.cancelled.load(Ordering::Relaxed)
    }

    fn run<S: Simd>(&self, s: S, steps: &[Step], active: Active, room: &mut Room) {
        let memory = self.context.memory;
        for step in steps {
            match step {
                Step::Once(instruction) => instruction.run(s, &self.context, room),
                Step::Tiles { full, body, tail } => {
                    let mut context = self.context;
                    for tile in (0..=*full).take_while(|_| !self.cancelled.load(Ordering::Relaxed))
                    {
                        (context.tile, context.last_tile) = (tile, tile == *full);
                        for instruction in if context.last_tile { tail } else { body } {
                            instruction.run(s, &context, room);
                        }
                    }
                }
                Step::Branch { guard, sides } => {
                    for (side, wanted) in sides.iter().zip([true, false]) {
                        let taking = narrow(memory, self.groups, active, *guard, wanted);
                        if self.goes_on(taking) {
                            self.run(s, side, taking, room);
                        }
                    }
                }
                Step::Iterate { keep, proceed, limit, body } => {
                    let mut running = active;
                    for _ in 0..*limit {
                        if !self.goes_on(running) {
                            break;
                        }
                        for (group, lanes) in running.iter().enumerate().take(self.groups) {
                            memory[keep.row(group)]
                                .set(Row(std::array::from_fn(|lane| f64::from(lanes >> lane & 1))));
                        }
                        self.run(s, body, running, room);
                        running = narrow(memory, self.groups, running, *proceed, true);
                    }
                }
            }
        }
    }
}
