use crate::build::{draw, graph, outputs, records, strided};
use crate::{AWKWARD, bits, seeded};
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

/// What the engine draws where each replication has parameters of its own.
fn natively(isa: Isa, law: Law, parameters: &[f64], len: usize) -> Vec<Vec<f64>> {
    let supplied = Node { op: Op::Input { start: 0 }, dims: [3, 1, 1, 1], args: vec![] };
    let args = (0..law.parameters()).map(|slot| strided(0, slot, [0; 4])).collect();
    let nodes = [supplied, draw(law, 0, [len, 1, 1, 1], args)];
    let plan = Plan::new(graph(&nodes, &outputs(&nodes, [1])).unwrap()).unwrap();
    let inputs = Inputs { values: parameters, width: MAX_PARAMETERS, first: 0 };
    records(isa, &plan, inputs, parameters.len() / MAX_PARAMETERS).unwrap()
}

proptest! {
    #![proptest_config(seeded(1000))]

    /// Alone, a replication has no neighbours with other parameters, valid or not.
    #[test]
    fn any_parameters_give_the_draws_of_a_lone_replication_or_nan(
        law in select(Law::ALL),
        parameters in prop::collection::vec(parameter(), 9 * MAX_PARAMETERS),
        len in prop_oneof![20 => 1..20usize, 1 => 1020..1030usize],
    ) {
        let key = Key([1, 2, 3]).draw(0);
        let widest = natively(Isa::supported()[0], law, &parameters, len);
        for isa in Isa::supported() {
            prop_assert_eq!(bits(&natively(isa, law, &parameters, len).concat()), bits(&widest.concat()));
            for (lane, own) in parameters.chunks(MAX_PARAMETERS).enumerate() {
                let own: Vec<_> = own[..law.parameters()].chunks(1).collect();
                let mut alone = vec![0.0; len];
                if draw_one(isa, law, key, lane as u64, &own, &mut alone).is_err() {
                    alone.fill(f64::NAN);
                }
                prop_assert_eq!(bits(&widest[lane]), bits(&alone), "{:?}{:?}", law, own);
            }
        }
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
        let values = match law {
            Law::Hypergeometric => [50.0, 70.0, 30.0],
            Law::Binomial => [200.0, 0.4, 0.0],
            _ => [0.7, 3.7, 0.0],
        };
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
