//! The engine of `estimand`: it runs a graph of array operations for many replications at once,
//! one in each SIMD lane, and tallies the results.
//!
//! [`graph::Graph`] → [`compile::Plan`] → [`run::Machine`] → [`measures::Tally`]

pub mod compile;
pub mod graph;
pub mod kernels;
pub mod math;
pub mod measures;
pub mod memory;
pub mod random;
pub mod run;
pub mod simd;

/// Why the core refused a request.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// An argument makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// The job is well formed but past a stated limit.
    #[error("{0}")]
    TooLarge(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] from the calling function unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
