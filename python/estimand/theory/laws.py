"""The values and probabilities of the engine's discrete laws, in many scenarios at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimand import _core
from estimand.errors import TooLargeError

DISCRETE = ("Bernoulli", "Binomial", "Poisson", "Geometric", "Hypergeometric", "Integers")
# A draw with no more values than this keeps them all. Another is cut twice, each time losing at
# most this mass in each tail.
_UNCUT, _TAIL = 1024, 1e-18
# A path, or the tail of a prior, with less than this chance is left out.
NEGLIGIBLE = 1e-17
MOST_PROBABILITIES = 1 << 24


class Table(NamedTuple):
    values: NDArray[Any]
    # A row for each value; a column for each scenario, or one for all.
    mass: NDArray[Any]
    # A bound on the probability of the values that were left out.
    lost: float = 0.0


def table_of(law: str, parameters: list[NDArray[Any]], most: int) -> Table:
    """The law is one of `DISCRETE`, or "Categorical" with a parameter for each category."""
    from scipy import stats

    parameters = [np.asarray(values, float) for values in parameters]
    if law == "Categorical":
        mass = np.stack(np.broadcast_arrays(*parameters))
        return _possible(np.arange(len(mass)), mass / mass.sum(axis=0))
    _core.check_parameters(law, tuple(map(np.ascontiguousarray, parameters)))
    match law, parameters:
        case "Bernoulli", [p]:
            return _possible(np.arange(2), np.stack([1 - p, p]))
        case "Binomial", [n, p]:
            family, low, high = stats.binom, 0.0, n.max()
            if high > _UNCUT:
                low, high = np.clip(_bernstein(n * p, n * p * (1 - p)), low, high)
        case "Poisson", [mean]:
            family, (low, high) = stats.poisson, np.maximum(_bernstein(mean, mean), 0)
        case "Geometric", [p]:
            family, low, high = stats.geom, 1.0, np.ceil(-np.log(_TAIL) / p.min())
        case "Hypergeometric", [good, bad, sample]:
            family, parameters = stats.hypergeom, [good + bad, good, sample]
            low, high = np.maximum(sample - bad, 0).min(), np.minimum(good, sample).max()
        case _:
            family, low, high = stats.randint, parameters[0].min(), parameters[1].max() - 1
    count = int(min(high - low, 2**62)) + 1
    if count > most or count * max(map(len, parameters)) > MOST_PROBABILITIES:
        raise TooLargeError(f"one {law} draw has {count:,} outcomes")
    values = np.arange(count) + int(low)
    mass = family.pmf(values[:, None], *parameters)
    if (law == "Binomial" and parameters[0].max() > _UNCUT) or law in ("Poisson", "Geometric"):
        below, above = mass.cumsum(axis=0), mass[::-1].cumsum(axis=0)[::-1]
        inside = (np.minimum(below, above) > _TAIL).any(axis=1)
        return Table(values[inside], mass[inside], 4 * _TAIL)
    return _possible(values, mass)


def _bernstein(mean: NDArray[Any], variance: NDArray[Any]) -> NDArray[Any]:
    """By Bernstein's inequality, a sum of Bernoullis passes each end with a negligible chance."""
    third = -np.log(_TAIL) / 3
    reach = third + np.sqrt(third**2 + 6 * third * variance)
    return np.array([np.floor((mean - reach).min()), np.ceil((mean + reach).max())])


def _possible(values: NDArray[Any], mass: NDArray[Any]) -> Table:
    some = mass.any(axis=1)
    return Table(values[some], mass[some])
