"""The `rng` that functions receive: NumPy's interface over the engine's samplers.

Each method is written once. The tracer subclasses this generator and replaces only the few
primitives at the top, so both engines make the same draws in the same order.
"""

import math
import operator
from typing import Any

import numpy as np

from estimand import _core
from estimand.errors import TooLargeError

# One array of this many floats takes 8 GB.
LONGEST_DRAW = 1 << 30
# The engine's counts and integer ranges end here.
LARGEST_COUNT = 1 << 52
_NUMBERS = (float, int)
# NumPy's constructors need bits, which are never drawn from.
UNUSED_BITS = np.random.PCG64(0)


class StreamGenerator(np.random.Generator):
    """A `numpy.random.Generator` whose draws are keyed by the function and the replication."""

    xp: Any = np

    def __init__(self, key: tuple[int, ...]) -> None:
        super().__init__(UNUSED_BITS)
        self.key = key
        self.streams = _core.Streams(key)

    def __reduce__(self) -> Any:
        return np.random.Generator, (self._fresh_bits(),)

    def _draw(
        self, law: str, size: Any, parameters: tuple[Any, ...] = (), whole: bool = False
    ) -> Any:
        """One draw from one of the engine's laws, broadcast as NumPy would."""
        if (drawn := self.streams.quick(law, size, parameters, whole)) is not None:
            return drawn
        shape = size
        for parameter in parameters:
            if type(parameter) not in _NUMBERS:
                arrays = [np.asarray(parameter, float) for parameter in parameters]
                shape = draw_shape(size, arrays)
                parameters = tuple(_flat(values, shape) for values in arrays)
                break
        if size is None and not shape:
            number = self.streams.number(law, parameters)
            return int(number) if whole else number
        shape = _as_shape(shape)
        length = math.prod(shape)
        if length > LONGEST_DRAW:
            raise TooLargeError(
                f"a draw of {length:,} numbers is past the limit of {LONGEST_DRAW:,}"
            )
        out = np.empty(shape)
        self.streams.fill(law, parameters, out)
        return out.astype(np.int64) if whole else out

    def _order(self, picks: Any) -> Any:
        return _core.shuffled(picks)

    def _fresh_bits(self, method: str = "bit_generator") -> Any:
        """A NumPy generator for what the engine has no sampler for. It counts as one draw."""
        streams = self.streams
        streams.ordinal += 1
        return np.random.PCG64([*self.key, streams.replication, streams.ordinal])

    def _by_numpy(self, method: str, *args: Any, **options: Any) -> Any:
        return getattr(np.random.Generator(self._fresh_bits(method)), method)(*args, **options)

    @property
    def bit_generator(self) -> Any:
        return self._fresh_bits()

    def _standard(
        self, law: str, size: Any, parameters: tuple[Any, ...], dtype: Any, out: Any
    ) -> Any:
        values = self._draw(law, size if out is None else out.shape, parameters)
        if out is not None:
            out[...] = values
            return out
        return values if dtype is np.float64 or size is None else values.astype(dtype)

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if dtype is not np.float64 and np.dtype(dtype) != np.float64:
            # Rounding a double could give 1.
            return self._by_numpy("random", size, dtype, out)
        if out is None:
            return self._draw("StandardUniform", size)
        return self._standard("StandardUniform", size, (), dtype, out)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if out is None and dtype is np.float64:
            return self._draw("StandardNormal", size)
        return self._standard("StandardNormal", size, (), dtype, out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: Any = "zig", out: Any = None
    ) -> Any:
        return self._standard("Exponential", size, (1.0,), dtype, out)

    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = np.float64, out: Any = None
    ) -> Any:
        return self._standard("Gamma", size, (shape, 1.0), dtype, out)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        if _are(low, 0, high, 1):
            return self._draw("StandardUniform", size)
        return self._draw("Uniform", size, (low, high))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        if _are(loc, 0, scale, 1):
            return self._draw("StandardNormal", size)
        return self._draw("Normal", size, (loc, scale))

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return self._draw("LogNormal", size, (mean, sigma))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw("Exponential", size, (scale,))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw("Gamma", size, (shape, scale))

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return self._draw("Beta", size, (a, b))

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return self._draw("StudentT", size, (df,))

    def standard_cauchy(self, size: Any = None) -> Any:
        return self._draw("Cauchy", size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw("Laplace", size, (loc, scale))

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw("Logistic", size, (loc, scale))

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw("Gumbel", size, (loc, scale))

    def weibull(self, a: Any, size: Any = None) -> Any:
        return self._draw("Weibull", size, (a,))

    def pareto(self, a: Any, size: Any = None) -> Any:
        return self._draw("Pareto", size, (a,))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._draw("Poisson", size, (lam,), True)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._draw("Geometric", size, (p,), True)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        if type(n) in _NUMBERS and n == 1:
            return self._draw("Bernoulli", size, (p,), True)
        return self._draw("Binomial", size, (self._whole(n, "n"), p), True)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        counts = (
            self._whole(ngood, "ngood"),
            self._whole(nbad, "nbad"),
            self._whole(nsample, "nsample"),
        )
        return self._draw("Hypergeometric", size, counts, True)

    def _whole(self, value: Any, name: str) -> Any:
        """NumPy truncates one float, and refuses an array of them."""
        if type(value) is int:
            return value
        value = self.xp.asarray(value)
        if value.dtype.kind == "f" and value.ndim:
            raise TypeError(f"{name} must be integers, but is an array of floats")
        return self.xp.trunc(value) if value.dtype.kind == "f" else value

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        if any(
            isinstance(end, int | np.integer) and abs(int(end)) >= LARGEST_COUNT // 2
            for end in (low, high)
        ):
            return self._by_numpy("integers", low, high, size, dtype, endpoint)
        low, high = (0, low) if high is None else (low, high)
        low, high = (end if type(end) is int else self.xp.trunc(end) for end in (low, high))
        values = self._draw("Integers", size, (low, high + 1 if endpoint else high), True)
        return (
            self.xp.asarray(values, dtype)[()] if size is None or dtype is not np.int64 else values
        )

    def _require(self, holds: Any, message: str) -> None:
        if not self.xp.all(holds):
            raise ValueError(message)

    def _number(self, value: Any) -> Any:
        return value if isinstance(value, _NUMBERS) else self.xp.asarray(value, float)[()]

    def _positive(self, value: Any, name: str) -> Any:
        value = self._number(value)
        if not (isinstance(value, _NUMBERS) and value > 0):
            self._require(self.xp.logical_not(value <= 0), f"{name} must be above 0")
        return value

    def _size(self, size: Any, *parameters: Any) -> Any:
        """For a variate made of several draws, each of which must have the whole shape."""
        return (
            size
            if size is not None
            else np.broadcast_shapes(*map(self.xp.shape, parameters)) or None
        )

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return self.gamma(self._positive(df, "df") / 2, 2.0, size)

    def noncentral_chisquare(self, df: Any, nonc: Any, size: Any = None) -> Any:
        self._require(self._number(nonc) >= 0, "nonc must be at least 0")
        extra = self.poisson(self._number(nonc) / 2, self._size(size, df, nonc))
        return self.gamma(self._positive(df, "df") / 2 + extra, 2.0)

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Any:
        size, dfnum, dfden = (
            self._size(size, dfnum, dfden),
            self._positive(dfnum, "dfnum"),
            self._positive(dfden, "dfden"),
        )
        return self.chisquare(dfnum, size) * dfden / (self.chisquare(dfden, size) * dfnum)

    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> Any:
        size, dfnum, dfden = (
            self._size(size, dfnum, dfden, nonc),
            self._positive(dfnum, "dfnum"),
            self._positive(dfden, "dfden"),
        )
        return (
            self.noncentral_chisquare(dfnum, nonc, size)
            * dfden
            / (self.chisquare(dfden, size) * dfnum)
        )

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        p = self._number(p)
        self._require((p > 0) & (p <= 1), "p must be above 0 and at most 1")
        return self.poisson(self.gamma(self._positive(n, "n"), (1 - p) / p, size))

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        self._require(self.xp.logical_not(self._number(scale) < 0), "scale must be at least 0")
        return self._number(scale) * (2 * self.exponential(1.0, self._size(size, scale))) ** 0.5

    def power(self, a: Any, size: Any = None) -> Any:
        return self.beta(a, 1.0, size)

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        left, mode, right = map(self._number, (left, mode, right))
        self._require(
            (left <= mode) & (mode <= right) & (left < right),
            "left <= mode <= right and left < right must hold",
        )
        u, base, xp = self.random(self._size(size, left, mode, right)), right - left, self.xp
        rising = left + xp.sqrt(u * base * (mode - left))
        return xp.where(
            u * base <= mode - left, rising, right - xp.sqrt((1 - u) * base * (right - mode))
        )[()]

    def wald(self, mean: Any, scale: Any, size: Any = None) -> Any:
        """Michael, Schucany and Haas (1976), with the root taken so that nothing cancels."""
        size, mean, scale = (
            self._size(size, mean, scale),
            self._positive(mean, "mean"),
            self._positive(scale, "scale"),
        )
        half = mean * self.standard_normal(size) ** 2 / (2 * scale)
        ratio = 1 + half + self.xp.sqrt(half * (2 + half))
        return self.xp.where(self.random(size) * (1 + ratio) <= ratio, mean / ratio, mean * ratio)[
            ()
        ]

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        alpha, xp = self.xp.asarray(alpha, float), self.xp
        # Gammas of tiny shape underflow, and their logarithms do not.
        logs = self._draw("LogGamma", (*_as_shape(size), len(alpha)), (alpha,))
        weights = xp.exp(logs - logs.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        pvals, xp = self.xp.asarray(pvals, float), self.xp
        self._require((pvals >= 0) & (pvals <= 1), "pvals must be between 0 and 1")
        self._require(pvals[..., :-1].sum(axis=-1) <= 1 + 1e-12, "pvals must sum to at most 1")
        shape = (
            np.broadcast_shapes(xp.shape(n), pvals.shape[:-1]) if size is None else _as_shape(size)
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
        colors, shape = self.xp.asarray(colors), _as_shape(size)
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
        return self.standard_normal((*_as_shape(size), len(mean))) @ self._factor(cov, tol).T + mean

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
        length = operator.index(x)
        return self._order(self._draw("Integers", length, (0, np.arange(1, length + 1)), True))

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
            result = xp.take_along_axis(x, xp.argsort(self.random(x.shape), axis), axis)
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
        return xp.take(a, index, axis) if a.ndim else index

    def _with_replacement(self, population: Any, size: Any, p: Any) -> Any:
        if p is None:
            return self.integers(0, population, size)
        edges = self.xp.cumsum(p)
        index = self.xp.searchsorted(edges / edges[-1], self.random(size), side="right")
        # No uniform reaches the last edge; saying so spares the tracer a check of the index.
        return self.xp.minimum(index, population - 1)

    def _without_replacement(self, population: Any, size: Any, p: Any) -> Any:
        shape = _as_shape(size)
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


def _are(first: Any, usual: int, second: Any, also_usual: int) -> bool:
    return (
        type(first) in _NUMBERS
        and type(second) in _NUMBERS
        and first == usual
        and second == also_usual
    )


def _count(size: Any) -> int:
    """A whole number written as a float is fine."""
    return int(size) if isinstance(size, float) and size.is_integer() else operator.index(size)


def _as_shape(size: Any) -> tuple[int, ...]:
    sizes = () if size is None else size if np.iterable(size) else (size,)
    return tuple(map(_count, sizes))


def draw_shape(size: Any, parameters: list[Any]) -> tuple[int, ...]:
    shapes = {parameter.shape for parameter in parameters} - {()}
    shape = _as_shape(size)
    if shapes <= {shape}:
        return shape
    joint = (
        shapes.pop() if size is None and len(shapes) == 1 else np.broadcast_shapes(shape, *shapes)
    )
    if size is not None and joint != shape:
        raise ValueError(
            f"size {shape} does not fit parameters of shape {np.broadcast_shapes(*shapes)}"
        )
    return joint


def _flat(values: Any, shape: tuple[int, ...]) -> Any:
    return (
        values if values.size == 1 or values.shape == shape else np.broadcast_to(values, shape)
    ).ravel()


def _delegate(method: str) -> None:
    def delegated(self: StreamGenerator, *args: Any, **options: Any) -> Any:
        return self._by_numpy(method, *args, **options)

    setattr(StreamGenerator, method, delegated)


# NumPy's methods that have no native sampler.
BY_NUMPY = [
    name
    for name in dir(np.random.Generator)
    if name[0] != "_" and name not in vars(StreamGenerator)
]
for _method in BY_NUMPY:
    _delegate(_method)
