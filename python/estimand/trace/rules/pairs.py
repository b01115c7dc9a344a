"""Every element of one selection against every element of another: `x[a][:, None] - x[b]`."""

from typing import Any

import numpy as np

from estimand.trace.dispatch import CONVERSIONS, call
from estimand.trace.path import refuse
from estimand.trace.values import Selection, Traced, array

_POSITIONS = {"argmin", "argmax"}
_SUMMARIES = {"sum", "mean", "min", "max", "median", "std", "var", "any", "all", "count_nonzero"}
_UNSUPPORTED = "an array has two axes whose lengths depend on the data"


class Pairs(Traced):
    """A matrix with a mask of its rows and one of its columns."""

    ndim = 2

    def __init__(self, content: Any, masks: list[Any]) -> None:
        self.content, self.masks = content, masks

    @property
    def dtype(self) -> Any:
        return self.content.dtype

    @property
    def size(self) -> Any:
        return self.flattened().size

    def flattened(self) -> Selection:
        rows, columns = self.masks
        return Selection(np.ravel(self.content).copy(), np.ravel(rows[:, None] & columns))

    def reduced(self, function: Any, axis: int, options: dict[str, Any]) -> Selection:
        lines = Selection(self.content, self.masks[axis], axis)
        return Selection(call(function, (lines,), {"axis": axis, **options}), self.masks[1 - axis])


def over_pairs(function: Any, *operands: Any) -> Pairs:
    """An elementwise function of numbers, pairs, and selections that lie along either axis."""
    masks: list[list[Any]] = [[], []]
    for x in operands:
        if type(x) is Pairs:
            masks = [[*known, mask] for known, mask in zip(masks, x.masks, strict=True)]
        elif isinstance(x, Selection) and x.ndim <= 2 and x.content.size == len(x.mask):
            masks[x.axis + 2 - x.ndim].append(x.mask)
        elif np.ndim(x):
            refuse(_UNSUPPORTED)
    if any(len({mask.ref for mask in known}) != 1 for known in masks):
        refuse(_UNSUPPORTED)
    content = call(function, [getattr(x, "content", x) for x in operands], {})
    return Pairs(array(content), [known[0] for known in masks])


def _through_pairs(function: Any, args: Any, options: dict[str, Any]) -> Any:
    if Pairs not in map(type, args) or function in (isinstance, type, np.ndim):
        return NotImplemented
    is_ufunc = type(function) is np.ufunc and not function.signature and len(args) == function.nin
    if not options and (is_ufunc or function is np.where):
        return over_pairs(function, *args)
    name, pairs, options = getattr(function, "__name__", ""), args[0], dict(options)
    axis = options.pop("axis", args[1] if len(args) == 2 else None)
    if name in ("ravel", "flatten") and len(args) == 1 and not options:
        (flat := pairs.flattened()).lent = True
        return flat
    is_numpy = function is getattr(np, name, None) or function is getattr(np.ndarray, name, None)
    if not is_numpy or len(args) > 2 or options.keys() - {"ddof"}:
        refuse(_UNSUPPORTED)
    if name in _SUMMARIES and axis is None:
        return call(function, (pairs.flattened(),), options)
    if name in _SUMMARIES | _POSITIONS and axis in (0, 1, -1):
        return pairs.reduced(function, axis % 2, options)
    refuse(_UNSUPPORTED)


CONVERSIONS.append(_through_pairs)
