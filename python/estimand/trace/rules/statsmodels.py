"""The commonest statsmodels calls, on this package's own regressions.

Where statsmodels would do something else than fit the model (a pseudo-inverse for a rank-deficient
design, a warning for separation, dropping missing rows), the replication runs in Python.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from estimand.estimators.arrays import inverse, labels_of, numbers
from estimand.estimators.fit import Fit
from estimand.estimators.regression import FAMILIES, glm, ols
from estimand.trace.dispatch import StandIn, plain, rule
from estimand.trace.iterate import repeat
from estimand.trace.path import current, refuse
from estimand.trace.rules.frames import TAKE_TABLES, Frame, Series
from estimand.trace.rules.statsmodels_results import Results, Unknown
from estimand.trace.values import flag

# statsmodels' families and links, by their class names.
_GLM_FAMILIES = {
    ("Binomial", "Logit"): "logistic",
    ("Binomial", "Probit"): "probit",
    ("Poisson", "Log"): "poisson",
}
_DISCRETE = {"Logit": "logistic", "Probit": "probit", "Poisson": "poisson"}


class Model(Unknown):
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
        self.family, self.is_discrete = _DISCRETE.get(kind), kind in _DISCRETE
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
        if self.weights is not None:
            flag(self.weights == 0, "statsmodels counts a row with no weight")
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
