"""Loops and rare cases for this package's own algorithms, on real and traced arrays alike.

Unlike Python's `while` and `if`, they do not split the trace into paths.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from estimand.trace.graph import Ref, Shape, row_major
from estimand.trace.path import CURRENT, current, first_status
from estimand.trace.values import FLOAT, Array, array

State = TypeVar("State", bound=tuple[Any, ...])


def is_tracing() -> bool:
    return CURRENT.get(None) is not None


def placeholder(shape: Shape) -> Ref:
    """A node that stands for something else. A path that is run again gets the same ones."""
    path = current()
    path.placeholders += 1
    return Ref.whole(path.graph.add("State", (path.generator.key, path.placeholders), shape), shape)


def _packed(values: Sequence[Any], shapes: Sequence[Shape], status: Ref | None) -> Ref:
    graph = current().graph
    refs = [array(value).ref.broadcast(shape) for value, shape in zip(values, shapes, strict=True)]
    return graph.joined([status or graph.number(0.0), *refs])


def _unpacked(node: int, shapes: Sequence[Shape]) -> list[Any]:
    starts = np.cumsum([1, *(np.prod(shape, dtype=int) for shape in shapes)]).tolist()
    refs = (
        Ref(node, start, shape, row_major(shape))
        for start, shape in zip(starts, shapes, strict=False)
    )
    return [Array.of(ref, FLOAT) for ref in refs]


def _leaves(state: Any) -> list[Any]:
    if not isinstance(state, tuple):
        return [state]
    return [leaf for part in state for leaf in _leaves(part)]


def _rebuilt(like: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(like, tuple):
        return next(leaves)
    return type(like)(*(_rebuilt(part, leaves) for part in like))


def _with_own_status(work: Callable[[], Any]) -> tuple[Any, Ref | None]:
    """The checks made within belong to the loop or the branch, and not yet to the path."""
    path = current()
    outer, path.status, settled = path.status, None, dict(path._settled)
    try:
        return work(), path.status
    finally:
        path.status, path._settled = outer, settled


def _add_status(status: Ref) -> None:
    path = current()
    path.status = first_status(path.graph, path.status, status)


def repeat(step: Callable[[State], tuple[State, Any]], start: State, limit: int) -> State:
    """Applies `step`, which also says whether to go on, at most `limit` times.

    The state is a named tuple of floats, arrays of floats and other such tuples.
    """
    if not is_tracing():
        for _ in range(limit):
            start, proceed = step(start)
            if not proceed:
                break
        return start
    graph, shapes = current().graph, [np.shape(value) for value in _leaves(start)]
    first = _packed(_leaves(start), shapes, None)
    state = placeholder(first.shape)
    (following, proceed), status = _with_own_status(
        lambda: step(_rebuilt(start, iter(_unpacked(state.node, shapes))))
    )
    proceed = array(proceed).ref
    if status is not None:
        proceed = graph.map("Select", status, graph.number(0.0), proceed)
    after = _packed(_leaves(following), shapes, status)
    views = [ref.view(ref.strides) for ref in (proceed, first, after)]
    node = graph.add("Iterate", (state.node, limit), first.shape, views)
    if status is not None:
        _add_status(Ref(node, 0, (), ()))
    return _rebuilt(start, iter(_unpacked(node, shapes)))


def unless(rare: Any, usual: Sequence[Any], instead: Callable[[], Sequence[Any]]) -> Sequence[Any]:
    """`usual`, or where `rare` holds the arrays from `instead()`, which is run only there."""
    if not getattr(rare, "symbolic", False):
        return instead() if rare else usual
    graph, shapes = current().graph, [np.shape(value) for value in usual]
    others, status = _with_own_status(instead)
    taken = _packed(others, shapes, status)
    node = graph.branch(rare.ref, taken, graph.number(0.0).broadcast(taken.shape)).node
    if status is not None:
        _add_status(Ref(node, 0, (), ()))
    return [np.where(rare, *pair)[()] for pair in zip(_unpacked(node, shapes), usual, strict=True)]
