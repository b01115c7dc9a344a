"""What the linear and generalised linear models share: their inputs, and their covariances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from estimand.estimators.arrays import (
    inverse,
    labels_of,
    numbers,
    require,
    require_finite,
    require_same_order,
)
from estimand.trace.dispatch import is_symbolic
from estimand.trace.iterate import unless

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")
# With a variance inflation factor below this, the normal equations keep ten digits.
WELL_CONDITIONED = 1e5
# Beyond this a column is a combination of the others, up to rounding.
DEPENDENT = 1e24
# Makes a Gram matrix safely positive definite. Each pass divides the condition number by 10^5.
_SHIFT = 1e-10
_RANK = "X does not have full column rank"


@dataclass(frozen=True)
class Regression:
    y: Any
    x: Any
    weights: Any
    cov: str
    clusters: Any
    names: list[str] | None

    @classmethod
    def of(cls, y: Any, x: Any, weights: Any, cov: str, clusters: Any) -> "Regression":
        if cov not in COVARIANCES:
            raise ValueError(f"cov must be one of {COVARIANCES}, but is {cov!r}")
        if (cov == "cluster") != (clusters is not None):
            raise ValueError(
                "cov='cluster' and clusters= go together, but only one of them was given"
            )
        require_same_order(y, x, weights, clusters)
        names, x = labels_of(x), numbers(x)
        x = x[:, None] if x.ndim == 1 else x
        if x.ndim != 2 or x.shape[1] == 0:
            raise ValueError(
                f"X must be a matrix with a column for each regressor, but has shape {x.shape}"
            )
        y = per_row(y, "y", x)
        weights = None if weights is None else per_row(weights, "weights", x)
        if weights is not None:
            require(weights >= 0, "weights must be at least 0")
        if clusters is not None:
            labels = per_row(clusters, "clusters", x, None)
            require(labels == labels, "clusters has missing values")
            clusters = np.searchsorted(np.unique(labels), labels)
        require(
            x.shape[0] >= x.shape[1],
            _RANK,
            lambda: f"{x.shape[1]} columns, and only {x.shape[0]} rows",
        )
        return cls(y, x, weights, cov, clusters, names)

    def weighted(self, values: Any) -> Any:
        return values if self.weights is None else values * self.weights

    def gram(self, weights: Any) -> Any:
        return self.x.T @ self.x if weights is None else (self.x * weights[:, None]).T @ self.x

    @property
    def rows(self) -> Any:
        """A row with no weight is not an observation."""
        return self.x.shape[0] if self.weights is None else np.count_nonzero(self.weights)

    @property
    def residual_df(self) -> Any:
        return self.rows - self.x.shape[1]

    @property
    def cluster_count(self) -> Any:
        if self.weights is None:
            return np.max(self.clusters) + 1
        return np.count_nonzero(np.bincount(self.clusters, self.weights))

    def stably(self, fit: Callable[["Regression", Any], Sequence[Any]]) -> Sequence[Any]:
        """`fit(self, (XᵀWX)⁻¹)` gives coefficients, their covariance and anything else.

        An ill-conditioned X is first made nearly orthonormal, by two passes of shifted Cholesky QR
        (Fukaya and others 2020). That is as accurate as Householder QR, in matrix products alone.
        """
        gram = self.gram(self.weights)
        scales = np.sqrt(np.diagonal(gram))
        require_finite(scales, "X" if self.weights is None else "X or weights")
        require(scales > 0, _RANK, self._rank)
        outer = scales * scales[:, None]
        unscaled = inverse(gram / outer)

        def orthogonalised() -> Sequence[Any]:
            change, identity = np.diag(1 / scales), np.eye(len(scales))
            inner = replace(self, x=self.x / scales)
            for _ in range(2):
                step = inverse(np.linalg.cholesky(inner.gram(self.weights) + _SHIFT * identity)).T
                change, inner = change @ step, replace(inner, x=inner.x @ step)
            bread = inverse(inner.gram(self.weights))
            inflation = np.diagonal(change @ bread @ change.T) * scales**2
            require((inflation > 0) & (inflation < DEPENDENT), _RANK, self._rank)
            coefficients, cov, *rest = fit(inner, bread)
            return change @ coefficients, change @ cov @ change.T, *rest

        poor = ~(np.max(np.abs(unscaled)) < WELL_CONDITIONED)
        if not is_symbolic(poor) and poor:
            return orthogonalised()
        return unless(poor, fit(self, unscaled / outer), orthogonalised)

    def _rank(self) -> str:
        x = self.x if self.weights is None else self.x * np.sqrt(self.weights)[:, None]
        x = x / np.maximum(np.linalg.norm(x, axis=0), 1e-300)
        rank = np.linalg.matrix_rank(x, rtol=DEPENDENT**-0.5)
        return f"rank {min(rank, x.shape[1] - 1)}, with {x.shape[1]} columns"

    def sandwich(self, bread: Any, scores: Any, leverage: Callable[[], Any]) -> Any:
        """Row i adds `scores[i] * x[i]` to the estimating equations."""
        n, x = np.float64(1) * self.rows, self.x
        if self.cov == "cluster":
            totals = np.column_stack(
                [np.bincount(self.clusters, scores * x[:, column]) for column in range(x.shape[1])]
            )
            count = self.cluster_count
            require(count > 1, "cluster SEs need at least two clusters")
            return (
                bread
                @ (totals.T @ totals)
                @ bread
                * (count / (count - 1) * (n - 1) / self.residual_df)
            )
        squares = scores * scores
        if self.cov in ("HC2", "HC3"):
            room = 1 - leverage()
            require(np.min(room) > 1e-10, f"{self.cov} is undefined, since a row has leverage 1")
            squares = squares / room if self.cov == "HC2" else (scores / room) ** 2
        cov = bread @ self.gram(squares) @ bread
        return cov * (n / self.residual_df) if self.cov == "HC1" else cov

    def leverage(self, bread: Any, weights: Any) -> Any:
        quadratic = (
            np.einsum("ij,ij->i", self.x @ bread, self.x)
            if not is_symbolic(self.x)
            else np.sum(self.x @ bread * self.x, axis=1)
        )
        return quadratic if weights is None else quadratic * weights


def per_row(values: Any, name: str, x: Any, dtype: Any = float) -> Any:
    values = numbers(values, dtype)
    values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
    if values.ndim != 1 or (not is_symbolic((values.shape, x.shape)) and len(values) != len(x)):
        raise ValueError(
            f"{name} must have one value for each of the {x.shape[0]} rows of X, but has shape "
            f"{values.shape}"
        )
    return values
