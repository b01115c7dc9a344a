"""Stopping a scenario at a Monte Carlo precision."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from estimand.measures import MEASURES, measure
from estimand.outcome import Outcome
from estimand.signatures import suggestion

# With fewer replications, a Monte Carlo SE and the test for heavy tails are themselves too noisy.
FIRST_CHECK = 1_000
# Each proportion, and the count that it is out of.
_PROPORTIONS = {
    "coverage": "n_interval",
    "miss_below": "n_interval",
    "miss_above": "n_interval",
    "rejection_rate": "n_pvalue",
}
_MEDIANS = ("median_bias", "median_abs_error")

Targets = dict[str, float]


def targets_of(until: Any) -> Targets:
    if not isinstance(until, Mapping) or not until:
        raise TypeError(
            f"until must give measures their Monte Carlo SEs, as {{'coverage': 0.001}} does, but "
            f"is {until!r}"
        )
    for name, target in until.items():
        if name not in MEASURES:
            raise ValueError(
                f"until names {name!r}, which is no measure.{suggestion(name, MEASURES)}"
            )
        if (
            not isinstance(target, Real)
            or isinstance(target, bool)
            or not 0 < float(target) < math.inf
        ):
            raise ValueError(f"the target for {name!r} must be above 0, but is {target!r}")
    return {name: float(target) for name, target in until.items()}


def next_check(least: int) -> int:
    """The first count, from `least` on, at which targets are tested. Each is about 20% more."""
    count = FIRST_CHECK
    while count < least:
        count = round(count * 6 // 5, 2 - len(str(count)))
    return count


def reached(outcomes: Sequence[Outcome], targets: Targets, strict: bool = False) -> list[bool]:
    """Whether each scenario has reached every target, in every row that has the measure.

    With `strict`, it is an error that a scenario lacks a measure and always will.
    """
    rows, columns = measure(outcomes)
    places = {id(outcome): place for place, outcome in enumerate(outcomes)}
    owners = np.array([places[id(row.outcome)] for row in rows], int)

    def any_row(flags: Any) -> Any:
        return np.bincount(owners, flags, len(outcomes)) > 0

    # An estimator with hardly a success may yet turn out to have the measure.
    unknown = columns["reps"] - columns["failed"] < 2
    met = ~any_row(unknown)
    for name, target in targets.items():
        value, error = columns[name], columns[f"{name}_mcse"]
        if name in _PROPORTIONS:
            n = columns[_PROPORTIONS[name]]
            share = (value * n + 2) / (n + 4)
            error = np.sqrt(share * (1 - share) / np.maximum(n, 1))
        elif name not in _MEDIANS:
            error = np.where(columns["heavy_tails"], np.inf, error)
        applies = ~np.isnan(value)
        # These two are missing only where a scenario's truth or variance happens to be 0.
        if (
            strict
            and name not in ("relative_bias", "se_ratio")
            and not any_row(applies | unknown).all()
        ):
            raise ValueError(f"until sets a target for {name!r}, which no estimator here has")
        met &= any_row(applies) & ~any_row(applies & ~(error <= target))
    return list(met.tolist())


def in_words(targets: Targets) -> str:
    return ", ".join(f"{name} {target:g}" for name, target in targets.items())
