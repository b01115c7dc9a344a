"""The graph that the engine runs, and strided references into it. Equal nodes are one node."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimand import _core

Shape = tuple[int, ...]
Bounds = tuple[float, float]
RANK = 4
_STILL = (0,) * RANK


@lru_cache(maxsize=1024)
def row_major(shape: Shape) -> Shape:
    strides, step = [], 1
    for dim in reversed(shape):
        strides.append(step)
        step *= dim
    return tuple(reversed(strides))


def padded(values: Sequence[int], fill: int) -> Shape:
    return (*values, fill, fill, fill, fill)[:RANK]


class Ref(NamedTuple):
    """A strided view of a node. Like the node, it never changes."""

    node: int
    offset: int
    shape: Shape
    strides: Shape

    @classmethod
    def whole(cls, node: int, shape: Shape) -> "Ref":
        return cls(node, 0, shape, row_major(shape))

    def broadcast(self, shape: Shape) -> "Ref":
        if shape == self.shape:
            return self
        strides = (0 if dim == 1 else step for dim, step in zip(*self[2:], strict=True))
        return Ref(
            self.node, self.offset, shape, (0,) * (len(shape) - len(self.shape)) + (*strides,)
        )

    def transposed(self, axes: Sequence[int]) -> "Ref":
        shape, strides = (tuple(values[axis] for axis in axes) for values in self[2:])
        return Ref(self.node, self.offset, shape, strides)

    def view(self, strides: Sequence[int]) -> tuple[int, int, Shape]:
        return (self[0], self[1], (*strides, 0, 0, 0, 0)[:RANK])

    def merged(self, start: int = 0, stop: int | None = None) -> int | None:
        """The one stride that steps through these axes in row-major order, if there is one."""
        stride = expected = None
        for axis in reversed(range(len(self.shape))[start:stop]):
            if (dim := self.shape[axis]) > 1:
                step = self.strides[axis]
                if stride is None:
                    stride = step
                elif step != expected:
                    return None
                expected = step * dim
        return stride or 0


class Graph:
    def __init__(self) -> None:
        self.nodes: list[tuple[str, Any, Shape, tuple[Any, ...]]] = []
        # Every element of a node listed here is a number within its bounds: never NaN.
        self.bounds: dict[int, Bounds] = {}
        # The factors of each product, so that summing one needs no array between.
        self.factors: dict[int, tuple[Ref, Ref]] = {}
        # The mask that each negated mask negates, so that one count serves both.
        self.negated: dict[int, Ref] = {}
        # The mask that each count is the count of.
        self.counted: dict[Ref, Ref] = {}
        # The exceptions that the engine reports by code, without running Python.
        self.errors: list[str] = []
        # The results of calls, since each path repeats the calls of the paths before it.
        self.calls: dict[Any, Any] = {}
        self._known: dict[Any, int] = {}
        self._numbers: dict[Any, Ref] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"nodes": self.nodes, "errors": self.errors}

    def finish(self) -> None:
        """Drops what only tracing needs."""
        self.__dict__ = self.__getstate__()

    def add(self, op: str, detail: Any, dims: Shape, views: Sequence[Any] = ()) -> int:
        node = (op, detail, (*dims, 1, 1, 1, 1)[:RANK], tuple(views))
        key = (detail.tobytes(),) if op == "Const" else node
        known = self._known.setdefault(key, len(self.nodes))
        if known == len(self.nodes):
            self.nodes.append(node)
        return known

    def plan(self, outputs: Sequence[tuple[int, Ref]]) -> _core.Plan:
        """Compiles the graph, with each flat or scalar reference going to columns of the record."""
        views = [(column, prod(ref.shape), ref.view(ref.strides)) for column, ref in outputs]
        return _core.Plan(self.nodes, views)

    def number(self, value: float) -> Ref:
        # The two zeros are equal, and differ.
        key = value or repr(value)
        if (ref := self._numbers.get(key)) is None:
            ref = Ref(self.add("Const", np.array([value], dtype=float), (1,)), 0, (), ())
            if value == value:
                self._numbers[key], self.bounds[ref.node] = ref, (value, value)
        return ref

    def constant(self, array: NDArray[Any]) -> Ref:
        if array.size == 1:
            return self.number(float(array.item())).broadcast(array.shape)
        # Broadcast axes are stored once.
        core = array[tuple(slice(None) if step else slice(1) for step in array.strides)]
        values = np.array(core, dtype=float, order="C").reshape(-1)
        bits = values.view(np.int64)
        if (bits == bits[0]).all():
            return self.number(float(values[0])).broadcast(array.shape)
        node = self.add("Const", values, values.shape)
        if node not in self.bounds and not np.isnan(low := float(values.min())):
            self.bounds[node] = (low, float(values.max()))
        return Ref.whole(node, core.shape).broadcast(array.shape)

    def inherit_bounds(self, node: int, sources: Sequence[int]) -> None:
        """For a node that only moves the elements of its sources."""
        if all(source in self.bounds for source in sources):
            lows, highs = zip(*map(self.bounds.__getitem__, sources), strict=True)
            self.bounds[node] = (min(lows), max(highs))

    def map(self, function: Any, *refs: Ref) -> Ref:
        """An elementwise function (the engine's name for it, or a ufunc) of equal shapes."""
        op, shape = "Map" if isinstance(function, str) else "Foreign", refs[0].shape
        if not shape:
            numbers = [(ref[0], ref[1], _STILL) for ref in refs]
            return Ref(self.add(op, function, (), numbers), 0, (), ())
        axes = [axis for axis, dim in enumerate(shape) if dim > 1]
        if len(axes) > RANK:
            return Ref.whole(self.map(function, *map(self.flat, refs)).node, shape)
        views = [ref.view([ref.strides[axis] for axis in axes]) for ref in refs]
        return Ref.whole(self.add(op, function, tuple(shape[axis] for axis in axes), views), shape)

    def branch(self, guard: Ref, yes: Ref, no: Ref) -> Ref:
        """One of two arrays. Each is computed only if some lane takes it."""
        views = [ref.view(ref.strides) for ref in (guard, yes, no)]
        return Ref.whole(self.add("Branch", None, yes.shape, views), yes.shape)

    def copy(self, ref: Ref) -> Ref:
        """The same elements, in row-major order with no gaps."""
        if ref.merged() == 1 or prod(ref.shape) == 1:
            return ref._replace(strides=row_major(ref.shape))
        if sum(dim > 1 for dim in ref.shape) > RANK:
            return self.take(ref.node, positions(ref))
        copied = self.map("Copy", ref)
        self.inherit_bounds(copied.node, [ref.node])
        return copied

    def flat(self, ref: Ref) -> Ref:
        return self.grouped(ref)

    def grouped(self, ref: Ref, *cuts: int) -> Ref:
        """Merges the axes between the cuts, copying only where strides cannot express it."""
        spans = list(zip((0, *cuts), (*cuts, len(ref.shape)), strict=True))
        strides: list[Any] = [ref.merged(*span) for span in spans]
        if None in strides:
            return self.grouped(self.copy(ref), *cuts)
        shape = tuple(prod(ref.shape[start:stop]) for start, stop in spans)
        return Ref(ref.node, ref.offset, shape, tuple(strides))

    def along(self, op: str, detail: Any, refs: Sequence[Ref], start: int, stop: int) -> int:
        """An operation along the axes `start:stop`. The last argument gives the dims."""
        triples = [self.grouped(ref, start, stop) for ref in refs]
        return self.add(op, detail, triples[-1].shape, [ref.view(ref.strides) for ref in triples])

    def assemble(self, shape: Shape, pieces: Sequence[tuple[int, Ref]]) -> Ref:
        """Each piece fills the box of its own shape that starts at this row-major position."""
        strides = row_major(shape)
        places, views = [], []
        for start, ref in pieces:
            places.append((padded(ref.shape, 1), start, padded(strides, 0)))
            views.append(ref.view(ref.strides))
        node = self.add("Assemble", tuple(places), shape, views)
        self.inherit_bounds(node, [ref.node for _, ref in pieces])
        return Ref.whole(node, shape)

    def joined(self, refs: Sequence[Ref]) -> Ref:
        """All the elements of each, in one row."""
        flat = [self.flat(ref) for ref in refs]
        ends = np.cumsum([0] + [ref.shape[0] for ref in flat]).tolist()
        return self.assemble((ends[-1],), list(zip(ends, flat, strict=False)))

    def take(self, node: int, where: NDArray[Any]) -> Ref:
        """A node's elements at fixed positions."""
        if (ref := strided(node, where)) is not None and where.ndim <= RANK:
            return ref
        index = self.constant(where.reshape(-1, 1))
        source = Ref(node, 0, (where.size, int(where.max()) + 1), (0, 1))
        taken = self.along("Gather", source.shape[1], [source, index], 1, 2)
        self.inherit_bounds(taken, [node])
        return Ref.whole(taken, where.shape)

    def pick(self, owner: NDArray[Any], position: NDArray[Any]) -> Ref:
        """The array whose each element is at `position` in the node `owner`."""
        shape, owners = owner.shape, owner.reshape(-1)
        if (owners == owners[0]).all():
            return self.take(int(owners[0]), position)
        order = np.argsort(owners, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
        groups.sort(key=len, reverse=True)
        places = position.reshape(-1)
        pieces = [_piece(int(owners[group[0]]), group, places, shape) for group in groups]
        if pieces[0] is None and (places[groups[0]] == places[groups[0][0]]).all():
            filler = Ref(int(owners[groups[0][0]]), int(places[groups[0][0]]), (), ())
            pieces[0] = (0, filler.broadcast(shape))
        if len(shape) <= RANK and all(pieces):
            return self.assemble(shape, [piece for piece in pieces if piece])
        moved, sources, start = np.empty_like(places), [], 0
        for group in groups:
            low, high = int(places[group].min()), int(places[group].max())
            sources.append(Ref(int(owners[group[0]]), low, (high - low + 1,), (1,)))
            moved[group] = places[group] - low + start
            start += high - low + 1
        return self.take(self.joined(sources).node, moved.reshape(shape))


def positions(ref: Ref) -> NDArray[Any]:
    """Where each element lies in its node."""
    where = np.full(ref.shape, ref.offset)
    for steps, stride in zip(np.indices(ref.shape, sparse=True), ref.strides, strict=True):
        where += steps * stride
    return where


def strided(node: int, where: NDArray[Any]) -> Ref | None:
    """The view with these positions, if they are evenly spaced along every axis."""
    first = where.item(0)
    corners = zip(where.shape, row_major(where.shape), strict=True)
    strides = tuple(where.item(step) - first if dim > 1 else 0 for dim, step in corners)
    ref = Ref(node, first, where.shape, strides)
    return ref if (positions(ref) == where).all() else None


def _piece(
    node: int, group: NDArray[Any], places: NDArray[Any], shape: Shape
) -> tuple[int, Ref] | None:
    """The elements `group` of an array as one copy, if they form a box that views the node."""
    first = int(group[0])
    if len(group) == 1:
        return first, Ref(node, int(places[first]), (), ())
    box = tuple(int(np.ptp(index)) + 1 for index in np.unravel_index(group, shape))
    ref = strided(node, places[group].reshape(box)) if prod(box) == len(group) else None
    return None if ref is None else (first, ref)
