//! `estimand._core`: the private extension module. `python/estimand/_core.pyi` describes it.

mod gateway;
mod plan;
mod random;
mod tally;
mod ufunc;

#[pyo3::pymodule]
mod _core {
    use estimand_core::{measures, random, simd::Isa};
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::tally::{Level, Tally, order_statistics, run};
    #[pymodule_export]
    use crate::{
        gateway::TooLargeError, plan::Plan, random::Streams, random::check_parameters,
        random::shuffled,
    };

    #[pymodule_export]
    const BLOCK: usize = measures::BLOCK;
    #[pymodule_export]
    const HEAD: u64 = measures::HEAD;
    #[pymodule_export]
    const FAULTS: [&str; 5] = measures::FAULTS;
    #[pymodule_export]
    const OMITTED: f64 = measures::OMITTED;
    #[pymodule_export]
    const REPLAY: f64 = measures::REPLAY;
    #[pymodule_export]
    const STREAM_VERSION: u32 = random::STREAM_VERSION;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The supported instruction sets, widest first.
    #[pyfunction]
    fn instruction_sets() -> Vec<&'static str> {
        Isa::supported().into_iter().map(Isa::name).collect()
    }

    /// Takes account of the affinity mask and any CPU quota.
    #[pyfunction]
    fn usable_cores() -> usize {
        std::thread::available_parallelism().map_or(1, usize::from)
    }

    #[pyfunction]
    fn instruction_set() -> PyResult<&'static str> {
        crate::gateway::isa().map(Isa::name)
    }
}
