"""Traces a model with each draw left as a placeholder, and a note of the law that it has."""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimand.data import Form, take_apart
from estimand.estimators.rows import trace_within
from estimand.models.densities import DENSITIES
from estimand.randomness.generator import StreamGenerator
from estimand.signatures import ModelSignature
from estimand.trace.dispatch import call
from estimand.trace.draws import TracingGenerator
from estimand.trace.explore import Outputs
from estimand.trace.graph import Ref
from estimand.trace.iterate import placeholder
from estimand.trace.nodes import needed
from estimand.trace.path import Refusal, current, refuse
from estimand.trace.sandbox import Sandbox
from estimand.trace.values import Array, Selection, array


@dataclass(frozen=True)
class Draw:
    method: str
    shape: tuple[int, ...]
    # None where the method has no density here.
    parameters: tuple[Ref | None, ...] | None


class Recorder(TracingGenerator):
    def __init__(self, key: tuple[int, ...]) -> None:
        super().__init__(key)
        self.recorded: dict[int, Draw] = {}
        self._is_inside = False

    def record(self, method: str, args: Any, options: Any) -> Any:
        usual = getattr(TracingGenerator, method)
        if self._is_inside or method == "shuffle":
            return usual(self, *args, **options)
        self._is_inside = True
        try:
            drawn = usual(self, *args, **options)
        finally:
            self._is_inside = False
        given = inspect.signature(getattr(StreamGenerator, method)).bind(self, *args, **options)
        given.apply_defaults()
        if isinstance(drawn, Selection) or given.arguments.get("out") is not None:
            refuse("a draw has a length that depends on the data, or goes to out=")
        graph, ref = current().graph, placeholder(drawn.shape)
        graph.inherit_bounds(ref.node, [drawn.ref.node])
        draw = Draw(method, drawn.shape, _parameters(method, given.arguments))
        if self.recorded.setdefault(ref.node, draw) != draw:
            refuse("it branches on its draws or its parameters")
        return Array.of(ref, drawn.dtype, drawn.kind)


def _parameters(method: str, given: dict[str, Any]) -> tuple[Ref | None, ...] | None:
    if method not in DENSITIES or (
        method == "choice" and (not given["replace"] or np.ndim(array(given["a"])) > 1)
    ):
        return None
    if method == "integers":
        low, high = (0, given["low"]) if given["high"] is None else (given["low"], given["high"])
        given = {"low": low, "high": high + given["endpoint"]}
    return tuple(
        None if given[name] is None else array(given[name]).ref
        for name in DENSITIES[method][0].split()
    )


def _recording(method: str) -> Callable[..., Any]:
    return lambda self, *args, **options: self.record(method, args, options)


for _method in dir(np.random.Generator):
    if _method[0] != "_" and _method != "bit_generator":
        setattr(Recorder, _method, _recording(_method))


@dataclass
class Recording:
    draws: dict[int, Draw]
    form: Form
    # The observed values that are numbers, by their place in the form.
    observed: dict[Hashable, Ref]


def record(function: Any, parameters: dict[str, Any], constants: dict[str, Any]) -> Recording:
    sandbox = Sandbox(current().generator.key)
    rng = Recorder(sandbox.rng.key)
    rng.xp, sandbox.rng = sandbox.rng.xp, rng
    binding = ModelSignature(function).binding

    def run() -> Outputs:
        arguments = {name: value.copy() for name, value in parameters.items()} | {
            name: sandbox(value) for name, value in constants.items()
        }
        data = sandbox(function)(**arguments, **{name: sandbox.rng for name, _ in binding.keywords})
        form, values = take_apart(data, lambda items: call(np.array, (items,), {}))
        if any(isinstance(values[index], Selection) for index in form.observed):
            refuse("the size of its data is random")
        refs: dict[Hashable, Ref] = {
            index: values[index].ref
            for index in form.observed
            if isinstance(values[index], Array) and values[index].symbolic
        }
        return Outputs(refs, form)

    refusals: list[Refusal] = []

    def run_whole() -> Outputs:
        """Only paths that raise may be left out, and only where the parameters lead to them."""
        path = current()
        try:
            return run()
        finally:
            guards = [guard.node for guard, _ in path.decisions]
            if not rng.recorded.keys().isdisjoint(needed(path.graph, guards)):
                refusals.append(Refusal("it branches on its draws", path.branch_place))
            refusals.extend(filter(None, [path.refusal]))

    outputs = trace_within(run_whole, sandbox).outputs
    if refusals:
        current().refuse(refusals[0].cause, refusals[0].place)
    return Recording(rng.recorded, outputs.form, outputs.refs)
