//! Seeded property tests of the core, as one binary so that it is linked once.

mod build;
mod checks;
mod graphs;
mod measures;
mod naive;
mod samplers;

use checks::{AWKWARD, bits};
use proptest::test_runner::{Config, RngSeed};

/// The same cases in every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
