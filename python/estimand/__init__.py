"""Monte Carlo studies of statistical estimators: written in NumPy, run on a SIMD Rust engine."""

import importlib
from typing import TYPE_CHECKING, Any

from estimand import losses
from estimand.errors import (
    EstimandWarning,
    EstimationError,
    FallbackWarning,
    NotNativeError,
    TooLargeError,
)
from estimand.estimate import Estimate
from estimand.result import Result
from estimand.study import Study, simulate

if TYPE_CHECKING:
    from estimand import models
    from estimand.estimators.equations import minimize_contrast, solve_equations
    from estimand.estimators.fit import Fit
    from estimand.estimators.intervals import mean, proportion
    from estimand.estimators.regression import glm, ols
    from estimand.estimators.resampling import bootstrap, jackknife, permutation_test
    from estimand.models.errors import NoLikelihoodError, NotIdentifiedError, NotRegularError
    from estimand.models.model import Model
    from estimand.outside import summarize
    from estimand.store import StoreError, load, merge
    from estimand.theory.discrepancy import discrepancy
    from estimand.theory.functional import functional
    from estimand.theory.ledger import Ledger

# Imported on first use, which keeps `import estimand` quick.
_LAZY = {
    "Model": "models.model",
    "NoLikelihoodError": "models.errors",
    "NotIdentifiedError": "models.errors",
    "NotRegularError": "models.errors",
    "Fit": "estimators.fit",
    "minimize_contrast": "estimators.equations",
    "solve_equations": "estimators.equations",
    "ols": "estimators.regression",
    "glm": "estimators.regression",
    "mean": "estimators.intervals",
    "proportion": "estimators.intervals",
    "bootstrap": "estimators.resampling",
    "jackknife": "estimators.resampling",
    "permutation_test": "estimators.resampling",
    "Ledger": "theory.ledger",
    "StoreError": "store",
    "discrepancy": "theory.discrepancy",
    "functional": "theory.functional",
    "load": "store",
    "merge": "store",
    "summarize": "outside",
}

__all__ = [
    "EstimandWarning",
    "Estimate",
    "EstimationError",
    "FallbackWarning",
    "Fit",
    "Ledger",
    "Model",
    "NoLikelihoodError",
    "NotIdentifiedError",
    "NotNativeError",
    "NotRegularError",
    "Result",
    "StoreError",
    "Study",
    "TooLargeError",
    "bootstrap",
    "discrepancy",
    "functional",
    "glm",
    "jackknife",
    "load",
    "losses",
    "mean",
    "merge",
    "minimize_contrast",
    "models",
    "ols",
    "permutation_test",
    "proportion",
    "simulate",
    "solve_equations",
    "summarize",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "models":
        return importlib.import_module("estimand.models")
    if name not in _LAZY:
        raise AttributeError(f"module 'estimand' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"estimand.{_LAZY[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
