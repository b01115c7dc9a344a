//! Draws for functions that run as Python, from the same streams and samplers as the engine's.

use crate::gateway::{isa, named, translate};
use estimand_core::random::{Key, Law, MAX_PARAMETERS, draw_one};
use estimand_core::simd::Isa;
use numpy::npyffi::NPY_ARRAY_OWNDATA;
use numpy::{
    IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadwriteArrayDyn, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyTuple};

/// A longer draw gains nothing from [`Streams::quick`].
const LONGEST_QUICK: usize = 1 << 16;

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

fn is_number(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>()
}

/// Whether nothing else can change it: a number, or a plain array, tuple or dict of such things
/// that no other reference reaches. `holders` references are known of.
fn is_private(value: &Bound<'_, PyAny>, holders: isize) -> bool {
    // SAFETY: `value` keeps the object alive.
    if unsafe { pyo3::ffi::Py_REFCNT(value.as_ptr()) } != holders || is_number(value) {
        return is_number(value);
    }
    if let Ok(array) = value.cast_exact::<PyUntypedArray>() {
        // SAFETY: it is an array, and this is NumPy's public struct for one.
        return unsafe { (*array.as_array_ptr()).fields.flags } & NPY_ARRAY_OWNDATA != 0;
    }
    // An item is held by its container and by the iterator's reference to it.
    let flat = |item: Bound<'_, PyAny>| {
        !item.is_instance_of::<PyDict>()
            && !item.is_instance_of::<PyTuple>()
            && is_private(&item, 2)
    };
    match (value.cast_exact::<PyDict>(), value.cast_exact::<PyTuple>()) {
        (Ok(dict), _) => dict.iter().map(|(_, item)| item).all(flat),
        (_, Ok(tuple)) => tuple.iter().all(flat),
        _ => false,
    }
}

/// Calls `work` with each parameter, a number or a flat array, as a slice.
fn with_slices<T>(
    parameters: &Bound<'_, PyTuple>,
    work: impl FnOnce(&[&[f64]]) -> estimand_core::Result<T>,
) -> PyResult<T> {
    let mut held = Vec::with_capacity(parameters.len());
    for value in parameters {
        held.push(if is_number(&value) {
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
        law: Law,
        parameters: &[&[f64]],
        out: &mut [f64],
    ) -> estimand_core::Result<()> {
        let key = self.key.draw(self.ordinal);
        self.ordinal = self.ordinal.wrapping_add(1);
        draw_one(self.isa, law, key, self.replication, parameters, out)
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

    /// For each replication and tuple of arguments: starts the streams, calls `prepare` with the
    /// replication, and calls the function. A loop in Python would cost as much as a small model.
    ///
    /// An exception goes through `raised`. A result goes through `copy` unless it is private, since
    /// the function may fill the same array again.
    fn call_each<'py>(
        streams: &Bound<'py, Self>,
        function: &Bound<'py, PyAny>,
        replications: &Bound<'py, PyAny>,
        arguments: &Bound<'py, PyAny>,
        prepare: Option<&Bound<'py, PyAny>>,
        copy: &Bound<'py, PyAny>,
        raised: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let py = streams.py();
        let mut results = Vec::new();
        for (replication, arguments) in replications.try_iter()?.zip(arguments.try_iter()?) {
            let replication = replication?.extract()?;
            streams.try_borrow_mut()?.start(replication);
            prepare.map(|prepare| prepare.call1((replication,))).transpose()?;
            results.push(match function.call1(arguments?.cast_into::<PyTuple>()?) {
                Ok(result) if is_private(&result, 1) => result,
                Ok(result) => copy.call1((result,))?,
                Err(error) if error.is_instance_of::<PyException>(py) => {
                    raised.call1((error.into_value(py),))?
                }
                Err(error) => return Err(error),
            });
        }
        Ok(results)
    }

    fn number(&mut self, law: &str, parameters: &Bound<'_, PyTuple>) -> PyResult<f64> {
        let (law, mut out) = (named(law)?, [0.0]);
        with_slices(parameters, |parameters| self.draw(law, parameters, &mut out)).map(|()| out[0])
    }

    /// The usual draw, in one call: the parameters are numbers, and the size is `None` or a small
    /// integer. Gives `None`, and draws nothing, for any other.
    fn quick<'py>(
        &mut self,
        law: &str,
        size: &Bound<'py, PyAny>,
        parameters: &Bound<'py, PyTuple>,
        whole: bool,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, law): (_, Law) = (size.py(), named(law)?);
        let mut numbers = [0.0; MAX_PARAMETERS];
        for (number, value) in numbers.iter_mut().zip(parameters.iter_borrowed()) {
            if !is_number(&value) {
                return Ok(None);
            }
            *number = value.extract()?;
        }
        let slices = numbers.each_ref().map(std::slice::from_ref);
        let slices = &slices[..parameters.len().min(MAX_PARAMETERS)];
        if size.is_none() {
            let mut out = [0.0];
            self.draw(law, slices, &mut out).map_err(translate)?;
            let [number] = out;
            return match whole {
                true => (number as i64).into_bound_py_any(py).map(Some),
                false => number.into_bound_py_any(py).map(Some),
            };
        }
        let length = size.is_exact_instance_of::<PyInt>().then(|| size.extract().ok()).flatten();
        let Some(length @ 1..=LONGEST_QUICK) = length else { return Ok(None) };
        if whole {
            let mut out = vec![0.0; length];
            self.draw(law, slices, &mut out).map_err(translate)?;
            let counts: Vec<_> = out.into_iter().map(|number| number as i64).collect();
            return Ok(Some(PyArray1::from_slice(py, &counts).into_any()));
        }
        let array = PyArray1::zeros(py, length, false);
        // SAFETY: nothing else refers to the new array.
        self.draw(law, slices, unsafe { array.as_slice_mut() }?).map_err(translate)?;
        Ok(Some(array.into_any()))
    }

    fn fill(
        &mut self,
        law: &str,
        parameters: &Bound<'_, PyTuple>,
        mut out: PyReadwriteArrayDyn<f64>,
    ) -> PyResult<()> {
        let (law, out) = (named(law)?, out.as_slice_mut()?);
        with_slices(parameters, |parameters| self.draw(law, parameters, out))
    }
}

#[pyfunction]
pub fn check_parameters(law: &str, parameters: &Bound<'_, PyTuple>) -> PyResult<()> {
    let law: Law = named(law)?;
    with_slices(parameters, |parameters| law.check(parameters))
}

/// For each run of `len` picks, the order in which each place swaps with the one that it picks.
#[pyfunction]
pub fn shuffled<'py>(
    py: Python<'py>,
    picks: PyReadonlyArray1<i64>,
    len: usize,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let mut orders = Vec::with_capacity(picks.len());
    for picks in picks.as_slice()?.chunks(len.max(1)) {
        let start = orders.len();
        orders.extend(0..picks.len() as i64);
        for (place, &pick) in picks.iter().enumerate() {
            orders[start..].swap(place, (pick as usize).min(picks.len() - 1));
        }
    }
    Ok(orders.into_pyarray(py))
}
