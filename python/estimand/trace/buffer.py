"""The memory behind a traced array, which its views share."""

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

    __slots__ = ("data", "frozen", "node", "owner", "position", "size", "start")

    def __init__(self, size: int, data: Any = None, node: int = -1, start: int = 0) -> None:
        self.size, self.data, self.node, self.start = size, data, node, start
        self.owner: Any = None
        self.position: Any = None
        # Why it must not be written to.
        self.frozen: str | None = None

    def read(self, offset: int, shape: Shape, strides: Shape) -> Ref:
        if self.data is not None:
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
        if index is ... and shape and self._is_whole(offset, shape, strides):
            value = current().graph.copy(value.broadcast(shape))
            self.node, self.start = value.node, value.offset
            self.data = self.owner = self.position = None
            return
        if self.owner is None:
            whole = self.read(0, (self.size,), (1,))
            self.data, self.owner, self.position = (
                None,
                np.full(self.size, whole.node),
                positions(whole),
            )
        if not shape:
            self.owner[offset], self.position[offset] = value.node, value.offset
            return
        window(self.position, offset, shape, strides)[index] = positions(value)
        window(self.owner, offset, shape, strides)[index] = value.node
