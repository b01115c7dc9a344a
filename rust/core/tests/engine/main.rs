//! Seeded property tests of the core, as one binary so that it is linked once.

mod build;
mod graphs;
mod measures;
mod naive;
mod samplers;

use proptest::test_runner::{Config, RngSeed};

/// The same cases in every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// For comparing results exactly. IEEE 754 leaves a NaN's sign and payload open.
fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| if value.is_nan() { u64::MAX } else { value.to_bits() }).collect()
}

/// Numbers at which arithmetic changes its behaviour.
const AWKWARD: [f64; 20] = [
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
