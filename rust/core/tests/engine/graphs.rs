use crate::build::{Builder, draw, graph, outputs, records, strided, whole};
use crate::naive::{expected, order};
use crate::{AWKWARD, bits, checks, seeded};
use estimand_core::compile::Plan;
use estimand_core::graph::{Node, NodeId, Op, Output};
use estimand_core::kernels::{Fold, Foreign, Function, Inputs};
use estimand_core::random::{Key, Law};
use estimand_core::simd::Isa;
use proptest::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const COUNT: usize = 19;

fn tapes() -> impl Strategy<Value = Vec<u16>> {
    prop::collection::vec(any::<u16>(), 300)
}

fn plan(nodes: &[Node], wanted: impl IntoIterator<Item = NodeId>) -> Plan {
    Plan::new(graph(nodes, &outputs(nodes, wanted)).unwrap()).unwrap()
}

fn run(plan: &Plan, first: u64, count: usize) -> Vec<Vec<f64>> {
    records(Isa::supported()[0], plan, Inputs { first, ..Inputs::default() }, count).unwrap()
}

/// The bits of the first `len` columns of each record.
fn leading(records: &[Vec<f64>], len: usize) -> Vec<Vec<u64>> {
    records.iter().map(|record| bits(&record[..len])).collect()
}

/// Sorts each `len` of the values, and gives the ranks `wanted`.
fn sorted(isa: Isa, op: Op, values: &[f64], len: usize, wanted: &[usize]) -> Vec<Vec<f64>> {
    let dims = [1, len, 1, 1];
    let nodes = [
        Node { op: Op::Input { start: 0 }, dims: [len, 1, 1, 1], args: vec![] },
        Node { op, dims, args: vec![whole(0, dims)] },
    ];
    let output = |(column, &rank)| Output { column, len: 1, view: strided(1, rank, [0; 4]) };
    let outputs: Vec<_> = wanted.iter().enumerate().map(output).collect();
    let plan = Plan::new(graph(&nodes, &outputs).unwrap()).unwrap();
    records(isa, &plan, Inputs { values, width: len, first: 0 }, values.len() / len).unwrap()
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn each_node_is_what_naive_code_makes_of_its_arguments(tape in tapes()) {
        let Builder { nodes, visible, .. } = Builder::valid(&tape);
        let records = run(&plan(&nodes, visible.clone()), 5, 9);
        for index in [0, 8] {
            let mut values: Vec<&[f64]> = vec![&[]; nodes.len()];
            for Output { column, len, view } in outputs(&nodes, visible.clone()) {
                values[view.node] = &records[index][column..][..len];
                let wanted = expected(&nodes[view.node], &values, 5 + index as u64);
                for (&found, wanted) in values[view.node].iter().zip(wanted) {
                    let (value, slack) = wanted.unwrap_or((found, 0.0));
                    prop_assert!(
                        bits(&[found]) == bits(&[value]) || (found - value).abs() <= slack,
                        "node {} gives {found}, not {value}", view.node
                    );
                }
            }
        }
    }

    #[test]
    fn every_instruction_set_gives_the_same_bits(tape in tapes()) {
        checks::instruction_sets_agree(&tape);
    }

    /// Asking for every node stops fusing and tiling, and a long draw leaves room for one group.
    #[test]
    fn bits_do_not_depend_on_the_rest_of_the_graph(tape in tapes()) {
        let Builder { mut nodes, visible, .. } = Builder::valid(&tape);
        let end = nodes.len();
        let long = [1, 20_000, 1, 1];
        nodes.push(draw(Law::StandardUniform, end, [long[1], 1, 1, 1], vec![]));
        nodes.push(Node { op: Op::Reduce(Fold::Max), dims: long, args: vec![whole(end, long)] });
        for &node in visible.iter().rev().take(3) {
            let len = nodes[node].size();
            let alone = leading(&run(&plan(&nodes, [node]), 0, COUNT), len);
            for others in [visible.clone(), vec![end + 1]] {
                let together = run(&plan(&nodes, [node].into_iter().chain(others)), 0, COUNT);
                prop_assert!(leading(&together, len) == alone, "node {node} differs");
            }
        }
    }

    #[test]
    fn bits_do_not_depend_on_the_lane_or_its_neighbours(tape in tapes(), first in 0..1u64 << 52) {
        let Builder { nodes, visible, .. } = Builder::valid(&tape);
        let plan = plan(&nodes, visible.into_iter().rev().take(3));
        let together = run(&plan, first, 70);
        for index in [0, 3, 13, 69] {
            let alone = run(&plan, first + index as u64, 1);
            prop_assert!(bits(&alone[0]) == bits(&together[index]), "lane {index} differs");
        }
    }

    #[test]
    fn sorting_is_numpys_whichever_ranks_are_wanted(
        values in prop::collection::vec(
            prop_oneof![
                -3.0..3.0,
                prop::sample::select(&AWKWARD[..]),
                // These differ only in the bits that hold a position while indices are sorted.
                (-9..9).prop_map(|step| 1.5 + f64::from(step) * f64::EPSILON),
            ], 3..900),
        ranks in prop::collection::vec(any::<prop::sample::Index>(), 1..4),
        ends: bool,
    ) {
        let len = values.len() / 3;
        let values = &values[..3 * len];
        // Where only the ends are wanted, the middle is dropped early.
        let near_an_end = |rank: usize| if rank < len / 2 { rank / 8 } else { len - 1 - (len - rank) / 8 };
        let ranks = ranks.iter().map(|rank| rank.index(len));
        let ranks: Vec<_> = ranks.map(|rank| if ends { near_an_end(rank) } else { rank }).collect();
        for isa in Isa::supported() {
            let [numbers, indices] = [Op::Sort, Op::ArgSort].map(|op| sorted(isa, op, values, len, &ranks));
            for (lane, values) in values.chunks(len).enumerate() {
                let order = order(values);
                let (wanted, places): (Vec<_>, Vec<_>) =
                    ranks.iter().map(|&rank| (values[order[rank]] + 0.0, order[rank] as f64)).unzip();
                prop_assert_eq!(bits(&numbers[lane]), bits(&wanted));
                prop_assert_eq!(&indices[lane], &places);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(10_000))]

    #[test]
    fn a_senseless_graph_runs_or_is_refused(tape in tapes()) {
        checks::senseless_graph(&tape);
    }
}

/// Asking for the first step's result too keeps the two steps apart.
#[test]
fn fusing_any_two_steps_changes_no_bit() {
    use Function::*;
    let functions = [
        Add, Subtract, Multiply, Divide, Absolute, Minimum, Maximum, Less, LessEqual, Equal, Select,
    ];
    let folds =
        [Fold::Sum, Fold::Dot, Fold::SumWhere].map(|fold| (Op::Reduce(fold), fold.arguments()));
    let maps = functions.map(|function| (Op::Map(function), function.arguments()));
    // Ties and zeros in every replication, and awkward numbers in the later ones.
    let number = |at: usize| match at * at * 7919 % 1009 {
        pick if pick % 40 == 0 && at > 1200 => AWKWARD[pick / 40 % AWKWARD.len()],
        pick => (pick % 7) as f64 / 3.0 - 1.0,
    };
    let values: Vec<_> = (0..COUNT * 6 * 21).map(number).collect();
    for (len, inner) in [5, 21].into_iter().flat_map(|len| functions.map(|inner| (len, inner))) {
        let dims = [1, len, 1, 1];
        let given = |which: usize| strided(0, which * len, [0, 1, 0, 0]);
        for (outer, count) in maps.iter().chain(&folds) {
            for slots in 1..1 << count {
                let argument =
                    |slot| if slots >> slot & 1 == 1 { whole(1, dims) } else { given(3 + slot) };
                let nodes = [
                    Node { op: Op::Input { start: 0 }, dims: [6 * len, 1, 1, 1], args: vec![] },
                    Node {
                        op: Op::Map(inner),
                        dims,
                        args: (0..inner.arguments()).map(given).collect(),
                    },
                    Node { op: outer.clone(), dims, args: (0..*count).map(argument).collect() },
                ];
                let [fused, apart] = [vec![2], vec![2, 1]].map(|wanted| {
                    let inputs = Inputs { values: &values, width: 6 * len, first: 0 };
                    let found = records(Isa::supported()[0], &plan(&nodes, wanted), inputs, COUNT);
                    leading(&found.unwrap(), nodes[2].size())
                });
                assert!(fused == apart, "{inner:?} in the slots {slots:b}");
            }
        }
    }
}

/// With so many positions, the first 32 bits leave a few in every run undecided.
#[test]
fn long_resamples_and_shuffles_are_those_of_a_draw_of_integers() {
    let (len, key) = (300_001, Key([1, 2, 3]).draw(0));
    let (line, ends) = ([1, len, 1, 1], [0.0, len as f64]);
    let end = |slot| strided(0, slot, [0; 4]);
    let nodes = [
        Node { op: Op::Const(ends.into()), dims: [2, 1, 1, 1], args: vec![] },
        Node { op: Op::Const((0..len).map(|at| at as f64).collect()), dims: line, args: vec![] },
        draw(Law::Integers, 0, line, vec![end(0), end(1)]),
        Node {
            op: Op::Gather { from: len },
            dims: line,
            args: vec![whole(1, line), whole(2, line)],
        },
        Node { op: Op::Shuffle { key, settled: len }, dims: line, args: vec![end(1)] },
    ];
    for (made, meant) in [(3, 2), (4, 4)] {
        let found = run(&plan(&nodes, [made]), 0, 3).remove(2);
        let wanted =
            expected(&nodes[meant], &[&ends], 2).into_iter().flatten().map(|(value, _)| value);
        assert!(wanted.eq(found), "node {made} differs");
    }
}

/// A network that sorts every sequence of zeros and ones sorts everything.
#[test]
fn short_networks_sort_every_binary_sequence() {
    for len in 1..=14 {
        let digits = |number: u32| (0..len).map(move |digit| f64::from(number >> digit & 1));
        let values: Vec<_> = (0..1 << len).flat_map(digits).collect();
        let ranks: Vec<_> = (0..len).collect();
        let found = sorted(Isa::supported()[0], Op::Sort, &values, len, &ranks);
        for (number, record) in found.iter().enumerate() {
            assert!(record.is_sorted() && record.iter().sum::<f64>() == number.count_ones().into());
        }
    }
}

#[test]
fn arrays_too_long_for_a_network_are_sorted_too() {
    let len = 40_001;
    let values: Vec<_> = (0..len).map(|index| AWKWARD[index * 7 % 20] * index as f64).collect();
    let (ranks, order): (Vec<_>, _) = ((0..len).collect(), order(&values));
    let [numbers, indices] =
        [Op::Sort, Op::ArgSort].map(|op| sorted(Isa::supported()[0], op, &values, len, &ranks));
    let wanted: Vec<_> = order.iter().map(|&index| values[index] + 0.0).collect();
    assert!(bits(&numbers[0]) == bits(&wanted));
    assert!(indices[0].iter().map(|&index| index as usize).eq(order));
}

/// Always gives 0, and counts its calls.
struct Counter(AtomicUsize);

impl Foreign for Counter {
    fn arguments(&self) -> usize {
        1
    }

    fn call(&self, _: &[Vec<f64>], out: &mut [f64]) {
        self.0.fetch_add(1, Ordering::Relaxed);
        out.fill(0.0);
    }
}

#[test]
fn a_loop_ends_with_its_last_lane_however_many_passes_follow() {
    let (counter, one) = (Arc::new(Counter(AtomicUsize::new(0))), [1; 4]);
    let long = [5000, 1, 1, 1];
    let args = vec![whole(2, one), whole(0, long), whole(1, long)];
    let nodes = [
        draw(Law::StandardUniform, 0, long, vec![]),
        Node { op: Op::State, dims: long, args: vec![] },
        Node { op: Op::Foreign(counter.clone()), dims: one, args: vec![whole(1, one)] },
        Node { op: Op::Iterate { state: 1, limit: 50 }, dims: long, args },
    ];
    run(&plan(&nodes, [3]), 0, 80);
    assert_eq!(counter.0.load(Ordering::Relaxed), 10);
}

/// Multiplies its arguments and a factor, and counts the products.
struct Scaled(f64, AtomicUsize);

impl Foreign for Scaled {
    fn arguments(&self) -> usize {
        2
    }

    fn call(&self, arguments: &[Vec<f64>], out: &mut [f64]) {
        self.1.fetch_add(out.len(), Ordering::Relaxed);
        for (at, out) in out.iter_mut().enumerate() {
            *out = self.0 * arguments[0][at] * arguments[1][at];
        }
    }
}

#[test]
fn a_hosts_function_is_right_and_seldom_asked_the_same_twice() {
    for (high, most) in [(4.0, 2000), (3000.0, usize::MAX)] {
        let functions = [2.0, 3.0].map(|factor| Arc::new(Scaled(factor, AtomicUsize::new(0))));
        let (dims, ends) = ([700, 1, 1, 1], vec![strided(0, 0, [0; 4]), strided(0, 1, [0; 4])]);
        let mut nodes =
            vec![Node { op: Op::Const([0.0, high].into()), dims: [2, 1, 1, 1], args: vec![] }];
        nodes.extend([1, 2].map(|ordinal| draw(Law::Integers, ordinal, dims, ends.clone())));
        let args = vec![whole(1, dims), whole(2, dims)];
        nodes.extend(functions.clone().map(|own| Node {
            op: Op::Foreign(own),
            dims,
            args: args.clone(),
        }));
        for record in run(&plan(&nodes, 1..5), 0, 40) {
            for at in 0..700 {
                let product = record[at] * record[700 + at];
                assert_eq!([record[1400 + at], record[2100 + at]], [2.0 * product, 3.0 * product]);
            }
        }
        assert!(functions[0].1.load(Ordering::Relaxed) <= most);
    }
}
