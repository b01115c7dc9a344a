//! What one replication computes: pure operations on flat arrays of `f64`.
//!
//! Booleans and integers are numbers here, and shapes belong to the tracer. A node reads its
//! arguments through strided views, so slicing, transposing and broadcasting cost nothing.

use crate::kernels::{Fold, Foreign, Function, MAX_ARGUMENTS, Resample};
use crate::random::{Key, Law};
use crate::{Error, Result, require};
use std::sync::Arc;

pub const RANK: usize = 4;

/// The longest array that a graph may name. Tiled arrays are never held whole.
pub const MAX_LEN: usize = 1 << 32;

/// The most rounds that an iteration may ask for.
pub const MAX_ROUNDS: usize = 1 << 24;

pub type NodeId = usize;
pub type Dims = [usize; RANK];

/// Where the elements of a strided array lie in a flat one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub offset: isize,
    pub strides: [isize; RANK],
}

impl Layout {
    pub fn contiguous(dims: Dims) -> Self {
        let stride = |axis: usize| dims[axis + 1..].iter().product::<usize>() as isize;
        Self { offset: 0, strides: std::array::from_fn(stride) }
    }

    /// The lowest and highest positions that are read.
    pub fn span(&self, dims: Dims) -> (i128, i128) {
        let start = self.offset as i128;
        dims.iter().zip(self.strides).fold((start, start), |(low, high), (&dim, stride)| {
            let reach = (dim as i128 - 1) * stride as i128;
            (low + reach.min(0), high + reach.max(0))
        })
    }

    fn fits(&self, dims: Dims, len: usize) -> bool {
        let (low, high) = self.span(dims);
        self.strides.iter().all(|stride| stride.unsigned_abs() <= MAX_LEN)
            && low >= 0
            && high < len as i128
    }

    /// Whether index `i` of `axis` stays within row `i` of an array with rows of `width`.
    pub fn follows_rows(&self, mut dims: Dims, axis: usize, width: usize) -> bool {
        dims[axis] = 1;
        self.strides[axis] == width as isize && self.fits(dims, width)
    }

    /// The one stride that steps through the axes from `first` on, in row-major order.
    pub fn flat_stride(&self, dims: Dims, first: usize) -> Option<isize> {
        let flat = Self::contiguous(dims).strides;
        let mut long = (first..RANK).filter(|&axis| dims[axis] > 1);
        let stride = long.clone().next_back().map_or(0, |axis| self.strides[axis]);
        long.all(|axis| flat[axis].checked_mul(stride) == Some(self.strides[axis]))
            .then_some(stride)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct View {
    pub node: NodeId,
    pub layout: Layout,
}

/// In the comments, `[a, n, b]` are a node's dims: `n` is the axis worked along.
#[derive(Clone)]
pub enum Op {
    Const(Arc<[f64]>),
    /// Supplied numbers, from this position in each replication's record.
    Input {
        start: usize,
    },
    Map(Function),
    Foreign(Arc<dyn Foreign>),
    /// The arguments are the parameters.
    Draw {
        law: Law,
        key: Key,
    },
    /// `[a, n, b]` to `[a, b]`.
    Reduce(Fold),
    /// The running fold along `n`.
    Scan(Fold),
    /// `[batch, m, n, k]` to `[batch, m, n]`: the sum over `k` of the arguments' product.
    /// The first does not vary by `n`, nor the second by `m`, nor a third by either.
    /// Of a `symmetric` result, only half may be computed.
    Contract {
        symmetric: bool,
    },
    /// Each argument copied to its place; later ones overwrite earlier ones.
    Assemble(Vec<(Dims, Layout)>),
    /// (source `[a, from, b]`, index `[a, n, b]`). An index out of range reads some element.
    Gather {
        from: usize,
    },
    /// `[a, n]` picks from one array, or their sum along `n`. Only the compiler makes it.
    Resample(Resample),
    /// (base `[a, to, b]`, index `[a, n, b]`, values). A 32-bit index out of range writes nothing.
    Scatter {
        to: usize,
        add: bool,
    },
    /// `[a, n]`: random orders of `0..n`, or of a second argument. Only as many places move as the
    /// first argument says, and only the first `settled` are sure to be right.
    Shuffle {
        key: Key,
        settled: usize,
    },
    /// NaN sorts last.
    Sort,
    /// Stable.
    ArgSort,
    /// (`[batch, n, n]`, `[batch, n, k]`), each matrix contiguous, to rows of: the solution, the
    /// signed pivots, and the smallest ratio of a pivot to the terms that made it.
    Solve,
    /// Symmetric `[batch, n, n]`, each contiguous, to their eigenvalues in no order.
    Eigenvalues,
    /// (guard, if true, if false). A side is computed only when some lane takes it.
    Branch,
    /// The value that an [`Op::Iterate`] carries from round to round.
    State,
    /// (proceed, start, next): `state = next` at least once, and then while `proceed` held.
    Iterate {
        state: NodeId,
        limit: usize,
    },
}

#[derive(Clone)]
pub struct Node {
    pub op: Op,
    pub dims: Dims,
    pub args: Vec<View>,
}

impl Node {
    /// The dims of the result.
    pub fn out_dims(&self) -> Dims {
        let [a, n, b, _] = self.dims;
        match self.op {
            Op::Reduce(_) | Op::Resample(Resample { terms: Some(_), .. }) => [a, 1, b, 1],
            Op::Contract { .. } => [a, n, b, 1],
            Op::Scatter { to, .. } => [a, to, b, 1],
            Op::Solve => [a, n * b + n + 1, 1, 1],
            Op::Eigenvalues => [a, n, 1, 1],
            _ => self.dims,
        }
    }

    pub fn size(&self) -> usize {
        self.out_dims().iter().product()
    }

    /// The dims through which an argument is read.
    pub fn arg_dims(&self, slot: usize) -> Dims {
        let [a, n, b, _] = self.dims;
        match (&self.op, slot) {
            (Op::Assemble(pieces), _) => pieces[slot].0,
            (&(Op::Gather { from: len } | Op::Scatter { to: len, .. }), 0) => [a, len, b, 1],
            (Op::Shuffle { .. }, 1) => [1, n, 1, 1],
            (Op::Resample(resample), 0) => [1, resample.from, 1, 1],
            (Op::Solve, 0) => [a, n, n, 1],
            (Op::Branch | Op::Iterate { .. } | Op::Shuffle { .. }, 0) => [1; RANK],
            _ => self.dims,
        }
    }

    fn check(&self, earlier: &[Node]) -> Result<()> {
        check_dims(self.dims)?;
        let [_, n, b, last] = self.dims;
        let arguments = match &self.op {
            Op::Const(_) | Op::Input { .. } | Op::State => 0,
            Op::Map(function) => function.arguments(),
            Op::Foreign(function) => function.arguments().clamp(1, MAX_ARGUMENTS),
            Op::Draw { law, .. } => law.parameters(),
            Op::Reduce(fold) => fold.arguments(),
            Op::Assemble(pieces) => pieces.len(),
            Op::Shuffle { .. } => self.args.len().clamp(1, 2),
            Op::Scan(_) | Op::Sort | Op::ArgSort | Op::Eigenvalues | Op::Resample(_) => 1,
            Op::Contract { .. } => self.args.len().clamp(2, 3),
            Op::Gather { .. } | Op::Solve => 2,
            Op::Scatter { .. } | Op::Branch | Op::Iterate { .. } => 3,
        };
        require!(self.args.len() == arguments, "a node needs {arguments} arguments");
        check_dims(self.out_dims())?;
        for (slot, view) in self.args.iter().enumerate() {
            check_view(view, self.arg_dims(slot), earlier)?;
        }
        let flat = |first: usize, slot: usize| {
            self.args[slot].layout.flat_stride(self.arg_dims(slot), first).is_some()
        };
        let well_formed = match &self.op {
            Op::Const(values) => values.len() == self.size(),
            Op::Input { start } => *start <= MAX_LEN,
            Op::Map(_) | Op::Branch | Op::State => true,
            Op::Foreign(function) => function.arguments() == arguments,
            Op::Contract { .. } => {
                self.args[0].layout.strides[2] == 0
                    && self.args[1].layout.strides[1] == 0
                    && self.args.get(2).is_none_or(|weights| weights.layout.strides[1..3] == [0, 0])
            }
            Op::Draw { .. } => (0..arguments).all(|slot| flat(0, slot)),
            Op::Assemble(pieces) => pieces.iter().all(|(dims, to)| to.fits(*dims, self.size())),
            Op::Solve => last == 1 && flat(1, 0) && flat(1, 1),
            Op::Eigenvalues => last == 1 && n == b && flat(1, 0),
            Op::Shuffle { settled, .. } => {
                b * last == 1
                    && *settled == n
                    && self.args.iter().all(|view| view.layout.strides[0] == 0)
            }
            Op::Resample(_) => false,
            Op::Scan(fold) => last == 1 && fold.scans(),
            Op::Iterate { state, limit } => {
                *limit <= MAX_ROUNDS
                    && earlier.get(*state).is_some_and(|state| {
                        matches!(state.op, Op::State) && state.dims == self.dims
                    })
            }
            _ => last == 1,
        };
        require!(well_formed, "a node's dims {:?} do not suit its operation", self.dims);
        Ok(())
    }
}

fn check_dims(dims: Dims) -> Result<()> {
    require!(!dims.contains(&0), "an array in a graph cannot be empty");
    if dims.iter().fold(1usize, |len, &dim| len.saturating_mul(dim)) > MAX_LEN {
        return Err(Error::TooLarge(format!("an array of shape {dims:?} has over 2**32 elements")));
    }
    Ok(())
}

fn check_view(view: &View, dims: Dims, nodes: &[Node]) -> Result<()> {
    check_dims(dims)?;
    let fits = nodes.get(view.node).is_some_and(|node| view.layout.fits(dims, node.size()));
    require!(fits, "a view does not lie within an earlier node");
    Ok(())
}

/// Consecutive columns of a replication's record, filled from a one-dimensional view.
#[derive(Clone, Copy, Debug)]
pub struct Output {
    pub column: usize,
    pub len: usize,
    pub view: View,
}

/// Nodes in an order where arguments come first. Every view is known to be in bounds.
#[derive(Clone, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    outputs: Vec<Output>,
}

impl Graph {
    pub fn push(&mut self, node: Node) -> Result<NodeId> {
        node.check(&self.nodes)?;
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    pub fn output(&mut self, output: Output) -> Result<()> {
        check_view(&output.view, [output.len, 1, 1, 1], &self.nodes)?;
        require!(output.column <= MAX_LEN, "an output's column is out of range");
        self.outputs.push(output);
        Ok(())
    }

    pub fn into_parts(self) -> (Vec<Node>, Vec<Output>) {
        (self.nodes, self.outputs)
    }
}
