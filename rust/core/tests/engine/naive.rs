//! What each operation means, in the plainest code, for one replication.

use estimand_core::graph::{Dims, Layout, Node, Op};
use estimand_core::kernels::{Fold, Function};
use estimand_core::random::{Law, draw_one};
use estimand_core::simd::Isa;

/// An element's value, and how far rounding may move it.
pub type Expected = (f64, f64);

fn positions(layout: Layout, dims: Dims) -> Vec<usize> {
    let mut places = vec![layout.offset];
    for (dim, stride) in dims.into_iter().zip(layout.strides) {
        let steps = |&start: &isize| (0..dim as isize).map(move |index| start + index * stride);
        places = places.iter().flat_map(steps).collect();
    }
    places.into_iter().map(|place| place as usize).collect()
}

/// NumPy's order: NaN last, and ties as they came.
pub fn order(values: &[f64]) -> Vec<usize> {
    let key = |index: usize| if values[index].is_nan() { f64::NAN } else { values[index] + 0.0 };
    let mut order: Vec<_> = (0..values.len()).collect();
    order.sort_by(|&a, &b| key(a).total_cmp(&key(b)));
    order
}

/// `None` where the order of the terms could decide between a number, infinity and NaN.
fn sum(terms: impl Iterator<Item = f64>) -> Option<Expected> {
    let (total, size) = terms.fold((0.0, 0.0), |(total, size), x| (total + x, size + x.abs()));
    (size < 1e300).then_some((total, 1e-12 * size + 1e-300))
}

fn folded(fold: Fold, x: &[f64], y: &[f64]) -> Option<Expected> {
    let pairs = x.iter().copied().zip(y.iter().copied());
    let x = x.iter().copied();
    let extreme = |pick: fn(f64, f64) -> f64| {
        let spreading = |a: f64, b: f64| if a.is_nan() || b.is_nan() { a + b } else { pick(a, b) };
        x.clone().reduce(spreading).map(|value| (value, 0.0))
    };
    match fold {
        Fold::Sum => sum(x),
        Fold::Dot => sum(pairs.map(|(x, y)| x * y)),
        Fold::SumWhere => sum(pairs.filter(|pair| pair.1 != 0.0).map(|pair| pair.0)),
        Fold::Min => extreme(f64::min),
        Fold::Max => extreme(f64::max),
        Fold::Product => {
            let tame = x.clone().map(|x| x.abs().ln().abs()).sum::<f64>() < 600.0;
            tame.then(|| x.product()).map(|product: f64| (product, 1e-12 * product.abs()))
        }
        Fold::Spread => {
            let mean = sum(x.clone())?.0 / x.len() as f64;
            // One pass about the first element loses up to a factor of the length.
            let slack = sum(x.clone().map(|x| x * x))?.1 * (1.0 + x.len() as f64 / 20.0);
            Some((sum(x.map(|x| (x - mean).powi(2)))?.0, slack))
        }
        _ => unreachable!("only the compiler makes {fold:?}"),
    }
}

/// Each element of a node, from the values of those before it; `None` where this cannot say.
pub fn expected(node: &Node, earlier: &[&[f64]], replication: u64) -> Vec<Option<Expected>> {
    let read = |slot: usize| -> Vec<f64> {
        let view = node.args[slot];
        let at = |place: usize| earlier[view.node].get(place).copied().unwrap_or(f64::NAN);
        positions(view.layout, node.arg_dims(slot)).into_iter().map(at).collect()
    };
    let args: Vec<_> = (0..node.args.len()).map(read).collect();
    let exactly = |values: Vec<f64>| values.into_iter().map(|value| Some((value, 0.0))).collect();
    let each = |value: &dyn Fn(usize) -> f64| exactly((0..node.size()).map(value).collect());
    let [_, n, b, k] = node.dims;
    // The line along `n` that passes through an element of an array with `len` in place of `n`.
    let line = |slot: usize, element: usize, len: usize| -> Vec<f64> {
        let (values, start) = (&args[slot.min(args.len() - 1)], element / (len * b) * n * b);
        (0..n).map(|index| values[start + index * b + element % b]).collect()
    };
    let mut out = vec![f64::NAN; node.size()];
    match &node.op {
        Op::Const(values) => return exactly(values.to_vec()),
        Op::Map(Function::Copy) => return each(&|i| args[0][i]),
        Op::Map(Function::Add) => return each(&|i| args[0][i] + args[1][i]),
        Op::Map(Function::Subtract) => return each(&|i| args[0][i] - args[1][i]),
        Op::Map(Function::Multiply) => return each(&|i| args[0][i] * args[1][i]),
        Op::Map(Function::Less) => return each(&|i| f64::from(args[0][i] < args[1][i])),
        Op::Map(Function::Select) => return each(&|i| args[1 + usize::from(args[0][i] == 0.0)][i]),
        Op::Branch => return each(&|i| args[1 + usize::from(args[0][0] == 0.0)][i]),
        &Op::Gather { from } => {
            return each(&|i| args[0][(i / (n * b) * from + args[1][i] as usize) * b + i % b]);
        }
        &Op::Reduce(fold) => {
            return (0..out.len()).map(|i| folded(fold, &line(0, i, 1), &line(1, i, 1))).collect();
        }
        &Op::Scan(fold) if n <= 300 => {
            let running = |i| folded(fold, &line(0, i, n)[..=i / b % n], &[]);
            return (0..out.len()).map(running).collect();
        }
        Op::Contract { .. } => {
            let term = |place: usize| args.iter().map(|values| values[place]).product();
            return (0..out.len()).map(|i| sum((i * k..(i + 1) * k).map(term))).collect();
        }
        Op::Sort | Op::ArgSort => {
            for start in (0..out.len()).filter(|element| element / b % n == 0) {
                let values = line(0, start, n);
                for (rank, index) in order(&values).into_iter().enumerate() {
                    let sorts = matches!(node.op, Op::Sort);
                    out[start + rank * b] = if sorts { values[index] } else { index as f64 };
                }
            }
        }
        &Op::Scatter { to, add } => {
            out.clone_from(&args[0]);
            for (i, (&index, &value)) in args[1].iter().zip(&args[2]).enumerate() {
                let place = &mut out[(i / (n * b) * to + index as usize) * b + i % b];
                *place = if add { *place + value } else { value };
            }
        }
        Op::Assemble(pieces) => {
            for (&(dims, layout), values) in pieces.iter().zip(&args) {
                positions(layout, dims).into_iter().zip(values).for_each(|(to, &x)| out[to] = x);
            }
        }
        &Op::Draw { law, key } => {
            let parameters: Vec<_> = args.iter().map(Vec::as_slice).collect();
            let isa = Isa::supported()[0];
            if draw_one(isa, law, key, replication, &parameters, &mut out).is_err() {
                return Vec::new();
            }
        }
        &Op::Shuffle { key, .. } => {
            let lows: Vec<_> = (0..out.len()).map(|i| (i % n) as f64).collect();
            let highs: Vec<_> = lows.iter().map(|low| args[0][0].max(low + 1.0)).collect();
            let (isa, mut picks) = (Isa::supported()[0], lows.clone());
            draw_one(isa, Law::Integers, key, replication, &[&lows, &highs], &mut picks).unwrap();
            out = lows;
            picks.iter().enumerate().for_each(|(i, &pick)| out.swap(i, i - i % n + pick as usize));
        }
        _ => return Vec::new(),
    }
    exactly(out)
}
