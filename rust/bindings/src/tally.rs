//! Tallies, and the threaded run that fills them.

use crate::gateway::{interruptible, isa, translate};
use crate::plan::Plan;
use estimand_core::math::student::CriticalValues;
use estimand_core::measures::{self, Cell, Estimator, Kept, Moments, Record, RowSums};
use estimand_core::run::{Host, Job};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::sync::Arc;

type Numbers<'py> = Bound<'py, PyArray1<f64>>;
type RawCell = (usize, usize, Option<usize>, Option<usize>);
type RawFailure = (usize, u64, f64, u64);
type RawSums<'py> = (u64, Numbers<'py>, Numbers<'py>, Numbers<'py>, Vec<RawFailure>);

/// The critical values of one confidence level.
#[pyclass(frozen, module = "estimand._core")]
pub struct Level(Arc<CriticalValues>);

#[pymethods]
impl Level {
    #[new]
    fn new(alpha: f64) -> PyResult<Self> {
        if !(1e-12..1.0).contains(&alpha) {
            return Err(PyValueError::new_err(format!(
                "level must be between 0 and 1, but is {}",
                1.0 - alpha
            )));
        }
        Ok(Self(Arc::new(CriticalValues::new(alpha))))
    }
}

#[pyclass(frozen, module = "estimand._core")]
pub struct Tally(measures::Tally);

fn export<'py>(py: Python<'py>, sums: &measures::Sums) -> RawSums<'py> {
    let flat = |moments: &[Moments]| {
        PyArray1::from_iter(py, moments.iter().flat_map(|moments| moments.to_array()))
    };
    let rows = PyArray1::from_iter(py, sums.rows.iter().copied().flat_map(RowSums::to_vec));
    let failures = sums
        .failures
        .iter()
        .map(|(&(estimator, code), failure)| (estimator, code, failure.count, failure.replication));
    (sums.replications, rows, flat(&sums.cells), flat(&sums.pairs), failures.collect())
}

#[pymethods]
impl Tally {
    #[new]
    fn new(
        width: usize,
        estimators: Vec<(usize, Vec<RawCell>)>,
        pairs: Vec<(usize, usize)>,
        weight: Option<usize>,
        level: &Level,
        keep: u64,
    ) -> PyResult<Self> {
        let cell = |(first, size, truth, loss)| Cell { first, size, truth, loss };
        let estimator = |(status, cells): (_, Vec<_>)| Estimator {
            status,
            cells: cells.into_iter().map(cell).collect(),
        };
        let estimators = estimators.into_iter().map(estimator).collect();
        let record = Record { width, estimators, pairs, weight, critical: level.0.clone() };
        measures::Tally::new(record, keep).map(Self).map_err(translate)
    }

    fn add(&self, py: Python<'_>, first: u64, records: PyReadonlyArray1<f64>) -> PyResult<()> {
        let (isa, records) = (isa()?, records.as_slice()?);
        interruptible(py, false, |_| self.0.add_records(isa, first, records))
    }

    fn sums<'py>(&self, py: Python<'py>) -> RawSums<'py> {
        export(py, &self.0.sums())
    }

    fn order_statistics<'py>(&self, py: Python<'py>) -> Numbers<'py> {
        let rows = 0..self.0.record.rows();
        py.detach(|| {
            rows.flat_map(|row| self.0.order_statistics(row).to_array()).collect::<Vec<_>>()
        })
        .into_pyarray(py)
    }

    #[expect(clippy::type_complexity, reason = "it mirrors the tuple that Python receives")]
    fn take_kept<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Vec<(u64, usize)>, Vec<Bound<'py, PyAny>>)> {
        let (runs, columns) = self.0.take_kept();
        let convert = |column| match column {
            Kept::Constant(value) => value.into_bound_py_any(py),
            Kept::Values(values) => Ok(values.into_pyarray(py).into_any()),
        };
        Ok((runs, columns.into_iter().map(convert).collect::<PyResult<_>>()?))
    }
}

struct Callbacks {
    progress: Py<PyAny>,
    replay: Py<PyAny>,
    error: Option<PyErr>,
}

impl Callbacks {
    fn attached(&mut self, call: impl FnOnce(Python<'_>, &Self) -> PyResult<()>) -> bool {
        self.error = Python::attach(|py| py.check_signals().and_then(|()| call(py, self))).err();
        self.error.is_none()
    }
}

impl Host for Callbacks {
    fn poll(&mut self, done: u64) -> bool {
        self.attached(|py, host| host.progress.call1(py, (done,)).map(drop))
    }

    fn replay(&mut self, job: usize, replications: &[u64], records: &mut [f64]) -> bool {
        self.attached(|py, host| {
            let array = records.to_pyarray(py);
            host.replay.call1(py, (job, replications, &array))?;
            records.iter_mut().zip(array.to_vec()?).for_each(|(old, new)| *old = new);
            Ok(())
        })
    }
}

#[pyfunction]
pub fn run(
    py: Python<'_>,
    jobs: Vec<(Py<Plan>, Py<Tally>, u64, u64)>,
    workers: usize,
    progress: Py<PyAny>,
    replay: Py<PyAny>,
) -> PyResult<()> {
    let isa = isa()?;
    let jobs = jobs.iter().map(|(plan, tally, start, end)| Job {
        plan: &plan.get().0,
        tally: &tally.get().0,
        replications: *start..*end,
    });
    let jobs: Vec<_> = jobs.collect();
    let mut host = Callbacks { progress, replay, error: None };
    interruptible(py, false, |_| estimand_core::run::run(isa, &jobs, workers, &mut host))?;
    host.error.map_or(Ok(()), Err)
}
