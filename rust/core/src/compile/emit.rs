//! Gives every node its rows of memory, and writes out the steps of a plan.

use super::arena::Arena;
use super::lower::{Lowering, Scratch, Slot, Tile};
use super::placement::homes;
use super::schedule::{Region, Stage, lead};
use super::{Column, Plan, Step, check_rows};
use crate::Result;
use crate::graph::{Layout, Node, NodeId, Op, Output, View};
use crate::kernels::{Function, Instruction, Kernel};
use std::collections::{HashMap, HashSet};

/// A loop's tiles are sized so that the rows alive at once about fit a first-level cache...
const TILE_ROWS: usize = 768;
/// ...but hold this many elements at least, to pay for each instruction's start.
const SMALLEST_TILE: usize = 64;

pub fn emit(nodes: &[Node], outputs: &[Output], region: &Region, groups: usize) -> Result<Plan> {
    let mut emitter =
        Emitter { lowering: Lowering::new(nodes, outputs, groups), arena: Arena::default() };
    let mut constants = Vec::new();
    for &id in &region.borrowed {
        if let Op::Const(values) = &nodes[id].op {
            let slot = emitter.share(values.len())?;
            emitter.lowering.slots[id] = slot;
            constants.push((slot.start, values.clone()));
        }
    }
    let roots: Vec<_> = outputs.iter().map(|output| output.view.node).collect();
    let (steps, _) = emitter.region(region, &roots)?;
    check_rows(outputs.iter().map(|output| output.len).sum())?;
    let column = |output: &Output, element: usize| {
        let mut place = emitter.lowering.place(&output.view);
        place.start += element as isize * output.view.layout.strides[0];
        Column { index: output.column + element, place }
    };
    let columns = outputs
        .iter()
        .flat_map(|output| (0..output.len).map(move |element| column(output, element)));
    Ok(Plan {
        steps,
        constants,
        columns: columns.collect(),
        rows: emitter.arena.rows,
        groups,
        input_width: 0,
        work: 0,
    })
}

struct Emitter<'a> {
    lowering: Lowering<'a>,
    arena: Arena,
}

/// Appends an instruction, as more jobs of the one before where they differ only in their rows.
fn join(before: Option<&mut Instruction>, next: Instruction) -> Option<Instruction> {
    if let Some(before) = before
        && let (Kernel::Map(old), Kernel::Map(new)) = (&before.kernel, &next.kernel)
        && (old, before.len, before.strides, before.advances)
            == (new, next.len, next.strides, next.advances)
    {
        before.jobs.extend(next.jobs);
        return None;
    }
    Some(next)
}

fn append(steps: &mut Vec<Step>, instructions: impl IntoIterator<Item = Instruction>) {
    for instruction in instructions {
        let before =
            if let Some(Step::Once(before)) = steps.last_mut() { Some(before) } else { None };
        let left = join(before, instruction);
        steps.extend(left.map(Step::Once));
    }
}

impl Emitter<'_> {
    /// Rows that are the same for every group.
    fn share(&mut self, rows: usize) -> Result<Slot> {
        let start = if rows == 0 { 0 } else { self.arena.take(rows) };
        check_rows(self.arena.rows)?;
        Ok(Slot { start, rows, per_group: 0, tiled: false })
    }

    fn allocate(&mut self, per_group: usize, tiled: bool) -> Result<Slot> {
        Ok(Slot { per_group, tiled, ..self.share(per_group * self.lowering.groups)? })
    }

    fn scratch(&mut self, id: NodeId, has_tiles: bool) -> Result<Slot> {
        match self.lowering.scratch(id) {
            Scratch::Carried(rows) => self.allocate(if has_tiles { rows } else { 0 }, false),
            Scratch::Passing(rows) => self.share(rows),
        }
    }

    fn release(&mut self, slot: Slot) {
        if slot.rows > 0 {
            self.arena.give_back(slot.start, slot.rows);
        }
    }

    fn reads(&self, stage: &Stage) -> Vec<NodeId> {
        let arguments = |id: &NodeId| self.lowering.nodes[*id].args.iter().map(|view| view.node);
        match stage {
            Stage::Single(id) => arguments(id).collect(),
            Stage::Loop { nodes, .. } => nodes.iter().flat_map(arguments).collect(),
            Stage::Control { node, regions } => arguments(node)
                .chain(regions.iter().flat_map(|region| region.borrowed.iter().copied()))
                .collect(),
        }
    }

    /// The steps of a region, and the slots of its roots, which the caller releases.
    fn region(&mut self, region: &Region, roots: &[NodeId]) -> Result<(Vec<Step>, Vec<Slot>)> {
        let mut last_read = HashMap::new();
        for (index, stage) in region.stages.iter().enumerate() {
            last_read.extend(self.reads(stage).into_iter().map(|id| (id, index)));
        }
        let end = region.stages.len();
        last_read.extend(roots.iter().map(|&id| (id, end)));
        let homes = homes(self.lowering.nodes, region);
        for (guest, (home, _)) in &homes {
            last_read.insert(*home, last_read[home].max(last_read[guest]));
        }
        let mut housed = HashSet::new();
        let mut expiring = vec![Vec::new(); end + 1];
        let mut steps = Vec::new();
        for (index, stage) in region.stages.iter().enumerate() {
            let members = match stage {
                Stage::Single(id) | Stage::Control { node: id, .. } => std::slice::from_ref(id),
                Stage::Loop { nodes, .. } => nodes,
            };
            let mut local = Vec::new();
            for &id in members {
                let (home, offset) = homes.get(&id).copied().unwrap_or((id, 0));
                let node = &self.lowering.nodes[home];
                let until = last_read.get(&home).copied().unwrap_or(index);
                if until == index && lead(node).is_some_and(|lead| !lead.accumulates) {
                    local.push(id);
                    continue;
                }
                if housed.insert(home) {
                    self.lowering.slots[home] = self.allocate(node.size(), false)?;
                    expiring[until].push(self.lowering.slots[home]);
                }
                let slot = self.lowering.slots[home];
                self.lowering.slots[id] = Slot { start: slot.start + offset, ..slot };
            }
            match stage {
                Stage::Single(id) => {
                    let scratch = self.scratch(*id, false)?;
                    append(&mut steps, self.lowering.lower(*id, scratch, None));
                    self.release(scratch);
                }
                Stage::Loop { len, nodes } => self.tile_loop(*len, nodes, &local, &mut steps)?,
                Stage::Control { node, regions } => self.control(*node, regions, &mut steps)?,
            }
            std::mem::take(&mut expiring[index]).into_iter().for_each(|slot| self.release(slot));
        }
        Ok((steps, expiring.swap_remove(end)))
    }

    /// `local` nodes are read only within the loop, so they need only a tile of memory.
    fn tile_loop(
        &mut self,
        len: usize,
        members: &[NodeId],
        local: &[NodeId],
        steps: &mut Vec<Step>,
    ) -> Result<()> {
        let nodes = self.lowering.nodes;
        let mut last_read: HashMap<_, _> = local.iter().map(|&id| (id, 0)).collect();
        for (index, &id) in members.iter().enumerate() {
            for read in nodes[id].args.iter().map(|view| view.node).chain([id]) {
                last_read.entry(read).and_modify(|last| *last = index);
            }
        }
        let mut expiring = vec![Vec::new(); members.len()];
        local.iter().for_each(|id| expiring[last_read[id]].push(*id));
        let width = |id: &NodeId| nodes[*id].size() / len;
        let (mut alive, mut peak) = (0, 1);
        for (id, expiring) in members.iter().zip(&expiring) {
            let is_local = last_read.contains_key(id);
            alive += if is_local { width(id) } else { 0 };
            peak = peak.max(alive + if is_local { 0 } else { width(id) });
            alive -= expiring.iter().map(width).sum::<usize>();
        }
        // Whole arrays that are read a tile at a time pass through the cache too.
        let read = members.iter().flat_map(|&id| &nodes[id].args).map(|view| view.node);
        let passing: HashSet<_> = read.filter(|id| !last_read.contains_key(id)).collect();
        let peak = peak + passing.iter().map(width).sum::<usize>();
        let widest = members.iter().map(width).max().unwrap_or(1).max(1);
        let most =
            (TILE_ROWS / peak / self.lowering.groups).max(SMALLEST_TILE.div_ceil(widest.min(2)));
        let most = if widest >= SMALLEST_TILE / 4 { (TILE_ROWS / peak).max(1) } else { most };
        // A large product reloads all its sums for each tile.
        let sums =
            |id: &NodeId| matches!(nodes[*id].op, Op::Contract { .. }) && nodes[*id].dims[0] == 1;
        let most = if members.iter().any(sums) { most.max(SMALLEST_TILE / 2) } else { most };
        // Equal tiles, in multiples of four if a reduction runs along them.
        let folds = |id: &NodeId| lead(&nodes[*id]).is_some_and(|lead| lead.accumulates);
        let multiple = if members.iter().any(folds) { 4 } else { 1 };
        let rows = len.div_ceil(len.div_ceil(most)).next_multiple_of(multiple).min(len);
        let full = (len - 1) / rows;

        // What carries over from tile to tile must not share rows with anything else in the loop.
        let scratch = members.iter().map(|&id| self.scratch(id, full > 0));
        let scratch = scratch.collect::<Result<Vec<_>>>()?;
        let (mut body, mut tail) = (Vec::new(), Vec::new());
        for (index, id) in members.iter().enumerate() {
            if last_read.contains_key(id) {
                self.lowering.slots[*id] = self.allocate(rows * width(id), true)?;
            }
            let lower = |now| self.lowering.lower(*id, scratch[index], Some(Tile { rows, now }));
            tail.extend(lower(len - full * rows));
            if full > 0 {
                body.extend(lower(rows));
            }
            expiring[index].iter().for_each(|&id| self.release(self.lowering.slots[id]));
        }
        scratch.into_iter().for_each(|slot| self.release(slot));
        if full == 0 {
            append(steps, tail);
        } else {
            steps.push(Step::Tiles { full, body, tail });
        }
        Ok(())
    }

    fn control(&mut self, id: NodeId, regions: &[Region], steps: &mut Vec<Step>) -> Result<()> {
        let Node { op, dims, args } = &self.lowering.nodes[id];
        let own = View { node: id, layout: Layout::contiguous(*dims) };
        let scalar =
            |view: View| View { layout: Layout { strides: [0; 4], ..view.layout }, ..view };
        if let &Op::Iterate { state, limit } = op {
            self.lowering.slots[state] = self.lowering.slots[id];
            append(
                steps,
                [self.lowering.map(Function::Copy, id, &[self.lowering.operand(&args[1])])],
            );
            // `next` and `proceed` may be views of the state, so both are saved before it changes.
            let (flags, next) =
                (self.allocate(2, false)?, self.allocate(self.lowering.nodes[id].size(), false)?);
            let (mut body, held) = self.region(&regions[0], &[args[0].node, args[2].node])?;
            let flag = |offset| (flags, Layout { offset, strides: [0; 4] });
            let lowering = &self.lowering;
            append(
                &mut body,
                [
                    lowering.copy([1; 4], flag(1), lowering.operand(&args[0])),
                    lowering.copy(*dims, (next, own.layout), lowering.operand(&args[2])),
                    lowering.map(
                        Function::Select,
                        id,
                        &[flag(0), (next, own.layout), lowering.operand(&own)],
                    ),
                ],
            );
            steps.push(Step::Iterate {
                keep: flags.place(0),
                proceed: flags.place(1),
                limit,
                body,
            });
            held.into_iter().chain([flags, next]).for_each(|slot| self.release(slot));
            return Ok(());
        }
        let mut sides = [Vec::new(), Vec::new()];
        for (side, region) in regions.iter().enumerate() {
            let (mut body, held) = self.region(region, &[args[side + 1].node])?;
            let views =
                [scalar(args[0]), own, args[side + 1]].map(|view| self.lowering.operand(&view));
            let (function, arguments) = if side == 0 {
                (Function::Copy, &views[2..])
            } else {
                (Function::Select, &views[..])
            };
            append(&mut body, [self.lowering.map(function, id, arguments)]);
            held.into_iter().for_each(|slot| self.release(slot));
            sides[side] = body;
        }
        steps.push(Step::Branch { guard: self.lowering.place(&args[0]), sides });
        Ok(())
    }
}
