"""Maximum likelihood: starting values, constraints, and the three kinds of interval."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from estimand.errors import warn
from estimand.estimate import Estimate, alpha_of, checked_level
from estimand.estimators.arrays import finite_or, needs_python, numbers, require
from estimand.estimators.equations import sandwich
from estimand.estimators.fit import Fit
from estimand.estimators.solver import Local, Outcome, Solution, require_convergence, solve
from estimand.models.likelihood import MOVING, POSSIBLE, PRIOR, SLACKS, VALUE, Likelihood
from estimand.trace.iterate import is_tracing, repeat, unless

INTERVALS = ("wald", "sandwich", "profile")
# The weights of the barrier that keeps inequalities true. The last two extrapolate to 0.
_FIRST_BARRIER, _SHRINK, _STAGES = 0.1, 0.01, 4
# With more parameters than this, the elements of a vector start from the middle of their range.
_MOST_SEARCHED = 8
_INFEASIBLE = 1e200


class _Search(NamedTuple):
    theta: Any
    score: Any
    step: Any


def _candidates(likelihood: Likelihood) -> Any:
    """Values that a location, a scale, a rate or an end of the support might be near."""
    x = numbers(max(reversed(likelihood.data.columns), key=lambda column: column.size > 1)).reshape(
        -1
    )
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

    def score(theta: Any) -> Any:
        summary = likelihood.evaluate("summary", theta)[0][0]
        value = -(summary[VALUE] + summary[PRIOR])
        value = np.where(np.isfinite(value), value, _INFEASIBLE)
        if len(summary) == SLACKS:
            return value
        shortfall = np.sum(np.where(summary[SLACKS:] > 0, 0.0, 1 + np.arctan(-summary[SLACKS:])))
        return np.where(shortfall == 0, value, _INFEASIBLE * finite_or(1 + shortfall, 1e9))

    # A start from moments is kept unless it is impossible.
    first = score(start)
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
            new = score(trial)
            return _Search(
                np.where(new < best.score, trial, best.theta),
                np.minimum(new, best.score),
                best.step + 1,
            ), True

        return [repeat(step, _Search(start, first, 0.0), len(steps)).theta]

    return unless(needed, [start], search)[0]


class _Stage(NamedTuple):
    theta: Any
    previous: Any
    # Where the next stage starts.
    start: Any
    barrier: Any
    rounds: Any
    outcome: Any


class Maximum(NamedTuple):
    solution: Solution
    # Whether it lies on the edge of the support or of the constraint.
    is_pinned: Any


def _problem(likelihood: Likelihood, barrier: Any = None) -> Callable[[Any], Local]:
    def problem(theta: Any) -> Local:
        values, slopes, curvatures = (part[0] for part in likelihood.evaluate("summary", theta, 2))
        value, gradient, hessian = (
            -(part[VALUE] + part[PRIOR]) if likelihood.prior is not None else -part[VALUE]
            for part in (values, slopes, curvatures)
        )
        if barrier is not None:
            slacks, ratios = values[SLACKS:], slopes[SLACKS:] / values[SLACKS:, None]
            value, gradient = (
                value - barrier * np.sum(np.log(slacks)),
                gradient - barrier * np.sum(ratios, axis=0),
            )
            noise = np.sqrt(np.abs(np.diagonal(hessian))) + barrier * np.sum(np.abs(ratios), axis=0)
            hessian = hessian + barrier * (
                ratios.T @ ratios - np.sum(curvatures[SLACKS:] / slacks[:, None, None], axis=0)
            )
            return Local(value, gradient, hessian, noise)
        return Local(value, gradient, hessian, np.sqrt(np.abs(np.diagonal(hessian))))

    return problem


def maximise(likelihood: Likelihood, start: Any, bounds: Any) -> Maximum:
    summary = likelihood.evaluate("summary", start)[0][0]
    if len(summary) == SLACKS:
        return Maximum(solve(_problem(likelihood), start, minimising=True, bounds=bounds), False)

    def stage(old: _Stage) -> tuple[_Stage, Any]:
        found = solve(_problem(likelihood, old.barrier), old.start, minimising=True, bounds=bounds)
        # The maximum moves nearly in a straight line as the barrier shrinks.
        pull = np.where(found.at_bound, 0.0, _problem(likelihood)(found.theta).residual)
        ahead = np.clip(found.theta - (1 - _SHRINK) * (found.inverse @ pull), *bounds)
        there = likelihood.evaluate("summary", ahead)[0][0]
        is_allowed = np.all(there[SLACKS:] > 0) & np.isfinite(there[VALUE])
        return _Stage(
            found.theta,
            old.theta,
            np.where(is_allowed, ahead, found.theta),
            old.barrier * _SHRINK,
            old.rounds + found.rounds,
            found.outcome,
        ), found.outcome == int(Outcome.CONVERGED)

    last = repeat(stage, _Stage(start, start, start, _FIRST_BARRIER, 0.0, 0.0), _STAGES)
    theta = np.clip(last.theta + (last.theta - last.previous) * (_SHRINK / (1 - _SHRINK)), *bounds)
    # The slack of an inequality that binds shrinks with the barrier.
    slacks = [
        likelihood.evaluate("summary", point)[0][0][SLACKS:]
        for point in (last.theta, last.previous)
    ]
    is_pinned = np.any(slacks[0] < 0.5 * slacks[1])
    found = solve(_problem(likelihood), theta, minimising=True, bounds=bounds, limit=1)
    outcome = np.where(
        (last.outcome == int(Outcome.CONVERGED))
        & ~is_pinned
        & (summary[MOVING] == 0)
        & (found.outcome == int(Outcome.SINGULAR)),
        found.outcome,
        last.outcome,
    )
    return Maximum(
        found._replace(theta=theta, rounds=last.rounds, outcome=outcome),
        is_pinned | (summary[MOVING] > 0),
    )


def _require_maximum(likelihood: Likelihood, start: Any, solution: Solution) -> None:
    space, outcome = likelihood.space, solution.outcome
    gaps = np.minimum(solution.theta - space.low, space.high - solution.theta)
    first_gaps = np.minimum(start - space.low, space.high - start)
    on_the_edge = np.any((gaps < 1e-6 * first_gaps) & ~solution.at_bound)
    failed = outcome != int(Outcome.CONVERGED)
    require(
        ~(failed & on_the_edge),
        "the likelihood is unbounded, or has no maximum: it keeps rising towards the edge of the "
        "parameter space",
    )
    require(
        outcome != int(Outcome.DIVERGED),
        "the likelihood has no maximum: it keeps rising as a parameter goes to infinity",
    )
    require(
        outcome != int(Outcome.SINGULAR),
        "the likelihood has a ridge, so no one point is its maximum; see the model's "
        "identifiability()",
    )
    require_convergence(outcome, "the log-likelihood", "Give start=.")


class ModelFit(Fit):
    """A `Fit` that also has its `log_likelihood`, and gives profile-likelihood intervals."""

    likelihood: Likelihood
    maximum: Maximum

    @property
    def log_likelihood(self) -> Any:
        return self.likelihood.evaluate("summary", self.params)[0][0, VALUE]

    def position(self, key: Any) -> Any:
        """The name of a vector picks all its elements."""
        elements = [
            index
            for index, name in enumerate(self.names)
            if isinstance(key, str) and name.startswith(f"{key}[")
        ]
        return elements or super().position(key)

    def profile(self, key: Any, level: float | None = None) -> Estimate:
        """The values that a likelihood-ratio test does not reject (Venzon and Moolgavkar 1988)."""
        index = range(len(self))[self.position(key)]
        require(
            np.logical_not(self.maximum.is_pinned),
            "a profile interval needs a maximum that is not on the edge of the support or the "
            "constraint",
        )
        z = -special.ndtri(alpha_of(checked_level(self.level if level is None else level)) / 2)
        with np.errstate(all="ignore"):
            lower, upper = (
                _profile_end(self.likelihood, self.maximum.solution, index, side, z)
                for side in (-1, 1)
            )
        return Estimate(self.params[index], se=self.se[index], lower=lower, upper=upper)


class _Bracket(NamedTuple):
    """Distances from the estimate: one inside the interval, one outside, and the next to try."""

    inside: Any
    outside: Any
    trial: Any
    theta: Any
    miss: Any


def _profile_end(likelihood: Likelihood, best: Solution, index: int, side: int, z: float) -> Any:
    """Newton's method on the signed root of the likelihood ratio, which is nearly linear."""
    space, own = likelihood.space, np.arange(len(best.theta)) == index
    centre, edge = best.theta[index], (space.high if side > 0 else space.low)[index]
    room = side * (edge - centre)

    def step(old: _Bracket) -> tuple[_Bracket, Any]:
        value = np.where(old.trial >= room, edge, centre + side * old.trial)
        bounds = np.where(own, value, space.low), np.where(own, value, space.high)
        found = maximise(likelihood, np.where(own, value, old.theta), bounds).solution
        local = _problem(likelihood)(found.theta)
        root = np.sqrt(2 * np.maximum(local.value - best.value, 0.0))
        is_inside = root < z
        inside, outside = (
            np.where(is_inside, old.trial, old.inside),
            np.where(is_inside, old.outside, old.trial),
        )
        newton = old.trial + (z - root) * root / (side * local.residual[index])
        fallback = np.where(outside < np.inf, (inside + outside) / 2, 4 * inside)
        trial = np.minimum(
            np.where(
                (newton > inside) & (newton < np.minimum(outside, 100 * old.trial)),
                newton,
                fallback,
            ),
            room,
        )
        miss = np.where(inside >= room, 0.0, np.abs(root - z))
        done = (miss < 1e-9) | (outside - inside < 1e-12 * inside)
        theta = np.where(is_inside, found.theta, old.theta)
        return _Bracket(inside, outside, np.where(done, old.trial, trial), theta, miss), ~done

    se = np.sqrt(best.inverse[index, index])
    first = np.minimum(
        np.where(best.at_bound[index] | ~(se > 0), 0.1 * np.abs(centre) + 1e-3, z * se), room
    )
    last = repeat(step, _Bracket(0.0, np.inf, first, best.theta, np.inf), 60)
    is_open = (last.trial >= room) | (last.outside == np.inf) & ~(last.miss < 1e-9)
    return np.where(is_open, edge, centre + side * last.trial)[()]


def fit(
    likelihood: Likelihood, start: Mapping[str, Any], interval: str, level: float | None
) -> ModelFit:
    if interval not in INTERVALS:
        raise ValueError(f"interval must be one of {INTERVALS}, but is {interval!r}")
    space = likelihood.space
    with np.errstate(all="ignore"):
        for column in likelihood.data.columns:
            require(np.all(np.isfinite(column)), "the data have missing or infinite values")
        first = starting_values(likelihood, start)
        require(
            likelihood.evaluate("summary", first)[0][0, POSSIBLE] >= 0,
            "the data are impossible under the model: a value lies outside its support",
        )
        solution, is_pinned = maximum = maximise(likelihood, first, (space.low, space.high))
        corner = _corner(likelihood, solution)
        if corner is None:
            _require_maximum(likelihood, first, solution)
        cov = _covariance(likelihood, solution, interval)
        none = is_pinned | (corner is not None) | solution.at_bound | solution.at_bound[:, None]
    title = "Maximum likelihood" if likelihood.prior is None else "Posterior mode"
    result = ModelFit(
        solution.theta if corner is None else corner,
        np.where(none, np.nan, cov),
        title=f"{title} ({interval})",
        level=level,
        names=space.labels,
        iterations=solution.rounds if is_tracing() else int(solution.rounds),
    )
    result.likelihood, result.maximum = (
        likelihood,
        maximum._replace(is_pinned=is_pinned | (corner is not None)),
    )
    if interval == "profile":
        ends = [result.profile(index) for index in range(len(result))]
        result.given = result.given._replace(
            lower=np.stack([end.lower for end in ends]), upper=np.stack([end.upper for end in ends])
        )
    if not is_tracing():
        result.notes = _notes(result, bool(is_pinned))
    return result


def _corner(likelihood: Likelihood, solution: Solution) -> Any:
    """The maximum of a likelihood that is not smooth there, such as the Laplace; or None."""
    failed = (solution.outcome != int(Outcome.CONVERGED)) & (
        solution.outcome != int(Outcome.DIVERGED)
    )
    if not (
        likelihood.view("summary").has_kinks
        and needs_python(failed, "the likelihood may not be smooth")
    ):
        return None
    from estimand.estimators.rough import corner

    found = corner(
        lambda theta: (
            -likelihood.log_likelihood(theta) - likelihood.evaluate("summary", theta)[0][:, PRIOR]
        ),
        lambda theta: likelihood.evaluate("summary", theta, 1)[1][:, VALUE],
        solution.theta,
        (likelihood.space.low, likelihood.space.high),
    )
    if found is not None:
        warn(
            "the likelihood has a corner at its maximum, so there is no SE; es.bootstrap can give "
            "one"
        )
    return found


def _covariance(likelihood: Likelihood, solution: Solution, interval: str) -> Any:
    if interval != "sandwich":
        return solution.inverse
    scores = likelihood.evaluate("terms", solution.theta, 1)[1][0]
    if len(scores) == 1:
        raise ValueError(
            "sandwich intervals need a log-likelihood with a term for each observation, but this "
            "has only one"
        )
    return sandwich(solution, scores)


def _notes(result: ModelFit, is_pinned: bool) -> list[str]:
    from estimand.models.information import flat_directions, in_words

    likelihood, notes = result.likelihood, []
    if is_pinned:
        notes.append(
            "No SEs: the support moves with the parameters, or the maximum is on the edge of the "
            "constraint."
        )
    if bound := [
        name
        for name, held in zip(result.names, result.maximum.solution.at_bound, strict=True)
        if held
    ]:
        notes.append(
            f"No SE for {', '.join(bound)}: the maximum is on a bound. A profile interval still "
            "serves."
        )
    if likelihood.prior is not None:
        curvature = -likelihood.evaluate("summary", result.params, 2)[2][0, VALUE]
        for direction in flat_directions(curvature) if np.isfinite(curvature).all() else ():
            notes.append(
                f"The data say nothing of {in_words(direction, result.names)}: it keeps its prior."
            )
    return notes
