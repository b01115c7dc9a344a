//! From a [`Graph`] to a [`Plan`].
//!
//! Take `x = normal(n); (2 * x + 1).sum()`.
//!
//! 1. [`fuse`] makes one multiply-add of the two middle nodes.
//! 2. [`schedule`] drops unused nodes, and puts the draw, the multiply-add and the sum in one loop
//!    over tiles of `n`, since each needs only the current tile of the one before.
//! 3. [`emit`] gives each node its rows of memory: a tile's worth for `x`, whatever `n` is.
//! 4. [`lower`] turns each node into instructions, which are tables of strips.
//!
//! No stage changes a bit of any node's value, so adding to a graph never alters what was there.

mod arena;
mod emit;
mod fuse;
mod lower;
mod placement;
mod schedule;
mod wanted;

use crate::graph::{Graph, Node, Op, Output};
use crate::kernels::Instruction;
use crate::simd::{LANES, Row};
use crate::{Error, Result};
use std::sync::Arc;

/// The most memory that one worker's rows may take.
pub const MAX_BYTES: usize = 3 << 30;

/// The most groups of eight replications that one pass runs.
pub const MAX_GROUPS: usize = 32;

/// An instruction's fixed cost is small beside this many rows of work.
const ROWS_PER_INSTRUCTION: usize = 256;

/// Groups are added only while the rows stay in a second-level cache.
const CACHED_ROWS: usize = 4096;

/// Rows of memory: the first, and the step to the same element of the next group.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub start: isize,
    pub group_stride: isize,
}

pub enum Step {
    Once(Instruction),
    /// `body` for each full tile but the last, then `tail`.
    Tiles {
        full: usize,
        body: Vec<Instruction>,
        tail: Vec<Instruction>,
    },
    Branch {
        guard: Place,
        sides: [Vec<Step>; 2],
    },
    /// `keep` is set to the lanes still running, so that the body leaves the others alone.
    Iterate {
        keep: Place,
        proceed: Place,
        limit: usize,
        body: Vec<Step>,
    },
}

/// A column of the record, and where its values are.
pub struct Column {
    pub index: usize,
    pub place: Place,
}

pub struct Plan {
    pub steps: Vec<Step>,
    /// The first row and the values of each constant.
    pub constants: Vec<(usize, Arc<[f64]>)>,
    pub columns: Vec<Column>,
    pub rows: usize,
    pub groups: usize,
    /// How many numbers each record of inputs must have.
    pub input_width: usize,
    /// Roughly the elements that one replication touches.
    pub work: usize,
}

impl Plan {
    pub fn new(graph: Graph) -> Result<Self> {
        let (mut nodes, outputs) = graph.into_parts();
        fuse::fuse(&mut nodes, &outputs);
        wanted::cut_shuffles(&mut nodes, &outputs);
        let (region, cost) = schedule::schedule(&nodes, &outputs)?;
        let single = emit::emit(&nodes, &outputs, &region, 1)?;
        let for_speed = (ROWS_PER_INSTRUCTION * cost.nodes).div_ceil(cost.work.max(1));
        let for_cache = (CACHED_ROWS / single.rows.max(1)).max(if for_speed > 16 { 4 } else { 1 });
        let groups = 1 << for_speed.min(for_cache).clamp(1, MAX_GROUPS).ilog2();
        let roomy = single.bytes() * groups < MAX_BYTES / 16;
        let mut plan = if groups > 1 && roomy {
            emit::emit(&nodes, &outputs, &region, groups)?
        } else {
            single
        };
        plan.work = cost.work;
        plan.input_width = input_width(&nodes);
        Ok(plan)
    }

    /// The replications in one pass.
    pub fn width(&self) -> usize {
        self.groups * LANES
    }

    pub fn bytes(&self) -> usize {
        self.rows * size_of::<Row>()
    }

    /// One past the last column that the plan fills.
    pub fn record_width(&self) -> usize {
        self.columns.iter().map(|column| column.index + 1).max().unwrap_or(0)
    }
}

fn input_width(nodes: &[Node]) -> usize {
    let end = |node: &Node| match node.op {
        Op::Input { start } => start + node.size(),
        _ => 0,
    };
    nodes.iter().map(end).max().unwrap_or(0)
}

fn check_rows(rows: usize) -> Result<()> {
    let bytes = rows.saturating_mul(size_of::<Row>());
    if bytes > MAX_BYTES {
        return Err(Error::TooLarge(format!(
            "eight replications need at least {} MB at once, and the limit is {} MB",
            bytes >> 20,
            MAX_BYTES >> 20
        )));
    }
    Ok(())
}

/// The nodes that the outputs need, directly or not.
fn needed(nodes: &[Node], outputs: &[Output]) -> Vec<bool> {
    let mut needed = vec![false; nodes.len()];
    outputs.iter().for_each(|output| needed[output.view.node] = true);
    for (id, node) in nodes.iter().enumerate().rev() {
        if needed[id] {
            node.args.iter().for_each(|view| needed[view.node] = true);
        }
    }
    needed
}
