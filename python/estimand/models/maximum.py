"""Climbs a likelihood, within its bounds, its support and its constraint."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from estimand.estimators.solver import Local, Outcome, Solution, solve
from estimand.models.likelihood import MOVING, PRIOR, SLACKS, VALUE, Likelihood
from estimand.models.starts import locations, rival_start
from estimand.trace.iterate import repeat

# The weights of the barrier that keeps inequalities true. The last two extrapolate to 0.
_FIRST_BARRIER, _SHRINK, _STAGES = 0.1, 0.01, 4
# How many peaks are climbed at most.
_CLIMBS = 3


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


def local_problem(likelihood: Likelihood, barrier: Any = None) -> Callable[[Any], Local]:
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
        return Maximum(
            solve(local_problem(likelihood), start, minimising=True, bounds=bounds), False
        )

    def stage(old: _Stage) -> tuple[_Stage, Any]:
        found = solve(
            local_problem(likelihood, old.barrier), old.start, minimising=True, bounds=bounds
        )
        # The maximum moves nearly in a straight line as the barrier shrinks.
        pull = np.where(found.at_bound, 0.0, local_problem(likelihood)(found.theta).residual)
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
    found = solve(local_problem(likelihood), theta, minimising=True, bounds=bounds, limit=1)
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


class _Climb(NamedTuple):
    """Where the next climb starts, then the best so far and whether it is pinned."""

    start: Any
    best: Solution
    is_pinned: Any


def highest(likelihood: Likelihood, start: Any) -> Maximum:
    """The peak above `start`, or a higher one along a parameter that may lie anywhere."""
    bounds, indices = (likelihood.space.low, likelihood.space.high), locations(likelihood.space)
    if not indices:
        return maximise(likelihood, start, bounds)

    def climb(old: _Climb) -> tuple[_Climb, Any]:
        found, is_pinned = maximise(likelihood, old.start, bounds)
        arrived = found.outcome == int(Outcome.CONVERGED)
        is_higher = arrived & (found.value < old.best.value - 1e-9 * np.abs(found.value))
        is_kept = is_higher | (old.best.rounds == 0)
        best = Solution(*(np.where(is_kept, *pair) for pair in zip(found, old.best, strict=True)))
        is_pinned = np.where(is_kept, is_pinned, old.is_pinned)
        rival = rival_start(likelihood, found.theta, indices)
        return _Climb(rival, best, is_pinned), is_kept & arrived & ~np.isnan(rival[0])

    vector, matrix = np.zeros(len(start)), np.zeros((len(start),) * 2)
    first = _Climb(start, Solution(start, np.inf, matrix, matrix, vector, 0.0, 0.0), 0.0)
    _, best, is_pinned = repeat(climb, first, _CLIMBS)
    solution = Solution(*(part[()] for part in best))
    return Maximum(solution._replace(at_bound=solution.at_bound > 0), is_pinned > 0)
