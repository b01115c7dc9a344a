"""Draws of single numbers, broadcast as NumPy would."""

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


class UnivariateGenerator(np.random.Generator):
    """The primitives of `StreamGenerator`, and its laws of one number."""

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
        shape = as_shape(shape)
        length = math.prod(shape)
        if length > LONGEST_DRAW:
            raise TooLargeError(
                f"a draw of {length:,} numbers is past the limit of {LONGEST_DRAW:,}"
            )
        out = np.empty(shape)
        self.streams.fill(law, parameters, out)
        return out.astype(np.int64) if whole else out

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
        if size is not None:
            return size
        return np.broadcast_shapes(*map(self.xp.shape, parameters)) or None

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return self.gamma(self._positive(df, "df") / 2, 2.0, size)

    def noncentral_chisquare(self, df: Any, nonc: Any, size: Any = None) -> Any:
        self._require(self._number(nonc) >= 0, "nonc must be at least 0")
        extra = self.poisson(self._number(nonc) / 2, self._size(size, df, nonc))
        return self.gamma(self._positive(df, "df") / 2 + extra, 2.0)

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Any:
        size = self._size(size, dfnum, dfden)
        dfnum, dfden = self._positive(dfnum, "dfnum"), self._positive(dfden, "dfden")
        return self.chisquare(dfnum, size) * dfden / (self.chisquare(dfden, size) * dfnum)

    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> Any:
        size = self._size(size, dfnum, dfden, nonc)
        dfnum, dfden = self._positive(dfnum, "dfnum"), self._positive(dfden, "dfden")
        above = self.noncentral_chisquare(dfnum, nonc, size)
        return above * dfden / (self.chisquare(dfden, size) * dfnum)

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
        falling = right - xp.sqrt((1 - u) * base * (right - mode))
        return unboxed(xp.where(u * base <= mode - left, rising, falling), size)

    def wald(self, mean: Any, scale: Any, size: Any = None) -> Any:
        """Michael, Schucany and Haas (1976), with the root taken so that nothing cancels."""
        size = self._size(size, mean, scale)
        mean, scale = self._positive(mean, "mean"), self._positive(scale, "scale")
        half = mean * self.standard_normal(size) ** 2 / (2 * scale)
        ratio = 1 + half + self.xp.sqrt(half * (2 + half))
        is_small = self.random(size) * (1 + ratio) <= ratio
        return unboxed(self.xp.where(is_small, mean / ratio, mean * ratio), size)


def _are(first: Any, usual: int, second: Any, also_usual: int) -> bool:
    return (
        type(first) in _NUMBERS
        and type(second) in _NUMBERS
        and first == usual
        and second == also_usual
    )


def unboxed(values: Any, size: Any) -> Any:
    """With no size, NumPy gives one of Python's own numbers."""
    return values.item() if size is None and not values.ndim else values


def _count(size: Any) -> int:
    """A whole number written as a float is fine."""
    return int(size) if isinstance(size, float) and size.is_integer() else operator.index(size)


def as_shape(size: Any) -> tuple[int, ...]:
    sizes = () if size is None else size if np.iterable(size) else (size,)
    return tuple(map(_count, sizes))


def draw_shape(size: Any, parameters: list[Any]) -> tuple[int, ...]:
    shapes = {parameter.shape for parameter in parameters} - {()}
    shape = as_shape(size)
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
