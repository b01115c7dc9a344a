"""A fitted model: estimates with their covariance."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from estimand.estimate import Estimate, checked_level
from estimand.estimators.arrays import numbers
from estimand.signatures import suggestion


class Fit(Estimate):
    """Estimates of one or more parameters. `fit[i]` or `fit["name"]` is one's `Estimate`.

    An estimator may return the whole fit where the estimand has the same shape.

    Attributes:
        params: the estimates.
        cov: their covariance, or None where there is none.
        iterations: the solver's steps, or 0 for a closed form.
        names: the parameters' names.
        bias: from the bootstrap or the jackknife, their estimate of the bias.
    """

    bias: Any = None

    def __init__(
        self,
        value: Any,
        cov: Any,
        *,
        title: str,
        level: float | None,
        names: Sequence[str] | None = None,
        iterations: Any = 0,
        **fields: Any,
    ) -> None:
        se = None if cov is None else np.sqrt(np.diagonal(cov)).reshape(np.shape(value))[()]
        super().__init__(value, se=se, **fields)
        self.params, self.cov, self.iterations, self.title = (
            np.atleast_1d(value),
            cov,
            iterations,
            title,
        )
        self.names = list(names or map(str, range(len(self.params))))
        self.notes: list[str] = []
        self._own_level = level
        if level is not None and "lower" not in fields:
            self.given = self.at_level(level).given
        self.level = checked_level(level)

    def __len__(self) -> int:
        return len(self.params)

    def position(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(
                f"there is no parameter {key!r}; they are "
                f"{', '.join(self.names)}.{suggestion(key, self.names)}"
            )
        return self.names.index(key) if isinstance(key, str) else key

    def __getitem__(self, key: Any) -> Estimate:
        index = self.position(key)
        if not isinstance(index, slice | list):
            index = range(len(self))[operator.index(index)]
        fields = {
            name: field if field is None or not np.ndim(field) else field[index]
            for name, field in self.given._asdict().items()
        }
        estimate = Estimate(**fields)
        estimate.level = self.level
        return estimate

    def transform(self, function: Callable[[Any], Any]) -> "Fit":
        """The estimate of `function(params)`, with its covariance by the delta method."""
        from estimand.estimators.objectives import value_and_jacobian

        value, jacobian = value_and_jacobian(function, self.params, self.se)
        jacobian = jacobian.reshape(-1, len(self))
        cov = None if self.cov is None else jacobian @ self.cov @ jacobian.T
        return Fit(
            value,
            cov,
            title=f"Delta method, from: {self.title}",
            level=self._own_level,
            iterations=self.iterations,
            df=self.df,
        )

    def __repr__(self) -> str:
        from estimand.report.text import aligned

        columns = {
            "estimate": self.value,
            "se": self.se,
            "lower": self.lower,
            "upper": self.upper,
            "pvalue": self.pvalue,
        }
        shown = {
            name: np.ravel(numbers(column))
            for name, column in columns.items()
            if column is not None
        }
        rows = [
            [
                label,
                *(
                    ""
                    if np.isnan(column[row])
                    else f"{column[row]:.{3 if name == 'pvalue' else 6}g}"
                    for name, column in shown.items()
                ),
            ]
            for row, label in enumerate(self.names)
        ]
        law = "" if self.df is None else f", t with {self.df:g} degrees of freedom"
        heading = self.title + (
            f"; {100 * self.level:g}% intervals{law}" if "lower" in shown else ""
        )
        return "\n".join([heading, *aligned(["", *shown], rows), *self.notes])
