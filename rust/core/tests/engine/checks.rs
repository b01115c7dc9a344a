//! What must hold for any input. The seeded tests and the fuzzer both call these.

use crate::build::{Builder, draw, graph, outputs, records, strided};
use estimand_core::compile::Plan;
use estimand_core::graph::{Node, Op};
use estimand_core::kernels::Inputs;
use estimand_core::random::{Key, Law, MAX_PARAMETERS, draw_one};
use estimand_core::simd::Isa;

/// For comparing results exactly. IEEE 754 leaves a NaN's sign and payload open.
pub fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| if value.is_nan() { u64::MAX } else { value.to_bits() }).collect()
}

/// Numbers at which arithmetic changes its behaviour.
pub const AWKWARD: [f64; 20] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.0,
    1.5,
    39.9,
    40.0,
    1e-5,
    1e-300,
    5e-324,
    1e9,
    4e15,
    1e19,
    1e308,
    -1e308,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// It runs, or is refused.
pub fn senseless_graph(tape: &[u16]) {
    let nodes = Builder::wild(tape).nodes;
    let small = (0..nodes.len()).rev().filter(|&node| nodes[node].size() < 10_000);
    // A broadcast array of 2^32 elements, or a system of 2,000 equations, is valid but slow.
    let is_quick = nodes.iter().all(|node| {
        let arguments = (0..node.args.len()).map(|slot| node.arg_dims(slot));
        arguments.chain([node.dims]).all(|dims| dims.iter().product::<usize>() < 1 << 16)
    });
    for node in small.take(3) {
        let plan = graph(&nodes, &outputs(&nodes, [node])).and_then(Plan::new);
        if let Some(plan) = plan.ok().filter(|_| is_quick) {
            let inputs = Inputs { values: &AWKWARD, width: 10, first: 0 };
            let found = records(Isa::supported()[0], &plan, inputs, 9);
            assert_eq!(found.is_ok(), plan.input_width <= inputs.width);
        }
    }
}

pub fn instruction_sets_agree(tape: &[u16]) {
    let Builder { nodes, visible, .. } = Builder::valid(tape);
    let plan = Plan::new(graph(&nodes, &outputs(&nodes, visible)).unwrap()).unwrap();
    let run = |isa| bits(&records(isa, &plan, Inputs::default(), 19).unwrap().concat());
    let widest = run(Isa::supported()[0]);
    for isa in Isa::supported().into_iter().skip(1) {
        assert!(run(isa) == widest, "{} differs", isa.name());
    }
}

/// What the engine draws where each replication has parameters of its own.
fn natively(isa: Isa, law: Law, parameters: &[f64], len: usize) -> Vec<Vec<f64>> {
    let supplied = Node { op: Op::Input { start: 0 }, dims: [3, 1, 1, 1], args: vec![] };
    let args = (0..law.parameters()).map(|slot| strided(0, slot, [0; 4])).collect();
    let nodes = [supplied, draw(law, 0, [len, 1, 1, 1], args)];
    let plan = Plan::new(graph(&nodes, &outputs(&nodes, [1])).unwrap()).unwrap();
    let inputs = Inputs { values: parameters, width: MAX_PARAMETERS, first: 0 };
    records(isa, &plan, inputs, parameters.len() / MAX_PARAMETERS).unwrap()
}

/// Alone, a replication has no neighbours with other parameters, valid or not.
pub fn draws_are_those_of_a_lone_replication(law: Law, parameters: &[f64], len: usize) {
    let key = Key([1, 2, 3]).draw(0);
    let widest = natively(Isa::supported()[0], law, parameters, len);
    for isa in Isa::supported() {
        assert_eq!(bits(&natively(isa, law, parameters, len).concat()), bits(&widest.concat()));
        for (lane, own) in parameters.chunks(MAX_PARAMETERS).enumerate() {
            let own: Vec<_> = own[..law.parameters()].chunks(1).collect();
            let mut alone = vec![0.0; len];
            if draw_one(isa, law, key, lane as u64, &own, &mut alone).is_err() {
                alone.fill(f64::NAN);
            }
            assert_eq!(bits(&widest[lane]), bits(&alone), "{:?}{:?}", law, own);
        }
    }
}
