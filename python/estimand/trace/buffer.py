"""The memory behind a traced array, which its views share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand.trace.graph import Ref, Shape, positions, row_major
from estimand.trace.path import current, refuse

# Above this, a float no longer holds every integer.
EXACT = 2.0**53


def window(flat: NDArray[Any], offset: int, shape: Shape, strides: Shape) -> NDArray[Any]:
    size = flat.itemsize
    if 0 in shape:
        return flat[:0].reshape(shape)
    return np.ndarray(shape, flat.dtype, flat, offset * size, [step * size for step in strides])


def constant(values: NDArray[Any]) -> Ref:
    if values.size == 0:
        refuse("an empty array meets the data")
    if values.dtype.kind not in "biuf" or values.dtype.itemsize > 8:
        refuse(f"an array of dtype {values.dtype} meets the data")
    ref = current().graph.constant(values)
    if values.dtype.kind in "iu" and max(map(abs, current().graph.bounds[ref.node])) >= EXACT:
        refuse("an integer is too large for a float to hold exactly")
    return ref


class Buffer:
    """In one of three states: known `data`; a run of one node; or, after writes to parts of it,
    a node and a position for each element, so that a loop over time copies nothing."""

    owner: Any = None
    position: Any = None
    # Why it must not be written to.
    frozen: str | None = None
    # The buffers that NumPy might have as one piece of memory, this one among them. Once one is
    # written to, the others are stale: it is not known what they hold.
    twins: list["Buffer"] | None = None
    stale = False
    # Where it is certainly part of a twin: passes a write on.
    write_back: Callable[[], None] | None = None

    def __init__(self, size: int, data: Any = None, node: int = -1, start: int = 0) -> None:
        self.size, self.data, self.node, self.start = size, data, node, start

    def may_alias(self, other: "Buffer") -> None:
        """`self` was copied from `other`, where NumPy might have made a view."""
        self.frozen = self.frozen or other.frozen
        small, large = sorted((self.twins or [self], other.twins or [other]), key=len)
        if small is not large:
            large += small
            for buffer in (large[0], *small):
                buffer.twins = large

    def changed(self) -> None:
        for twin in self.twins or ():
            twin.stale, twin.twins = twin is not self, None

    def check_fresh(self) -> None:
        if self.stale:
            refuse("it reads an array after writing to another that may share its memory")

    def read(self, offset: int, shape: Shape, strides: Shape) -> Ref:
        if self.stale:
            self.check_fresh()
        if self.data is not None:
            if not shape and self.data.dtype.kind == "f":
                return current().graph.number(self.data.item(offset))
            return constant(window(self.data, offset, shape, strides))
        if self.owner is None:
            return Ref(self.node, self.start + offset, shape, strides)
        if not shape:
            return Ref(self.owner.item(offset), self.position.item(offset), (), ())
        place = (offset, shape, strides)
        ref = current().graph.pick(window(self.owner, *place), window(self.position, *place))
        if self._is_whole(*place) and ref.merged() == 1:
            self.node, self.start, self.owner, self.position = ref.node, ref.offset, None, None
        return ref

    def _is_whole(self, offset: int, shape: Shape, strides: Shape) -> bool:
        return offset == 0 and strides == row_major(shape) and shape[0] * strides[0] == self.size

    def write(self, offset: int, shape: Shape, strides: Shape, index: Any, value: Ref) -> None:
        """`window[index] = value`, for an index that does not depend on the data."""
        if self.frozen:
            refuse(self.frozen)
        self.check_fresh()
        path = current()
        path.writes += 1
        if side := path.side:
            if side.is_repeated:
                refuse("a function that is called repeatedly writes to an array")
            value = self._only_where(side.active, (offset, shape, strides), index, value)
        self._store(offset, shape, strides, index, value)
        if self.write_back:
            self.write_back()
        elif self.twins:
            self.changed()

    def _only_where(self, active: Ref, place: Any, index: Any, value: Ref) -> Ref:
        graph, old = current().graph, self.read(*place)
        if index is not ...:
            old = graph.take(old.node, np.asarray(positions(old)[index]))
        chosen = graph.map("Select", active.broadcast(old.shape), value.broadcast(old.shape), old)
        graph.inherit_bounds(chosen.node, [value.node, old.node])
        return chosen

    def _store(self, offset: int, shape: Shape, strides: Shape, index: Any, value: Ref) -> None:
        if index is ... and shape and self._is_whole(offset, shape, strides):
            value = current().graph.copy(value.broadcast(shape))
            self.node, self.start = value.node, value.offset
            self.data = self.owner = self.position = None
            return
        if self.owner is None:
            whole = self.read(0, (self.size,), (1,))
            self.owner, self.position = np.full(self.size, whole.node), positions(whole)
            self.data = None
        if not shape:
            self.owner[offset], self.position[offset] = value.node, value.offset
            return
        window(self.position, offset, shape, strides)[index] = positions(value)
        window(self.owner, offset, shape, strides)[index] = value.node
