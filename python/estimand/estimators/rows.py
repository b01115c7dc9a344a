"""Runs a function that is written for one row over all the rows, with exact derivatives if asked.

The function is traced once. Inside a study its graph is then applied to every row; on real data
the engine runs it with one row in each lane.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from estimand.estimate import Estimate
from estimand.estimators.arrays import numbers, require_same_order
from estimand.keys import describe
from estimand.source import is_user_function, parts_of, reachable
from estimand.trace.batching import Batch
from estimand.trace.buffer import EXACT
from estimand.trace.derivatives import Gradients, has_kinks
from estimand.trace.dispatch import is_symbolic
from estimand.trace.explore import Explorer, Outputs, Trace
from estimand.trace.graph import Graph, Ref, Shape
from estimand.trace.iterate import is_tracing, placeholder
from estimand.trace.path import CURRENT, Path, Refusal, Untraceable, current, refuse
from estimand.trace.rules.selections import paired
from estimand.trace.sandbox import Sandbox
from estimand.trace.values import BOOL, FLOAT, INT, Array, Selection, array, flag

# The arrays that are wanted, from the result and the derivatives along the last argument.
Derive = Callable[[Ref, Gradients], Sequence[Any]]

# The results for this many numbers are held at once.
_CHUNK = 1 << 18
_MOST_CACHED = 64
_compiled: dict[Hashable, "_Compiled"] = {}


def result_only(result: Ref, _: Gradients) -> Sequence[Any]:
    return [Array.of(result, FLOAT)]


def columns_of(data: Any) -> tuple[Any, ...]:
    """A tuple holds several arrays with the same rows. Anything else is one array."""
    given = data if isinstance(data, tuple) and np.ndim(data[0]) else (data,)
    require_same_order(*given)
    parts = tuple(map(_column, given))
    lengths = [part.shape[0] if part.ndim else 0 for part in parts]
    if not is_symbolic(lengths) and (len(set(lengths)) > 1 or lengths[0] == 0):
        raise ValueError(
            "the data must be arrays with the same number of rows, at least one, but have "
            f"{lengths}"
        )
    return parts


def _column(part: Any) -> Any:
    part = numbers(part, None)
    if part.dtype in (BOOL, INT, FLOAT) or part.dtype.kind not in "iuf":
        return part
    return part.astype(FLOAT if part.dtype.kind == "f" else INT)


def trace_within(run: Callable[[], Outputs], sandbox: Sandbox) -> Trace:
    """Traces all the branches of a function that is called from within a trace."""
    outer, first = current(), placeholder(()).node

    def run_apart() -> Outputs:
        # Its loops must not take the placeholders of the loops around it.
        current().placeholders = first << 20
        return run()

    trace = Explorer(outer.graph, sandbox, run_apart, may_fail=False).trace(can_pilot=False)
    return outer.refuse(trace.cause, trace.place) if isinstance(trace, Refusal) else trace


def _ref_of(value: Any) -> Ref:
    return array(numbers(value.value if isinstance(value, Estimate) else value)).ref


class _Lifted:
    """The function's graph, on placeholders for one row and for the argument that rows share."""

    def __init__(self, function: Any, slots: list[tuple[Ref, Any]], sandbox: Sandbox) -> None:
        for slot, dtype in slots:
            if dtype != FLOAT:
                current().graph.bounds[slot.node] = (
                    (0, 1) if dtype == BOOL else (1 - EXACT, EXACT - 1)
                )

        def run() -> Outputs:
            result = function(*(Array.of(*slot) for slot in slots))
            if current().draws:
                refuse("a function of one row or one resample draws random numbers")
            return Outputs({0: _ref_of(result)})

        trace = trace_within(run, sandbox)
        self.slots = [slot for slot, _ in slots]
        self.result, self.status = trace.outputs.refs[0], trace.status
        self.has_kinks = has_kinks(self.slots[-1].node, self.result)

    def outputs(self, derive: Derive) -> list[Ref]:
        return [_ref_of(value) for value in derive(self.result, Gradients(self.slots[-1].node))]


class _Compiled:
    """For real data. A record is the status and the outputs; the inputs are the arguments."""

    def __init__(
        self, function: Any, examples: Sequence[tuple[Shape, Any]], derives: Sequence[Derive]
    ) -> None:
        graph, sandbox = Graph(), Sandbox((0, 0, 0))
        path = Path(graph)
        path.generator = sandbox.rng
        self.refusal: Refusal | None = None
        token = CURRENT.set(path)
        try:
            slots, start = [], 0
            for shape, dtype in examples:
                dims = (shape[0], prod(shape[1:])) if shape else ()
                slots.append((Ref.whole(graph.add("Input", start, dims), shape), dtype))
                start += prod(shape)
            lifted = _Lifted(sandbox(function), slots, sandbox)
            self.has_kinks, self.shape = lifted.has_kinks, lifted.result.shape
            self.plans = {derive: self._plan(graph, lifted, derive) for derive in derives}
        except Untraceable:
            self.refusal = path.refusal
        finally:
            CURRENT.reset(token)

    @staticmethod
    def _plan(graph: Graph, lifted: _Lifted, derive: Derive) -> tuple[Any, list[Shape]]:
        refs = lifted.outputs(derive)
        starts = np.cumsum([1, *(prod(ref.shape) for ref in refs)]).tolist()
        outputs = [
            (0, lifted.status or graph.number(0.0)),
            *zip(starts, map(graph.flat, refs), strict=False),
        ]
        return graph.plan(outputs), [ref.shape for ref in refs]


def identity(*roots: Any) -> Hashable:
    """Changes whenever a function, or anything that it reads, does."""

    def one(thing: Any) -> Hashable:
        if is_user_function(thing):
            return thing.__code__
        if isinstance(thing, np.ndarray):
            return thing.shape, thing.dtype, hash(thing.tobytes())
        if isinstance(thing, list | tuple | dict) and (parts_of(thing) or not thing):
            return type(thing), len(thing)
        return (
            thing
            if isinstance(thing, Hashable) and not isinstance(thing, tuple | partial)
            else describe(thing)
        )

    things = reachable(*roots)
    parts = (part for thing in things for part in parts_of(thing).items())
    return *map(one, things), repr(
        [part for part in parts if isinstance(part[1], int | float | str | None)]
    )


class RowFunction:
    """`function(*row, shared)` for each row of the columns, or `function(*row)` with none shared.

    Where `is_exact` is false the function could not be traced, and only `result_only` is on offer.
    """

    def __init__(
        self,
        function: Any,
        columns: Sequence[Any],
        shared: Shape | None,
        derives: Sequence[Derive] = (),
    ) -> None:
        self.function, self.columns = function, columns
        self._inputs: Any = None
        examples = [
            (getattr(column, "content", column).shape[1:], column.dtype) for column in columns
        ]
        examples += [] if shared is None else [(shared, FLOAT)]
        self._lifted = self._compiled = self.refusal = None
        if is_tracing():
            self._lifted = _Lifted(
                function,
                [(placeholder(shape), dtype) for shape, dtype in examples],
                Sandbox(current().generator.key),
            )
            self._outputs: dict[Derive, list[Ref]] = {}
        elif all(dtype in (BOOL, INT, FLOAT) and prod(shape) for shape, dtype in examples):
            compiled = _compile(function, examples, (result_only, *derives))
            self.refusal = compiled.refusal
            self._compiled = None if compiled.refusal else compiled
        known = self._lifted or self._compiled
        self.is_exact, self.has_kinks = known is not None, known is None or known.has_kinks

    def on(self, columns: Sequence[Any]) -> "RowFunction":
        """The same function, for other rows of the same shape."""
        other = object.__new__(RowFunction)
        vars(other).update(vars(self), columns=columns, _inputs=None)
        return other

    def each(self, *shared: Any, derive: Derive = result_only) -> list[Any]:
        """The outputs, each with a leading axis of rows."""
        return [
            parts[0] if len(parts) == 1 else np.concatenate(parts)
            for parts in zip(*self.chunks(*shared, derive=derive), strict=True)
        ]

    def chunks(self, *shared: Any, derive: Derive = result_only) -> Iterator[list[Any]]:
        """The same, a few rows at a time."""
        if self._lifted is not None:
            yield self._traced(self._lifted, shared, derive)
        elif self._compiled is not None:
            yield from self._by_engine(self._compiled, shared, derive)
        else:
            yield [np.array([self._by_python(row, shared) for row in range(len(self.columns[0]))])]

    def totals(self, *shared: Any, derive: Derive) -> list[Any]:
        """The outputs, summed over the rows."""
        if self._lifted is not None:
            return self._traced(self._lifted, shared, derive, summed=True)
        chunks = self.chunks(*shared, derive=derive)
        sums = ([np.einsum("i...->...", part) for part in parts] for parts in chunks)
        return [np.sum(parts, axis=0) for parts in zip(*sums, strict=True)]

    def _by_python(self, row: int, shared: Sequence[Any]) -> Any:
        result = self.function(
            *(np.copy(column[row])[()] for column in self.columns),
            *(np.copy(value)[()] for value in shared),
        )
        return numbers(result.value if isinstance(result, Estimate) else result)

    def _traced(
        self, lifted: _Lifted, shared: Sequence[Any], derive: Derive, summed: bool = False
    ) -> list[Any]:
        graph, columns, selection = current().graph, list(self.columns), None
        if any(isinstance(column, Selection) for column in columns):
            if not all(isinstance(column, Selection) and column.axis == 0 for column in columns):
                refuse("the data mix a selection of rows with an array of fixed length")
            selection, columns = (
                (selections := paired(*columns))[0],
                [column.content for column in selections],
            )
        values = [graph.grouped(_ref_of(column), 1) for column in columns] + [
            graph.grouped(_ref_of(value), 0) for value in shared
        ]
        if derive not in self._outputs:
            self._outputs[derive] = lifted.outputs(derive)
        checks = [lifted.status] if lifted.status else []
        batch = Batch({slot.node: value for slot, value in zip(lifted.slots, values, strict=True)})
        results = [Array.of(ref, FLOAT) for ref in batch.apply([*self._outputs[derive], *checks])]
        results = (
            [selection.holding(result) for result in results] if selection is not None else results
        )
        if checks:
            flag(results.pop() != 0, "a function of one row or one resample needs Python")
        if summed and selection is None:
            return [Array.of(batch.total(ref), FLOAT) for ref in self._outputs[derive]]
        return [np.sum(result, axis=0) for result in results] if summed else results

    def _by_engine(
        self, compiled: _Compiled, shared: Sequence[Any], derive: Derive
    ) -> Iterator[list[Any]]:
        plan, shapes = compiled.plans[derive]
        count, extra = len(self.columns[0]), np.ravel(shared)
        if self._inputs is None:
            parts = [column.reshape(count, -1) for column in self.columns] + [
                np.empty((count, extra.size))
            ]
            self._inputs = np.ascontiguousarray(
                parts[0] if len(parts) == 2 and not shared else np.hstack(parts), float
            )
        ends = np.cumsum([1, *map(prod, shapes)]).tolist()
        step = max(8, _CHUNK // ends[-1])
        for first in range(0, count, step):
            inputs = self._inputs[first : first + step]
            inputs[:, inputs.shape[1] - extra.size :] = extra
            records = np.empty((len(inputs), ends[-1]))
            plan.evaluate(0, records, inputs)
            for row in np.flatnonzero(records[:, 0]).tolist():
                # Python raises the error; or it gives the result, and the derivatives stay unknown.
                records[row, 1:] = np.nan
                if derive is result_only:
                    records[row, 1:] = np.ravel(self._by_python(first + row, shared))
            yield [
                records[:, start:stop].reshape(-1, *shape)
                for start, stop, shape in zip(ends, ends[1:], shapes, strict=False)
            ]


def _compile(
    function: Any, examples: list[tuple[Shape, Any]], derives: tuple[Derive, ...]
) -> _Compiled:
    key = (identity(function), tuple(examples), derives)
    if (compiled := _compiled.get(key)) is None:
        if len(_compiled) >= _MOST_CACHED:
            _compiled.clear()
        compiled = _compiled[key] = _Compiled(function, examples, derives)
    return compiled


def over_rows(function: Any, data: Any, theta: Any) -> Any:
    """`function(*row, theta)` for each row of an array, or of a tuple of arrays."""
    theta = numbers(theta)
    return RowFunction(function, columns_of(data), theta.shape).each(theta)[0]
