//! Joins a step to the one pass that reads it, which saves a trip through memory.

use crate::graph::{Layout, Node, Op, Output, RANK, View};
use crate::kernels::Fold::{self, *};
use crate::kernels::Function::{self, *};
use crate::kernels::{Resample, Short};
use crate::random::Law;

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

/// Whether a node's argument is all of a node of its own size, in order.
fn reads_whole(nodes: &[Node], node: &Node, slot: usize) -> bool {
    let View { node: source, layout } = node.args[slot];
    layout.flat_stride(node.dims, 0) == Some(1)
        && nodes[source].size() == node.dims.iter().product()
}

/// Whether a node's argument is this number everywhere.
fn is_number(nodes: &[Node], node: &Node, slot: usize, number: f64) -> bool {
    let View { node: source, layout } = node.args[slot];
    layout.flat_stride(node.dims, 0) == Some(0)
        && matches!(&nodes[source].op, Op::Const(values) if values[layout.offset as usize] == number)
}

/// Where a node takes elements of one array at random: one step that draws and takes.
fn picked(nodes: &[Node], node: &Node, from: usize) -> Option<Node> {
    let ([a, _, b, _], mut source, index) = (node.dims, node.args[0], &nodes[node.args[1].node]);
    let has_one_source = b == 1 && (a == 1 || source.layout.strides[0] == 0);
    source.layout.strides[0] = 0;
    match index.op {
        _ if !(has_one_source && reads_whole(nodes, node, 1)) => None,
        Op::Draw { law: Law::Integers, key }
            if is_number(nodes, index, 0, 0.0) && is_number(nodes, index, 1, from as f64) =>
        {
            let op = Op::Resample(Resample { key, from, terms: None });
            Some(Node { op, dims: node.dims, args: vec![source] })
        }
        Op::Shuffle { .. } if index.args.len() == 1 && index.dims[1] == from => {
            Some(Node { args: vec![index.args[0], source], ..index.clone() })
        }
        _ => None,
    }
}

/// Where a node sums runs of a resample: one step for that too.
fn summed(nodes: &[Node], node: &Node) -> Option<Node> {
    let (picks, [_, n, b, _]) = (&nodes[node.args[0].node], node.dims);
    let (Op::Reduce(Sum), &Op::Resample(resample @ Resample { terms: None, .. })) =
        (&node.op, &picks.op)
    else {
        return None;
    };
    let op = Op::Resample(Resample { terms: Some(n), ..resample });
    // A short sum takes its terms in another order.
    (b == 1 && n > Short::LONGEST && reads_whole(nodes, node, 0)).then(|| Node {
        op,
        dims: node.dims,
        args: picks.args.clone(),
    })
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
            Op::Gather { from } if alone(1) => picked(nodes, node, from),
            Op::Map(_) | Op::Reduce(_) => summed(nodes, node).filter(|_| alone(0)).or_else(|| {
                node.args.iter().find_map(|view| with_map(nodes, node, view, readers[view.node]))
            }),
            _ => None,
        };
        if let Some(joined) = joined {
            nodes[id] = joined;
        }
    }
}
