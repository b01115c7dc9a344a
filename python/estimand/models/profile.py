"""The ends of a profile-likelihood interval."""

from typing import Any, NamedTuple

import numpy as np

from estimand.estimators.solver import Solution
from estimand.models.likelihood import Likelihood
from estimand.models.maximum import local_problem, maximise
from estimand.trace.iterate import repeat


class _Bracket(NamedTuple):
    """Distances from the estimate: one inside the interval, one outside, and the next to try."""

    inside: Any
    outside: Any
    trial: Any
    theta: Any
    miss: Any


def profile_end(likelihood: Likelihood, best: Solution, index: int, side: int, z: float) -> Any:
    """Newton's method on the signed root of the likelihood ratio, which is nearly linear."""
    space, own = likelihood.space, np.arange(len(best.theta)) == index
    centre, edge = best.theta[index], (space.high if side > 0 else space.low)[index]
    room = side * (edge - centre)

    def step(old: _Bracket) -> tuple[_Bracket, Any]:
        value = np.where(old.trial >= room, edge, centre + side * old.trial)
        bounds = np.where(own, value, space.low), np.where(own, value, space.high)
        found = maximise(likelihood, np.where(own, value, old.theta), bounds).solution
        local = local_problem(likelihood)(found.theta)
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
