"""Where to start climbing a likelihood, and where else to try afterwards."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from estimand.estimators.arrays import finite_or, numbers
from estimand.models.likelihood import PRIOR, SLACKS, VALUE, Likelihood
from estimand.models.space import Space
from estimand.trace.iterate import repeat, unless

# With more parameters than this, the elements of a vector start from the middle of their range.
_MOST_SEARCHED = 8
_INFEASIBLE = 1e200
# The quantiles of the data at which a location is tried, in looking for other peaks.
_SCANNED = np.linspace(0, 1, 25)


class _Search(NamedTuple):
    theta: Any
    score: Any
    step: Any


def _response(likelihood: Likelihood) -> Any:
    """The last of the data's arrays."""
    return numbers(max(reversed(likelihood.data.columns), key=lambda x: x.size > 1)).reshape(-1)


def _badness(likelihood: Likelihood, theta: Any) -> Any:
    """Minus the log-likelihood; or, where theta is not allowed, a huge measure of how far off."""
    summary = likelihood.evaluate("summary", theta)[0][0]
    value = finite_or(-(summary[VALUE] + summary[PRIOR]), _INFEASIBLE)
    if len(summary) == SLACKS:
        return value
    shortfall = np.sum(np.where(summary[SLACKS:] > 0, 0.0, 1 + np.arctan(-summary[SLACKS:])))
    return np.where(shortfall == 0, value, _INFEASIBLE * finite_or(1 + shortfall, 1e9))


def _candidates(likelihood: Likelihood) -> Any:
    """Values that a location, a scale, a rate or an end of the support might be near."""
    x = _response(likelihood)
    centre, mean, low, high = np.median(x), np.mean(x), np.min(x), np.max(x)
    spread, reach = np.mean(np.abs(x - centre)), (high - low) / len(x) + 1e-3 * np.abs(mean)
    values = [
        centre,
        centre - spread,
        centre + spread,
        spread,
        spread**2,
        np.sqrt(np.mean(x * x)),
        1 / mean,
        low - reach,
        low * 0.9,
        high + reach,
        high - low + 3 * reach,
    ]
    return np.stack([*values, 0.1, 4.0])


def starting_values(likelihood: Likelihood, given: Mapping[str, Any]) -> Any:
    """From moments where a parameter is a draw's own; else the best of some guesses, one by one."""
    space = likelihood.space
    if unknown := set(given) - set(space):
        raise TypeError(
            f"start has {unknown.pop()!r}, which is not one of the parameters ({', '.join(space)})"
        )
    start, own = (
        space.vector(given, np.nan),
        np.isnan(space.vector({name: np.zeros(space.shape(name)) for name in given}, np.nan)),
    )
    if not own.any():
        return start
    moments = likelihood.evaluate("start", space.middle)[0][0]
    start = np.where(
        own,
        np.where((moments >= space.low) & (moments <= space.high), moments, space.middle),
        start,
    )
    is_scalar = np.array(["[" not in label for label in space.labels])
    searched = np.flatnonzero(own & (is_scalar | (len(own) <= _MOST_SEARCHED)))
    if not len(searched):
        return start

    # A start from moments is kept unless it is impossible.
    first = _badness(likelihood, start)
    needed = np.any(np.isnan(moments)[searched]) | (first >= _INFEASIBLE)

    def search() -> list[Any]:
        values = _candidates(likelihood)
        steps = np.arange(2 * len(searched) * len(values))
        which, where = (
            np.eye(len(values))[steps % len(values)],
            np.eye(len(own))[searched[steps // len(values) % len(searched)]],
        )

        def step(best: _Search) -> tuple[_Search, Any]:
            now = (steps == best.step) * 1.0
            value = np.sum(np.where(now @ which, values, 0.0))
            trial = np.where(
                (now @ where > 0) & (value > space.low) & (value < space.high), value, best.theta
            )
            new = _badness(likelihood, trial)
            return _Search(
                np.where(new < best.score, trial, best.theta),
                np.minimum(new, best.score),
                best.step + 1,
            ), True

        return [repeat(step, _Search(start, first, 0.0), len(steps)).theta]

    return unless(needed, [start], search)[0]


def locations(space: Space) -> list[int]:
    """The single parameters that may lie anywhere."""
    is_free = np.isinf(space.low) & np.isinf(space.high)
    names = [name for name in space if not space.shape(name)]
    return [index for index in map(space.labels.index, names) if is_free[index]]


class _Scan(NamedTuple):
    step: Any
    # The last place that was tried, and its badness.
    place: Any
    badness: Any
    # The highest point so far that is on another peak.
    rival: Any
    rival_badness: Any


def rival_start(likelihood: Likelihood, peak: Any, indices: list[int]) -> Any:
    """A point on another peak, or NaN.

    Each of these parameters moves through the data in turn. A step away from `peak` that goes
    uphill has found one.
    """
    none = np.full(len(peak), np.nan)

    def scan() -> list[Any]:
        steps = np.arange(len(indices) * len(_SCANNED))
        which = np.eye(len(_SCANNED))[steps % len(_SCANNED)]
        where = np.eye(len(peak))[np.repeat(indices, len(_SCANNED))]
        places, at_peak = np.quantile(_response(likelihood), _SCANNED), _badness(likelihood, peak)

        def step(old: _Scan) -> tuple[_Scan, Any]:
            now = (steps == old.step) * 1.0
            place, moved = now @ which @ places, now @ where > 0
            centre, badness = (
                np.sum(np.where(moved, peak, 0.0)),
                _badness(likelihood, np.where(moved, place, peak)),
            )
            follows, slack = old.step % len(_SCANNED) > 0, 1e-9 * np.abs(at_peak)
            rises = follows & (old.place >= centre) & (badness < old.badness - slack)
            rose = follows & (place <= centre) & (old.badness < badness - slack)
            found, height = np.where(rose, old.place, place), np.where(rose, old.badness, badness)
            is_best = (rises | rose | (badness < at_peak - slack)) & (height < old.rival_badness)
            rival = np.where(is_best, np.where(moved, found, peak), old.rival)
            lowest = np.where(is_best, height, old.rival_badness)
            return _Scan(old.step + 1, place, badness, rival, lowest), True

        return [repeat(step, _Scan(0.0, 0.0, 0.0, none, _INFEASIBLE), len(steps)).rival]

    # A parameter with a start from moments belongs to a law with one peak.
    moments = likelihood.evaluate("start", likelihood.space.middle)[0][0]
    return unless(np.any(np.isnan(moments[indices])), [none], scan)[0]
