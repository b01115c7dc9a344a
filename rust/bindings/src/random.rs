//! Draws for functions that run as Python, from the same streams and samplers as the engine's.

use crate::gateway::{isa, named, translate};
use estimand_core::random::{Key, Law, draw_one};
use estimand_core::simd::Isa;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadwriteArrayDyn};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyTuple};

/// One function's streams, and its place in them.
#[pyclass(module = "estimand._core")]
pub struct Streams {
    isa: Isa,
    key: Key,
    #[pyo3(get)]
    replication: u64,
    /// How many draws the function has made in this replication.
    #[pyo3(get, set)]
    ordinal: u64,
}

enum Parameter<'py> {
    Number([f64; 1]),
    Array(PyReadonlyArray1<'py, f64>),
}

/// Calls `work` with each parameter, a number or a flat array, as a slice.
fn with_slices<T>(
    parameters: &Bound<'_, PyTuple>,
    work: impl FnOnce(&[&[f64]]) -> estimand_core::Result<T>,
) -> PyResult<T> {
    let mut held = Vec::with_capacity(parameters.len());
    for value in parameters {
        let number = value.is_instance_of::<PyFloat>() || value.is_instance_of::<PyInt>();
        held.push(if number {
            Parameter::Number([value.extract()?])
        } else {
            Parameter::Array(value.extract()?)
        });
    }
    let slices = held.iter().map(|parameter| match parameter {
        Parameter::Number(number) => Ok(&number[..]),
        Parameter::Array(array) => array.as_slice(),
    });
    work(&slices.collect::<Result<Vec<_>, _>>()?).map_err(translate)
}

impl Streams {
    fn draw(
        &mut self,
        law: &str,
        parameters: &Bound<'_, PyTuple>,
        out: &mut [f64],
    ) -> PyResult<()> {
        let (law, key) = (named(law)?, self.key.draw(self.ordinal));
        self.ordinal = self.ordinal.wrapping_add(1);
        with_slices(parameters, |parameters| {
            draw_one(self.isa, law, key, self.replication, parameters, out)
        })
    }
}

#[pymethods]
impl Streams {
    #[new]
    fn new(key: [u64; 3]) -> PyResult<Self> {
        Ok(Self { isa: isa()?, key: Key(key), replication: 0, ordinal: 0 })
    }

    fn start(&mut self, replication: u64) {
        (self.replication, self.ordinal) = (replication, 0);
    }

    fn number(&mut self, law: &str, parameters: &Bound<'_, PyTuple>) -> PyResult<f64> {
        let mut out = [0.0];
        self.draw(law, parameters, &mut out).map(|()| out[0])
    }

    fn fill(
        &mut self,
        law: &str,
        parameters: &Bound<'_, PyTuple>,
        mut out: PyReadwriteArrayDyn<f64>,
    ) -> PyResult<()> {
        self.draw(law, parameters, out.as_slice_mut()?)
    }
}

#[pyfunction]
pub fn check_parameters(law: &str, parameters: &Bound<'_, PyTuple>) -> PyResult<()> {
    let law: Law = named(law)?;
    with_slices(parameters, |parameters| law.check(parameters))
}

#[pyfunction]
pub fn shuffled<'py>(
    py: Python<'py>,
    picks: PyReadonlyArray1<i64>,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let picks = picks.as_slice()?;
    let order = vec![std::cell::Cell::new(0); picks.len()];
    for (position, &pick) in picks.iter().enumerate() {
        estimand_core::random::shuffle_step(
            &order[position],
            &order[(pick as usize).min(position)],
            position as i64,
        );
    }
    Ok(order.into_iter().map(|value| value.get()).collect::<Vec<_>>().into_pyarray(py))
}
