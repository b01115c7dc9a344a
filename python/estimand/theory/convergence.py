"""How an estimator's error shrinks, and how normal it becomes, along a grid of sample sizes."""

import math
from collections.abc import Iterator
from itertools import groupby
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from estimand.grid import in_words, scenario_name
from estimand.measures import Column, Row
from estimand.result import Result
from estimand.signatures import suggestion
from estimand.theory.berry_esseen import BerryEsseen
from estimand.theory.exact import Enumerator
from estimand.theory.findings import Findings

# The SE of a mean between two quantiles comes from this many separate parts of the replications.
_SECTIONS, _FEWEST = 20, 200
# An error that shrinks more slowly than n to minus this is not told from one that stays.
_SLOWEST = 0.1
# The SEs by which a rate must clear that.
_CLEAR = 3.0


class _Figure(NamedTuple):
    value: float
    mcse: float


class _Errors:
    """One row's errors, with their probabilities if they were enumerated."""

    def __init__(self, row: Row, distribution: tuple[Column, Column] | None) -> None:
        if distribution:
            weights, errors = distribution
            errors = errors[:, row.place]
        else:
            assert row.cell.truth is not None and row.component is not None
            value, truth = (
                row.outcome.kept(first + row.component)
                for first in (row.cell.first, row.cell.truth.column)
            )
            weights, errors = np.ones(len(value)), value - truth
        self.exact, usable = bool(distribution), np.isfinite(errors)
        self.values, self.weights = errors[usable], weights[usable] / weights[usable].sum()
        self.is_usable = len(self.values) >= (1 if self.exact else _FEWEST)
        # Means between quantiles exist for any tails, and do not jump on a lattice.
        self.typical, self.tail, self.rare = self._bands(
            np.abs(self.values), (0.0, 0.8), (0.8, 0.99), (0.98, 0.998)
        )
        (centre,) = self._bands(self.values, (0.1, 0.9))
        self.offset = _Figure(abs(centre.value), centre.mcse)

    def _bands(self, values: Column, *bands: tuple[float, float]) -> list[_Figure]:
        if not self.is_usable:
            return [_Figure(math.nan, math.nan)] * len(bands)
        order = np.argsort(values)
        ranked, weights = values[order], self.weights[order]
        means = [float(ranked @ _within(weights, *band)) for band in bands]
        if self.exact:
            return [_Figure(mean, 0.0) for mean in means]
        length = len(values) // _SECTIONS
        parts = np.sort(values[: _SECTIONS * length].reshape(_SECTIONS, length))
        spreads = (
            np.std(parts @ _within(np.full(length, 1 / length), *band), ddof=1) for band in bands
        )
        return [
            _Figure(mean, spread / math.sqrt(_SECTIONS))
            for mean, spread in zip(means, spreads, strict=True)
        ]

    def _share(self, share: float) -> float:
        return 0.0 if self.exact else math.sqrt(max(share * (1 - share), 0) / len(self.values))

    def exceedance(self, epsilon: float) -> _Figure:
        if not len(self.values):
            return _Figure(math.nan, math.nan)
        # On a lattice an error may equal epsilon but for rounding.
        share = min(float(self.weights[np.abs(self.values) > epsilon * (1 + 1e-12)].sum()), 1.0)
        return _Figure(share, self._share(share))

    def kolmogorov(self) -> _Figure:
        """From the normal with the same mean and SD."""
        if not self.is_usable or not np.ptp(self.values):
            return _Figure(math.nan, math.nan)
        order = np.argsort(self.values)
        centred, weights = self.values[order] - self.weights @ self.values, self.weights[order]
        normal, below = special.ndtr(centred / np.sqrt(weights @ centred**2)), weights.cumsum()
        gaps = np.maximum(below - normal, normal - (below - weights))
        return _Figure(float(gaps.max()), self._share(below[gaps.argmax()]))


def _within(weights: Column, low: float, high: float) -> Column:
    """The weights of ranked values in their mean between two quantiles."""
    return np.diff(np.clip(weights.cumsum(), low, high), prepend=low) / (high - low)


def _rate(sizes: Column, figures: list[_Figure]) -> _Figure:
    """Minus the slope on log-log axes. Its SE adds the lack of fit to the Monte Carlo error."""
    values, errors = np.array(figures).T
    usable = values > 0
    if values[-1] == 0:
        return _Figure(math.inf, 0.0)
    if usable.sum() < 2:
        return _Figure(math.nan, math.nan)
    x, y = np.log(sizes[usable]), np.log(values[usable])
    x, y = x - x.mean(), y - y.mean()
    lever = x / (x @ x)
    slope = lever @ y
    misfit = np.sum((y - slope * x) ** 2) / max(len(x) - 2, 1) / (x @ x)
    noise = np.sum((lever * errors[usable] / values[usable]) ** 2)
    return _Figure(0.0 - slope, math.sqrt(noise + misfit))


def _consistency(sizes: Column, curve: list[_Errors]) -> str:
    """Judged over the last doubling of the size, since an error may shrink before it levels off."""
    if not (earlier := np.flatnonzero(sizes <= sizes[-1] / 2)).size:
        return "undecided"
    ends, before, last = sizes[[earlier[-1], -1]], curve[earlier[-1]], curve[-1]
    rates = [
        _rate(ends, [before.typical, last.typical]),
        _rate(ends, [before.tail, last.tail]),
    ]
    # A bias that stays put is evidence against, even while the spread still hides it. A very small
    # one is not, since on a lattice it wobbles from size to size.
    if last.offset.value > 0.1 * last.typical.value and all(
        one.offset.value > 2 * _CLEAR * one.offset.mcse for one in (before, last)
    ):
        rates.append(_rate(ends, [before.offset, last.offset]))
    if any(rate.value + _CLEAR * rate.mcse < _SLOWEST for rate in rates):
        return "against"
    shrinks = all(rate.value - _CLEAR * rate.mcse > _SLOWEST for rate in rates)
    # Rare errors of a fixed size may be growing rarer, or may not.
    rare = _rate(ends, [before.rare, last.rare])
    return "for" if shrinks and rare.value + _CLEAR * rare.mcse > _SLOWEST else "undecided"


def _curves(result: Result, over: str) -> dict[tuple[str, str], dict[str, list[int]]]:
    """By the other parameters and the estimand, then by estimator: rows in order of size."""
    rows = result.measured[0]
    if over not in (names := list(result.parameter_columns)):
        raise ValueError(
            f"the grid has no parameter {over!r}. It has: {', '.join(names) or 'none'}."
            f"{suggestion(over, names)}"
        )
    for outcome in result.outcomes.values():
        size = outcome.parameters.get(over)
        if not isinstance(size, Real) or not float(size) > 0:
            raise ValueError(
                f"{over} must be a size above 0 in every scenario, but one is {size!r}"
            )
        if result.exact and result.design is None:
            raise ValueError("convergence needs the outcomes; call study.exact() again")
        if not result.exact and not outcome.kept_runs:
            raise ValueError("convergence needs the replications; run again with keep='auto'")
    curves: dict[tuple[str, str], dict[str, list[int]]] = {}
    for index in sorted(range(len(rows)), key=lambda index: rows[index].outcome.parameters[over]):
        if (row := rows[index]).component is not None and row.cell.truth:
            others = scenario_name(row.outcome.parameters | {over: None})
            curve = curves.setdefault((others, row.estimand), {})
            curve.setdefault(row.cell.estimator, []).append(index)
    if not curves:
        raise ValueError("convergence is of errors, which need an estimand")
    if all(len(curve) < 2 for group in curves.values() for curve in group.values()):
        raise ValueError(
            f"convergence needs two or more values of {over}, with the other parameters fixed"
        )
    return curves


def _errors_of(result: Result, indices: list[int]) -> dict[int, _Errors]:
    rows = result.measured[0]
    errors: dict[int, _Errors] = {}
    for _, same in groupby(sorted(indices), key=lambda index: id(rows[index].outcome)):
        own, distribution = list(same), None
        if result.exact and result.design is not None:
            distribution = Enumerator(result.design).distribution(rows[own[0]].outcome.parameters)
        errors |= {index: _Errors(rows[index], distribution) for index in own}
    return errors


def convergence(result: Result, over: str, epsilon: float | None) -> pd.DataFrame:
    if epsilon is not None and not (isinstance(epsilon, Real) and 0 < float(epsilon) < math.inf):
        raise ValueError(f"epsilon must be a number above 0, but is {epsilon!r}")
    rows, columns = result.measured
    bounds, found, notes = BerryEsseen(result, over), {}, []
    for group in _curves(result, over).values():
        errors = _errors_of(result, [index for curve in group.values() for index in curve])
        typical = [one.typical.value for one in errors.values() if one.typical.value > 0]
        limit = epsilon or float(f"{2 * np.median(typical or [0.5]):.1g}")
        for curve in group.values():
            sizes = np.array([rows[index].outcome.parameters[over] for index in curve], float)
            own = [errors[index] for index in curve]
            rate, verdict = _rate(sizes, [one.typical for one in own]), _consistency(sizes, own)
            notes.append(_sentence(rows[curve[0]], over, rate, verdict))
            for index, one in zip(curve, own, strict=True):
                heavy = columns["heavy_tails"][index]
                mse = _Figure(columns["mse"][index], columns["mse_mcse"][index])
                figures = {
                    "exceedance": one.exceedance(limit),
                    "chebyshev_bound": np.divide(mse, math.nan if heavy else limit**2),
                    "typical_error": one.typical,
                    "kolmogorov": one.kolmogorov(),
                    "berry_esseen_bound": bounds.of(index),
                }
                pairs = list(_named(figures))
                found[index] = {
                    "estimator": rows[index].cell.estimator,
                    "estimand": rows[index].estimand,
                    "epsilon": limit,
                    **dict(pairs[:6]),
                    "rate": rate.value,
                    "rate_se": rate.mcse,
                    "consistency": verdict,
                    **dict(pairs[6:]),
                    "heavy_tails": heavy,
                }
    order = sorted(found)
    own_columns = {name: [found[index][name] for index in order] for name in found[order[0]]}
    table = result.table((rows[index].outcome.parameters for index in order), own_columns)
    return Findings.of(table, [*notes, "A simulation gives evidence at these sizes, and no proof."])


def _named(figures: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for name, (value, mcse) in figures.items():
        yield name, value
        yield f"{name}_mcse", mcse


def _sentence(row: Row, over: str, rate: _Figure, verdict: str) -> str:
    others = {name: value for name, value in row.outcome.parameters.items() if name != over}
    who = row.cell.estimator + ("" if row.estimand == "estimand" else f" for {row.estimand}")
    who += f" at {in_words(others)}" if others else ""
    evidence = "no clear evidence on" if verdict == "undecided" else f"evidence {verdict}"
    speed = f"; its error goes as {over}^{-rate.value:z.2f} (SE {rate.mcse:.1g})"
    return f"{who}: {evidence} consistency{speed if math.isfinite(rate.value) else ''}."
