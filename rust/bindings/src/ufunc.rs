//! Calls the compiled loop of a NumPy ufunc, which is how SciPy's special functions run natively.

use estimand_core::kernels::{Foreign, MAX_ARGUMENTS};
use numpy::npyffi::{NPY_TYPES, PyUFuncObject, npy_intp};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::ffi::{c_char, c_void};

type Loop = unsafe extern "C" fn(*mut *mut c_char, *mut npy_intp, *mut npy_intp, *mut c_void);

pub struct Ufunc {
    /// Keeps the loop and its data alive.
    _owner: Py<PyAny>,
    inner: Loop,
    data: usize,
    arguments: usize,
}

impl Ufunc {
    /// Finds the elementwise loop from doubles to one double.
    pub fn new(ufunc: &Bound<'_, PyAny>) -> PyResult<Self> {
        let refused = || PyValueError::new_err(format!("{ufunc} is not a ufunc of doubles"));
        if !ufunc.get_type().is(ufunc.py().import("numpy")?.getattr("ufunc")?) {
            return Err(refused());
        }
        // SAFETY: the object is a ufunc, whose public C struct this is. `types` has `nargs` entries
        // for each of the `ntypes` loops; `functions` has one for each, as has `data` unless null.
        unsafe {
            let fields = &(*ufunc.as_ptr().cast::<PyUFuncObject>()).fields;
            let (arguments, operands) = (fields.nin as usize, fields.nargs as usize);
            let plain = fields.nout == 1
                && fields.core_enabled == 0
                && (1..=MAX_ARGUMENTS).contains(&arguments);
            if !plain || fields.functions.is_null() {
                return Err(refused());
            }
            let doubles = |index: &usize| {
                (0..operands).all(|slot| {
                    *fields.types.add(index * operands + slot) == NPY_TYPES::NPY_DOUBLE as c_char
                })
            };
            let index = (0..fields.ntypes as usize).find(doubles).ok_or_else(refused)?;
            let inner = (*fields.functions.add(index)).ok_or_else(refused)?;
            let data = if fields.data.is_null() { 0 } else { *fields.data.add(index) as usize };
            Ok(Self { _owner: ufunc.clone().unbind(), inner, data, arguments })
        }
    }
}

impl Foreign for Ufunc {
    fn arguments(&self) -> usize {
        self.arguments
    }

    fn call(&self, arguments: &[Vec<f64>], out: &mut [f64]) {
        assert!(
            arguments.len() == self.arguments
                && arguments.iter().all(|values| values.len() == out.len())
        );
        let mut len = out.len() as npy_intp;
        let inputs = arguments.iter().map(|values| values.as_ptr().cast_mut());
        let mut pointers: Vec<*mut c_char> =
            inputs.chain([out.as_mut_ptr()]).map(<*mut f64>::cast).collect();
        let mut steps = [size_of::<f64>() as npy_intp; MAX_ARGUMENTS + 1];
        // SAFETY: the loop reads `len` doubles from each input and writes as many to the output,
        // and all have that length. NumPy itself calls loops of doubles without the GIL.
        unsafe {
            (self.inner)(
                pointers.as_mut_ptr(),
                &mut len,
                steps.as_mut_ptr(),
                self.data as *mut c_void,
            )
        }
    }
}
