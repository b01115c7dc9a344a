"""The Fisher information of a whole data set, and the directions in which it is zero."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from estimand.errors import warn
from estimand.models.errors import NotRegularError
from estimand.models.likelihood import VALUE
from estimand.models.quadrature import Unsuitable, mixed_data, weighted_data

if TYPE_CHECKING:
    from estimand.models.point import Point

# Two rules in a row must agree to this share of the diagonal.
_AGREEMENT = 1e-8
_POINTS = (5, 10, 30, 60, 120, 240)
# Limits on the data sets of one rule, and on all their numbers.
_MOST_SETS, _MOST_NUMBERS = 4000, 20_000_000
_SIMULATED_TERMS, _SIMULATED_SETS = 2_000_000, (20, 20_000)
# An eigenvalue of the information, scaled to a unit diagonal, below which it is singular.
FLAT = 1e-9


def information(point: "Point") -> Any:
    if point.has_moving_support():
        raise NotRegularError(
            "the support of the data moves with the parameters, so there is no Fisher information"
        )
    exact = _by_quadrature(point)
    if exact is not None:
        return exact
    estimate, error = _by_simulation(point)
    warn(
        f"the information is simulated, with a Monte Carlo SE of up to {100 * error:.2g}% of its "
        "diagonal"
    )
    return estimate


def _by_quadrature(point: "Point") -> Any:
    """The mean of minus the Hessian, where the log-likelihood is a smooth sum over rows."""

    def curvatures(data_sets: Sequence[Any]) -> Any:
        return -point.likelihood(data_sets).evaluate("summary", point.theta, 2)[2][:, VALUE]

    most, previous = min(_MOST_SETS, _MOST_NUMBERS // point.size), None
    try:
        data = mixed_data(point.draw_with)
        view = point.likelihood(data).view("summary")
        a, b, c, d = curvatures(data)
        scale = np.sqrt(np.outer(*[np.abs(np.diagonal(a)) + np.abs(np.diagonal(b))] * 2))
        tolerance = _AGREEMENT if view.is_exact else 1e-4
        if not (np.abs(a + b - c - d) <= tolerance * scale).all():
            return None
        for points in _POINTS:
            data, weights = zip(*weighted_data(point.draw_with, points, most), strict=True)
            mean = np.tensordot(weights, curvatures(data), 1)
            scale = np.sqrt(np.abs(np.outer(np.diagonal(mean), np.diagonal(mean))))
            if previous is not None and (np.abs(mean - previous) <= tolerance * scale).all():
                return mean if not view.has_kinks or _agrees_with_scores(point, mean) else None
            previous = mean
    except Unsuitable:
        pass
    return None


def _agrees_with_scores(point: "Point", mean: Any) -> bool:
    """A corner in the log-likelihood holds curvature that no Hessian shows."""
    estimate, error = _by_simulation(point)
    return bool((np.abs(np.diagonal(mean - estimate)) <= 5 * error * np.diagonal(estimate)).all())


def _by_simulation(point: "Point") -> tuple[Any, float]:
    """The variance of the score, and its largest relative SE.

    Terms that are read off the draws have uncorrelated scores, so each one counts as a sample.
    """
    count, view = int(np.clip(_SIMULATED_TERMS // point.size, *_SIMULATED_SETS)), "terms"
    if point.model.loglik is not None:
        count, view = (
            int(np.clip(10 * _SIMULATED_TERMS // point.size, 200, _SIMULATED_SETS[1])),
            "summary",
        )
    products, step = [], max(1, _SIMULATED_TERMS // 4 // point.size)
    for first in range(0, count, step):
        scores = point.likelihood(point.simulate(range(first, min(first + step, count)))).evaluate(
            view, point.theta, 1
        )[1]
        scores = scores[:, VALUE : VALUE + 1] if view == "summary" else scores
        products.append(np.swapaxes(scores, 1, 2) @ scores)
    each = np.concatenate(products)
    mean = each.mean(axis=0)
    if not np.isfinite(mean).all():
        raise NotRegularError(
            "the score is not finite at these parameters, which may be on the edge of their space"
        )
    sizes = np.sqrt(np.where(np.diagonal(mean) > 0, np.diagonal(mean), 1.0))
    return mean, float(np.max(each.std(axis=0) / np.outer(sizes, sizes)) / np.sqrt(count))


def flat_directions(matrix: Any) -> list[Any]:
    """A basis of the null space, judged whatever the units, with as many zeros as possible."""
    sizes = np.sqrt(np.where(np.diagonal(matrix) > 0, np.diagonal(matrix), 1.0))
    values, vectors = np.linalg.eigh(matrix / np.outer(sizes, sizes))
    basis = vectors[:, np.abs(values) < FLAT].T
    for row, direction in enumerate(basis):
        pivot = np.flatnonzero(np.abs(direction) > 0.3 * np.abs(direction).max())[0]
        direction /= direction[pivot]
        basis -= np.outer(np.where(np.arange(len(basis)) == row, 0.0, basis[:, pivot]), direction)
    directions = np.where(np.abs(basis) < 1e-6, 0.0, basis) / sizes
    return [direction / direction[np.flatnonzero(direction)[0]] for direction in directions]


def in_words(direction: Any, labels: Sequence[str]) -> str:
    parts = [
        f"{'−' if weight < 0 else '+'} {abs(weight):.4g}·{label}".replace(" 1·", " ")
        for weight, label in zip(direction, labels, strict=True)
        if weight
    ]
    return " ".join(parts).removeprefix("+ ")
