"""What a fit by statsmodels gives, as far as it is native."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from estimand.estimate import Estimate, at_level
from estimand.estimators.arrays import numbers
from estimand.estimators.regression import FAMILIES
from estimand.trace.path import refuse
from estimand.trace.rules.frames import Frame, Series
from estimand.trace.values import array


class Unknown:
    """Anything that is not listed runs as Python."""

    symbolic = True

    def __getattr__(self, name: str) -> Any:
        refuse(f"statsmodels' {name!r} is not native")


class Labelled(Unknown):
    """A pandas object indexed by the parameters' names, as far as picking from it goes."""

    def __init__(self, values: Any, names: list[str]) -> None:
        self.values = self.iloc = values
        self._names = names

    @property
    def loc(self) -> Any:
        return _ByName(self.values, self._names)

    def to_numpy(self) -> Any:
        return self.values

    def __iter__(self) -> Any:
        return (
            iter(self.values.tolist())
            if self.values.ndim == 1
            else refuse("a loop over a table is not native")
        )

    def __getitem__(self, key: Any) -> Any:
        if self.values.ndim == 1:
            return self.loc[key]
        return Labelled(self.values[:, (0, 1).index(key)], self._names)

    def __getattr__(self, name: str) -> Any:
        return (
            self[name]
            if name in self._names and self.values.ndim == 1
            else super().__getattr__(name)
        )


class _ByName:
    def __init__(self, values: Any, names: list[str]) -> None:
        self.values, self.names = values, names

    def __getitem__(self, key: Any) -> Any:
        name, *rest = key if isinstance(key, tuple) else (key,)
        return self.values[
            (
                self.names.index(name)
                if name in self.names
                else refuse("a parameter is picked by something other than its name"),
                *rest,
            )
        ]


def _no_arithmetic(*_: Any, **__: Any) -> NoReturn:
    refuse("arithmetic on statsmodels' labelled results is not native")


for _name in [
    "add", "sub", "mul", "truediv", "pow", "matmul", "lt", "le", "gt", "ge", "eq", "neg", "abs",
    "len", "array",
]:  # fmt: skip
    setattr(Labelled, f"__{_name}__", _no_arithmetic)
    setattr(Labelled, f"__r{_name}__", _no_arithmetic)


class Results(Unknown):
    def __init__(self, model: Any, fit: Any, use_t: bool) -> None:
        self._model, self._fit = model, fit
        self._df = fit.df if use_t else None
        self.nobs = model.x.shape[0] * 1.0
        self.df_resid = self.nobs - model.x.shape[1]
        self.params, self.bse = self._named(fit.params), self._named(fit.se)

    def _named(self, values: Any) -> Any:
        values = array(values).copy()
        return values if self._model.names is None else Labelled(values, self._model.names)

    def _by_row(self, values: Any) -> Any:
        return values if self._model.rows is None else Series(values, self._model.rows)

    def _estimate(self) -> Estimate:
        return Estimate(self._fit.params, se=self._fit.se, df=self._df)

    @cached_property
    def tvalues(self) -> Any:
        return self._named(self._fit.params / self._fit.se)

    @cached_property
    def pvalues(self) -> Any:
        return self._named(self._estimate().pvalue)

    def conf_int(self, alpha: float = 0.05) -> Any:
        with at_level(1 - alpha):
            estimate = self._estimate()
        return self._named(np.column_stack([estimate.lower, estimate.upper]))

    def cov_params(self) -> Any:
        return (
            array(self._fit.cov).copy()
            if self._model.names is None
            else refuse("a labelled covariance is not native")
        )

    def _mean(self, eta: Any) -> Any:
        return eta if self._model.family is None else FAMILIES[self._model.family].mean(eta)

    @property
    def _eta(self) -> Any:
        return self._model.x @ self._fit.params

    def predict(self, exog: Any = None) -> Any:
        model = self._model
        if exog is None:
            return self._mean(self._eta if model.offset is None else self._eta + model.offset)
        rows = getattr(exog, "rows", None) if isinstance(exog, Frame) else None
        x = model.design(exog) if model.design else numbers(exog)
        values = (
            self._mean(np.atleast_1d(x @ self._fit.params))
            if x.ndim == 2
            else refuse("predict is native only for a matrix")
        )
        return values if rows is None else Series(values, rows)

    @property
    def fittedvalues(self) -> Any:
        """In the discrete models it is the linear predictor."""
        return self._by_row(self._eta if self._model.is_discrete else self.predict())

    @property
    def resid_response(self) -> Any:
        return (
            self._by_row(self._model.y - self.predict())
            if self._model.family
            else refuse("this model has no resid_response")
        )

    def _linear(self, name: str) -> Any:
        return (
            self._model.y - self._eta
            if self._model.family is None
            else refuse(f"statsmodels' {name!r} is native only for least squares")
        )

    @property
    def resid(self) -> Any:
        return self._by_row(self._linear("resid"))

    @property
    def ssr(self) -> Any:
        weights = 1.0 if self._model.weights is None else self._model.weights
        return np.sum(weights * self._linear("ssr") ** 2)

    @property
    def scale(self) -> Any:
        return self.ssr / self.df_resid

    mse_resid = scale
