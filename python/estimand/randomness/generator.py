"""The `rng` that functions receive: NumPy's interface over the engine's samplers.

Each method is written once. The tracer subclasses this generator and replaces only a few
primitives, so both engines make the same draws in the same order.
"""

import math
import operator
from typing import Any

import numpy as np

from estimand import _core
from estimand.randomness.univariate import UnivariateGenerator, as_shape, unboxed


class StreamGenerator(UnivariateGenerator):
    """A `numpy.random.Generator` whose draws are keyed by the function and the replication."""

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        alpha, xp = self.xp.asarray(alpha, float), self.xp
        # Gammas of tiny shape underflow, and their logarithms do not.
        logs = self._draw("LogGamma", (*as_shape(size), len(alpha)), (alpha,))
        weights = xp.exp(logs - logs.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        pvals, xp = self.xp.asarray(pvals, float), self.xp
        self._require((pvals >= 0) & (pvals <= 1), "pvals must be between 0 and 1")
        self._require(pvals[..., :-1].sum(axis=-1) <= 1 + 1e-12, "pvals must sum to at most 1")
        shape = (
            np.broadcast_shapes(xp.shape(n), pvals.shape[:-1]) if size is None else as_shape(size)
        )
        left, share, counts = xp.broadcast_to(xp.asarray(self._whole(n, "n"), int), shape), 1.0, []
        for cell in range(pvals.shape[-1] - 1):
            p = pvals[..., cell]
            counts.append(
                self._draw(
                    "Binomial", shape, (left, xp.minimum(p / xp.maximum(share, 1e-300), 1.0)), True
                )
            )
            left, share = left - counts[-1], share - p
        return xp.stack([*counts, left], axis=-1)

    def multivariate_hypergeometric(
        self, colors: Any, nsample: Any, size: Any = None, method: Any = "marginals"
    ) -> Any:
        colors, shape = self.xp.asarray(colors), as_shape(size)
        left, others, counts = self.xp.full(shape, nsample), colors.sum(), []
        for color in colors[:-1]:
            others = others - color
            counts.append(self.hypergeometric(color, others, left, shape))
            left = left - counts[-1]
        return self.xp.stack([*counts, left], axis=-1)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: Any = "warn",
        tol: float = 1e-8,
        *,
        method: Any = "svd",
    ) -> Any:
        mean, cov, xp = self.xp.asarray(mean, float), self.xp.asarray(cov, float), self.xp
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise ValueError(
                f"mean must be a vector and cov a square of its length, "
                f"but they are {mean.shape} and {cov.shape}"
            )
        self._require(xp.abs(cov - cov.T) <= tol * xp.abs(cov).max(), "cov must be symmetric")
        return self.standard_normal((*as_shape(size), len(mean))) @ self._factor(cov, tol).T + mean

    def _factor(self, cov: Any, tol: float) -> Any:
        """A lower triangle L with L @ L.T = cov, which may be singular."""
        try:
            return np.linalg.cholesky(cov)
        except np.linalg.LinAlgError:
            factor, rest = np.zeros(cov.shape), np.array(cov)
        for k in range(len(cov)):
            if rest[k, k] > tol * cov[k, k]:
                factor[k:, k] = rest[k:, k] / np.sqrt(rest[k, k])
                rest -= np.outer(factor[:, k], factor[:, k])
        scales = np.sqrt(np.abs(np.outer(np.diag(cov), np.diag(cov))))
        self._require(
            np.abs(rest) <= 100 * tol * scales,
            "cov must be positive semi-definite, but has a negative eigenvalue",
        )
        return factor

    def permutation(self, x: Any, axis: int = 0) -> Any:
        if self.xp.ndim(x):
            x = self.xp.asarray(x)
            return self.xp.take(x, self.permutation(x.shape[axis]), axis)
        return self._orders((operator.index(x),))

    def _orders(self, shape: tuple[int, ...]) -> Any:
        """Permutations along the last axis: each place swaps with itself or a later one."""
        length = shape[-1]
        picks = self._draw("Integers", shape, (np.arange(length), length), True)
        return _core.shuffled(picks.ravel(), length).reshape(shape)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, list):
            x[:] = [x[index] for index in self.permutation(len(x))]
        else:
            x[:] = self.permutation(x, axis)

    def permuted(self, x: Any, *, axis: Any = None, out: Any = None) -> Any:
        x, xp = self.xp.asarray(x), self.xp
        if axis is None:
            result = self.permutation(x.ravel()).reshape(x.shape)
        else:
            orders = self._orders(xp.moveaxis(x, axis, -1).shape)
            result = xp.take_along_axis(x, xp.moveaxis(orders, -1, axis), axis)
        if out is not None:
            out[...] = result
        return result if out is None else out

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        xp = self.xp
        a = xp.asarray(a)
        population = a.shape[axis] if a.ndim else a.item()
        if not a.ndim and a.dtype.kind not in "iu":
            raise ValueError("a must be a sequence or an integer")
        if p is not None:
            p = xp.asarray(p, float)
            self._require(
                p.ndim == 1 and p.shape[0] == population, "a and p must have the same size"
            )
            self._require(p >= 0, "p must be at least 0")
            self._require(xp.abs(p.sum() - 1) <= 1.5e-8, "p must sum to 1")
        index = (
            self._with_replacement(population, size, p)
            if replace
            else self._without_replacement(population, size, p)
        )
        return xp.take(a, index, axis) if a.ndim else unboxed(index, size)

    def _with_replacement(self, population: Any, size: Any, p: Any) -> Any:
        if p is None:
            return self.integers(0, population, size)
        edges = self.xp.cumsum(p)
        index = self.xp.searchsorted(edges / edges[-1], self.random(size), side="right")
        # No uniform reaches the last edge; saying so spares the tracer a check of the index.
        return self.xp.minimum(index, population - 1)

    def _without_replacement(self, population: Any, size: Any, p: Any) -> Any:
        shape = as_shape(size)
        count = math.prod(shape)
        available = population if p is None else self.xp.count_nonzero(p)
        self._require(
            count <= available, "a sample without replacement cannot be larger than its population"
        )
        if p is not None:
            # Efraimidis and Spirakis (2006): the order in which exponential clocks ring.
            order = self.xp.argsort(-(p / self.exponential(1.0, population)))
        elif population > 10_000 + 50 * count:
            return self._by_numpy("choice", population, size, False)
        else:
            order = self.permutation(population)
        return order[0] if size is None else order[:count].reshape(shape)


def _delegate(method: str) -> None:
    def delegated(self: StreamGenerator, *args: Any, **options: Any) -> Any:
        return self._by_numpy(method, *args, **options)

    setattr(StreamGenerator, method, delegated)


# NumPy's methods that have no native sampler.
BY_NUMPY = [
    name
    for name in dir(np.random.Generator)
    if name[0] != "_" and name not in vars(StreamGenerator) | vars(UnivariateGenerator)
]
for _method in BY_NUMPY:
    _delegate(_method)
