"""The commonest statsmodels calls, on this package's own regressions.

Where statsmodels would do something else than fit the model (a pseudo-inverse for a rank-deficient
design, a warning for separation, dropping missing rows), the replication runs in Python.
"""

import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from estimand.estimate import Estimate, at_level
from estimand.estimators.arrays import inverse, labels_of, numbers
from estimand.estimators.fit import Fit
from estimand.estimators.regression import FAMILIES, glm, ols
from estimand.trace.dispatch import StandIn, plain, rule
from estimand.trace.iterate import repeat
from estimand.trace.path import current, refuse
from estimand.trace.rules.frames import TAKE_TABLES, Frame, Series
from estimand.trace.values import array, flag

# statsmodels' families and links, by their class names.
_GLM_FAMILIES = {
    ("Binomial", "Logit"): "logistic",
    ("Binomial", "Probit"): "probit",
    ("Poisson", "Log"): "poisson",
}
_DISCRETE = {"Logit": "logistic", "Probit": "probit", "Poisson": "poisson"}


class _Unknown:
    """Anything that is not listed runs as Python."""

    symbolic = True

    def __getattr__(self, name: str) -> Any:
        refuse(f"statsmodels' {name!r} is not native")


class Labelled(_Unknown):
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


def _refuse_arithmetic() -> None:
    for name in [
        "add",
        "sub",
        "mul",
        "truediv",
        "pow",
        "matmul",
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "neg",
        "abs",
        "len",
        "array",
    ]:
        for prefix in ("", "r"):
            setattr(
                Labelled,
                f"__{prefix}{name}__",
                lambda *_, **__: refuse(
                    "arithmetic on statsmodels' labelled results is not native"
                ),
            )


_refuse_arithmetic()


class Results(_Unknown):
    def __init__(self, model: "Model", fit: Any, use_t: bool) -> None:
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
        return self._by_row(self._eta if self._model.kind in _DISCRETE else self.predict())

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


class Model(_Unknown):
    # Builds the design from a frame, where a formula gave it.
    design: Any = None

    def __init__(
        self,
        kind: str,
        endog: Any,
        exog: Any,
        *,
        family: Any = None,
        weights: Any = None,
        offset: Any = None,
    ) -> None:
        tables = [table for table in (endog, exog) if isinstance(table, Frame | Series)]
        if len({table.rows for table in tables}) > 1 or isinstance(exog, Series):
            refuse("statsmodels is native with a DataFrame of regressors whose rows are those of y")
        self.kind, self.rows = kind, tables[0].rows if tables else None
        self.y, self.x = numbers(endog), numbers(exog)
        self.x = self.x[:, None] if self.x.ndim == 1 else self.x
        self.names = labels_of(exog) or (
            refuse("statsmodels would make up the regressors' names") if tables else None
        )
        self.weights, self.offset = (
            None if given is None else numbers(given) for given in (weights, offset)
        )
        self.family = _DISCRETE.get(kind)
        if kind == "GLM" and family is not None:
            family = plain(family)
            self.family = _GLM_FAMILIES.get((type(family).__name__, type(family.link).__name__))
        if kind == "GLM" and self.family is None:
            refuse(
                "statsmodels' GLM is native for the binomial with a logit or probit link, and the "
                "Poisson with a log link"
            )
        if (
            (weights is not None) != (kind == "WLS")
            or (offset is not None and kind != "GLM")
            or (family is not None and kind != "GLM")
        ):
            refuse(f"statsmodels' {kind} is not native with these arguments")

    def fit(
        self,
        *,
        cov_type: str = "nonrobust",
        cov_kwds: Any = None,
        use_t: bool | None = None,
        disp: Any = None,
        **others: Any,
    ) -> Results:
        if (
            others
            or set(cov_kwds or ()) - {"groups"}
            or (self.family and cov_type not in ("nonrobust", "HC0", "HC1", "cluster"))
        ):
            refuse("these options of statsmodels' fit are not native")
        cov = (
            "classical"
            if cov_type == "nonrobust"
            else "HC0"
            if self.family and cov_type == "HC1"
            else cov_type
        )
        options = {"weights": self.weights, "cov": cov, "clusters": (cov_kwds or {}).get("groups")}
        path = current()
        usual, path.has_handler = path.has_handler, lambda: True
        try:
            fit = self._fit(options)
        except Exception as error:
            refuse(f"statsmodels' fit is not native here ({error})")
        finally:
            path.has_handler = usual
        return Results(
            self, fit, cov_type == "nonrobust" and self.family is None if use_t is None else use_t
        )

    def _fit(self, options: dict[str, Any]) -> Any:
        flag(self.x.shape[0] <= self.x.shape[1], "a regression has no residual degrees of freedom")
        if self.family is None:
            fit = ols(self.y, self.x, **options)
        else:
            fit = glm(self.y, self.x, self.family, offset=self.offset, **options)
            flag(fit.iterations > 12, "a regression is close to separation")
            if self.kind == "GLM" and options["cov"] == "classical":
                fit = Fit(
                    fit.params, self._covariance_as_irls_leaves_it(), title=fit.title, level=None
                )
            if self.kind == "Probit" and options["cov"] == "classical":
                refuse("statsmodels' Probit uses the observed information")
        # Its pseudo-inverse drops directions by their size, whatever their units.
        sizes = np.sum(self.x * self.x, axis=0)
        spread = np.diagonal(fit.cov) * np.max(sizes)
        flag(
            ~(np.min(sizes) > 1e-14 * np.max(sizes)) | ~(np.max(spread) < 1e16 * np.min(spread)),
            "a design is nearly rank-deficient",
        )
        return fit

    def _covariance_as_irls_leaves_it(self) -> Any:
        """statsmodels takes it from its last iterate but one, which shows in the fifth digit."""
        assert self.family is not None
        family, x, y = FAMILIES[self.family], self.x, self.y
        offset = 0.0 if self.offset is None else self.offset
        is_count = self.family == "poisson"

        def refit(eta: Any, deviance: Any) -> tuple[_Irls, Any]:
            score, weights = family.derivatives(y, eta)
            weights = weights if family.information is None else family.information(eta)
            cov = inverse((x * weights[:, None]).T @ x)
            beta = cov @ (x.T @ (weights * (eta - offset) + score))
            mean = family.mean(x @ beta + offset)
            kernel = special.xlogy(y, mean) + (-mean if is_count else special.xlog1py(1 - y, -mean))
            return _Irls(beta, cov, -2 * np.sum(kernel)), np.abs(
                -2 * np.sum(kernel) - deviance
            ) > 1e-8

        link = special.logit if self.family == "logistic" else special.ndtri
        first, _ = refit(np.log((y + np.mean(y)) / 2) if is_count else link((y + 0.5) / 2), np.inf)
        return repeat(lambda last: refit(x @ last.beta + offset, last.deviance), first, 100).cov


class _Irls(NamedTuple):
    beta: Any
    cov: Any
    deviance: Any


def add_constant(data: Any, prepend: bool = True, has_constant: str = "skip") -> Any:
    if isinstance(data, Series):
        refuse("add_constant is native for a DataFrame or an array")
    x = numbers(data)
    x = x[:, None] if x.ndim == 1 else x
    if has_constant != "add":
        flag((np.ptp(x, axis=0) == 0) & np.all(x != 0, axis=0), "the design already has a constant")
    ones = np.ones_like(x[:, 0])
    if not isinstance(data, Frame):
        return np.column_stack([ones, x] if prepend else [x, ones])
    frame = data.copy()
    frame["const"] = 1.0
    return frame[["const", *data.columns]] if prepend else frame


def _design(terms: list[list[str]], data: Any) -> Any:
    columns = {name: data[name].to_numpy() for term in terms for name in term}
    if any(column.dtype == bool for column in columns.values()):
        refuse("a formula treats a boolean column as categorical")
    ones = np.ones_like(next(iter(columns.values())), float)
    products = [
        np.prod(np.column_stack([ones, *(columns[name] for name in term)]), axis=1)
        if len(term) > 1
        else columns[term[0]]
        if term
        else ones
        for term in terms
    ]
    return np.column_stack(products).astype(float)


def from_formula(cls: type, formula: str, data: Any, **options: Any) -> Model:
    """Only sums of numeric columns, and their products by `:` or `*`."""
    if not re.fullmatch(
        r"\s*\w+\s*~\s*[A-Za-z_]\w*(\s*[+:*]\s*[A-Za-z_]\w*)*\s*", formula
    ) or not isinstance(data, Frame):
        refuse(
            "a formula is native only as a sum of a DataFrame's numeric columns and their products"
        )
    outcome, _, right = formula.replace(" ", "").partition("~")
    terms: list[list[str]] = [[]]
    for part in right.split("+"):
        if "*" in part and (":" in part or part.count("*") > 1):
            refuse("a formula's * is native only between two columns")
        terms += [[name] for name in part.split("*")] if "*" in part else []
        terms.append(re.split("[:*]", part))
    if (
        len({frozenset(term) for term in terms}) < len(terms)
        or any(len(set(term)) < len(term) for term in terms)
        or data[outcome].dtype == bool
    ):
        refuse("a formula that repeats a term, or has a boolean outcome, is not native")
    model = Model(cls.__name__, data[outcome].to_numpy(), _design(terms, data), **options)
    model.names, model.rows, model.design = (
        [":".join(term) or "Intercept" for term in terms],
        data.rows,
        partial(_design, terms),
    )
    return model


def _register(function: Any, implementation: Callable[..., Any]) -> None:
    rule(function, always=True)(implementation)
    TAKE_TABLES.add(function)


def _load() -> None:
    from statsmodels.discrete import discrete_model
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.regression.linear_model import OLS, WLS
    from statsmodels.tools import tools

    _register(tools.add_constant, add_constant)
    for cls in (OLS, WLS, GLM, *(getattr(discrete_model, name) for name in _DISCRETE)):
        _register(cls, partial(Model, cls.__name__))
        _register(cls.from_formula, partial(from_formula, cls))
    _register(
        GLM,
        lambda endog, exog, family=None, **options: Model(
            "GLM", endog, exog, family=family, **options
        ),
    )
    _register(WLS, lambda endog, exog, weights: Model("WLS", endog, exog, weights=weights))
    for cls in (
        families.Binomial,
        families.Poisson,
        families.links.Logit,
        families.links.Probit,
        families.links.Log,
    ):
        _register(
            cls, lambda *args, _cls=cls, **options: StandIn(_cls(*plain(args), **plain(options)))
        )


_load()
