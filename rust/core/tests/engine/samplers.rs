use crate::build::{draw, graph, outputs, records, strided};
use crate::{AWKWARD, checks, seeded};
use estimand_core::compile::Plan;
use estimand_core::graph::{Node, Op};
use estimand_core::kernels::Inputs;
use estimand_core::random::{Key, Law, MAX_PARAMETERS, draw_one};
use estimand_core::simd::Isa;
use proptest::prelude::*;
use proptest::sample::select;

fn parameter() -> impl Strategy<Value = f64> {
    let whole = (0..200).prop_map(f64::from);
    let any_size = (-25.0..40.0).prop_map(f64::exp);
    prop_oneof![0.0..1.0, whole, any_size, select(&AWKWARD[..])]
}

fn usual_parameters(law: Law) -> [f64; MAX_PARAMETERS] {
    match law {
        Law::Hypergeometric => [50.0, 70.0, 30.0],
        Law::Binomial => [200.0, 0.4, 0.0],
        _ => [0.7, 3.7, 0.0],
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_parameters_give_the_draws_of_a_lone_replication_or_nan(
        law in select(Law::ALL),
        parameters in prop::collection::vec(parameter(), 9 * MAX_PARAMETERS),
        len in prop_oneof![20 => 1..20usize, 1 => 1020..1030usize],
    ) {
        checks::draws_are_those_of_a_lone_replication(law, &parameters, len);
    }

    #[test]
    fn valid_parameters_give_no_nan(
        law in select(Law::ALL),
        parameters in prop::collection::vec(parameter(), MAX_PARAMETERS),
    ) {
        let counts = match law {
            Law::Integers => 2,
            Law::Binomial => 1,
            Law::Hypergeometric => 3,
            _ => 0,
        };
        let finite = |(slot, &value): (usize, &f64)| {
            let value = if value.abs() < 1e300 && !value.is_subnormal() { value } else { 1.0 };
            [if slot < counts { value.floor() } else { value }]
        };
        let values: Vec<_> = parameters[..law.parameters()].iter().enumerate().map(finite).collect();
        let values: Vec<_> = values.iter().map(|value| &value[..]).collect();
        let mut out = [0.0; 200];
        if draw_one(Isa::supported()[0], law, Key([4, 5, 6]), 0, &values, &mut out).is_ok() {
            prop_assert!(!out.iter().any(|value| value.is_nan()), "{law:?}{values:?}");
        }
    }

    #[test]
    fn a_longer_draw_starts_with_the_shorter(law in select(Law::ALL), len in 0..2100usize) {
        let values = usual_parameters(law);
        let values: Vec<_> = values[..law.parameters()].chunks(1).collect();
        let [short, long] = [len, 2100].map(|len| {
            let mut out = vec![0.0; len];
            draw_one(Isa::supported()[0], law, Key([7, 8, 9]), 3, &values, &mut out).unwrap();
            out
        });
        prop_assert!(short == long[..len]);
    }
}

#[test]
fn the_wrong_number_of_parameters_is_an_error() {
    let attempt = |parameters: &[&[f64]]| {
        draw_one(Isa::supported()[0], Law::Normal, Key([0; 3]), 0, parameters, &mut [0.0; 3])
    };
    assert!(attempt(&[&[0.0], &[1.0, 2.0, 3.0]]).is_ok());
    for parameters in [&[&[0.0][..]][..], &[&[0.0], &[]], &[&[0.0], &[1.0, 2.0]]] {
        assert!(attempt(parameters).is_err());
    }
}

/// Constant parameters let one job serve every group.
#[test]
fn constant_parameters_give_the_draws_of_a_lone_replication() {
    let usual = Law::ALL.iter().map(|&law| (law, usual_parameters(law)));
    let wide = [1e6, 1e12].map(|high| (Law::Integers, [-5.0, high, 0.0]));
    for (law, values) in usual.chain(wide) {
        let values = &values[..law.parameters()];
        for len in [1, 2, 17, 100, 1500] {
            let given = Node {
                op: Op::Const([values, &[0.0]].concat().into()),
                dims: [values.len() + 1, 1, 1, 1],
                args: vec![],
            };
            let args = (0..values.len()).map(|slot| strided(0, slot, [0; 4])).collect();
            let nodes = [given, draw(law, 0, [len, 1, 1, 1], args)];
            let plan = Plan::new(graph(&nodes, &outputs(&nodes, [1])).unwrap()).unwrap();
            let isa = Isa::supported()[0];
            let found = records(isa, &plan, Inputs { first: 3, ..Inputs::default() }, 70).unwrap();
            for (replication, found) in (3..).zip(found) {
                let (mut alone, own) = (vec![0.0; len], values.chunks(1).collect::<Vec<_>>());
                draw_one(isa, law, Key([1, 2, 3]).draw(0), replication, &own, &mut alone).unwrap();
                assert!(found == alone, "{law:?}{values:?} of length {len}");
            }
        }
    }
}
