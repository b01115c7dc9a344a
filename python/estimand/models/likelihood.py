"""A model's log-likelihood for data of one shape, with its constraints and exact derivatives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from estimand.data import Form, take_apart
from estimand.estimators.arrays import numbers
from estimand.estimators.objectives import differences, with_first, with_second
from estimand.estimators.rows import RowFunction, columns_of, identity, trace_within
from estimand.models.errors import NoLikelihoodError
from estimand.models.reading import Reader, Reading
from estimand.models.recording import record
from estimand.signatures import DATA, arguments_of, bind_estimator
from estimand.trace.derivatives import as_array
from estimand.trace.dispatch import is_symbolic, plain
from estimand.trace.explore import Outputs
from estimand.trace.graph import Ref
from estimand.trace.iterate import is_tracing
from estimand.trace.nodes import arguments
from estimand.trace.path import current, refuse
from estimand.trace.sandbox import Sandbox
from estimand.trace.values import array

if TYPE_CHECKING:
    from estimand.models.model import Model

# The summary's first entries. The slacks of the support follow, then those of the constraint.
VALUE, PRIOR, POSSIBLE, MOVING, SLACKS = range(5)
_DERIVATIVES = {"summary": [with_first, with_second], "terms": [with_first], "start": []}


@dataclass(frozen=True)
class Data:
    """The observed values of one data set, or of several stacked along a first axis."""

    form: Form
    columns: tuple[Any, ...]

    @classmethod
    def stacked(cls, data_sets: Sequence[Any]) -> "Data":
        parts = [take_apart(data, numbers) for data in data_sets]
        form = parts[0][0]
        columns = [
            np.stack([numbers(values[index], None) for _, values in parts])
            for index in form.observed
        ]
        return cls(
            Form(form.container, tuple(form.names[index] for index in form.observed)),
            columns_of(tuple(columns)),
        )


def call_with(function: Any, values: Mapping[str, Any]) -> Any:
    """A function of some of the parameters and constants, by name."""
    wanted = arguments_of(function)
    is_open = any(argument.kind is argument.VAR_KEYWORD for argument in wanted.values())
    return partial(
        function, **{name: value for name, value in values.items() if is_open or name in wanted}
    )


class _Function:
    """One view of the likelihood, as a function of the data's values and theta.

    The tracer lets it through untouched; its equality decides when a compiled form is reused.
    """

    def __init__(self, likelihood: "Likelihood", view: str) -> None:
        self.likelihood, self.__name__ = likelihood, view

    def __hash__(self) -> int:
        return hash((self.__name__, self.likelihood.key))

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _Function) and (self.__name__, self.likelihood.key) == (
            other.__name__,
            other.likelihood.key,
        )

    def __call__(self, *values: Any) -> Any:
        return getattr(self.likelihood, f"_{self.__name__}")(values[:-1], values[-1])


class Likelihood:
    def __init__(
        self, model: "Model", data: Data, constants: dict[str, Any], prior: Any = None
    ) -> None:
        self.model, self.data, self.constants, self.prior = model, data, constants, prior
        self.space = model.space
        self.key = (
            None
            if is_tracing()
            else (
                identity(model.function, model.loglik, model.constraint, prior, constants),
                data.form,
                tuple(self.space.labels),
            )
        )
        self._views: dict[str, RowFunction] = {}

    def view(self, name: str) -> RowFunction:
        """For each data set: its "summary", its "terms" (one for each row) or a "start"."""
        if name not in self._views:
            derives = _DERIVATIVES[name]
            rows = RowFunction(
                _Function(self, name), self.data.columns, self.space.low.shape, derives
            )
            if not rows.is_exact and self.model.loglik is None:
                raise NoLikelihoodError(
                    "the likelihood cannot be read off the model, because "
                    f"{rows.refusal or 'the data are not all numbers'}. "
                    "Give es.Model a loglik=, a function of the data and the parameters."
                )
            self._views[name] = rows
        return self._views[name]

    def evaluate(self, name: str, theta: Any, order: int = 0) -> list[Any]:
        """A view and its derivatives up to `order`, each with a first axis of data sets."""
        rows = self.view(name)
        with np.errstate(all="ignore"):
            if order == 0:
                return rows.each(theta)
            if rows.is_exact:
                return rows.each(theta, derive=with_first if order == 1 else with_second)
            lower = self.evaluate(name, theta, order - 1)
            room = np.minimum(theta - self.space.low, self.space.high - theta)
            size = np.minimum(
                np.maximum(np.abs(theta), 1e-2), np.where(room > 0, 100 * room, np.inf)
            )
            return [
                *lower,
                differences(
                    lambda theta: self.evaluate(name, theta, order - 1)[-1],
                    theta,
                    2e-5 * order**2 * size,
                ),
            ]

    def log_likelihood(self, theta: Any) -> Any:
        """For each data set; −∞ where the data are impossible."""
        summary = self.evaluate("summary", theta)[0]
        possible = (summary[:, POSSIBLE] >= 0) & ~np.isnan(summary[:, VALUE])
        for slack in range(summary.shape[1] - SLACKS):
            possible &= (summary[:, SLACKS + slack] >= 0) | (slack >= summary[:, MOVING])
        return np.where(possible, summary[:, VALUE], -np.inf)

    def _users(self, function: Any, theta: Any, run: Any = None) -> Any:
        """Calls one of the user's functions of the parameters."""
        named = self.space.named(theta)
        run = run or (lambda bound: bound())
        if not is_tracing():
            return numbers(run(call_with(function, self.constants | named)))
        sandbox = Sandbox(current().generator.key)

        def traced() -> Outputs:
            constants = {name: sandbox(value) for name, value in self.constants.items()}
            return Outputs({0: array(run(call_with(sandbox(function), constants | named))).ref})

        trace = trace_within(traced, sandbox)
        result = (
            array(as_array(trace.outputs.refs[0]))
            if not trace.outputs.refs[0].shape
            else as_array(trace.outputs.refs[0])
        )
        result = np.broadcast_to(result, trace.outputs.refs[0].shape)
        # Where the function would raise, the point is outside its domain.
        return result if trace.status is None else np.where(as_array(trace.status), np.nan, result)

    def _given(self, values: Sequence[Any], theta: Any) -> Any:
        form = self.data.form

        def run(bound: Any) -> Any:
            binding = bind_estimator(
                "loglik", bound, form, [bool(np.ndim(value)) for value in values], ()
            )
            return binding.call(
                bound,
                lambda source: (
                    form.join(values, form.observed, dict) if source == DATA else values[source]
                ),
            )

        return self._users(self.model.loglik, theta, run)

    def _read(self, values: Sequence[Any], theta: Any) -> Reading:
        recording = record(self.model.function, self.space.named(theta), self.constants)
        form, given = recording.form, dict(zip(self.data.form.names, values, strict=True))
        if not self.data.form.is_named and len(values) == len(form.observed):
            given = dict(zip((form.names[index] for index in form.observed), values, strict=True))
        data = {}
        for index, ref in recording.observed.items():
            name = form.names[index]  # type: ignore[call-overload]
            if name not in given or np.shape(given[name]) != ref.shape:
                has = (
                    f"shape {np.shape(given[name])}"
                    if name in given
                    else f"only {', '.join(map(str, given))}"
                )
                refuse(
                    f"it returns {repr(name) if form.is_named else 'an array'} of shape "
                    f"{ref.shape}, but the data have {has}"
                )
            data[index] = numbers(given[name])
        return Reader(recording, data, theta.ref).reading()

    def _summary(self, values: Sequence[Any], theta: Any) -> Any:
        reading = Reading() if self.model.loglik else self._read(values, theta)
        value = (
            np.sum(self._given(values, theta))
            if self.model.loglik
            else sum(factor.total() for factor in reading.factors)
        )
        possible = np.min(np.stack([1.0, *reading.fixed_slacks]))
        head = [
            value,
            self._log_prior(theta),
            possible,
            len(reading.moving_slacks),
            *reading.moving_slacks,
        ]
        return np.concatenate([numbers(np.stack(head)), *self._constraint(theta)])

    def _terms(self, values: Sequence[Any], theta: Any) -> Any:
        if self.model.loglik:
            terms = self._given(values, theta)
            return (
                np.sum(terms.reshape(len(terms), -1), axis=1)
                if np.ndim(terms)
                else np.reshape(terms, 1)
            )
        by_length: dict[int, Any] = {}
        for factor in self._read(values, theta).factors:
            rows = factor.by_row()
            by_length[len(rows)] = by_length.get(len(rows), 0.0) + rows
        return np.concatenate(list(by_length.values()))

    def _start(self, values: Sequence[Any], theta: Any) -> Any:
        starts = {} if self.model.loglik else self._read(values, theta).starts
        return np.stack([starts.get(index, np.nan) for index in range(len(theta))])

    def _log_prior(self, theta: Any) -> Any:
        if self.prior is None:
            return 0.0
        if callable(self.prior):
            return np.sum(self._users(self.prior, theta))
        named = self.space.named(theta)
        rebind = Sandbox(current().generator.key) if is_tracing() else lambda thing: thing
        return sum(
            np.sum(rebind(plain(law)).logpdf(named[name])) for name, law in self.prior.items()
        )

    def _constraint(self, theta: Any) -> list[Any]:
        """The slack of each inequality; or ±1, where the condition is not made of inequalities."""
        if self.model.constraint is None:
            return []
        holds = self._users(self.model.constraint, theta)
        slacks = _inequalities(array(holds).ref) if is_symbolic(holds) else None
        return slacks or [np.where(np.all(holds == 1), 1.0, -1.0).reshape(1)]


def _inequalities(ref: Ref) -> list[Any] | None:
    """Takes apart `a <= b`, and any `&` or `np.all` of such."""
    graph = current().graph
    op, detail, *_ = graph.nodes[ref.node]
    refs = arguments(graph, ref.node)
    if op == "Map" and detail in ("Less", "LessEqual"):
        return [np.ravel(as_array(refs[1]) - as_array(refs[0]))]
    if op == "Map" and detail in ("Multiply", "Copy"):
        parts = list(map(_inequalities, refs))
        return [slack for part in parts for slack in part or ()] if all(parts) else None
    # np.all is traced as "none is false".
    for step in ("Equal", "Subtract", "Sum"):
        if detail != step:
            return None
        ref = refs[-1] if detail == "Subtract" else refs[0]
        (_, detail, *_), refs = graph.nodes[ref.node], arguments(graph, ref.node)
    return _inequalities(ref)
