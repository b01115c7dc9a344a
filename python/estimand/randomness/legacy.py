"""`np.random.*` and `RandomState`, as other spellings of a study's generator."""

from typing import Any

import numpy as np

from estimand.randomness.generator import StreamGenerator

# A function that calls `np.random.seed` is marked by jumping its count of draws to here.
SEEDED = 1 << 62
_STATE_METHODS = ("seed", "get_state", "set_state")


def _randint(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    values = rng.integers(low, high, size, np.int64 if np.dtype(dtype) == np.int64 else dtype)
    return values if rng.xp.ndim(values) or size is not None else values.item()


def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    """Unlike the Generator's, it takes its ends in either order."""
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
        super().__init__(np.random.PCG64(0))
        self.rng = rng

    def __reduce__(self) -> Any:
        return np.random.RandomState, (self.rng._fresh_bits(),)


def _forward(name: str) -> None:
    draw = _RENAMED.get(name) or (
        lambda rng, *args, **options: getattr(rng, name)(*args, **options)
    )

    def method(self: LegacyStreams, *args: Any, **options: Any) -> Any:
        rng = self.rng
        if name in _STATE_METHODS:
            bits = rng._fresh_bits(name)
            if rng.streams.ordinal < SEEDED:
                np.random.seed(bits.random_raw(4).view(np.uint32))
                rng.streams.ordinal += SEEDED
            if name == "seed" and (*args, *options.values()) in ((), (None,)):
                return np.random.seed(bits.random_raw(4).view(np.uint32))
        if rng.streams.ordinal >= SEEDED:
            return getattr(np.random, name)(*args, **options)
        return draw(rng, *args, **options)

    setattr(LegacyStreams, name, method)


for _name in METHODS:
    _forward(_name)
