//! Reads the tracer's list of nodes, and runs the plan made from it.

use crate::gateway::{interruptible, isa, named, translate};
use crate::ufunc::Ufunc;
use estimand_core::graph::{Dims, Graph, Layout, Node, Op, Output, RANK, View};
use estimand_core::kernels::Inputs;
use estimand_core::random::Key;
use estimand_core::{compile, run};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::sync::Arc;

type RawView = (usize, isize, [isize; RANK]);
type RawNode<'py> = (String, Bound<'py, PyAny>, Dims, Vec<RawView>);

/// Work that takes a few tens of milliseconds, in elements for each lane.
const LONG: usize = 1 << 26;

fn view((node, offset, strides): RawView) -> View {
    View { node, layout: Layout { offset, strides } }
}

fn operation(name: &str, detail: &Bound<'_, PyAny>, dims: Dims) -> PyResult<Op> {
    Ok(match name {
        "Const" => Op::Const(detail.extract::<PyReadonlyArray1<f64>>()?.as_slice()?.into()),
        "Input" => Op::Input { start: detail.extract()? },
        "Map" => Op::Map(named(detail.extract()?)?),
        "Foreign" => Op::Foreign(Arc::new(Ufunc::new(detail)?)),
        "Draw" => {
            let (law, key, ordinal): (String, [u64; 3], u64) = detail.extract()?;
            let key = Key(key).draw(ordinal);
            match &*law {
                "Shuffle" => Op::Shuffle { key, settled: dims[1] },
                law => Op::Draw { law: named(law)?, key },
            }
        }
        "Reduce" => Op::Reduce(named(detail.extract()?)?),
        "Scan" => Op::Scan(named(detail.extract()?)?),
        "Contract" => Op::Contract { symmetric: detail.extract()? },
        "Assemble" => {
            let pieces: Vec<(Dims, isize, [isize; RANK])> = detail.extract()?;
            Op::Assemble(
                pieces
                    .into_iter()
                    .map(|(dims, offset, strides)| (dims, Layout { offset, strides }))
                    .collect(),
            )
        }
        "Gather" => Op::Gather { from: detail.extract()? },
        "Scatter" => detail.extract().map(|(to, add)| Op::Scatter { to, add })?,
        "Sort" => Op::Sort,
        "ArgSort" => Op::ArgSort,
        "Solve" => Op::Solve,
        "Eigenvalues" => Op::Eigenvalues,
        "Branch" => Op::Branch,
        "State" => Op::State,
        "Iterate" => detail.extract().map(|(state, limit)| Op::Iterate { state, limit })?,
        _ => return Err(PyValueError::new_err(format!("there is no operation {name:?}"))),
    })
}

#[pyclass(frozen, module = "estimand._core")]
pub struct Plan(pub compile::Plan);

#[pymethods]
impl Plan {
    #[new]
    fn new(
        py: Python<'_>,
        nodes: Vec<RawNode<'_>>,
        outputs: Vec<(usize, usize, RawView)>,
    ) -> PyResult<Self> {
        let mut graph = Graph::default();
        for (name, detail, dims, args) in nodes {
            let node = Node {
                op: operation(&name, &detail, dims)?,
                dims,
                args: args.into_iter().map(view).collect(),
            };
            graph.push(node).map_err(translate)?;
        }
        for (column, len, raw) in outputs {
            graph.output(Output { column, len, view: view(raw) }).map_err(translate)?;
        }
        interruptible(py, false, |_| compile::Plan::new(graph).map(Self))
    }

    #[getter]
    fn work(&self) -> usize {
        self.0.work
    }

    #[getter]
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    #[pyo3(signature = (first, records, inputs=None))]
    fn evaluate(
        &self,
        py: Python<'_>,
        first: u64,
        mut records: PyReadwriteArray2<f64>,
        inputs: Option<PyReadonlyArray2<f64>>,
    ) -> PyResult<()> {
        if !records.is_c_contiguous()
            || inputs.as_ref().is_some_and(|inputs| !inputs.is_c_contiguous())
        {
            return Err(PyValueError::new_err("records and inputs must be C-contiguous"));
        }
        let (isa, count, width) = (isa()?, records.shape()[0], records.shape()[1]);
        let inputs = match &inputs {
            Some(inputs) => Inputs { values: inputs.as_slice()?, width: inputs.shape()[1], first },
            None => Inputs { first, ..Inputs::default() },
        };
        let records = records.as_slice_mut()?;
        let long = count.max(self.0.width()).saturating_mul(self.0.work) > LONG;
        interruptible(py, long, |cancelled| {
            run::evaluate(isa, &self.0, inputs, cancelled, records, width)
        })
    }
}
