"""The Cramér-Rao bound, alone and beside a study's estimators."""

from typing import TYPE_CHECKING, Any

import numpy as np

from estimand.estimators.objectives import value_and_jacobian
from estimand.models.errors import NotIdentifiedError, NotRegularError
from estimand.models.identifiability import STARTS, identifiability
from estimand.models.information import FLAT, information
from estimand.models.point import Point
from estimand.signatures import arguments_of

if TYPE_CHECKING:
    import pandas as pd

    from estimand.result import Result

# A study has many scenarios, so its checks search less widely.
QUICK_STARTS = 12


def cramer_rao(point: Point, estimand: Any, starts: int = STARTS) -> Any:
    finding = identifiability(point, estimand, starts)
    if not finding.identified:
        raise NotIdentifiedError(f"there is no Cramér-Rao bound. {finding.evidence}")
    if not finding.regular:
        raise NotRegularError(f"there is no Cramér-Rao bound. {finding.evidence}")
    matrix = information(point)
    sizes = np.sqrt(np.where(np.diagonal(matrix) > 0, np.diagonal(matrix), 1.0))
    value, slopes = value_and_jacobian(point.estimand(estimand), point.theta, 1 / sizes)
    # On a ridge any generalised inverse serves, since the estimand is constant along it.
    bound = (
        slopes
        / sizes
        @ np.linalg.pinv(matrix / np.outer(sizes, sizes), rtol=FLAT, hermitian=True)
        @ (slopes / sizes).T
    )
    return bound if np.ndim(value) else float(bound)


def is_of_parameters(estimand: Any, names: Any, space: Any) -> bool:
    """Whether a study's estimand is a function of the model's parameters, and not of its data."""
    if isinstance(estimand, str):
        return estimand in space
    if not callable(estimand) or hasattr(estimand, "reps"):
        return False
    return set(arguments_of(estimand)) <= set(names) and not set(arguments_of(estimand)).isdisjoint(
        space
    )


def against_bound(result: "Result") -> "pd.DataFrame":
    from estimand.theory.findings import Findings

    model: Any = result.design and result.design.likelihood
    if result.design is None or model is None:
        raise ValueError("the bound needs a study whose model is an es.Model")
    estimands = {
        name: estimand
        for name, estimand in result.design.estimands.items()
        if is_of_parameters(estimand, model.signature.names, model.space)
    }
    if not estimands:
        raise ValueError(
            "the bound needs an estimand that is a parameter's name, or a function of the "
            "parameters"
        )
    rows, columns = result.measured
    which = [
        index
        for index, row in enumerate(rows)
        if row.component is not None and row.cell.estimand in estimands
    ]
    known: dict[tuple[int, str], Any] = {}
    for row in (rows[index] for index in which):
        if (key := (id(row.outcome), row.cell.estimand)) not in known:
            known[key] = np.diagonal(
                np.atleast_2d(
                    cramer_rao(
                        Point(model, row.outcome.parameters), estimands[key[1]], QUICK_STARTS
                    )
                )
            )
    bound = np.array(
        [
            known[id(rows[index].outcome), rows[index].cell.estimand][rows[index].component]
            for index in which
        ]
    )
    picked = {name: column[which] for name, column in columns.items()}
    variance, error = (
        picked["empirical_se"] ** 2,
        2 * picked["empirical_se"] * picked["empirical_se_mcse"],
    )
    with np.errstate(all="ignore"):
        efficiency = {
            "efficiency": bound / variance,
            "efficiency_mcse": bound / variance**2 * error,
        }
    table = {name: picked[name] for name in ("estimator", "estimand", "bias", "bias_mcse")}
    table |= {"variance": variance, "variance_mcse": error, "cramer_rao_bound": bound, **efficiency}
    note = "The bound is for unbiased estimators: a biased one may have a smaller variance."
    return Findings.of(
        result.table((rows[index].outcome.parameters for index in which), table), [note]
    )
