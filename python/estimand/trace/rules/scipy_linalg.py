"""`scipy.linalg`, where it means what `numpy.linalg` does."""

from typing import Any

import numpy as np
from scipy import linalg

from estimand.trace.dispatch import rule
from estimand.trace.path import refuse
from estimand.trace.values import EITHER, array, flag, operand, python_scalar


def _finite(a: Any) -> Any:
    flag(~np.isfinite(operand(a)), "scipy.linalg is given numbers that are not finite")
    return operand(a)


rule(linalg.inv)(lambda a: np.linalg.inv(_finite(a)))
rule(linalg.det)(lambda a: np.linalg.det(_finite(a)))
rule(linalg.pinv)(lambda a: np.linalg.pinv(_finite(a)))
rule(linalg.toeplitz)(lambda c: array(c)[linalg.toeplitz(np.arange(len(c)))])
rule(linalg.eigvalsh)(lambda a: np.linalg.eigvalsh(_finite(a)))
rule(linalg.cholesky)(lambda a, lower=False: np.linalg.cholesky(_finite(a), upper=not lower))


@rule(linalg.solve_triangular)
def solve_triangular(a: Any, b: Any, *, lower: bool = False) -> Any:
    return np.linalg.solve((np.tril if lower else np.triu)(_finite(a)), _finite(b))


@rule(linalg.solve)
def solve(a: Any, b: Any, *, assume_a: str | None = None) -> Any:
    if assume_a == "pos":
        return cho_solve(cho_factor(a), b)
    if assume_a not in (None, "gen"):
        refuse(f"assume_a={assume_a!r} is not native")
    return np.linalg.solve(_finite(a), _finite(b))


@rule(linalg.norm)
def norm(a: Any, *args: Any, **options: Any) -> Any:
    result = np.linalg.norm(_finite(a), *args, **options)
    return result if result.ndim else python_scalar(result, EITHER)


@rule(linalg.lstsq)
def lstsq(a: Any, b: Any) -> Any:
    solution, squares, rank, values = np.linalg.lstsq(_finite(a), _finite(b))
    return solution, squares if np.ndim(b) > 1 else squares[0], int(rank), values


@rule(linalg.cho_factor)
def cho_factor(a: Any, lower: bool = False) -> Any:
    a, triangle = _finite(a), np.tri(len(a), dtype=bool)
    factor = np.linalg.cholesky(a, upper=not lower)
    return np.where(triangle if lower else triangle.T, factor, a), lower


@rule(linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Any) -> Any:
    factor = array(c_and_lower[0])
    low = np.tril(factor if c_and_lower[1] else factor.T)
    return np.linalg.solve(low.T, np.linalg.solve(low, _finite(b)))
