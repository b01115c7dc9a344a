//! Tallies, and the threaded run that fills them.

use crate::gateway::{interruptible, isa, translate};
use crate::plan::Plan;
use estimand_core::math::student::CriticalValues;
use estimand_core::measures::{
    self, BLOCK, Cell, Estimator, Failure, Kept, Moments, Part, Record, RowSums, Stretch, Sums,
};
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
/// (first block, height, sums).
type RawTree<'py> = (u64, u32, RawSums<'py>);
/// (first replication, count, columns). A column is an array, or one number for all.
type RawStretch<'py> = (u64, usize, Vec<Bound<'py, PyAny>>);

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

fn export<'py>(py: Python<'py>, sums: &Sums) -> RawSums<'py> {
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

fn import(record: &Record, (first, height, raw): RawTree<'_>) -> PyResult<(u64, u32, Sums)> {
    fn split<T, const N: usize>(flat: &Numbers<'_>, of: fn([f64; N]) -> T) -> PyResult<Vec<T>> {
        Ok(flat.to_vec()?.as_chunks().0.iter().copied().map(of).collect())
    }
    let (replications, rows, cells, pairs, failures) = raw;
    let mut sums = Sums {
        replications,
        rows: split(&rows, RowSums::from_array)?,
        cells: split(&cells, Moments::from_array)?,
        pairs: split(&pairs, Moments::from_array)?,
        ..Sums::default()
    };
    for (estimator, code, count, replication) in failures {
        sums.add_failure((estimator, code), Failure { count, replication });
    }
    if !sums.fits(record) || (BLOCK as u64).checked_shl(height) != Some(replications) {
        return Err(PyValueError::new_err("the sums do not fit the tally's record"));
    }
    Ok((first, height, sums))
}

fn export_columns(py: Python<'_>, columns: Vec<Kept>) -> PyResult<Vec<Bound<'_, PyAny>>> {
    let convert = |column| match column {
        Kept::Constant(value) => value.into_bound_py_any(py),
        Kept::Values(values) => Ok(values.into_pyarray(py).into_any()),
    };
    columns.into_iter().map(convert).collect()
}

fn export_stretches(py: Python<'_>, stretches: Vec<Stretch>) -> PyResult<Vec<RawStretch<'_>>> {
    let convert = |Stretch { first, len, columns }| Ok((first, len, export_columns(py, columns)?));
    stretches.into_iter().map(convert).collect()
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

    fn add_columns(&self, py: Python<'_>, stretch: RawStretch<'_>) -> PyResult<()> {
        let (first, len, columns) = stretch;
        let convert = |column: &Bound<'_, PyAny>| match column.cast::<PyArray1<f64>>() {
            Ok(values) => Ok(Kept::Values(values.readonly().as_array().to_vec())),
            Err(_) => column.extract().map(Kept::Constant),
        };
        let columns = columns.iter().map(convert).collect::<PyResult<_>>()?;
        let (isa, stretch) = (isa()?, Stretch { first, len, columns });
        interruptible(py, false, |_| self.0.add_stretch(isa, &stretch))
    }

    fn add_trees(&self, trees: Vec<RawTree<'_>>, errors: Vec<Numbers<'_>>) -> PyResult<()> {
        let mut part = Part::default();
        for tree in trees {
            let (first, height, sums) = import(&self.0.record, tree)?;
            part.forest.insert(first, height, sums).map_err(translate)?;
        }
        for errors in errors {
            let errors = errors.readonly();
            part.errors.push(errors.as_array().iter().copied().filter(|e| !e.is_nan()).collect());
        }
        self.0.absorb(part).map_err(translate)
    }

    fn done(&self) -> Vec<(u64, u64)> {
        self.0.done().into_iter().map(|range| (range.start, range.end)).collect()
    }

    fn trees<'py>(&self, py: Python<'py>) -> Vec<RawTree<'py>> {
        let forest = self.0.whole().blocks.forest.clone();
        forest.trees().map(|(first, height, sums)| (first, height, export(py, sums))).collect()
    }

    fn errors<'py>(&self, py: Python<'py>, skipped: Vec<usize>) -> Vec<Numbers<'py>> {
        let later = |(errors, skipped): (&Vec<f64>, usize)| {
            errors.get(skipped..).unwrap_or_default().to_vec()
        };
        let skipped = skipped.into_iter().chain(std::iter::repeat(0));
        let lists: Vec<_> = self.0.whole().blocks.errors.iter().zip(skipped).map(later).collect();
        lists.into_iter().map(|errors| errors.into_pyarray(py)).collect()
    }

    fn waiting<'py>(&self, py: Python<'py>) -> PyResult<Vec<RawStretch<'py>>> {
        export_stretches(py, self.0.waiting())
    }

    fn take_kept_blocks<'py>(&self, py: Python<'py>) -> PyResult<Vec<RawStretch<'py>>> {
        export_stretches(py, self.0.take_kept_blocks())
    }

    fn order_statistics<'py>(&self, py: Python<'py>) -> Numbers<'py> {
        let rows = 0..self.0.record.rows();
        py.detach(|| {
            rows.flat_map(|row| self.0.order_statistics(row).to_array()).collect::<Vec<_>>()
        })
        .into_pyarray(py)
    }

    fn sums<'py>(&self, py: Python<'py>) -> RawSums<'py> {
        export(py, &self.0.sums())
    }

    #[expect(clippy::type_complexity, reason = "it mirrors the tuple that Python receives")]
    fn take_kept<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Vec<(u64, usize)>, Vec<Bound<'py, PyAny>>)> {
        let (runs, columns) = self.0.take_kept();
        Ok((runs, export_columns(py, columns)?))
    }
}

#[pyfunction]
pub fn order_statistics(
    py: Python<'_>,
    tallies: Vec<Py<Tally>>,
    workers: usize,
) -> PyResult<Vec<Numbers<'_>>> {
    let tallies: Vec<_> = tallies.iter().map(|tally| &tally.get().0).collect();
    let found = interruptible(py, false, |_| measures::order_statistics(&tallies, workers))?;
    let flat = |rows: Vec<measures::OrderStatistics>| {
        PyArray1::from_iter(py, rows.into_iter().flat_map(|row| row.to_array()))
    };
    Ok(found.into_iter().map(flat).collect())
}

struct Callbacks {
    progress: Py<PyAny>,
    replay: Py<PyAny>,
    error: Option<PyErr>,
    pause: bool,
}

impl Callbacks {
    fn attached(&mut self, call: impl FnOnce(Python<'_>, &mut Self) -> PyResult<()>) -> bool {
        self.error = Python::attach(|py| py.check_signals().and_then(|()| call(py, self))).err();
        self.error.is_none()
    }
}

impl Host for Callbacks {
    fn poll(&mut self, done: u64) -> bool {
        self.attached(|py, host| {
            host.pause = host.progress.call1(py, (done,))?.is_truthy(py)?;
            Ok(())
        })
    }

    fn wants_pause(&self) -> bool {
        self.pause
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
    let mut host = Callbacks { progress, replay, error: None, pause: false };
    interruptible(py, false, |_| estimand_core::run::run(isa, &jobs, workers, &mut host))?;
    host.error.map_or(Ok(()), Err)
}
