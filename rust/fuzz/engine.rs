//! Graphs and sampler parameters, steered by coverage. `scripts/fuzz` runs it.

#![no_main]

#[path = "../core/tests/engine/build.rs"]
mod build;
#[path = "../core/tests/engine/checks.rs"]
mod checks;

use estimand_core::random::{Law, MAX_PARAMETERS};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [kind, choice, rest @ ..] = bytes else { return };
    let tape: Vec<_> = rest.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
    match kind % 3 {
        0 => checks::senseless_graph(&tape),
        1 => checks::instruction_sets_agree(&tape),
        _ => {
            let numbers = rest.as_chunks().0.iter().copied().map(f64::from_le_bytes);
            let parameters: Vec<_> =
                numbers.chain([1.0; 9 * MAX_PARAMETERS]).take(9 * MAX_PARAMETERS).collect();
            let law = Law::ALL[usize::from(*choice) % Law::ALL.len()];
            checks::draws_are_those_of_a_lone_replication(
                law,
                &parameters,
                1 + usize::from(kind / 3),
            );
        }
    }
});
