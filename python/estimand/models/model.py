"""A model with unknown parameters: the function that draws its data, and where they may lie."""

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from estimand.errors import warn
from estimand.models import bound, fitting
from estimand.models.errors import NoLikelihoodError
from estimand.models.identifiability import Finding, identifiability
from estimand.models.information import information
from estimand.models.likelihood import Data, Likelihood
from estimand.models.point import Point
from estimand.models.space import Space
from estimand.signatures import ModelSignature, suggestion
from estimand.source import name_of
from estimand.trace.dispatch import ALWAYS, BOUND, plain

if TYPE_CHECKING:
    from estimand.design import Design
    from estimand.report.model_plots import ModelPlots


class Model:
    """A model whose likelihood is read off its draws. It serves wherever a model function does.

    Args:
        function: draws one data set, from `rng`, the unknown parameters and any constants.
        space: each unknown parameter's (low, high). Arrays of bounds make it a vector.
        constraint: a further condition on the parameters, by name, such as `mu1 <= mu2`.
        loglik: a function of the data and the parameters, for a model with latent, sorted or
            censored draws. It gives the log-likelihood, or one term for each observation.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        space: Mapping[str, Any],
        *,
        constraint: Callable[..., Any] | None = None,
        loglik: Callable[..., Any] | None = None,
    ) -> None:
        self.function, self.space, self.constraint, self.loglik = (
            function,
            Space(space),
            constraint,
            loglik,
        )
        names = self.signature.names
        for name in self.space:
            if name not in names:
                raise TypeError(
                    f"space has {name!r}, which the model does not take. Its parameters are: "
                    f"{', '.join(names)}.{suggestion(name, names)}"
                )

    @property
    def signature(self) -> ModelSignature:
        return ModelSignature(self.function)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def __call__(self, *args: Any, **parameters: Any) -> Any:
        return self.function(*args, **parameters)

    def __repr__(self) -> str:
        return f"Model({name_of(self.function)}, unknown: {', '.join(self.space)})"

    def _likelihood(self, data: Any, constants: dict[str, Any], prior: Any = None) -> Likelihood:
        """One constant that is left out is taken to be the number of rows; the shapes check it."""
        stacked, signature = Data.stacked([data]), self.signature
        missing = [
            name
            for name in signature.names
            if name not in {**signature.defaults, **constants, **self.space}
        ]
        known = dict(zip(stacked.form.names, stacked.columns, strict=True))
        rows = [column.shape[1] for column in stacked.columns if column.ndim > 1]
        if len(missing) == 1 and rows and missing[0] not in known:
            constants = constants | {missing[0]: rows[-1]}
        constants = {name: plain(known[name][0]) for name in missing if name in known} | constants
        complete = signature.complete(constants | dict.fromkeys(self.space))
        return Likelihood(
            self,
            stacked,
            {name: plain(value) for name, value in complete.items() if name not in self.space},
            prior,
        )

    def log_likelihood(self, data: Any, /, **parameters: Any) -> Any:
        """The log density of the data; −∞ where they are impossible."""
        theta = self.space.vector(self.signature.defaults | parameters)
        constants = {name: value for name, value in parameters.items() if name not in self.space}
        value = self._likelihood(data, constants).log_likelihood(theta)[0]
        return float(value) if isinstance(value, np.floating) else value

    def fit(
        self,
        data: Any,
        /,
        *,
        prior: Any = None,
        start: Mapping[str, Any] | None = None,
        interval: str = "wald",
        level: float | None = None,
        **constants: Any,
    ) -> fitting.ModelFit:
        """The maximum likelihood fit. A sample size that is left out is taken from the data.

        Args:
            prior: SciPy distributions by parameter, or a function of the parameters that gives a
                log density. The fit is then the posterior mode, with the curvature there.
            start: starting values for some or all of the parameters.
            interval: "wald" (observed information), "sandwich" or "profile".
        """
        for name in [*constants, *(prior if isinstance(prior, Mapping) else ())]:
            if (name in self.space) == (name in constants):
                raise TypeError(
                    f"fit takes constants by name and priors for unknown parameters, but {name!r} "
                    f"is not one. The unknown parameters are: {', '.join(self.space)}."
                )
        return fitting.fit(self._likelihood(data, constants, prior), start or {}, interval, level)

    def information(self, **parameters: Any) -> Any:
        """The Fisher information of the whole data set, in the order of `space`.

        It is exact to about eight digits where the rows are independent and each has few draws.
        Otherwise it is simulated, with a warning that gives its error.
        """
        return information(Point(self, parameters))

    def cramer_rao(self, estimand: Any = None, **parameters: Any) -> Any:
        """The least variance of an unbiased estimator of a parameter, or of a function of them."""
        return bound.cramer_rao(Point(self, parameters), estimand)

    def identifiability(self, estimand: Any = None, **parameters: Any) -> Finding:
        """Whether the law of the data fixes the parameters, one of them, or a function of them."""
        return identifiability(Point(self, parameters), estimand)

    @property
    def plot(self) -> "ModelPlots":
        from estimand.report.model_plots import ModelPlots

        return ModelPlots(self)

    def warn_if_not_identified(self, design: "Design") -> None:
        """Checks a study's first and last scenarios, where the likelihood is known."""
        scenarios = list(design.scenarios.values())
        for name, estimand in design.estimands.items():
            if not bound.is_of_parameters(estimand, self.signature.names, self.space):
                continue
            for parameters in scenarios[:: max(1, len(scenarios) - 1)]:
                try:
                    finding = identifiability(Point(self, parameters), estimand, bound.QUICK_STARTS)
                except NoLikelihoodError:
                    return
                if not finding.identified:
                    warn(
                        f"estimand {name!r} is not identified, so no estimator is consistent for "
                        f"it. {finding.evidence}"
                    )
                    break


for _method in (Model.__call__, Model.fit, Model.log_likelihood):
    BOUND[Model, _method.__name__] = _method
    ALWAYS.add(_method)
