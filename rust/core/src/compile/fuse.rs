//! Joins two arithmetic steps into one pass over memory, where nothing else reads the first.

use crate::graph::{Layout, Node, Op, Output, View};
use crate::kernels::Function::{self, *};

/// The function of (x, y, z) that equals `outer` with `inner(x, y)` in this slot and z in the other.
fn fused(inner: Function, outer: Function, slot: usize) -> Option<Function> {
    Some(match (inner, outer, slot) {
        (Multiply, Add, _) => MultiplyAdd,
        (Multiply, Subtract, 0) => MultiplySubtract,
        (Multiply, Subtract, _) => SubtractProduct,
        (Add, Multiply, _) => AddMultiply,
        (Subtract, Multiply, _) => SubtractMultiply,
        (Add, Add, _) => AddAdd,
        (Subtract, Add, _) => SubtractAdd,
        _ => return None,
    })
}

/// Whether a view reads a whole node of the same dims, in order.
fn reads_in_step(view: &View, reader: &Node, source: &Node) -> bool {
    let whole = Layout::contiguous(source.dims);
    let same =
        |axis: usize| reader.dims[axis] == 1 || view.layout.strides[axis] == whole.strides[axis];
    reader.dims == source.dims && view.layout.offset == 0 && (0..reader.dims.len()).all(same)
}

pub fn fuse(nodes: &mut [Node], outputs: &[Output]) {
    let needed = super::needed(nodes, outputs);
    let mut readers = vec![0; nodes.len()];
    let live = nodes.iter().zip(&needed).filter(|(_, needed)| **needed);
    let views =
        live.flat_map(|(node, _)| &node.args).chain(outputs.iter().map(|output| &output.view));
    views.for_each(|view| readers[view.node] += 1);
    for id in (0..nodes.len()).filter(|&id| needed[id]) {
        let node = &nodes[id];
        let Op::Map(outer) = node.op else { continue };
        let joined = node.args.iter().enumerate().find_map(|(slot, view)| {
            let source = &nodes[view.node];
            let Op::Map(inner) = source.op else { return None };
            let function = fused(inner, outer, slot)?;
            let args = vec![source.args[0], source.args[1], node.args[1 - slot]];
            (readers[view.node] == 1 && reads_in_step(view, node, source)).then_some(Node {
                op: Op::Map(function),
                dims: node.dims,
                args,
            })
        });
        if let Some(joined) = joined {
            nodes[id] = joined;
        }
    }
}
