//! Turns a node whose arguments have their memory into instructions.

use super::Place;
use super::schedule::lead;
use super::wanted::{Windows, wanted};
use crate::graph::{Dims, Layout, Node, NodeId, Op, Output, RANK, View};
use crate::kernels::{
    Block, FOLD_STATE, Fold, Function, Instruction, Kernel, OPERANDS, SCRATCH, Short, Shuffle,
    Sorter, Span, Terms,
};
use crate::random::{CHUNK, Key, Law, STREAM_STATE};
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

/// A node's memory. Constants have no rows for each group: all groups share them.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub start: usize,
    pub rows: usize,
    pub per_group: usize,
    /// Whether it holds only the current tile.
    pub tiled: bool,
}

impl Slot {
    pub fn place(self, offset: isize) -> Place {
        Place { start: self.start as isize + offset, group_stride: self.per_group as isize }
    }
}

/// The rows that a node needs besides its result.
pub enum Scratch {
    /// For each group, from one tile to the next.
    Carried(usize),
    /// During one job.
    Passing(usize),
}

pub type Operand = (Slot, Layout);

/// The rows in a full tile, and in the one being lowered.
#[derive(Clone, Copy)]
pub struct Tile {
    pub rows: usize,
    pub now: usize,
}

/// One loop: its length, and each operand's step.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    strides: [isize; OPERANDS],
}

/// The loops of an instruction: the groups, then the node's dims.
#[derive(Clone, Copy)]
struct Nest {
    axes: [Axis; RANK + 1],
    starts: [isize; OPERANDS],
    advances: [isize; OPERANDS],
}

impl Nest {
    /// An instruction with `inner` as its innermost loop, and a job for each index of the others.
    fn instruction(&self, kernel: Kernel, inner: Axis, outer: &[Axis]) -> Instruction {
        let mut jobs = vec![self.starts];
        for axis in outer.iter().filter(|axis| axis.len > 1) {
            let step = |job: [isize; OPERANDS], index: usize| {
                std::array::from_fn(|operand| job[operand] + index as isize * axis.strides[operand])
            };
            jobs = jobs
                .into_iter()
                .flat_map(|job| (0..axis.len).map(move |index| step(job, index)))
                .collect();
        }
        Instruction {
            kernel,
            len: inner.len,
            strides: inner.strides,
            advances: self.advances,
            jobs,
        }
    }

    /// Where order is free: merges the loops that run on from each other, and puts the longest inside.
    fn elementwise(&self, kernel: Kernel) -> Instruction {
        let mut axes: Vec<Axis> = Vec::new();
        for axis in self.axes.into_iter().filter(|axis| axis.len > 1) {
            match axes.last_mut() {
                Some(outer)
                    if outer.strides == axis.strides.map(|stride| stride * axis.len as isize) =>
                {
                    *outer = Axis { len: outer.len * axis.len, ..axis };
                }
                _ => axes.push(axis),
            }
        }
        // A long enough last axis stays inside, where its rows are neighbours.
        let longest = (0..axes.len()).max_by_key(|&axis| axes[axis].len.min(24));
        let inner = longest.map_or(self.axes[0], |axis| axes.remove(axis));
        self.instruction(kernel, inner, &axes)
    }

    /// For `[a, n, b]` worked along `n`.
    fn along_middle(&self, kernel: Kernel) -> Instruction {
        let [groups, a, mut n, b, _] = self.axes;
        n.strides[SCRATCH] = 1;
        self.instruction(kernel, n, &[groups, a, b])
    }

    /// For an array in row-major order, with one job for each group.
    fn flat(&self, kernel: Kernel) -> Instruction {
        let mut inner =
            self.axes[1..].iter().rfind(|axis| axis.len > 1).copied().unwrap_or(self.axes[1]);
        inner.len = self.axes[1..].iter().map(|axis| axis.len).product();
        inner.strides[SCRATCH] = 1;
        self.instruction(kernel, inner, &self.axes[..1])
    }

    /// For `[a, n]` picks from arrays that lie along `n`, with one job for each group.
    fn picks(&self, kernel: Kernel, node: &Node) -> Instruction {
        let [groups, rows, mut inner, ..] = self.axes;
        inner.len = rows.len * node.out_dims()[1];
        (inner.strides[0], inner.strides[SCRATCH]) = (1, 1);
        self.instruction(kernel, inner, &[groups])
    }

    /// One job for all the groups where a short draw's rows run on from each group to the next.
    fn draw(&self, law: Law, key: Key, per_tile: usize, len: usize) -> Instruction {
        let apart = self.flat(Kernel::Draw { law, key, span: Span::Tile { len: per_tile } });
        let groups = self.axes[0];
        let strides = if len == 1 { groups.strides } else { apart.strides };
        let runs_on = |operand: usize| groups.strides[operand] == strides[operand] * len as isize;
        if len > CHUNK || (1..len).contains(&per_tile) || !(0..=law.parameters()).all(runs_on) {
            return apart;
        }
        let kernel = Kernel::Draw { law, key, span: Span::Groups { len } };
        self.instruction(kernel, Axis { len: groups.len * len, strides }, &[])
    }
}

pub struct Lowering<'a> {
    pub nodes: &'a [Node],
    pub slots: Vec<Slot>,
    pub groups: usize,
    /// For each sort of one array, the ranks that something reads.
    wanted: HashMap<NodeId, Windows>,
    sorters: RefCell<HashMap<(usize, Windows), Arc<Sorter>>>,
}

impl<'a> Lowering<'a> {
    pub fn new(nodes: &'a [Node], outputs: &[Output], groups: usize) -> Self {
        let slots = vec![Slot::default(); nodes.len()];
        Self { nodes, slots, groups, wanted: wanted(nodes, outputs), sorters: RefCell::default() }
    }

    pub fn operand(&self, view: &View) -> Operand {
        (self.slots[view.node], view.layout)
    }

    pub fn place(&self, view: &View) -> Place {
        self.slots[view.node].place(view.layout.offset)
    }

    pub fn scratch(&self, id: NodeId) -> Scratch {
        let node = &self.nodes[id];
        let [_, n, b, _] = node.dims;
        match (&node.op, lead(node)) {
            (Op::Draw { .. } | Op::Resample(_) | Op::Shuffle { .. }, Some(_)) => {
                Scratch::Carried(STREAM_STATE)
            }
            (Op::Reduce(_), Some(lead)) if lead.accumulates => Scratch::Carried(FOLD_STATE * b),
            (Op::Sort | Op::ArgSort, _) => Scratch::Passing(Sorter::scratch_rows(n)),
            (Op::Solve | Op::Eigenvalues, _) => Scratch::Passing(n * n),
            _ => Scratch::Passing(0),
        }
    }

    /// `tile` is the axis that is tiled, and how.
    fn nest(&self, dims: Dims, operands: &[Operand], tile: Option<(usize, Tile)>) -> Nest {
        let each = |value: &dyn Fn(&Operand) -> isize| {
            std::array::from_fn(|slot| operands.get(slot).map_or(0, value))
        };
        let mut axes =
            [Axis { len: self.groups, strides: each(&|(slot, _)| slot.per_group as isize) };
                RANK + 1];
        for axis in 0..RANK {
            axes[axis + 1] =
                Axis { len: dims[axis], strides: each(&|(_, layout)| layout.strides[axis]) };
        }
        let mut advances = [0; OPERANDS];
        if let Some((axis, Tile { rows, now })) = tile {
            axes[axis + 1].len = now;
            advances = each(&|(slot, layout)| {
                if slot.tiled { 0 } else { layout.strides[axis] * rows as isize }
            });
        }
        Nest { axes, starts: each(&|(slot, layout)| slot.place(layout.offset).start), advances }
    }

    pub fn copy(&self, dims: Dims, to: Operand, from: Operand) -> Instruction {
        self.nest(dims, &[to, from], None).elementwise(Kernel::Map(Function::Copy))
    }

    /// Writes a function of the arguments to a node's memory.
    pub fn map(&self, function: Function, id: NodeId, arguments: &[Operand]) -> Instruction {
        let dims = self.nodes[id].dims;
        let operands = [&[(self.slots[id], Layout::contiguous(dims))], arguments].concat();
        self.nest(dims, &operands, None).elementwise(Kernel::Map(function))
    }

    fn sorter(&self, id: NodeId) -> Arc<Sorter> {
        let len = self.nodes[id].dims[1];
        let wanted = self.wanted.get(&id).cloned().unwrap_or_else(|| vec![0..=len - 1]);
        let build = |(len, wanted): &(usize, Windows)| Arc::new(Sorter::new(*len, wanted));
        self.sorters.borrow_mut().entry((len, wanted)).or_insert_with_key(build).clone()
    }

    pub fn lower(&self, id: NodeId, scratch: Slot, tile: Option<Tile>) -> Vec<Instruction> {
        let node = &self.nodes[id];
        let lead = lead(node).zip(tile);
        let tiled = lead.is_some_and(|(lead, _)| lead.accumulates);
        let tile = lead.map(|(lead, tile)| (lead.axis, tile));
        let per_tile =
            tile.map_or(0, |(_, tile)| tile.rows * node.dims[1..].iter().product::<usize>());

        let mut out = Layout::contiguous(node.out_dims());
        match node.op {
            Op::Reduce(_) => out.strides[1] = 0,
            Op::Contract { .. } => out.strides[3] = 0,
            _ => {}
        }
        let mut operands = vec![(self.slots[id], out)];
        operands.extend(node.args.iter().take(OPERANDS - 1).map(|view| self.operand(view)));
        if scratch.rows > 0 {
            let state = if tiled { FOLD_STATE as isize } else { 0 };
            operands.resize(OPERANDS, (Slot::default(), Layout { offset: 0, strides: [0; RANK] }));
            operands[SCRATCH] = (scratch, Layout { offset: 0, strides: [0, 0, state, 0] });
        }
        let nest = self.nest(node.dims, &operands, tile);
        let span = Span::Tile { len: per_tile };
        vec![match &node.op {
            &Op::Input { start } => nest.flat(Kernel::Input { start, per_tile }),
            &Op::Draw { law, key } => nest.draw(law, key, per_tile, node.size()),
            &Op::Map(function) => nest.elementwise(Kernel::Map(function)),
            Op::Foreign(function) => nest.elementwise(Kernel::Foreign(function.clone())),
            &Op::Reduce(fold) if node.dims[1] <= Short::LONGEST && fold != Fold::Spread => {
                let mut nest = nest;
                let Axis { len, strides } = nest.axes[2];
                nest.axes[2].len = 1;
                nest.elementwise(Kernel::Reduce {
                    fold,
                    tiled,
                    short: Some(Short { len, strides }),
                })
            }
            &Op::Reduce(fold) => nest.along_middle(Kernel::Reduce { fold, tiled, short: None }),
            &Op::Scan(fold) => nest.along_middle(Kernel::Scan(fold)),
            &Op::Gather { from } => {
                let uniform = matches!(self.nodes[node.args[1].node].op, Op::Const(_));
                let kernel = Kernel::Gather { from, uniform };
                if nest.axes[2].len > 1 || nest.axes[1].strides[1] != 0 {
                    nest.along_middle(kernel)
                } else {
                    // Rows picked from one source: the picks make the inner loop.
                    let [groups, mut picks, source, columns, _] = nest.axes;
                    picks.strides[1] = source.strides[1];
                    nest.instruction(kernel, picks, &[groups, columns])
                }
            }
            &Op::Resample(resample) => nest.picks(Kernel::Resample(resample, span), node),
            &Op::Scatter { to, add } => nest.along_middle(Kernel::Scatter { to, add }),
            &Op::Shuffle { key, settled } => {
                let (len, of_values) = (node.dims[1], node.args.len() == 2);
                nest.picks(Kernel::Shuffle(Shuffle { key, len, settled, of_values }, span), node)
            }
            Op::Sort => nest.along_middle(Kernel::Sort(self.sorter(id))),
            Op::ArgSort => nest.along_middle(Kernel::ArgSort(self.sorter(id))),
            Op::Solve | Op::Eigenvalues => {
                let mut strides = [1; OPERANDS];
                for (slot, view) in node.args.iter().enumerate() {
                    strides[slot + 1] =
                        view.layout.flat_stride(node.arg_dims(slot), 1).unwrap_or(0);
                }
                let solve =
                    matches!(node.op, Op::Solve).then_some(Kernel::Solve { columns: node.dims[2] });
                let inner = Axis { len: node.dims[1], strides };
                nest.instruction(solve.unwrap_or(Kernel::Eigenvalues), inner, &nest.axes[..2])
            }
            Op::Contract { .. }
                if node.args.len() == 2 && tile.is_some_and(|(axis, _)| axis == 1) =>
            {
                return combine(nest);
            }
            &Op::Contract { symmetric } => {
                return contract(nest, tiled, symmetric, node.args.len() == 3);
            }
            Op::Assemble(pieces) => {
                let copy = |(&(dims, to), view)| {
                    let nest = self.nest(dims, &[(self.slots[id], to), self.operand(view)], tile);
                    nest.elementwise(Kernel::Map(Function::Copy))
                };
                let is_elsewhere = |((_, to), view): &(&(Dims, Layout), &View)| {
                    self.place(view).start != self.slots[id].place(to.offset).start
                };
                return pieces.iter().zip(&node.args).filter(is_elsewhere).map(copy).collect();
            }
            Op::Const(_) | Op::State | Op::Branch | Op::Iterate { .. } => return Vec::new(),
        }]
    }
}

/// Covers a product with blocks, and makes one instruction for each shape of block.
fn contract(nest: Nest, tiled: bool, symmetric: bool, weighted: bool) -> Vec<Instruction> {
    let [groups, batch, rows, columns, inner] = nest.axes;
    let symmetric = symmetric && tiled && rows.len == columns.len;
    let steps = |axis: Axis| [axis.strides[0], axis.strides[1], axis.strides[2]];
    let mut instructions: Vec<Instruction> = Vec::new();
    let mut column = 0;
    while column < columns.len {
        let left = columns.len - column;
        let whole = symmetric && left <= Block::LARGEST_DIAGONAL;
        let width = if whole { left } else { left.min(Block::MOST_ROWS.len()) };
        let mut row = if symmetric { column } else { 0 };
        while row < rows.len {
            let diagonal = symmetric && row == column && width > 1;
            let height =
                if diagonal { width } else { (rows.len - row).min(Block::MOST_ROWS[width - 1]) };
            let block = Block {
                rows: height,
                columns: width,
                row_steps: steps(rows),
                column_steps: steps(columns),
                mirrored: symmetric,
                diagonal,
                weighted,
            };
            let (mut nest, mut outer) = (nest, [groups, batch]);
            let shift = |operand: usize, row: usize, column: usize| {
                row as isize * rows.strides[operand] + column as isize * columns.strides[operand]
            };
            nest.starts[OPERANDS - 1] = nest.starts[0] + shift(0, column, row);
            outer[0].strides[OPERANDS - 1] = groups.strides[0];
            (0..3).for_each(|operand| nest.starts[operand] += shift(operand, row, column));
            let next = nest.instruction(Kernel::Contract { block, tiled }, inner, &outer);
            let same = |old: &&mut Instruction| matches!(old.kernel, Kernel::Contract { block: old, .. } if old == block);
            match instructions.iter_mut().find(same) {
                Some(old) => old.jobs.extend(next.jobs),
                None => instructions.push(next),
            }
            row += height;
        }
        column += width;
    }
    instructions
}

/// A product with many rows, a few terms of the sum at a time.
fn combine(nest: Nest) -> Vec<Instruction> {
    let [groups, _, rows, columns, inner] = nest.axes;
    let size = inner.len.div_ceil(inner.len.div_ceil(Terms::MOST));
    let steps = [inner.strides[1], inner.strides[2]];
    let across = [columns.strides[0], columns.strides[2]];
    let pairs = Axis { len: columns.len / 2, strides: columns.strides.map(|stride| 2 * stride) };
    let parts =
        [(0, pairs, Some(across)), (2 * pairs.len, Axis { len: columns.len % 2, ..columns }, None)];
    let mut instructions = Vec::new();
    for first in (0..inner.len).step_by(size) {
        for (column, jobs, pair) in parts.into_iter().filter(|(_, jobs, _)| jobs.len > 0) {
            let mut nest = nest;
            for operand in 0..3 {
                nest.starts[operand] += first as isize * inner.strides[operand]
                    + column as isize * columns.strides[operand];
            }
            let terms =
                Terms { count: size.min(inner.len - first), steps, fresh: first == 0, pair };
            instructions.push(nest.instruction(Kernel::Combine(terms), rows, &[groups, jobs]));
        }
    }
    instructions
}
