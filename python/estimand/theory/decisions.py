"""One number for each estimator's risk function: its mean under a prior, or its maximum."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from estimand.design import Design
from estimand.grid import Parameters
from estimand.theory.enumeration import NotEnumerableError
from estimand.theory.evaluator import Evaluator, Key, figures
from estimand.theory.laws import NEGLIGIBLE
from estimand.theory.quadrature import NODES, unit_integral

# An integral over priors visits about this many points at most.
_MOST_POINTS = 6000
# With a larger relative error than this, simulation does as well.
_ROUGHEST = 2e-3
# The points on each axis of a search's first grid, by the number of axes.
_EXACT_GRID, _SIMULATED_GRID = {1: 257, 2: 33, 3: 9}, {1: 33, 2: 9, 3: 5}
_MOST_AXES = 6
# Each round of a search looks this many times closer.
_ZOOM = {1: 8, 2: 3, 3: 2}


def _check(design: Design, given: Any, name: str, example: str) -> list[Parameters]:
    """Returns the scenarios that remain."""
    if not isinstance(given, Mapping) or not given:
        raise TypeError(f"{name} must be a dict such as {example}, but is {given!r}")
    if not design.estimands:
        raise ValueError("a risk needs an estimand to compare the estimates with")
    return design.without(given)


def bayes_risk(design: Design, priors: Any, reps: Any, seed: Any) -> pd.DataFrame:
    remaining = _check(design, priors, "priors", "{'theta': stats.beta(2, 2)}")
    for name, prior in priors.items():
        if not hasattr(prior, "rvs"):
            raise TypeError(
                f"the prior of {name!r} must be a SciPy distribution with an rvs method, such as "
                f"stats.beta(2, 2), but is {prior!r:.60}"
            )
    evaluator, scenarios, rows = Evaluator(design, reps, seed), [], []
    for scenario in remaining:
        try:
            found = _integrated(evaluator, scenario, priors)
        except NotEnumerableError:
            drawing = replace(design.at([scenario]), priors=dict(priors))
            result = evaluator.simulated(drawing, evaluator.reps)
            found = {
                key: (risk[0], error[0], 0.0, failed[0])
                for key, (risk, error, failed) in figures(result, [scenario], "risk").items()
            }
        columns = ("bayes_risk", "bayes_risk_mcse", "integration_error", "failed")
        for (estimator, estimand), numbers in found.items():
            scenarios.append(scenario)
            rows.append(
                {"estimator": estimator, "estimand": estimand}
                | dict(zip(columns, numbers, strict=True))
            )
    return evaluator.table(scenarios, rows)


def _atoms(prior: Any) -> list[tuple[Any, float]] | None:
    """The values and probabilities of a discrete prior; None for a continuous one."""
    family = getattr(prior, "dist", prior)
    if not isinstance(family, stats.rv_discrete | stats.rv_continuous) or np.ndim(prior.ppf(0.5)):
        raise NotEnumerableError("a prior is for an array")
    if isinstance(family, stats.rv_continuous):
        return None
    low, high = prior.support()
    if hasattr(family, "xk"):
        return list(zip((family.xk + (low - family.xk[0])).tolist(), family.pk, strict=True))
    low = low if math.isfinite(low) else prior.ppf(NEGLIGIBLE)
    values = low + np.arange(min(high - low + 1, _MOST_POINTS))
    if prior.sf(values[-1]) > NEGLIGIBLE:
        raise NotEnumerableError("a prior has too many values")
    values = values[prior.sf(values - 1) > NEGLIGIBLE]
    kind = int if float(low).is_integer() else float
    return list(zip(values.astype(kind).tolist(), prior.pmf(values), strict=True))


def _integrated(
    evaluator: Evaluator, scenario: Parameters, priors: Mapping[str, Any]
) -> dict[Key, tuple[float, ...]]:
    """The exact risk, summed over discrete priors and integrated over continuous ones."""
    atoms = {name: _atoms(prior) for name, prior in priors.items()}
    axes = [name for name, found in atoms.items() if found is None]
    discrete = {name: found for name, found in atoms.items() if found is not None}
    if math.prod(map(len, discrete.values())) * NODES ** len(axes) > _MOST_POINTS:
        raise NotEnumerableError("the priors have too many dimensions or values")
    combinations = [
        (dict(zip(discrete, (value for value, _ in chosen), strict=True)), mass)
        for chosen in itertools.product(*discrete.values())
        if (mass := math.prod(mass for _, mass in chosen))
    ]
    keys: list[Key] = []

    def integrand(nodes: NDArray[Any]) -> NDArray[Any]:
        """For each estimator: the risk times the chance of success, and that of failure."""
        values = {name: _quantile(priors[name], nodes[:, i]) for i, name in enumerate(axes)}
        points = [
            scenario | chosen | {name: float(column[row]) for name, column in values.items()}
            for row in range(len(nodes))
            for chosen, _ in combinations
        ]
        found = figures(evaluator.enumerated(points), points, "risk")
        keys[:] = keys or found
        risk, _, failed = np.array([found[key] for key in keys]).transpose(1, 2, 0)
        sums = np.hstack([np.where(failed > 1 - 1e-12, 0, risk * (1 - failed)), failed])
        masses = np.array([mass for _, mass in combinations])
        slope = np.prod(140 * (nodes * (1 - nodes)) ** 3, axis=1, keepdims=True)
        return slope * (masses @ sums.reshape(len(nodes), len(masses), -1))

    # A loss with jumps puts narrow steps in the risk, which a few wide cells would step over.
    cells = 64 if evaluator.design.loss and len(axes) == 1 else 1
    total, error = unit_integral(integrand, len(axes), _MOST_POINTS // len(combinations), cells)
    if (error > _ROUGHEST * np.abs(total))[: len(keys)].any():
        raise NotEnumerableError("the risk is too rough to integrate")
    risk, failed = total.reshape(2, -1)
    with np.errstate(all="ignore"):
        risk = np.where(failed > 1 - 1e-12, np.nan, risk / (1 - failed))
    return {key: (risk[i], 0.0, error[i], failed[i]) for i, key in enumerate(keys)}


def _quantile(prior: Any, place: NDArray[Any]) -> NDArray[Any]:
    """The prior's quantile at a smooth step of `place`, which tames the integrand at both ends."""
    near = np.minimum(place, 1 - place)
    tail = near**4 * (35 - 84 * near + 70 * near**2 - 20 * near**3)
    values = np.where(place < 0.5, prior.ppf(tail), prior.isf(tail))
    # Rounding must not reach an end of the support, where the model may not be defined.
    low, high = prior.support()
    return np.clip(values, np.nextafter(low, high), np.nextafter(high, low))


def worst_case(design: Design, bounds: Any, reps: Any, seed: Any) -> pd.DataFrame:
    remaining = _check(design, bounds, "bounds", "{'theta': (0, 1)}")
    for name, ends in bounds.items():
        if np.shape(ends) != (2,) or not -math.inf < ends[0] < ends[1] < math.inf:
            raise ValueError(
                f"the bounds of {name!r} must be finite, as (low, high), but are {ends!r}"
            )
    if len(bounds) > _MOST_AXES:
        raise ValueError(f"bounds names {len(bounds)} parameters, and the limit is {_MOST_AXES}")
    evaluator, scenarios, rows = Evaluator(design, reps, seed), [], []
    for scenario in remaining:
        for row in _Search(evaluator, scenario, bounds).rows():
            scenarios.append(scenario)
            rows.append(row)
    return evaluator.table(scenarios, rows)


class _Search:
    """A grid over the unit box, then ever finer grids round each estimator's highest peaks."""

    def __init__(self, evaluator: Evaluator, scenario: Parameters, bounds: Any) -> None:
        self.evaluator, self.scenario, self.names = evaluator, scenario, list(bounds)
        self.low, self.high = np.array(list(bounds.values()), float).T
        self.exact = True

    def _points(self, places: NDArray[Any]) -> list[Parameters]:
        values = np.clip(self.low * (1 - places) + self.high * places, self.low, self.high)
        return [self.scenario | dict(zip(self.names, row, strict=True)) for row in values.tolist()]

    def _risks(self, places: NDArray[Any]) -> dict[Key, NDArray[Any]]:
        evaluator, points = self.evaluator, self._points(places)
        if self.exact:
            result = evaluator.enumerated(points)
        else:
            reps = max(evaluator.reps // 4, min(evaluator.reps, 2000))
            result = evaluator.simulated(evaluator.design.at(points), reps, common=True)
        found = figures(result, points, "risk")
        return {key: np.where(np.isnan(risk), -np.inf, risk) for key, (risk, *_) in found.items()}

    def _lattice(self, steps: NDArray[Any]) -> NDArray[Any]:
        return np.array(list(itertools.product(steps, repeat=len(self.names))))

    def _best(self) -> dict[Key, NDArray[Any]]:
        from scipy import ndimage

        axes = len(self.names)
        side = (_EXACT_GRID if self.exact else _SIMULATED_GRID).get(axes, 3)
        places, peaks = self._lattice(np.linspace(0, 1, side)), []
        for key, risks in self._risks(places).items():
            grid = risks.reshape((side,) * axes)
            tops = np.flatnonzero(grid == ndimage.maximum_filter(grid, 3, mode="nearest"))
            tops = tops[np.argsort(-risks[tops], kind="stable")][: 4 if self.exact else 2]
            peaks += [(key, risks[top], places[top]) for top in tops]
        step, zoom = 1 / (side - 1), _ZOOM.get(axes, 2)
        # A simulated risk cannot be told apart at points any closer.
        finest = 1e-7 if self.exact and axes <= 2 else 1e-4 if self.exact else 0.004
        offsets = (
            self._lattice(np.arange(1 - zoom, zoom))
            if axes <= 3
            else np.vstack([np.zeros(axes), np.eye(axes), -np.eye(axes)])
        )
        while step > finest:
            step /= zoom
            near = np.clip([place + step * offsets for _, _, place in peaks], 0, 1)
            found = self._risks(near.reshape(-1, axes))
            for index, (key, risk, _) in enumerate(peaks):
                risks = found[key].reshape(len(peaks), -1)[index]
                if risks.max() > risk * (1 + math.copysign(1e-14, risk)):
                    peaks[index] = key, risks.max(), near[index, risks.argmax()]
        best: dict[Key, tuple[float, NDArray[Any]]] = {}
        for key, risk, place in peaks:
            if key not in best or risk > best[key][0]:
                best[key] = risk, place
        return {key: place for key, (_, place) in best.items()}

    def rows(self) -> Iterator[dict[str, Any]]:
        evaluator = self.evaluator
        try:
            best = self._best()
        except NotEnumerableError:
            self.exact = False
            best = self._best()
        points = self._points(np.array(list(best.values())))
        # The largest of many noisy risks is too high, so each is measured again on fresh draws.
        result = (
            evaluator.enumerated(points)
            if self.exact
            else evaluator.simulated(evaluator.design.at(points), evaluator.reps)
        )
        found = figures(result, points, "risk")
        for index, key in enumerate(best):
            risk, error, failed = (column[index] for column in found[key])
            row = {"estimator": key[0], "estimand": key[1]}
            row |= {"worst_risk": risk, "worst_risk_mcse": error, "failed": failed}
            where = {name: points[index][name] for name in self.names}
            yield row | {f"param_{name}" if name in row else name: at for name, at in where.items()}
