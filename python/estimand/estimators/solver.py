"""The one Newton driver, under the GLMs, the estimating equations and the likelihood fits.

A problem gives a residual (a gradient, or a sum of estimating functions) and its Jacobian. Each
round tries one damped Newton step, keeps it if it helps, and adjusts the damping. A solution must
have a residual that is small beside its own noise, and a full Newton step that is small too: the
first alone is also met on the way to infinity.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from estimand.estimators.arrays import finite_or, inverse, require
from estimand.trace.iterate import repeat

# The residual, as a share of its standard deviation. The last Newton step squares what is left.
TOLERANCE = 1e-7
# An equilibrated matrix whose inverse has a larger entry than this is singular.
SINGULAR = 1e12
_EPSILON = float(np.finfo(float).eps)
_LEAST_DAMPING, _MOST_DAMPING = 1e-9, 1e15
# An estimate has run away once it has grown in this many rounds running, with a small residual or
# by huge factors; or in five times as many otherwise.
_RUNAWAY = 8


class Outcome(IntEnum):
    RUNNING = 0
    CONVERGED = 1
    BAD_START = 2
    SINGULAR = 3
    DIVERGED = 4
    STALLED = 5
    NOT_A_MINIMUM = 6


class Local(NamedTuple):
    """A problem at one point. Equations have no `value`."""

    value: Any
    residual: Any
    jacobian: Any
    # The size of each residual's sampling noise.
    noise: Any


class State(NamedTuple):
    theta: Any
    value: Any
    residual: Any
    jacobian: Any
    noise: Any
    # The inverse Jacobian and the Newton step at `theta`, with any parameter at a bound held still.
    inverse: Any
    newton: Any
    # What the next round will try.
    trial: Any
    damping: Any
    # The largest that each parameter has been.
    reach: Any
    curvature: Any
    growing: Any
    rounds: Any
    outcome: Any


class Solution(NamedTuple):
    theta: Any
    value: Any
    jacobian: Any
    inverse: Any
    at_bound: Any
    rounds: Any
    outcome: Any


def require_convergence(outcome: Any, what: str, remedy: str = "Try another start.") -> None:
    for failure, message in {
        Outcome.BAD_START: f"{what} or its derivative is not finite at the start",
        Outcome.SINGULAR: "the Jacobian is singular: these data do not fix every parameter, "
        "or the start is on a flat place",
        Outcome.DIVERGED: "the estimate diverges to infinity",
        Outcome.STALLED: f"no solution was found: {what} stopped improving short of one. {remedy}",
        Outcome.NOT_A_MINIMUM: f"the solver came to a saddle point. {remedy}",
        Outcome.RUNNING: f"the iteration limit was reached. {remedy}",
    }.items():
        require(outcome != int(failure), message)


def _positive(scales: Any) -> Any:
    return np.where((scales > 0) & (scales < np.inf), scales, 1.0)


def checked_inverse(matrix: Any, symmetric: bool) -> tuple[Any, Any]:
    """The inverse, and whether it can be trusted, whatever the parameters' units."""
    size = np.abs(matrix)
    if symmetric:
        rows = columns = np.sqrt(_positive(np.diagonal(size)))
    else:
        rows = _positive(np.max(size, axis=1))
        columns = _positive(np.max(size / rows[:, None], axis=0))
        rows = _positive(np.max(size / columns, axis=1))
    scales = rows[:, None] * columns
    scaled = inverse(matrix / scales)
    return scaled / scales.T, np.max(np.abs(scaled)) < SINGULAR


class _Driver:
    def __init__(
        self, problem: Callable[[Any], Local], minimising: bool, convex: bool, bounds: Any
    ) -> None:
        self.problem, self.minimising, self.convex, self.bounds = (
            problem,
            minimising,
            convex,
            bounds,
        )

    def at_bound(self, theta: Any, residual: Any) -> Any:
        if self.bounds is None:
            return np.zeros(len(theta), bool)
        low, high = self.bounds
        return (theta <= low) & (residual > 0) | (theta >= high) & (residual < 0) | (low == high)

    def clipped(self, theta: Any) -> Any:
        return theta if self.bounds is None else np.clip(theta, *self.bounds)

    def _helps(self, old: State, new: Local) -> Any:
        if self.minimising:
            # Near the minimum the fall is lost in rounding, and the gradient must decide.
            level = np.abs(new.value - old.value) <= 1e-10 * np.abs(old.value)
            scale = _positive(old.noise)
            free = ~self.at_bound(old.theta, old.residual)
            flatter = np.sum((new.residual * free / scale) ** 2) < np.sum(
                (old.residual * free / scale) ** 2
            )
            return np.where(level, flatter, new.value < old.value)
        # Deuflhard's test, which does not depend on the equations' units.
        weights = 1 / _positive(np.abs(old.inverse) @ old.noise + 1e-10 * np.abs(old.theta))
        shorter = np.sum((old.inverse @ new.residual * weights) ** 2) < np.sum(
            (old.newton * weights) ** 2
        )
        if self.convex:
            return shorter
        # Where the Jacobian is singular, carry on for as long as the residual points the same way.
        onward = np.sum(new.residual * old.residual / _positive(old.noise) ** 2) > 0
        return np.where(np.isnan(old.newton[0]), onward, shorter)

    def step(self, old: State) -> tuple[State, Any]:
        new = self.problem(old.trial)
        value = new.value if self.minimising else 0.0
        finite = np.isfinite(value + np.sum(new.residual) + np.sum(new.jacobian))
        first = old.rounds == 0
        kept = finite & (first | self._helps(old, new))
        theta, value, residual, jacobian, noise = (
            np.where(kept, *pair)
            for pair in zip((old.trial, value, *new[1:]), old[:5], strict=True)
        )
        free, matrix = residual, jacobian
        if self.bounds is not None:
            held = self.at_bound(theta, residual)
            free, matrix = (
                np.where(held, 0.0, residual),
                np.where(held | held[:, None], np.eye(len(theta)), jacobian),
            )
        inverted, regular = checked_inverse(matrix, self.minimising or self.convex)
        newton = np.where(regular, -(inverted @ free), np.nan)

        size = np.abs(theta)
        reach = np.maximum(old.reach, size)
        small = np.all(np.abs(free) <= TOLERANCE * noise + 8 * _EPSILON * (np.abs(jacobian) @ size))
        settled = np.all(np.abs(newton) <= 1e-5 * reach + 1e-14 * (np.abs(inverted) @ noise))
        grew = np.any(size > 1.005 * old.reach)
        evidence = np.where(small | np.any(size > 1e4 * old.reach), 1.0, 0.2)
        growing = np.where(kept, np.where(grew, old.growing + evidence, 0.0), old.growing)
        damping = np.where(
            kept, old.damping / 5, np.maximum(old.damping * 4, 1e-3 if self.minimising else 1.0)
        )
        damping = np.where(
            regular & (damping < (_LEAST_DAMPING if self.minimising else 0.1)), 0.0, damping
        )
        curvature = self._curvature(old.curvature, kept, theta, residual, jacobian, noise)
        move, is_minimum = self._move(theta, free, matrix, newton, regular, curvature, damping)
        trial = self.clipped(theta + move)
        stuck = (damping > _MOST_DAMPING) | np.all(trial == theta) & ~kept

        outcome: Any = 0.0
        result: Any
        for condition, result in [
            (stuck, np.where(regular, float(Outcome.STALLED), float(Outcome.SINGULAR))),
            (small & ~regular, Outcome.SINGULAR),
            ((growing >= _RUNAWAY) | (growing >= 2) & small & ~regular, Outcome.DIVERGED),
            (
                small & settled,
                np.where(is_minimum, float(Outcome.CONVERGED), float(Outcome.NOT_A_MINIMUM)),
            ),
            (first & ~finite, Outcome.BAD_START),
        ]:
            outcome = np.where(
                condition, float(result) if isinstance(result, Outcome) else result, outcome
            )
        state = State(
            theta,
            value,
            residual,
            jacobian,
            noise,
            inverted,
            newton,
            trial,
            damping,
            reach,
            curvature,
            growing,
            old.rounds + 1,
            outcome,
        )
        return state, outcome == 0

    def _curvature(
        self, before: Any, kept: Any, theta: Any, residual: Any, jacobian: Any, noise: Any
    ) -> Any:
        """What the damping multiplies. It fades slowly, so that a flat place does not erase it."""
        if self.convex:
            return before
        # With none to go by, the noise gives the parameters' relative units, and a damping of 1
        # moves one of them by about its own size.
        units = _positive(noise) ** 2
        guess = units * np.max(np.abs(residual) / units / np.maximum(np.abs(theta), 1.0))
        diagonal = np.abs(np.diagonal(jacobian))
        known = np.where(
            diagonal != 0, np.maximum(before / 4, diagonal), np.where(before > 0, before, guess)
        )
        # Near a point of inflection the diagonal is too small for any damping to tame the step.
        return _positive(np.where(kept, known, np.maximum(before, 1e-3 * guess)))

    def _move(
        self,
        theta: Any,
        residual: Any,
        matrix: Any,
        newton: Any,
        regular: Any,
        weights: Any,
        damping: Any,
    ) -> tuple[Any, Any]:
        """The step to try, and whether a stationary point here would be a minimum."""
        if self.convex:
            return finite_or(newton, 0.0) / (1 + damping), True
        if self.minimising:
            roots = np.sqrt(weights)
            scaled = finite_or(matrix / roots / roots[:, None], 0.0)
            least = np.linalg.eigvalsh(scaled)[0]
            shift = np.where((least > 0) & regular, damping, np.maximum(damping, 1e-6) - 2 * least)
            return -(
                inverse(scaled + shift * np.eye(len(theta))) @ (residual / roots)
            ) / roots, least > 0
        # Estimating functions usually fall as their parameter rises.
        signs = np.where(np.diagonal(matrix) > 0, 1.0, -1.0)
        drift = -(
            inverse(matrix + np.diag(np.maximum(damping, _LEAST_DAMPING) * signs * weights))
            @ residual
        )
        return np.where(regular, newton / (1 + damping), finite_or(drift, 0.0)), True


def solve(
    problem: Callable[[Any], Local],
    start: Any,
    *,
    minimising: bool = False,
    convex: bool = False,
    bounds: Any = None,
    limit: int = 300,
) -> Solution:
    """Finds a zero of the residual. If `minimising` it is a gradient, and the value must fall.

    A `convex` problem is a gradient whose Jacobian is always positive definite.
    """
    driver = _Driver(problem, minimising, convex, bounds)
    start, size = driver.clipped(start), len(start)
    vector, matrix = np.zeros(size), np.zeros((size, size))
    damping = 0.0 if convex else 5e-3 if minimising else 0.45
    first = State(
        start,
        np.inf,
        vector,
        matrix,
        vector,
        matrix,
        vector,
        start,
        damping,
        vector,
        vector,
        0.0,
        0.0,
        0.0,
    )
    with np.errstate(all="ignore"):
        last = repeat(driver.step, first, limit)
        polished = driver.clipped(last.theta + finite_or(last.newton, 0.0))
    theta = np.where(last.outcome == int(Outcome.CONVERGED), polished, last.theta)
    at_bound = driver.at_bound(last.theta, last.residual)
    return Solution(
        theta, last.value, last.jacobian, last.inverse, at_bound, last.rounds, last.outcome
    )
