//! Random graphs from a tape of choices, which proptest can shrink, and a way to run them.

use crate::checks::AWKWARD;
use estimand_core::Result;
use estimand_core::compile::Plan;
use estimand_core::graph::{Dims, Graph, Layout, Node, NodeId, Op, Output, View};
use estimand_core::kernels::{Fold, Function, Inputs};
use estimand_core::random::{Key, Law};
use estimand_core::run::evaluate;
use estimand_core::simd::Isa;
use std::sync::atomic::AtomicBool;

/// Those that the tracer asks for. The first four also scan.
const FOLDS: [Fold; 7] =
    [Fold::Sum, Fold::Product, Fold::Min, Fold::Max, Fold::Dot, Fold::SumWhere, Fold::Spread];

/// Those that the compiler fuses or treats specially, which should turn up often.
const ARITHMETIC: [Function; 6] = [
    Function::Add,
    Function::Subtract,
    Function::Multiply,
    Function::Copy,
    Function::Less,
    Function::Select,
];

pub fn whole(node: NodeId, dims: Dims) -> View {
    View { node, layout: Layout::contiguous(dims) }
}

pub fn strided(node: NodeId, offset: usize, strides: [isize; 4]) -> View {
    View { node, layout: Layout { offset: offset as isize, strides } }
}

pub fn draw(law: Law, ordinal: usize, dims: Dims, args: Vec<View>) -> Node {
    Node { op: Op::Draw { law, key: Key([1, 2, 3]).draw(ordinal as u64) }, dims, args }
}

pub fn graph(nodes: &[Node], outputs: &[Output]) -> Result<Graph> {
    let mut graph = Graph::default();
    nodes.iter().try_for_each(|node| graph.push(node.clone()).map(drop))?;
    outputs.iter().try_for_each(|&output| graph.output(output))?;
    Ok(graph)
}

/// Whole nodes, side by side.
pub fn outputs(nodes: &[Node], wanted: impl IntoIterator<Item = NodeId>) -> Vec<Output> {
    let mut end = 0;
    let output = |node: NodeId| {
        let len = nodes[node].size();
        end += len;
        Output { column: end - len, len, view: strided(node, 0, [1, 0, 0, 0]) }
    };
    wanted.into_iter().map(output).collect()
}

/// The record of each replication.
pub fn records(isa: Isa, plan: &Plan, inputs: Inputs, count: usize) -> Result<Vec<Vec<f64>>> {
    let width = plan.record_width();
    let mut records = vec![0.0; count * width];
    evaluate(isa, plan, inputs, &AtomicBool::new(false), &mut records, width)?;
    Ok(records.chunks(width).map(<[f64]>::to_vec).collect())
}

pub struct Builder<'a> {
    tape: std::slice::Iter<'a, u16>,
    pub nodes: Vec<Node>,
    /// The nodes that may be read: all but those inside an iteration.
    pub visible: Vec<NodeId>,
    /// Most arrays have this many rows, so that chains of nodes share a loop over tiles.
    rows: usize,
}

impl<'a> Builder<'a> {
    fn new(tape: &'a [u16]) -> Self {
        Self { tape: tape.iter(), nodes: Vec::new(), visible: Vec::new(), rows: 1 }
    }

    fn below(&mut self, end: usize) -> usize {
        usize::from(self.tape.next().copied().unwrap_or(0)) % end
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn add(&mut self, op: Op, dims: Dims, args: Vec<View>) -> NodeId {
        self.push(Node { op, dims, args })
    }

    fn push(&mut self, node: Node) -> NodeId {
        self.visible.push(self.nodes.len());
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn number(&mut self, value: f64) -> View {
        strided(self.add(Op::Const([value].into()), [1; 4], vec![]), 0, [0; 4])
    }

    fn drawn(&mut self, law: Law, parameters: &[f64], dims: Dims) -> View {
        let args = parameters.iter().map(|&value| self.number(value)).collect();
        whole(self.push(draw(law, self.nodes.len(), dims, args)), dims)
    }

    /// An earlier node, read plainly, backwards, transposed or broadcast; or else a new draw.
    fn view(&mut self, dims: Dims) -> View {
        let mut strides = Layout::contiguous(dims).strides;
        match self.below(10) {
            0 => strides = strides.map(|stride| -stride),
            1 => {
                strides = Layout::contiguous([dims[3], dims[2], dims[1], dims[0]]).strides;
                strides.reverse();
            }
            2 => strides[self.below(4)] = 0,
            3 => strides = [0; 4],
            _ => {}
        }
        self.view_with(dims, strides)
    }

    fn view_with(&mut self, dims: Dims, strides: [isize; 4]) -> View {
        let (low, high) = Layout { offset: 0, strides }.span(dims);
        let len = (high - low + 1) as usize;
        let fits = self.visible.iter().copied().filter(|&node| self.nodes[node].size() >= len);
        let recent: Vec<_> = fits.rev().take(4).collect();
        let node = match recent[..] {
            [] => self.drawn(Law::StandardNormal, &[], [len, 1, 1, 1]).node,
            _ => self.pick(&recent),
        };
        let slack = if self.below(4) == 0 { self.nodes[node].size() - len } else { 0 };
        strided(node, self.below(slack + 1) + -low as usize, strides)
    }

    fn views(&mut self, count: usize, dims: Dims) -> Vec<View> {
        (0..count).map(|_| self.view(dims)).collect()
    }

    fn guard(&mut self) -> View {
        let p = self.pick(&[0.5, 0.0, 1.0, 0.05]);
        self.drawn(Law::Bernoulli, &[p], [1; 4])
    }

    fn step(&mut self) {
        let (rows, few) = (self.rows, self.pick(&[1, 1, 1, 2, 3]));
        let flat = [rows, few, 1, 1];
        let along @ [a, n, b, _] =
            self.pick(&[[1, rows, few, 1], [1, rows, 1, 1], [rows, few, 1, 1], [few, rows, 1, 1]]);
        match self.below(22) {
            0..=6 => {
                let all = self.below(3) == 0;
                let function = self.pick(if all { Function::ALL } else { &ARITHMETIC });
                let args = self.views(function.arguments(), flat);
                self.add(Op::Map(function), flat, args);
            }
            7..=9 => {
                let fold = self.pick(&FOLDS);
                let args = self.views(fold.arguments(), along);
                self.add(Op::Reduce(fold), along, args);
            }
            10 => {
                let (law, step) = (self.pick(Law::ALL), self.pick(&[0, 1]));
                let strides = Layout::contiguous(flat).strides.map(|stride| stride * step);
                let args = (0..law.parameters()).map(|_| self.view_with(flat, strides)).collect();
                self.push(draw(law, self.nodes.len(), flat, args));
            }
            11 => {
                let (fold, args) = (self.pick(&FOLDS[..4]), self.views(1, along));
                self.add(Op::Scan(fold), along, args);
            }
            12 => {
                let op = if self.below(2) == 0 { Op::Sort } else { Op::ArgSort };
                let args = self.views(1, along);
                self.add(op, along, args);
            }
            13 => {
                let (len, add) = (self.pick(&[1, 5, rows]), self.below(2) == 0);
                let mut args = self.views(1, [a, len, b, 1]);
                if b == 1 && self.below(3) > 0 {
                    args[0] = self.view_with([a, len, 1, 1], [0, 1, 0, 0]);
                }
                args.push(self.drawn(Law::Integers, &[0.0, len as f64], along));
                if self.below(2) == 0 {
                    let gathered = self.add(Op::Gather { from: len }, along, args);
                    if add {
                        let dims = if n * b == 1 { [1, a, 1, 1] } else { along };
                        self.add(Op::Reduce(Fold::Sum), dims, vec![whole(gathered, dims)]);
                    }
                } else {
                    args.push(self.view(along));
                    self.add(Op::Scatter { to: len, add }, along, args);
                }
            }
            14 => {
                let m = self.pick(&[1, 2, 5]);
                let dims @ [_, m, n, k] = self.pick(&[[1, m, few, rows], [1, rows, few, m]]);
                let (m, n, k) = (m as isize, n as isize, k as isize);
                let left = self.pick(&[[0, k, 0, 1], [0, 1, 0, m]]);
                let strides = [left, [0, 0, 1, n], [0, 0, 0, 1]];
                let count = 2 + self.below(2);
                let args = strides[..count].iter().map(|&by| self.view_with(dims, by)).collect();
                self.add(Op::Contract { symmetric: false }, dims, args);
            }
            15 => {
                let part = [rows, 1, 1, 1];
                let column =
                    Layout { offset: self.below(few) as isize, ..Layout::contiguous(flat) };
                let args = vec![self.view(flat), self.view(part)];
                let pieces = vec![(flat, Layout::contiguous(flat)), (part, column)];
                self.add(Op::Assemble(pieces), flat, args);
            }
            16 => {
                let args = [vec![self.guard()], self.views(2, flat)].concat();
                self.add(Op::Branch, flat, args);
            }
            20 => self.series(few),
            21 => {
                let dims = self.pick(&[[1, rows, 1, 1], [rows, few, 1, 1], [few, rows, 1, 1]]);
                let (key, [_, n, ..]) = (Key([4, 5, 6]).draw(self.nodes.len() as u64), dims);
                let count = match self.below(3) {
                    0 => strided(
                        self.drawn(Law::Integers, &[0.0, n as f64 + 1.0], [1; 4]).node,
                        0,
                        [0; 4],
                    ),
                    _ => self.number(n as f64),
                };
                let order = self.add(Op::Shuffle { key, settled: n }, dims, vec![count]);
                let args = vec![self.view_with([1, n, 1, 1], [0, 1, 0, 0]), whole(order, dims)];
                let shuffled = self.add(Op::Gather { from: n }, dims, args);
                let first = [1 + self.below(n), 1, 1, 1];
                self.add(Op::Map(Function::Copy), first, vec![whole(shuffled, first)]);
            }
            17 => self.iteration(flat),
            18 => {
                let values: Vec<_> = (0..5).map(|_| self.pick(&AWKWARD)).collect();
                let values = values.into_iter().cycle().take(n).collect();
                self.add(Op::Const(values), [n, 1, 1, 1], vec![]);
            }
            _ => {
                let (square, right) = ([1, few, few, 1], [1, few, 2, 1]);
                let args = [square, right]
                    .map(|dims| self.view_with(dims, Layout::contiguous(dims).strides));
                self.add(Op::Solve, right, args.into());
            }
        }
    }

    /// Steps that each read the one before, set side by side.
    fn series(&mut self, width: usize) {
        let (dims, steps) = ([width, 1, 1, 1], 2 + self.below(4));
        let (mut args, mut pieces) = (vec![self.view(dims)], Vec::new());
        for step in 0..steps {
            let terms = vec![args[step], self.view(dims)];
            args.push(whole(self.add(Op::Map(Function::Add), dims, terms), dims));
        }
        for step in 0..=steps {
            let offset = (step * width) as isize;
            pieces.push((dims, Layout { offset, ..Layout::contiguous(dims) }));
        }
        self.add(Op::Assemble(pieces), [width * (steps + 1), 1, 1, 1], args);
    }

    /// Multiplies the state by a factor while its first element exceeds a bound.
    fn iteration(&mut self, dims: Dims) {
        let (start, factor, bound) = (self.view(dims), self.view(dims), self.view([1; 4]));
        let outside = self.visible.len();
        let state = self.add(Op::State, dims, vec![]);
        let next = self.add(Op::Map(Function::Multiply), dims, vec![whole(state, dims), factor]);
        let proceed = self.add(Op::Map(Function::Less), [1; 4], vec![bound, whole(next, [1; 4])]);
        self.visible.truncate(outside);
        let args = vec![whole(proceed, [1; 4]), start, whole(next, dims)];
        self.add(Op::Iterate { state, limit: 5 }, dims, args);
    }

    pub fn valid(tape: &'a [u16]) -> Self {
        let mut builder = Self::new(tape);
        builder.rows = builder.pick(&[1, 3, 15, 16, 17, 64, 130, 257, 1030, 2100]);
        for _ in 0..2 + builder.below(14) {
            builder.step();
        }
        builder
    }

    /// Nodes made with no regard for sense, less those that a graph refuses.
    pub fn wild(tape: &'a [u16]) -> Self {
        let (mut builder, mut graph) = (Self::valid(tape), Graph::default());
        builder.tape = tape[tape.len() / 3..].iter();
        for node in &builder.nodes {
            graph.push(node.clone()).expect("valid");
        }
        while builder.tape.len() > 0 {
            let node = builder.wild_node();
            if graph.push(node.clone()).is_ok() {
                builder.push(node);
            }
        }
        builder
    }

    fn wild_layout(&mut self) -> Layout {
        let odd = [1, 1, -1, 2, 3, 16, 1 << 32, isize::MAX, isize::MIN];
        let mut layout = Layout { offset: 0, strides: [0; 4] };
        match self.below(8) {
            axis @ 0..4 => layout.strides[axis] = self.pick(&odd),
            4 => layout.offset = self.pick(&odd),
            _ => {}
        }
        layout
    }

    fn wild_node(&mut self) -> Node {
        let mut dims = [1; 4];
        let len = self.pick(&[1, 1, 2, 3, self.rows, 0, 1 << 32, usize::MAX]);
        (dims[self.below(4)], dims[self.below(2)]) = (self.pick(&[1, 2]), len);
        let earlier = self.nodes.len().saturating_sub(self.below(4));
        let (function, fold, law) =
            (self.pick(Function::ALL), self.pick(Fold::ALL), self.pick(Law::ALL));
        let choices = [
            (Op::Input { start: len }, 0),
            (Op::State, 0),
            (Op::State, 0),
            (Op::Map(function), function.arguments()),
            (Op::Draw { law, key: Key([0; 3]) }, law.parameters()),
            (Op::Reduce(fold), fold.arguments()),
            (Op::Scan(fold), 1),
            (Op::Contract { symmetric: earlier.is_multiple_of(2) }, 2),
            (Op::Assemble(vec![(dims, self.wild_layout())]), 1),
            (Op::Assemble(vec![]), 0),
            (Op::Gather { from: len }, 2),
            (Op::Scatter { to: len, add: true }, 3),
            (Op::Shuffle { key: Key([0; 3]), settled: dims[1] }, 1 + earlier % 2),
            (Op::Sort, 1),
            (Op::ArgSort, 1),
            (Op::Solve, 2),
            (Op::Eigenvalues, 1),
            (Op::Branch, 3),
            (Op::Iterate { state: earlier, limit: self.pick(&[0, 1, 3, usize::MAX]) }, 3),
        ];
        let (op, count) = choices[self.below(choices.len())].clone();
        let mut view = |_| View {
            node: self.nodes.len().saturating_sub(self.pick(&[1, 1, 2, 2, 3, 4, 6, 9, 0])),
            layout: self.wild_layout(),
        };
        Node { op, dims, args: (0..count).map(&mut view).collect() }
    }
}
