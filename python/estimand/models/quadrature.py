"""Data sets and weights that give the exact mean of any sum over independent rows.

In such a sum each term depends on one row's draws, so its mean is unchanged if all the rows are
given the same quantiles. That leaves one integral for each draw in a row, however large n is.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special, stats

from estimand.randomness.generator import StreamGenerator
from estimand.randomness.univariate import draw_shape

# Each of the engine's laws as SciPy's.
_LAWS: dict[str, Callable[..., Any]] = {
    "StandardUniform": lambda: (stats.uniform, (), 0, 1),
    "Uniform": lambda low, high: (stats.uniform, (), low, high - low),
    "StandardNormal": lambda: (stats.norm, (), 0, 1),
    "Normal": lambda loc, scale: (stats.norm, (), loc, scale),
    "LogNormal": lambda mean, sigma: (stats.lognorm, (sigma,), 0, np.exp(mean)),
    "Cauchy": lambda: (stats.cauchy, (), 0, 1),
    "Exponential": lambda scale: (stats.expon, (), 0, scale),
    "Laplace": lambda loc, scale: (stats.laplace, (), loc, scale),
    "Logistic": lambda loc, scale: (stats.logistic, (), loc, scale),
    "Gumbel": lambda loc, scale: (stats.gumbel_r, (), loc, scale),
    "Weibull": lambda a: (stats.weibull_min, (a,), 0, 1),
    "Pareto": lambda a: (stats.lomax, (a,), 0, 1),
    "Gamma": lambda shape, scale: (stats.gamma, (shape,), 0, scale),
    "LogGamma": lambda shape: (stats.loggamma, (shape,), 0, 1),
    "Beta": lambda a, b: (stats.beta, (a, b), 0, 1),
    "StudentT": lambda df: (stats.t, (df,), 0, 1),
    "Integers": lambda low, high: (stats.randint, (low, high), 0, 1),
    "Bernoulli": lambda p: (stats.binom, (1, p), 0, 1),
    "Geometric": lambda p: (stats.geom, (p,), 0, 1),
    "Poisson": lambda mean: (stats.poisson, (mean,), 0, 1),
    "Binomial": lambda n, p: (stats.binom, (n, p), 0, 1),
    "Hypergeometric": lambda good, bad, taken: (stats.hypergeom, (good + bad, good, taken), 0, 1),
}
# The mass that is left out of each tail.
_TAIL = 1e-13


class Unsuitable(BaseException):
    """The model has too many draws in a row, or one with no quantile function here.

    It is raised through the user's model, so it must not be mistaken for an error of theirs.
    """


class _Scripted(StreamGenerator):
    """Draws at given normal scores: the same for every row, and one for each column of a draw."""

    def __init__(self, score: Callable[[Any, tuple[Any, ...], int], Any]) -> None:
        super().__init__((0, 0, 0))
        self.score = score

    def _draw(
        self, law: str, size: Any, parameters: tuple[Any, ...] = (), whole: bool = False
    ) -> Any:
        arrays = [np.asarray(parameter, float) for parameter in parameters]
        shape = draw_shape(size, arrays)
        family, shapes, loc, scale = _LAWS[law](*arrays)
        rows = shape[0] if shape else 1
        shapes = [np.broadcast_to(value, shape).reshape(rows, -1) for value in shapes]
        values = np.empty((rows, int(np.prod(shape[1:]))))
        for column in range(values.shape[1]):
            # Rows that are alike are worked out once.
            own = tuple(
                part[:1, column] if (part[:, column] == part[0, column]).all() else part[:, column]
                for part in shapes
            )
            z = np.atleast_1d(self.score(family, own, rows))
            values[:, column] = _quantile(family, own, z)
        values = (values.reshape(shape) * scale + loc).astype(int if whole else float)
        return values.item() if size is None and not shape else values

    def _fresh_bits(self, method: str = "bit_generator") -> Any:
        raise Unsuitable


def _quantile(family: Any, shapes: tuple[Any, ...], z: Any) -> Any:
    if family is stats.norm:
        return z
    if (z <= 0).all() or isinstance(family, stats.rv_discrete):
        return family.ppf(special.ndtr(z), *shapes)
    return np.where(
        z > 0, family.isf(special.ndtr(-z), *shapes), family.ppf(special.ndtr(z), *shapes)
    )


def _rule(family: Any, shapes: tuple[Any, ...], points: int, most: int) -> tuple[Any, Any]:
    """Normal scores and their weights. A discrete law gets one point in each of its steps."""
    if not isinstance(family, stats.rv_discrete):
        z, weights = special.roots_hermitenorm(points)
        if points > 12:
            # Unlike Gauss's rule, it converges quickly on the poles that mixtures and t laws have.
            z = np.linspace(-7.5, 7.5, points)
            weights = np.exp(-z * z / 2)
        return z, weights / weights.sum()
    low, high = family.ppf(_TAIL, *shapes), family.isf(_TAIL, *shapes)
    if not np.sum(high - low) < most:
        raise Unsuitable
    counts = low + np.arange(np.max(high - low) + 1)[:, None]
    edges = np.unique(np.append(family.cdf(counts, *shapes), [0.0, 1.0]))
    weights, middles = np.diff(edges), (edges[1:] + edges[:-1]) / 2
    return special.ndtri(middles[weights > _TAIL]), weights[weights > _TAIL]


def weighted_data(
    draw: Callable[[Any], Any], points: int, most: int
) -> Iterator[tuple[Any, float]]:
    """Walks the tree of every draw's points, since a law may depend on the draws before it."""
    rules: list[tuple[Any, Any]] = []
    chosen: list[int] = []
    for _ in range(most):
        depths = iter(range(most))

        def score(
            family: Any, shapes: tuple[Any, ...], rows: int, depths: Iterator[int] = depths
        ) -> Any:
            if (depth := next(depths)) == len(rules):
                rules.append(_rule(family, shapes, points, most))
                chosen.append(0)
                if np.prod([float(len(rule[0])) for rule in rules]) > most:
                    raise Unsuitable
            return rules[depth][0][chosen[depth]]

        data = draw(_Scripted(score))
        yield (
            data,
            float(np.prod([rule[1][index] for rule, index in zip(rules, chosen, strict=True)])),
        )
        while chosen and chosen[-1] == len(rules[-1][0]) - 1:
            rules.pop(), chosen.pop()
        if not chosen:
            return
        chosen[-1] += 1
    raise Unsuitable


def mixed_data(draw: Callable[[Any], Any]) -> list[Any]:
    """Data sets A and B, then the two made by swapping some of their rows.

    A function is a sum over rows only if the first two values add up to the last two.
    """

    def variant(first: int, swap: bool) -> Any:
        source = np.random.default_rng(0)

        def score(family: Any, shapes: tuple[Any, ...], rows: int) -> Any:
            swapped = swap & (np.random.default_rng(rows).random(rows) < 0.5) | swap & (
                np.arange(rows) == 1
            )
            return np.where(
                (swapped & (np.arange(rows) > 0)) ^ bool(first), *source.normal(size=(2, rows))
            )

        return draw(_Scripted(score))

    return [variant(first, swap) for swap in (False, True) for first in (0, 1)]
