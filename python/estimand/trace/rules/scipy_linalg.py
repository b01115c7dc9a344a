"""`scipy.linalg`, where it means what `numpy.linalg` does."""

from typing import Any

import numpy as np
from scipy import linalg

from estimand.trace.dispatch import rule
from estimand.trace.values import array, flag


def _finite(a: Any) -> Any:
    flag(~np.isfinite(array(a)), "scipy.linalg is given numbers that are not finite")
    return array(a)


rule(linalg.inv)(lambda a: np.linalg.inv(_finite(a)))
rule(linalg.det)(lambda a: np.linalg.det(_finite(a)))
rule(linalg.solve)(lambda a, b: np.linalg.solve(_finite(a), _finite(b)))
rule(linalg.norm)(lambda a, *args, **options: np.linalg.norm(_finite(a), *args, **options))
rule(linalg.eigvalsh)(lambda a: np.linalg.eigvalsh(_finite(a)))
rule(linalg.cholesky)(lambda a, lower=False: np.linalg.cholesky(_finite(a), upper=not lower))


@rule(linalg.solve_triangular)
def solve_triangular(a: Any, b: Any, *, lower: bool = False) -> Any:
    return np.linalg.solve((np.tril if lower else np.triu)(_finite(a)), _finite(b))
