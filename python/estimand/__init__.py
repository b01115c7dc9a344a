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
    from estimand.outside import summarize
    from estimand.store import StoreError, load, merge
    from estimand.theory.discrepancy import discrepancy
    from estimand.theory.functional import functional
    from estimand.theory.ledger import Ledger

# Imported on first use, which keeps `import estimand` quick.
_LAZY = {
    "Ledger": "theory.ledger",
    "StoreError": "store",
    "discrepancy": "theory.discrepancy",
    "functional": "theory.functional",
    "load": "store",
    "merge": "store",
    "summarize": "outside",
}

__all__ = [
    "EstimandWarning", "Estimate", "EstimationError", "FallbackWarning", "Ledger", "NotNativeError",
    "Result", "StoreError", "Study", "TooLargeError", "discrepancy", "functional", "load", "losses",
    "merge", "simulate", "summarize",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'estimand' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"estimand.{_LAZY[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
