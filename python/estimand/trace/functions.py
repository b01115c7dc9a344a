"""Traces the functions of a study: the model, then whatever reads its data."""

import gc
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from estimand.data import DataSet, Form, take_apart
from estimand.keys import describe
from estimand.randomness.hidden import HiddenGenerators
from estimand.record import ABSENT, Cell, read_results
from estimand.signatures import DATA, RNG, Binding
from estimand.trace.buffer import window
from estimand.trace.dispatch import call, is_symbolic, load_rules, plain
from estimand.trace.explore import Explorer, Outputs, Trace
from estimand.trace.graph import Graph, Ref, Shape
from estimand.trace.path import Refusal, current, refuse
from estimand.trace.rules.selections import fixed
from estimand.trace.sandbox import Sandbox
from estimand.trace.values import (
    ARRAY,
    BOOL,
    FLOAT,
    INT,
    SCALAR,
    Array,
    Selection,
    Traced,
    array,
    kind_of,
    ref_of,
)

# Integers from a model that runs as Python must stay below this for the engine to take them.
INPUT_INTEGERS = 2**31


@dataclass(frozen=True)
class Item:
    """One value of a data set, as the tracer knows it."""

    dtype: Any = None
    kind: str = ARRAY
    ref: Ref | None = None
    # For a selection.
    mask: Ref | None = None
    axis: int = 0
    packed: bool = False
    # Where there is no `ref`: the value, which is the same in every replication, or a Refusal.
    known: Any = None

    def traced(self, sandbox: Sandbox) -> Any:
        """A copy of its own for one function."""
        if self.ref is None:
            if isinstance(self.known, Refusal):
                refuse(self.known.cause)
            is_array = _dtype_of(self.known) is not None and self.kind is ARRAY
            return Array.known(self.known.copy()) if is_array else sandbox(self.known)
        values = Array.of(self.ref, self.dtype, self.kind)
        if self.mask is None:
            return values
        return Selection(values, Array.of(self.mask, BOOL), self.axis, self.packed)


@dataclass(frozen=True)
class TracedData:
    form: Form
    items: tuple[Item, ...]


def _dtype_of(value: Any) -> Any:
    """For the values that the engine can hold."""
    if isinstance(value, Array | Selection):
        dtype = value.dtype
    elif type(value) in (np.ndarray, np.float64, np.int64, np.bool_, float, int, bool):
        dtype = np.asarray(value).dtype
    else:
        return None
    return next((known for known in (FLOAT, INT, BOOL) if dtype == known), None)


def _kind_of(value: Any) -> str:
    if isinstance(value, np.generic):
        return SCALAR
    return kind_of(value) or ARRAY


def _trace(
    graph: Graph,
    key: tuple[int, ...],
    run: Callable[[Sandbox], Outputs],
    may_fail: bool,
    can_pilot: bool,
) -> Trace | Refusal:
    sandbox, hidden = Sandbox(key), HiddenGenerators(key)
    saved, collecting = hidden.save(), gc.isenabled()
    # Tracing makes many tuples that last, and collecting them takes a third of its time.
    gc.disable()
    try:
        trace = Explorer(graph, sandbox, lambda: run(sandbox), may_fail).trace(can_pilot)
    finally:
        if collecting:
            gc.enable()
        moved = hidden.restore(saved)
    return Refusal("it draws from a global generator inside a library") if moved else trace


class _Known:
    """Compares the parts of a data set that the engine cannot hold."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _Known) and describe(self.value) == describe(other.value)


def trace_model(
    graph: Graph, key: tuple[int, ...], model: Any, binding: Binding
) -> tuple[Trace, TracedData] | Refusal:
    def run(sandbox: Sandbox) -> Outputs:
        data = binding.call(sandbox(model), lambda _: sandbox.rng)
        form, values = take_apart(data, lambda items: call(np.array, (items,), {}))
        refs: dict[Hashable, Ref] = {}
        items = []
        for index, value in enumerate(values):
            item = Item(_dtype_of(value), _kind_of(value))
            if isinstance(value, Selection):
                refs[index], refs[index, "mask"] = value.content.ref, value.mask.ref
                item = replace(item, axis=value.axis, packed=value.packed)
            elif item.dtype is not None and np.size(value):
                refs[index] = ref_of(value)
            elif is_symbolic(value) or callable(value) or hasattr(value, "__dict__"):
                refuse(f"the model returns a {type(plain(value)).__name__} among its data")
            else:
                item = replace(item, known=_Known(plain(value)))
            items.append(item)
        return Outputs(refs, (form, items))

    trace = _trace(graph, key, run, may_fail=False, can_pilot=True)
    if isinstance(trace, Refusal):
        return trace
    (form, items), refs = trace.outputs.form, trace.outputs.refs

    def finished(index: int, item: Item) -> Item:
        ref, mask = refs.get(index), refs.get((index, "mask"))
        if ref is None:
            return replace(item, known=item.known.value)
        op, values, *_ = graph.nodes[ref.node]
        if op == "Const" and mask is None:
            return replace(
                item, known=as_kind(window(values, *ref[1:]).astype(item.dtype), item.kind)
            )
        return replace(item, ref=ref, mask=mask)

    return trace, TracedData(form, tuple(finished(index, item) for index, item in enumerate(items)))


def as_kind(values: Any, kind: str) -> Any:
    return values if kind == ARRAY else values[()] if kind == SCALAR else values.item()


def supplied_data(graph: Graph, data: DataSet, parameters: dict[str, Any]) -> TracedData:
    """For a model that runs as Python: each value is an input, shaped as in this data set."""
    items, start = [], 0
    for name, value in zip(data.form.names, data.values, strict=True):
        item = Item(_dtype_of(value), _kind_of(value))
        is_parameter = (
            name in parameters
            and isinstance(value, int | float | str)
            and describe(value) == describe(parameters[name])
        )
        if is_parameter:
            item = replace(item, known=value)
        elif item.dtype is None or not np.size(value):
            kind = getattr(value, "dtype", type(value).__name__)
            item = replace(
                item,
                known=Refusal(
                    f"the data {name!r} are empty or of a type that is not native ({kind})"
                ),
            )
        else:
            shape = np.shape(value)
            node = graph.add("Input", start, (shape[0], prod(shape[1:])) if shape else ())
            if item.dtype is not FLOAT:
                graph.bounds[node] = (
                    (0, 1) if item.dtype is BOOL else (-INPUT_INTEGERS, INPUT_INTEGERS)
                )
            item, start = replace(item, ref=Ref.whole(node, shape)), start + prod(shape)
        items.append(item)
    return TracedData(data.form, tuple(items))


def _call_on(data: TracedData, sandbox: Sandbox, function: Any, binding: Binding) -> Any:
    def make_frame(columns: Any) -> Any:
        load_rules()
        from estimand.trace.rules.frames import frame_of

        return frame_of(columns)

    def fetch(source: Any) -> Any:
        if source == RNG:
            return sandbox.rng
        if source == DATA:
            values = [
                item.traced(sandbox) if index in binding.visible else None
                for index, item in enumerate(data.items)
            ]
            return data.form.join(values, binding.visible, make_frame)
        return data.items[source].traced(sandbox)

    return binding.call(sandbox(function), fetch)


def _flat_ref(value: Any, shape: Shape, check: Callable[[Shape], object]) -> Ref:
    if isinstance(value, Selection) and len(shape) == 1:
        value = fixed(value, shape[0])
    if not isinstance(value, (Traced, list, int, float, np.number, np.bool_, np.ndarray)):
        refuse(f"it returns a {type(plain(value)).__name__}")
    is_container = isinstance(value, Traced) and type(value) is not Array
    values = array(call(np.asarray, (value,), {}) if is_container else value)
    check(values.shape)
    return current().graph.flat(values.ref.broadcast(shape))


def trace_estimator(
    graph: Graph,
    key: tuple[int, ...],
    function: Any,
    binding: Binding,
    data: TracedData,
    cells: Sequence[Cell],
    can_pilot: bool,
) -> Trace | Refusal:
    """Its outputs are keyed by (first column, field)."""
    estimands = [cell.estimand for cell in cells if cell.truth]

    def run(sandbox: Sandbox) -> Outputs:
        results = read_results(
            cells[0].estimator, _call_on(data, sandbox, function, binding), estimands
        )
        refs: dict[Hashable, Ref] = {}
        for cell in cells:
            for field, value in enumerate(cell.fields_in(results)):
                place = (cell.columns(field).start, field)
                if value is not None:
                    refs[place] = _flat_ref(value, cell.shape, partial(cell.check_shape, field))
                elif field == 0:
                    refs[place] = graph.number(ABSENT.value).broadcast((cell.size,))
        return Outputs(refs)

    return _trace(graph, key, run, may_fail=True, can_pilot=can_pilot)


def trace_value(
    graph: Graph,
    key: tuple[int, ...],
    function: Any,
    binding: Binding,
    data: TracedData,
    shape: Shape,
    can_pilot: bool,
) -> Trace | Refusal:
    """An estimand or a loss. Its one output has the key 0."""

    def run(sandbox: Sandbox) -> Outputs:
        value = _call_on(data, sandbox, function, binding)
        return Outputs(
            {0: _flat_ref(value, shape, lambda own: own == shape or refuse("its shape changes"))}
        )

    return _trace(graph, key, run, may_fail=False, can_pilot=can_pilot)
