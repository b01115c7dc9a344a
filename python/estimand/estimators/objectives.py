"""A user's contrast or estimating function, summed over the rows, with its derivatives.

They are exact where the function can be traced, and central differences where it cannot.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from estimand.estimators.arrays import numbers
from estimand.estimators.rows import RowFunction, result_only
from estimand.estimators.solver import Local
from estimand.trace.derivatives import Gradients
from estimand.trace.graph import Ref


def with_first(result: Ref, gradients: Gradients) -> Sequence[Any]:
    return [*result_only(result, gradients), gradients.first(result)]


def with_second(result: Ref, gradients: Gradients) -> Sequence[Any]:
    return [*with_first(result, gradients), gradients.second(result)]


def _equations(result: Ref, gradients: Gradients) -> Sequence[Any]:
    """One row's part of each sum that the solver needs."""
    scores, jacobian = with_first(result, gradients)
    return [scores, jacobian, scores * scores]


def _contrast(result: Ref, gradients: Gradients) -> Sequence[Any]:
    value, scores, hessian = with_second(result, gradients)
    return [value, scores, hessian, scores * scores]


def differences(function: Callable[[Any], Any], theta: Any, steps: Any) -> Any:
    """Along a new last axis."""
    moves = np.diag(steps)
    return np.stack(
        [
            (function(theta + move) - function(theta - move)) / (2 * step)
            for move, step in zip(moves, steps, strict=True)
        ],
        -1,
    )


def _scales(theta: Any, typical: Any) -> Any:
    """What counts as a large change in each parameter. A parameter at 0 has only its history."""
    scales = np.maximum(np.abs(theta), 1e-2 * np.abs(typical))
    return np.where(scales > 0, scales, 1.0)


def value_and_jacobian(function: Callable[[Any], Any], theta: Any, se: Any) -> tuple[Any, Any]:
    rows = RowFunction(lambda _, theta: function(theta), [np.zeros(1)], theta.shape, [with_first])
    if rows.is_exact and np.ndim(value := rows.each(theta)[0][0]) <= 1:
        return value, rows.each(theta, derive=with_first)[1][0]
    if np.ndim(value := numbers(function(theta.copy()))[()]) > 1:
        raise ValueError(
            f"a transform must give a number or a vector, but gives shape {np.shape(value)}"
        )
    steps = 1e-5 * _scales(theta, 100 * np.nan_to_num(0.0 if se is None else se))
    return value, differences(lambda theta: numbers(function(theta)), theta, steps)


class Objective:
    """`shape` is that of theta as the function takes it. Here theta is always a vector."""

    def __init__(
        self, function: Any, columns: Sequence[Any], shape: tuple[int, ...], is_contrast: bool
    ) -> None:
        self.shape, self.is_contrast = shape, is_contrast
        self.rows = RowFunction(
            function, columns, shape, [with_first, _contrast] if is_contrast else [_equations]
        )
        self.has_kinks = self.rows.has_kinks
        self._reach: Any = 0.0

    def values(self, theta: Any) -> Any:
        """For each row: a number for a contrast, and a vector like theta for equations."""
        return self._checked(self.rows.each(theta.reshape(self.shape))[0], len(theta))

    def _checked(self, values: Any, size: int) -> Any:
        given = getattr(values, "content", values).shape[1:]
        if int(np.prod(given)) != (1 if self.is_contrast else size) or len(given) > 1:
            wanted = (
                "rho must give one number"
                if self.is_contrast
                else f"psi must give one number for each of the {size} parameters"
            )
            raise ValueError(f"{wanted}, but for one row it gives shape {given}")
        return values.reshape(-1) if self.is_contrast else values.reshape(-1, size)

    def scores(self, theta: Any) -> Any:
        """Each row's term of the residual."""
        if not self.is_contrast:
            return self.values(theta)
        if not self.rows.is_exact:
            return differences(self.values, theta, 6e-6 * _scales(theta, self._reach))
        return self.rows.each(theta.reshape(self.shape), derive=with_first)[1].reshape(
            -1, len(theta)
        )

    def __call__(self, theta: Any) -> Local:
        if not self.rows.is_exact:
            return self.by_differences(theta, 1e-4 if self.is_contrast else 6e-6)
        size, derive = len(theta), _contrast if self.is_contrast else _equations
        totals = self.rows.totals(theta.reshape(self.shape), derive=derive)
        value = self._checked(np.expand_dims(totals[0], 0), size)[0]
        residual, jacobian, squares = (np.reshape(total, -1) for total in totals[-3:])
        return Local(value, residual, jacobian.reshape(size, size), np.sqrt(squares))

    def by_differences(self, theta: Any, share: float) -> Local:
        self._reach = np.maximum(self._reach, np.abs(theta))
        try:
            scores, value = (
                self.scores(theta),
                self.values(theta).sum(axis=0) if self.is_contrast else None,
            )
            jacobian = differences(
                lambda theta: self.scores(theta).sum(axis=0),
                theta,
                share * _scales(theta, self._reach),
            )
        except (ValueError, ArithmeticError):
            # A trial step left the function's domain. A fault at the start has shown itself before.
            return Local(np.nan, theta * np.nan, np.eye(len(theta)), theta * np.nan)
        jacobian = (jacobian + jacobian.T) / 2 if self.is_contrast else jacobian
        return Local(value, scores.sum(axis=0), jacobian, np.sqrt((scores**2).sum(axis=0)))

    def jumps(self, theta: Any, se: Any) -> Any:
        """Whether the scores jump within a standard error, so that the Jacobian misses a part.

        Across a mere corner, a row's change lies between what its slopes on the two sides give.
        """
        move, nudge = se * np.cos(np.arange(len(theta))), 1e-3
        low, inner_low, inner_high, high = (
            self.scores(theta + share * move) for share in (-1, nudge - 1, 1 - nudge, 1)
        )
        change, slopes = (
            high - low,
            [(inner_low - low) * (2 / nudge), (high - inner_high) * (2 / nudge)],
        )
        excess = np.abs(change - np.clip(change, np.minimum(*slopes), np.maximum(*slopes)))
        return np.any(np.sum(excess, axis=0) > 0.25 * np.sum(np.abs(change), axis=0))
