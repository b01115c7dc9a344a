//! Finds the small results that can be written straight into the array that is assembled from them,
//! as the steps of a time series are.

use super::schedule::{Region, Stage};
use crate::graph::{Node, NodeId, Op};
use std::collections::{HashMap, HashSet};

/// For each such node of the region: the array that holds it, and its first position there.
pub fn homes(nodes: &[Node], region: &Region) -> HashMap<NodeId, (NodeId, usize)> {
    let (mut homes, mut homeless) = (HashMap::new(), HashSet::new());
    for stage in &region.stages {
        let &Stage::Single(id) = stage else { continue };
        let Op::Assemble(pieces) = &nodes[id].op else {
            homeless.insert(id);
            continue;
        };
        let mut spans: Vec<_> = pieces.iter().map(|(dims, to)| to.span(*dims)).collect();
        spans.sort_unstable();
        if spans.windows(2).any(|pair| pair[0].1 >= pair[1].0) {
            continue;
        }
        for (&(dims, to), view) in pieces.iter().zip(&nodes[id].args) {
            let size: usize = dims.iter().product();
            let in_order =
                [to, view.layout].map(|layout| layout.flat_stride(dims, 0)) == [Some(1); 2];
            if size == nodes[view.node].size()
                && (size == 1 || in_order)
                && homeless.remove(&view.node)
            {
                homes.insert(view.node, (id, to.offset as usize));
            }
        }
    }
    homes
}
