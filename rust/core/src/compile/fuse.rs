//! Joins a step to the one pass that reads it, which saves a trip through memory.

use crate::graph::{Layout, Node, Op, Output, RANK, View};
use crate::kernels::Fold::{self, *};
use crate::kernels::Function::{self, *};
use crate::kernels::Short;

/// An index of this many rows stays in a first-level cache without tiles.
const UNTILED: usize = 256;

/// The function of `inner`'s arguments, and then of `outer`'s others, with `inner` in these slots.
fn fused_function(inner: Function, outer: Function, slots: &[usize]) -> Option<Function> {
    Some(match (inner, outer, slots) {
        (Multiply, Add, [_]) => MultiplyAdd,
        (Multiply, Subtract, [0]) => MultiplySubtract,
        (Multiply, Subtract, [1]) => SubtractProduct,
        (Multiply, Multiply, [_]) => MultiplyMultiply,
        (Multiply, Divide, [0]) => MultiplyDivide,
        (Add, Add, [_]) => AddAdd,
        (Add, Subtract, [0]) => AddSubtract,
        (Add, Multiply, [_]) => AddMultiply,
        (Add, Divide, [1]) => DivideBySum,
        (Subtract, Add, [_]) => SubtractAdd,
        (Subtract, Subtract, [0]) => SubtractSubtract,
        (Subtract, Multiply, [_]) => SubtractMultiply,
        (Subtract, Multiply, [0, 1]) => SquaredDifference,
        (Subtract, Divide, [0]) => SubtractDivide,
        (Subtract, Divide, [1]) => DivideByDifference,
        (Subtract, Absolute, _) => AbsoluteDifference,
        (Absolute, Multiply, [_]) => AbsoluteMultiply,
        (Maximum, Minimum, [0]) => Clip,
        (Less, Select, [0]) => SelectLess,
        (LessEqual, Select, [0]) => SelectLessEqual,
        _ => return None,
    })
}

/// The same for a fold.
fn fused_fold(inner: Function, outer: Fold, slots: &[usize]) -> Option<Fold> {
    Some(match (inner, outer, slots) {
        (Absolute, Sum, _) => SumAbsolute,
        (Less, Sum, _) => CountLess,
        (Equal, Sum, _) => CountEqual,
        (LessEqual, Sum, _) => CountLessEqual,
        (Subtract, Dot, [0, 1]) => SumSquaredDifference,
        (Subtract, Dot, [_]) => DotDifference,
        (Multiply, Dot, [_]) => DotProduct,
        (Multiply, SumWhere, [1]) => SumWhereProduct,
        (Subtract, SumWhere, [1]) => SumWhereDifference,
        _ => return None,
    })
}

/// A node's arguments as a reader would view them, if it views the whole node in order.
fn seen_through(view: &View, reader: &Node, source: &Node) -> Option<Vec<View>> {
    let long = |node: &Node| (0..RANK).filter(|&axis| node.dims[axis] > 1).collect::<Vec<_>>();
    let (ours, theirs) = (long(reader), long(source));
    let whole = Layout::contiguous(source.dims);
    let axes = || ours.iter().copied().zip(theirs.iter().copied());
    let in_step = |(our, their): (usize, usize)| {
        (reader.dims[our], view.layout.strides[our]) == (source.dims[their], whole.strides[their])
    };
    let moved = |argument: &View| {
        let mut strides = [0; RANK];
        axes().for_each(|(our, their)| strides[our] = argument.layout.strides[their]);
        View { layout: Layout { strides, ..argument.layout }, ..*argument }
    };
    (ours.len() == theirs.len() && view.layout.offset == 0 && axes().all(in_step))
        .then(|| source.args.iter().map(moved).collect())
}

/// A gather as one along the middle axis. The tracer puts picks from one array along the first, so
/// that they can be tiled.
fn along_middle(gather: &Node) -> Node {
    let ([len, 1, 1, 1], [source, mut index]) = (gather.dims, [gather.args[0], gather.args[1]])
    else {
        return gather.clone();
    };
    if source.layout.strides[0] != 0 {
        return gather.clone();
    }
    index.layout.strides.swap(0, 1);
    Node { op: gather.op.clone(), dims: [1, len, 1, 1], args: vec![source, index] }
}

/// Where a node takes all of an array in a shuffled order: the shuffle of the array itself.
fn shuffled(nodes: &[Node], node: &Node) -> Option<Node> {
    let Op::Gather { from } = node.op else { return None };
    let (gather, order) = (along_middle(node), &nodes[node.args[1].node]);
    let is_shuffle = matches!(order.op, Op::Shuffle) && order.args.len() == 1;
    let suits = is_shuffle && order.dims == gather.dims && gather.dims[1] == from;
    (suits && seen_through(&gather.args[1], &gather, order).is_some()).then(|| Node {
        op: Op::Shuffle,
        dims: order.dims,
        args: vec![order.args[0], gather.args[0]],
    })
}

/// Where a node sums all of a gather along the gather's own axis: one step for both.
fn resampled(nodes: &[Node], node: &Node) -> Option<Node> {
    let gather = &nodes[node.args.first()?.node];
    let (Op::Reduce(Sum), &Op::Gather { from }) = (&node.op, &gather.op) else { return None };
    let gather = if gather.size() <= UNTILED { along_middle(gather) } else { gather.clone() };
    // A short sum takes its terms in another order.
    let suits = gather.dims == node.dims && node.dims[1] > Short::LONGEST;
    (suits && seen_through(&node.args[0], node, &gather).is_some())
        .then_some(Node { op: Op::GatherSum { from }, ..gather })
}

/// Where a node makes all the `reads` of an elementwise argument: one step for both.
fn with_map(nodes: &[Node], node: &Node, view: &View, reads: usize) -> Option<Node> {
    let source = &nodes[view.node];
    let Op::Map(inner) = source.op else { return None };
    let slots: Vec<_> = (0..node.args.len()).filter(|&at| node.args[at] == *view).collect();
    let op = match node.op {
        _ if reads != slots.len() => return None,
        Op::Map(outer) => Op::Map(fused_function(inner, outer, &slots)?),
        Op::Reduce(outer) => Op::Reduce(fused_fold(inner, outer, &slots)?),
        _ => return None,
    };
    let mut args = seen_through(view, node, source)?;
    args.extend(node.args.iter().filter(|other| *other != view));
    Some(Node { op, dims: node.dims, args })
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
        let alone = |slot: usize| readers[node.args[slot].node] == 1;
        let joined = match node.op {
            Op::Gather { .. } => shuffled(nodes, node).filter(|_| alone(1)),
            Op::Map(_) | Op::Reduce(_) => {
                resampled(nodes, node).filter(|_| alone(0)).or_else(|| {
                    node.args
                        .iter()
                        .find_map(|view| with_map(nodes, node, view, readers[view.node]))
                })
            }
            _ => None,
        };
        if let Some(joined) = joined {
            nodes[id] = joined;
        }
    }
}
