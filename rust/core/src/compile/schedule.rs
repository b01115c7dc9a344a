//! Decides where each node runs: on which side of which branch, and in which loop over tiles.

use crate::graph::{Node, NodeId, Op, Output, View};
use crate::{Error, Result, require};
use std::collections::{BTreeSet, HashMap};

/// Shorter axes are not worth a loop over tiles.
const SHORTEST_LOOP: usize = 16;

/// Regions are scheduled and run by recursion, so their depth bounds the stack.
const DEEPEST: usize = 300;

/// Work that is done together or not at all.
#[derive(Default)]
pub struct Region {
    pub stages: Vec<Stage>,
    /// The nodes from outside that it reads.
    pub borrowed: BTreeSet<NodeId>,
}

pub enum Stage {
    Single(NodeId),
    /// Nodes that run tile by tile along an axis of this length.
    Loop {
        len: usize,
        nodes: Vec<NodeId>,
    },
    /// A branch with its two sides, or an iteration with its body.
    Control {
        node: NodeId,
        regions: Vec<Region>,
    },
}

#[derive(Default)]
pub struct Cost {
    pub nodes: usize,
    pub work: usize,
}

/// The axis along which a node can be computed in pieces.
#[derive(Clone, Copy, PartialEq)]
pub struct Lead {
    pub axis: usize,
    pub len: usize,
    /// Whether the pieces add up to the result, rather than each giving rows of it.
    pub accumulates: bool,
}

pub fn lead(node: &Node) -> Option<Lead> {
    let [batch, rows, _, inner] = node.dims;
    let (axis, accumulates) = match &node.op {
        Op::Const(_) | Op::State | Op::Branch | Op::Iterate { .. } => return None,
        Op::Reduce(_) if batch == 1 => (1, true),
        Op::Contract { .. } if batch == 1 => {
            if inner > rows {
                (3, true)
            } else {
                (1, false)
            }
        }
        Op::Assemble(pieces) => {
            let width = node.size() / batch;
            let by_row = pieces
                .iter()
                .all(|(dims, to)| dims[0] == batch && to.follows_rows(*dims, 0, width));
            by_row.then_some((0, false))?
        }
        _ => (0, false),
    };
    let len = node.dims[axis];
    (len >= SHORTEST_LOOP).then_some(Lead { axis, len, accumulates })
}

/// Whether each tile of the reader needs only the same tile of this argument.
fn reads_by_tile(nodes: &[Node], reader: &Node, ours: Lead, slot: usize) -> bool {
    let view = reader.args[slot];
    let source = &nodes[view.node];
    lead(source).is_some_and(|theirs| {
        let width = source.size() / theirs.len;
        !theirs.accumulates
            && theirs.len == ours.len
            && view.layout.follows_rows(reader.arg_dims(slot), ours.axis, width)
    })
}

/// The arguments that are computed before a node, and the roots of each of its own regions.
fn split_arguments(node: &Node) -> (&[View], Vec<Vec<NodeId>>) {
    let id = |slot: usize| node.args[slot].node;
    match node.op {
        Op::Branch => (&node.args[..1], vec![vec![id(1)], vec![id(2)]]),
        Op::Iterate { .. } => (&node.args[1..2], vec![vec![id(0), id(2)]]),
        _ => (&node.args, Vec::new()),
    }
}

pub fn schedule(nodes: &[Node], outputs: &[Output]) -> Result<(Region, Cost)> {
    let constant = |node: &Node| matches!(node.op, Op::Const(_));
    let mut scheduler = Scheduler {
        nodes,
        hoisted: HashMap::new(),
        ready: nodes.iter().map(constant).collect(),
        cost: Cost::default(),
    };
    let needed = super::needed(nodes, outputs);
    for id in (0..nodes.len()).filter(|&id| needed[id]) {
        scheduler.hoist(id);
    }
    let roots: Vec<_> = outputs.iter().map(|output| output.view.node).collect();
    Ok((scheduler.region(&roots, 0)?, scheduler.cost))
}

struct Scheduler<'a> {
    nodes: &'a [Node],
    /// What is computed ahead of a branch or an iteration: the work that both sides need, or that
    /// is the same in every round.
    hoisted: HashMap<NodeId, Vec<NodeId>>,
    /// The nodes that an enclosing region computes.
    ready: Vec<bool>,
    cost: Cost,
}

impl Scheduler<'_> {
    /// What the roots are sure to need and is not ready, in order.
    fn closure(&self, roots: &[NodeId]) -> Vec<NodeId> {
        let mut seen = self.ready.clone();
        let (mut found, mut pending) = (Vec::new(), roots.to_vec());
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut seen[id], true) {
                found.push(id);
                pending.extend(split_arguments(&self.nodes[id]).0.iter().map(|view| view.node));
                pending.extend(self.hoisted.get(&id).into_iter().flatten());
            }
        }
        found.sort_unstable();
        found
    }

    fn hoist(&mut self, id: NodeId) {
        let (_, regions) = split_arguments(&self.nodes[id]);
        let Some(first) = regions.first() else { return };
        let mut hoisted = self.closure(first);
        if let Op::Iterate { state, .. } = self.nodes[id].op {
            let mut varies = vec![false; id];
            for other in state..id {
                varies[other] =
                    other == state || self.nodes[other].args.iter().any(|view| varies[view.node]);
            }
            hoisted.retain(|&other| !varies[other]);
        } else {
            let second = self.closure(&regions[1]);
            hoisted.retain(|other| second.binary_search(other).is_ok());
        }
        self.hoisted.insert(id, hoisted);
    }

    fn region(&mut self, roots: &[NodeId], depth: usize) -> Result<Region> {
        // Sides repeat the work that only some of them share, which a hostile graph could double
        // at every level.
        if depth > DEEPEST || self.cost.nodes > 64 * self.nodes.len() + 10_000 {
            return Err(Error::TooLarge(format!(
                "branches are nested too deeply (the limit is {DEEPEST})"
            )));
        }
        let own = self.closure(roots);
        own.iter().for_each(|&id| self.ready[id] = true);
        let mut order = Order::default();
        let mut borrowed: BTreeSet<_> = roots.iter().copied().collect();
        for &id in &own {
            let node = &self.nodes[id];
            require!(!matches!(node.op, Op::State), "a loop's state is read outside the loop");
            self.cost.nodes += 1;
            self.cost.work += node.dims.iter().product::<usize>();
            let (before, roots) = split_arguments(node);
            let mut reads: Vec<_> = before.iter().map(|view| view.node).collect();
            let state = if let Op::Iterate { state, .. } = node.op { Some(state) } else { None };
            if let Some(state) = state {
                require!(!self.ready[state], "two nested loops share a state");
                self.ready[state] = true;
            }
            let regions = roots.iter().map(|roots| self.region(roots, depth + 1));
            let mut regions = regions.collect::<Result<Vec<_>>>()?;
            if let Some(state) = state {
                self.ready[state] = false;
                regions[0].borrowed.remove(&state);
            }
            reads.extend(regions.iter().flat_map(|region| &region.borrowed));
            order.place(self.nodes, id, &reads, regions);
            borrowed.extend(reads);
        }
        for id in &own {
            self.ready[*id] = false;
            borrowed.remove(id);
        }
        Ok(Region { stages: order.into_stages(), borrowed })
    }
}

/// A loop, and what runs straight after it.
#[derive(Default)]
struct Phase {
    len: usize,
    tiled: Vec<NodeId>,
    after: Vec<Stage>,
    /// The elements of the whole arrays that are worked on after the loop.
    bulk: usize,
}

/// Places nodes one at a time, each as near as it can be to what it reads.
#[derive(Default)]
struct Order {
    phases: Vec<Phase>,
    /// Each node's phase, and whether it is in that phase's loop.
    placed: HashMap<NodeId, (usize, bool)>,
    /// The phases with a loop of each length.
    loops: HashMap<usize, Vec<usize>>,
}

impl Order {
    fn place(&mut self, nodes: &[Node], id: NodeId, reads: &[NodeId], regions: Vec<Region>) {
        let node = &nodes[id];
        if self.phases.is_empty() {
            self.phases.push(Phase::default());
        }
        let Some(lead) = lead(node) else {
            let phases = reads.iter().filter_map(|read| self.placed.get(read));
            let phase = phases.map(|placed| placed.0).max().unwrap_or(0);
            let bulk: usize = node.dims.iter().product();
            self.phases[phase].bulk += if bulk >= SHORTEST_LOOP { bulk } else { 0 };
            let stage = if regions.is_empty() {
                Stage::Single(id)
            } else {
                Stage::Control { node: id, regions }
            };
            self.phases[phase].after.push(stage);
            self.placed.insert(id, (phase, false));
            return;
        };
        let (mut earliest, mut streamed) = (0, false);
        for (slot, view) in node.args.iter().enumerate() {
            if let Some(&(phase, tiled)) = self.placed.get(&view.node) {
                let by_tile = tiled && reads_by_tile(nodes, node, lead, slot);
                earliest = earliest.max(phase + usize::from(!by_tile));
                streamed |= by_tile;
            }
        }
        let last = self.phases.len() - 1;
        let loops = self.loops.entry(lead.len).or_default();
        let found = loops[loops.partition_point(|&phase| phase < earliest)..].first().copied();
        // A node that starts a chain goes last, so that its rows are not held longer than need be.
        let at_end = loops
            .last()
            .copied()
            .filter(|&phase| phase == last && self.phases[last].bulk < 4 * SHORTEST_LOOP);
        let phase = if streamed || lead.accumulates { found } else { found.and(at_end) };
        let phase = phase.unwrap_or_else(|| {
            loops.push(last + 1);
            self.phases.push(Phase { len: lead.len, ..Phase::default() });
            last + 1
        });
        self.phases[phase].tiled.push(id);
        self.placed.insert(id, (phase, true));
    }

    fn into_stages(self) -> Vec<Stage> {
        let stages = |Phase { len, tiled, after, .. }| {
            (len > 0).then_some(Stage::Loop { len, nodes: tiled }).into_iter().chain(after)
        };
        self.phases.into_iter().flat_map(stages).collect()
    }
}
