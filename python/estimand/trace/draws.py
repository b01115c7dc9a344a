"""The generator that traced functions receive: each draw becomes a node."""

import math
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from estimand import _core
from estimand.randomness.generator import StreamGenerator
from estimand.randomness.univariate import draw_shape
from estimand.trace.buffer import EXACT
from estimand.trace.dispatch import is_symbolic, plain
from estimand.trace.graph import Bounds, Ref
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import bounds_of, exact
from estimand.trace.rules.selections import first_few, packed, paired, room_for, with_length
from estimand.trace.values import (
    ARRAY,
    FLOAT,
    INT,
    PYTHON,
    Array,
    Selection,
    bounded,
    flag,
    operand,
)

# The range of each law's draws, from the ranges of its parameters.
_SUPPORT: dict[str, Any] = {
    "StandardUniform": lambda: (0, 1),
    "Bernoulli": lambda p: (0, 1),
    "Integers": lambda low, high: (low[0], high[1] - 1),
    "Binomial": lambda n, p: (0, n[1]),
    "Hypergeometric": lambda good, bad, sample: (0, min(good[1], sample[1])),
    # No sampler with 52-bit uniforms gets past these.
    "StandardNormal": lambda: (-40, 40),
    "Poisson": lambda mean: (0, min(mean[1] + 40 * math.sqrt(abs(mean[1])) + 120, EXACT - 1)),
    "Geometric": lambda p: (1, 1000 / p[0] if p[0] > 0 else math.inf),
}


@lru_cache(maxsize=256)
def _always_valid(law: str, ranges: tuple[Bounds, ...]) -> bool:
    """Each law's valid parameters are a convex set, so it is enough to try the corners."""
    corners = np.array(list(zip(*product(*ranges), strict=True)), float)
    try:
        _core.check_parameters(law, tuple(corners))
    except ValueError:
        return False
    return bool(np.isfinite(corners).all())


class TracingGenerator(StreamGenerator):
    symbolic = True

    def _draw(
        self, law: str, size: Any, parameters: tuple[Any, ...] = (), whole: bool = False
    ) -> Any:
        path = current()
        path.count_operation()
        path.draws += 1
        try:
            given = [operand(parameter) for parameter in parameters]
            if any(isinstance(parameter, Selection) for parameter in given):
                return self._draw_selection(law, size, given, whole)
            if is_symbolic(size):
                return with_length(size, lambda shape: self._node(law, shape, given, whole))
            result = self._node(law, plain(size), given, whole)
        except (TypeError, ValueError) as error:
            refuse(f"a draw's arguments are wrong ({error})")
        result.kind = PYTHON if size is None and not result.shape else ARRAY
        return result

    def _draw_selection(self, law: str, size: Any, given: list[Any], whole: bool) -> Any:
        selections = [packed(x) for x in paired(*(x for x in given if isinstance(x, Selection)))]
        first = selections[0]
        if any(x.ndim != (1 if isinstance(x, Selection) else 0) for x in given):
            refuse("a draw's parameters are native only as a one-dimensional selection and numbers")
        if size is not None:
            (length,) = size if isinstance(size, tuple) else (size,)
            flag(first.count != length, "a draw's size is not that of its parameters")
        # Spare places repeat the first, so that they are valid too.
        contents = iter(np.where(x.mask, x.content, x.content[0]) for x in selections)
        parameters = [next(contents) if isinstance(x, Selection) else x for x in given]
        return first.holding(self._node(law, None, parameters, whole))

    def _node(self, law: str, size: Any, given: list[Any], whole: bool) -> Any:
        path, shape = current(), draw_shape(size, given)
        if 0 in shape:
            return Array.known(np.zeros(shape, INT if whole else FLOAT))
        graph, cut = path.graph, next((axis + 1 for axis, dim in enumerate(shape) if dim > 1), 0)
        dims = (math.prod(shape[:cut]), math.prod(shape[cut:]))
        flat = [graph.flat(x.ref.broadcast(shape)) for x in given]
        views = [ref.view((ref.strides[0] * dims[1], ref.strides[0])) for ref in flat]
        node = graph.add("Draw", (law, self.key, path.draws - 1), dims, views)
        result = Array.of(Ref.whole(node, shape), INT if whole else FLOAT)
        ranges = [bounds_of(x) for x in given]
        always_valid = not given or _always_valid(law, tuple(ranges))
        if not always_valid and not is_symbolic(given):
            values = np.broadcast_arrays(*(np.asarray(x.plain(), float) for x in given))
            _core.check_parameters(law, tuple(map(np.ravel, values)))
        elif not always_valid:
            # Invalid parameters give NaN, and Python then raises the error that names them.
            values = Array.of(result.ref, FLOAT)
            flag(np.isnan(np.sum(values) if shape else values), "a draw has an invalid parameter")
        if law in _SUPPORT:
            bounded(result, *(np.floor(end) for end in _SUPPORT[law](*ranges)))
        return exact(result) if whole else result

    def _orders(self, shape: tuple[int, ...], count: Any = None) -> Any:
        """With `count`, only that many places of each are shuffled."""
        path, length = current(), shape[-1]
        path.count_operation()
        path.draws += 1
        if 0 in shape:
            return Array.known(np.zeros(shape, INT))
        views = [operand(length if count is None else count).ref.view(())]
        detail = ("Shuffle", self.key, path.draws - 1)
        node = path.graph.add("Draw", detail, (math.prod(shape[:-1]), length), views)
        return bounded(Array.of(Ref.whole(node, shape), INT), 0, length - 1)

    def _require(self, holds: Any, message: str) -> None:
        flag(self.xp.logical_not(holds), message)

    def _factor(self, cov: Any, tol: float) -> Any:
        return np.linalg.cholesky(cov) if is_symbolic(cov) else super()._factor(plain(cov), tol)

    def _fresh_bits(self, method: str = "bit_generator") -> Any:
        refuse(f"the generator's {method!r} is not native as it is called here")

    def permutation(self, x: Any, axis: int = 0) -> Any:
        if not is_symbolic(x) or self.xp.ndim(x):
            return super().permutation(x, axis)
        room = room_for(x)
        return Selection(self._orders((room,), x), first_few(x, room), packed=True)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, list):
            refuse("shuffle is native only for arrays")
        super().shuffle(x, axis)
