"""What a study is, checked and in one form: its model, estimators, estimands and scenarios."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from estimand.estimate import checked_level
from estimand.grid import Parameters, in_words, scenario_name, scenarios_of
from estimand.keys import describe
from estimand.signatures import ModelSignature, suggestion
from estimand.source import name_of

# `Result.engines` lists the model and the loss beside the estimators.
_RESERVED = ("model", "loss")


@dataclass(frozen=True)
class Design:
    model: Callable[..., Any]
    signature: ModelSignature
    estimators: dict[str, Callable[..., Any]]
    estimands: dict[str, Any]
    scenarios: dict[str, Parameters]
    level: float
    loss: Callable[..., Any] | None
    ledger: Any = None
    # The `es.Model`, where the model is one's function.
    likelihood: Any = None
    # SciPy distributions, from which each replication draws these parameters afresh.
    priors: dict[str, Any] = field(default_factory=dict)
    # What scenarios share, such as estimators' bindings and the values of an `es.functional`.
    memo: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(
        cls,
        model: Any,
        estimators: Any,
        estimand: Any,
        grid: Any,
        level: float,
        loss: Any,
        ledger: Any = None,
    ) -> "Design":
        likelihood = None
        if hasattr(type(model), "log_likelihood") and hasattr(model, "function"):
            likelihood, model = model, model.function
        signature, scenarios = ModelSignature(model), scenarios_of(grid)
        given = dict.fromkeys(name for parameters in scenarios.values() for name in parameters)
        # One that the grid leaves out may yet get a prior or a range, so only a run needs them all.
        signature.complete(given | dict.fromkeys(signature.names))
        estimands = _estimands(estimand)
        if ledger is not None:
            if not hasattr(ledger, "tied"):
                raise TypeError(f"ledger must be an es.Ledger, but is {ledger!r:.60}")
            ledger, estimands = ledger.tied(estimands, [*signature.names, *given])
        if loss is not None:
            _check_loss(loss)
        if loss is not None and not estimands:
            raise ValueError("a loss needs an estimand to compare the estimates with")
        return cls(
            model,
            signature,
            _estimators(estimators),
            estimands,
            scenarios,
            checked_level(level),
            loss,
            ledger,
            likelihood,
        )

    def at(self, scenarios: Iterable[Parameters]) -> "Design":
        """The same study with other scenarios, which are not checked for identifiability."""
        return replace(
            self, scenarios={scenario_name(one): one for one in scenarios}, likelihood=None
        )

    def without(self, names: Collection[str]) -> list[Parameters]:
        """The distinct scenarios that remain when these parameters are taken out of the grid."""
        known = self.signature.names
        for name in names:
            if name not in known and not self.signature.is_open:
                raise ValueError(
                    f"the model does not take {name!r}. Its parameters are: "
                    f"{', '.join(known) or 'none'}.{suggestion(name, known)}"
                )
        remaining = (
            {name: value for name, value in scenario.items() if name not in names}
            for scenario in self.scenarios.values()
        )
        return list(self.at(remaining).scenarios.values())

    def find(self, parameters: Parameters) -> tuple[str, Parameters]:
        """The one scenario with these values."""
        wanted = {name: describe(value) for name, value in parameters.items()}

        def fits(scenario: Parameters) -> bool:
            known = self.signature.defaults | scenario
            return all(
                name in known and describe(known[name]) == text for name, text in wanted.items()
            )

        found = [(name, scenario) for name, scenario in self.scenarios.items() if fits(scenario)]
        if len(found) != 1:
            example = in_words(found[0][1] if found else next(iter(self.scenarios.values())))
            raise ValueError(
                f"{in_words(parameters)} fits {len(found)} scenarios and must fit one, "
                f"as {example} does"
            )
        return found[0]


def _check_loss(loss: Any) -> None:
    try:
        inspect.signature(loss).bind(estimate=None, truth=None)
    except (TypeError, ValueError):
        raise TypeError(
            f"loss must be a function whose arguments are called estimate and truth, but is "
            f"{loss!r}. A loss with a parameter is given its value: es.losses.pinball(0.9)."
        ) from None


def _estimators(estimators: Any) -> dict[str, Callable[..., Any]]:
    if isinstance(estimators, Mapping):
        pairs = [(str(name), function) for name, function in estimators.items()]
    else:
        functions = estimators if isinstance(estimators, list | tuple) else [estimators]
        pairs = [(name_of(function), function) for function in functions]
    if not pairs:
        raise ValueError("a study needs at least one estimator")
    named: dict[str, Callable[..., Any]] = {}
    for name, function in pairs:
        if not callable(function):
            raise TypeError(f"an estimator must be a function, but one is {function!r}")
        if name in named:
            raise ValueError(
                f"two estimators are called {name!r}. Pass a dict to name them yourself."
            )
        if name in _RESERVED:
            raise ValueError(
                f"an estimator cannot be called {name!r}. Pass a dict to give it another name."
            )
        named[name] = function
    return named


def _estimands(estimand: Any) -> dict[str, Any]:
    if isinstance(estimand, Mapping):
        return {str(name): value for name, value in estimand.items()}
    return {} if estimand is None else {"estimand": estimand}
