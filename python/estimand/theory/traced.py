"""Wrappers round a user's functions. The tracer treats this file as the user's own code."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def with_priors(
    function: Callable[..., Any] | None, priors: dict[str, Any], passed: Sequence[Any]
) -> Callable[..., Any]:
    """Draws from every prior, then calls `function` with those of the draws and `rng` in `passed`.

    With no function, it gives the one draw that `passed` names.
    """

    def drawing(rng: Any, **data: Any) -> Any:
        known = {name: prior.rvs(random_state=rng) for name, prior in priors.items()}
        known["rng"] = rng
        if function is None:
            return known[passed[0]]
        return function(**data, **{name: known[name] for name in passed})

    return drawing


def mean_contrast(
    over_rows: Callable[..., Any], rho: Any, theta: Any, names: Sequence[Any] | None
) -> Callable[..., Any]:
    """An estimator: the mean of `rho` at `theta` over the rows of these parts of the data."""

    def contrast(data: Any) -> Any:
        parts = [data] if names is None else [data[name] for name in names]
        return np.mean(over_rows(rho, tuple(np.atleast_1d(part) for part in parts), theta), axis=0)

    return contrast
