"""A model's unknown parameters, by name and as one vector."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from estimand.estimators.arrays import numbers
from estimand.signatures import suggestion


class Space(Mapping[str, tuple[Any, Any]]):
    """From each name to its (low, high). Arrays of bounds make a parameter a vector."""

    def __init__(self, bounds: Any) -> None:
        if not isinstance(bounds, Mapping) or not bounds:
            raise TypeError(
                "space must be a dict from the unknown parameters to their (low, high), but is "
                f"{bounds!r}"
            )
        self.bounds = {name: _checked(name, pair) for name, pair in bounds.items()}
        self.low, self.high = (
            np.concatenate([np.ravel(pair[side]) for pair in self.values()]) for side in (0, 1)
        )
        self.labels = [
            name + (f"[{', '.join(map(str, index))}]" if index else "")
            for name in self
            for index in np.ndindex(self.shape(name))
        ]

    def __getitem__(self, name: str) -> tuple[Any, Any]:
        return self.bounds[name]

    def __iter__(self) -> Any:
        return iter(self.bounds)

    def __len__(self) -> int:
        return len(self.bounds)

    def shape(self, name: str) -> tuple[int, ...]:
        return np.shape(self.bounds[name][0])

    def named(self, theta: Any) -> dict[str, Any]:
        values, start = {}, 0
        for name in self:
            shape = self.shape(name)
            values[name] = (
                theta[start : start + prod(shape)].reshape(shape) if shape else theta[start]
            )
            start += prod(shape)
        return values

    def vector(self, parameters: Mapping[str, Any], missing: Any = None) -> Any:
        """`missing` fills in for the parameters that are not given."""
        parts = []
        for name in self:
            if name not in parameters and missing is None:
                raise TypeError(
                    f"the parameter {name!r} needs a value.{suggestion(name, parameters)}"
                )
            value = numbers(parameters.get(name, missing))
            if name in parameters and value.shape != self.shape(name):
                raise ValueError(
                    f"the parameter {name!r} must have shape {self.shape(name)}, but has "
                    f"{value.shape}"
                )
            parts.append(np.broadcast_to(value, self.shape(name)).reshape(-1))
        return np.concatenate(parts)

    def contains(self, theta: Any) -> bool:
        return bool(np.all((theta >= self.low) & (theta <= self.high)))

    @property
    def middle(self) -> Any:
        """A plain value inside each range: 0 or 1 where those are."""
        low, high = self.low, self.high
        with np.errstate(invalid="ignore"):
            edge = np.where(
                np.isfinite(low + high),
                (low + high) / 2,
                np.where(
                    np.isfinite(low),
                    low + np.maximum(np.abs(low), 1),
                    high - np.maximum(np.abs(high), 1),
                ),
            )
        return np.where((low < 0) & (high > 0), 0.0, np.where((low < 1) & (high > 1), 1.0, edge))


def _checked(name: str, pair: Any) -> tuple[Any, Any]:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"the bounds of {name!r} must be (low, high), but are {pair!r}")
    low, high = np.broadcast_arrays(
        *(
            np.asarray(sign * np.inf if end is None else end, float)
            for end, sign in zip(pair, (-1, 1), strict=True)
        )
    )
    if not np.all(low < high):
        raise ValueError(f"the bounds of {name!r} must have low below high, but are {pair!r}")
    return low[()], high[()]
