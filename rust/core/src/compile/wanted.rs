//! Finds the parts of sorted and shuffled arrays that are read, since the rest need not be put right.

use crate::graph::{Node, NodeId, Op, Output};
use std::collections::HashMap;
use std::ops::RangeInclusive;

/// Runs of positions, in order and apart.
pub type Windows = Vec<RangeInclusive<usize>>;

/// For each needed sort or shuffle of a single array.
pub fn wanted(nodes: &[Node], outputs: &[Output]) -> HashMap<NodeId, Windows> {
    let mut wanted: HashMap<_, Windows> = HashMap::new();
    let live = nodes.iter().zip(super::needed(nodes, outputs)).filter(|(_, needed)| *needed);
    let reads = live.flat_map(|(node, _)| {
        (0..node.args.len()).map(|slot| (node.args[slot], node.arg_dims(slot)))
    });
    let results = outputs.iter().map(|output| (output.view, [output.len, 1, 1, 1]));
    for (view, dims) in reads.chain(results) {
        let source = &nodes[view.node];
        if matches!(source.op, Op::Sort | Op::Shuffle { .. }) && source.size() == source.dims[1] {
            let (low, high) = view.layout.span(dims);
            wanted.entry(view.node).or_default().push(low as usize..=high as usize);
        }
    }
    wanted.values_mut().for_each(merge);
    wanted
}

/// Joins the runs that overlap or touch.
fn merge(windows: &mut Windows) {
    windows.sort_by_key(|window| *window.start());
    windows.dedup_by(|next, kept| {
        let joins = *next.start() <= kept.end() + 1;
        if joins {
            *kept = *kept.start()..=*next.end().max(kept.end());
        }
        joins
    });
}

/// Stops each shuffle after the last place that is read.
pub fn cut_shuffles(nodes: &mut [Node], outputs: &[Output]) {
    for (id, windows) in wanted(nodes, outputs) {
        if let (Op::Shuffle { settled, .. }, Some(last)) = (&mut nodes[id].op, windows.last()) {
            *settled = last.end() + 1;
        }
    }
}
