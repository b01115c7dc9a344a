//! The way into the core: it releases the GIL, watches for Ctrl-C and translates errors.

use estimand_core::Error;
use estimand_core::simd::Isa;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use serde::de::{DeserializeOwned, value};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

pyo3::create_exception!(estimand, TooLargeError, PyMemoryError, "A job is past a stated limit.");

pub fn translate(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::TooLarge(message) => TooLargeError::new_err(message),
    }
}

pub fn isa() -> PyResult<Isa> {
    Isa::chosen().map_err(translate)
}

/// The variant of a core enum with this name.
pub fn named<T: DeserializeOwned>(name: &str) -> PyResult<T> {
    T::deserialize(value::StrDeserializer::<value::Error>::new(name))
        .map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Runs `work` without the GIL. If it is `long`, Ctrl-C sets its flag and is raised once it returns.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    long: bool,
    work: impl FnOnce(&AtomicBool) -> estimand_core::Result<T> + Send,
) -> PyResult<T> {
    let cancelled = &AtomicBool::new(false);
    if !long {
        let result = py.detach(|| work(cancelled));
        // Some of SciPy's loops leave an exception set on overflow, even for a lane that is idle.
        drop(PyErr::take(py));
        return result.map_err(translate);
    }
    py.detach(|| {
        std::thread::scope(|scope| {
            let (sender, finished) = mpsc::channel();
            std::thread::Builder::new()
                .spawn_scoped(scope, move || sender.send(work(cancelled)).is_ok())?;
            loop {
                match finished.recv_timeout(Duration::from_millis(50)) {
                    Ok(result) => return result.map_err(translate),
                    Err(mpsc::RecvTimeoutError::Disconnected) => {
                        return Err(PyValueError::new_err("a worker thread crashed"));
                    }
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        Python::attach(|py| py.check_signals())
                            .inspect_err(|_| cancelled.store(true, Ordering::Relaxed))?;
                    }
                }
            }
        })
    })
}
