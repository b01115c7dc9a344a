"""A maximum likelihood fit, with its three kinds of interval."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from estimand.errors import warn
from estimand.estimate import Estimate, alpha_of, checked_level
from estimand.estimators.arrays import needs_python, require
from estimand.estimators.equations import sandwich
from estimand.estimators.fit import Fit
from estimand.estimators.solver import Outcome, Solution, require_convergence
from estimand.models.likelihood import POSSIBLE, PRIOR, VALUE, Likelihood
from estimand.models.maximum import Maximum, highest, maximise
from estimand.models.profile import profile_end
from estimand.models.starts import starting_values
from estimand.trace.iterate import is_tracing

INTERVALS = ("wald", "sandwich", "profile")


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
                profile_end(self.likelihood, self.maximum.solution, index, side, z)
                for side in (-1, 1)
            )
        return Estimate(self.params[index], se=self.se[index], lower=lower, upper=upper)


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
        # The user's own start says which peak is meant.
        solution, is_pinned = maximum = (
            maximise(likelihood, first, (space.low, space.high))
            if start
            else highest(likelihood, first)
        )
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
