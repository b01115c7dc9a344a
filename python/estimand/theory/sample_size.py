"""The smallest sample size at which each estimator reaches a target."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from estimand.design import Design
from estimand.grid import Parameters, count_of
from estimand.signatures import suggestion
from estimand.theory.evaluator import Evaluator, Key, figures

# These must reach their target from below. The others' size must fall to it.
_RISING = ("rejection_rate", "coverage")
_FALLING = (
    "width", "risk", "mse", "rmse", "mae", "empirical_se", "model_se", "bias", "relative_bias",
    "median_bias", "median_abs_error", "miss_below", "miss_above",
)  # fmt: skip
_ALIASES = {"power": "rejection_rate"}
# The interval for the size is where the measure is within this many Monte Carlo SEs of the target.
_SPAN = 1.96
# A pilot of this many replications settles a size that is this many SEs from the target.
_PILOT, _CLEAR = 2000, 7.0
# An exact measure may rise and fall, so sizes below a crossing are tried until this many miss.
_MISSES = 24


def sample_size(
    design: Design, target: Any, over: str, bounds: Any, reps: Any, seed: Any
) -> pd.DataFrame:
    if not isinstance(target, Mapping) or len(target) != 1:
        raise ValueError(
            f"target must name one measure, as in {{'rejection_rate': 0.8}}, but is {target!r}"
        )
    ((measure, goal),) = target.items()
    measure, known = _ALIASES.get(measure, measure), (*_RISING, *_FALLING)
    if measure not in known:
        raise ValueError(
            f"a target cannot be set for {measure!r}. The measures are: {', '.join(known)}."
            f"{suggestion(measure, known)}"
        )
    if not isinstance(goal, Real) or not 0 < float(goal) < (1 if measure in _RISING else math.inf):
        limits = "between 0 and 1" if measure in _RISING else "above 0"
        raise ValueError(f"the target for {measure} must be {limits}, but is {goal!r}")
    if np.shape(bounds) != (2,):
        raise ValueError(f"bounds must be (smallest, largest), but is {bounds!r}")
    low = count_of(bounds[0], "the lower bound")
    high = count_of(bounds[1], "the upper bound", least=low)
    evaluator, scenarios, rows = Evaluator(design, reps, seed, "median" in measure), [], []
    for scenario in design.without([over]):
        curve = _Curve(evaluator, scenario, over, measure, float(goal), low, high)
        for key in curve.at(low):
            scenarios.append(scenario)
            rows.append(curve.row(key))
    if all(curve.is_unmeasured(key) for key in curve.at(low)):
        raise ValueError(f"no estimator gives what {measure} needs, at any size that was tried")
    return evaluator.table(scenarios, rows, [over, f"{over}_lower", f"{over}_upper"])


class _Curve:
    """One scenario's measure as a function of the size, evaluated only where it is asked for."""

    def __init__(
        self,
        evaluator: Evaluator,
        scenario: Parameters,
        over: str,
        measure: str,
        goal: float,
        low: int,
        high: int,
    ) -> None:
        self.evaluator, self.scenario, self.over = evaluator, scenario, over
        self.measure, self.goal, self.low, self.high = measure, goal, low, high
        self._known: dict[tuple[int, bool], dict[Key, list[float]]] = {}
        self._exact: set[int] = set()

    def at(self, size: int, full: bool = False) -> dict[Key, list[float]]:
        """The measure, its SE and the share of failures: from a pilot, or from a `full` run."""
        full = full and size not in self._exact and self.evaluator.reps > _PILOT
        if (size, full) not in self._known:
            points, reps = [self.scenario | {self.over: size}], self.evaluator.reps
            result = self.evaluator.searched(points, reps if full else min(reps, _PILOT))
            found = figures(result, points, self.measure)
            self._known[size, full] = {key: np.ravel(one).tolist() for key, one in found.items()}
            if result.exact:
                self._exact.add(size)
        return self._known[size, full]

    def is_unmeasured(self, key: Key) -> bool:
        return all(math.isnan(found[key][0]) for found in self._known.values())

    def _surplus(self, value: float) -> float:
        if self.measure in _RISING:
            return value - self.goal
        return self.goal - (abs(value) if "bias" in self.measure else value)

    def _reaches(self, key: Key, size: int, benefit: float) -> bool:
        """With `benefit` of the doubt, in SEs. Mostly failing is never reaching."""
        value, error, failed = self.at(size)[key]
        # A share of 0 or 1 has no SE, but is not certain.
        floor = 1 / _PILOT if self.measure in (*_RISING, "miss_below", "miss_above") else 0.0
        if abs(self._surplus(value)) <= _CLEAR * max(error, floor):
            value, error, failed = self.at(size, full=True)[key]
        slack = benefit * error + 1e-12 * self.goal
        return failed < 0.5 and self._surplus(value) + slack >= 0

    def _smallest(self, key: Key, benefit: float) -> int | None:
        """By doubling, then bisection."""
        missed, size = self.low - 1, self.low
        while not self._reaches(key, size, benefit):
            never_fails = not self.at(size)[key][2]
            if size == self.high or (size >= 64 and never_fails and self.is_unmeasured(key)):
                return None
            missed, size = size, min(2 * size, self.high)
        while size - missed > 1:
            middle = (missed + size) // 2
            missed, size = (
                (missed, middle) if self._reaches(key, middle, benefit) else (middle, size)
            )
        below = size - 1
        while size in self._exact and below >= max(self.low, size - _MISSES):
            size, below = below if self._reaches(key, below, benefit) else size, below - 1
        return size

    def row(self, key: Key) -> dict[str, Any]:
        size, lower, upper = (self._smallest(key, benefit) for benefit in (0.0, _SPAN, -_SPAN))
        value, error, failed = self.at(size, full=True)[key] if size else [math.nan] * 3
        return {
            "estimator": key[0],
            "estimand": key[1],
            self.over: size,
            f"{self.over}_lower": lower and min(lower, size or lower),
            f"{self.over}_upper": size and upper and max(upper, size),
            self.measure: value,
            f"{self.measure}_mcse": error,
            "failed": failed,
        }
