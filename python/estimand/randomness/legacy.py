"""`np.random.*`, `RandomState` and Python's `random`, as other spellings of a study's generator."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from estimand.randomness.generator import StreamGenerator
from estimand.randomness.univariate import UNUSED_BITS

# A function that calls `np.random.seed` is marked by jumping its count of draws to here.
SEEDED = 1 << 62
_STATE_METHODS = ("seed", "get_state", "set_state")


def _randint(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    values = rng.integers(low, high, size, np.int64 if np.dtype(dtype) == np.int64 else dtype)
    return values if rng.xp.ndim(values) or size is not None else values.item()


def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    """Unlike the Generator's, it takes its ends in either order."""
    if type(low) in (int, float) and type(high) in (int, float) and low <= high:
        return rng.uniform(low, high, size)
    low, high = rng._number(low), rng._number(high)
    return low + (high - low) * rng.random(rng._size(size, low, high))


_RENAMED: dict[str, Any] = {
    "rand": lambda rng, *shape: rng.random(shape or None),
    "randn": lambda rng, *shape: rng.standard_normal(shape or None),
    "random_sample": lambda rng, size=None: rng.random(size),
    "random_integers": lambda rng, low, high=None, size=None: (
        _randint(rng, 1, low + 1, size) if high is None else _randint(rng, low, high + 1, size)
    ),
    "tomaxint": lambda rng, size=None: rng.integers(2**63, size=size),
    "randint": _randint,
    "uniform": _uniform,
}
METHODS = [name for name in dir(np.random.RandomState) if name[0] != "_"]


class LegacyStreams(np.random.RandomState):
    """After `seed`, and until the replication ends, it is NumPy's own global generator."""

    def __init__(self, rng: StreamGenerator) -> None:
        super().__init__(UNUSED_BITS)
        self.rng = rng

    def __reduce__(self) -> Any:
        return np.random.RandomState, (self.rng._fresh_bits(),)


def _hand_over(rng: StreamGenerator, name: str) -> Any:
    """Until the replication ends, draws come from the real global generators."""
    bits = rng._fresh_bits(name)
    if rng.streams.ordinal < SEEDED:
        np.random.seed(bits.random_raw(4).view(np.uint32))
        rng.streams.ordinal += SEEDED
    return bits


def _state_method(name: str) -> Any:
    def method(self: LegacyStreams, *args: Any, **options: Any) -> Any:
        bits = _hand_over(self.rng, name)
        if name == "seed" and all(seed is None for seed in (*args, *options.values())):
            return np.random.seed(bits.random_raw(4).view(np.uint32))
        return getattr(np.random, name)(*args, **options)

    return method


def _draw_method(name: str) -> Any:
    renamed = _RENAMED.get(name)

    def method(self: LegacyStreams, *args: Any, **options: Any) -> Any:
        rng = self.rng
        if rng.streams.ordinal >= SEEDED:
            return getattr(np.random, name)(*args, **options)
        return renamed(rng, *args, **options) if renamed else getattr(rng, name)(*args, **options)

    return method


for _name in METHODS:
    setattr(
        LegacyStreams, _name, (_state_method if _name in _STATE_METHODS else _draw_method)(_name)
    )


def _choice(rng: Any, seq: Any) -> Any:
    if not len(seq):
        raise IndexError("Cannot choose from an empty sequence")
    index = _randint(rng, len(seq))
    if type(index) is int or {*map(type, seq)} not in ({float}, {int}, {bool}):
        return seq[index]
    # A traced index into a list would split the path at each value.
    return rng.xp.asarray(seq)[index].item()


def _gauss(rng: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return mu + sigma * rng.standard_normal()


# The functions of Python's `random` that are led to a study's streams.
STANDARD: dict[str, Any] = {
    "random": lambda rng: rng.random(),
    "uniform": lambda rng, a, b: a + (b - a) * rng.random(),
    "gauss": _gauss,
    "normalvariate": _gauss,
    "expovariate": lambda rng, lambd=1.0: rng.exponential() / lambd,
    "randint": lambda rng, a, b: _randint(rng, a, b + 1),
    "choice": _choice,
}


def standard_function(rng: StreamGenerator, name: str) -> Callable[..., Any]:
    """One of Python's `random`, which is itself again once the function has seeded it."""
    real = getattr(random, name)

    def function(*args: Any, **options: Any) -> Any:
        if name in STANDARD and rng.streams.ordinal < SEEDED:
            return STANDARD[name](rng, *args, **options)
        if name not in STANDARD:
            bits = _hand_over(rng, f"random.{name}")
            if name == "seed" and all(seed is None for seed in (*args, *options.values())):
                return real(bits.random_raw(4).tobytes())
        return real(*args, **options)

    return function
