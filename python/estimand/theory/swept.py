"""A parameter that holds its value in many scenarios at once, so that one enumeration serves all.

It can be used in elementwise arithmetic and as the parameter of a draw. Any other use could make
the data depend on it, and ends the attempt.
"""

from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from estimand.source import facts, is_user_function, reachable

# With these a model could tell a stand-in from a number.
_INSPECTING = {
    "isinstance",
    "type",
    "isscalar",
    "hasattr",
    "getattr",
    "callable",
    "id",
    "__class__",
}


def can_sweep(model: Any) -> bool:
    found = (facts(thing.__code__) for thing in reachable(model) if is_user_function(thing))
    return not any(known.has_handler or known.names & _INSPECTING for known in found)


class NotSweepable(BaseException):
    """Not an `Exception`, so that a model's own handler does not take it for one of its errors."""


def by_scenario(value: Any) -> NDArray[Any]:
    """The value with one more axis, last: as long as the scenarios, or 1 if they all share it."""
    if isinstance(value, Swept):
        return value.values
    if isinstance(value, list | tuple) and value:
        return np.stack(np.broadcast_arrays(*map(by_scenario, value)))
    return np.asarray(value)[..., None]


class Swept(NDArrayOperatorsMixin):
    __slots__ = ("values",)

    def __init__(self, values: NDArray[Any]) -> None:
        self.values = values

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.signature or ufunc.nout != 1:
            raise NotSweepable
        # Python's floats raise where NumPy's would only warn.
        with np.errstate(all="raise", under="ignore"):
            try:
                return Swept(ufunc(*map(by_scenario, inputs)))
            except FloatingPointError:
                raise NotSweepable from None

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in (np.where, np.clip) or len(args) != 3 or options:
            raise NotSweepable
        return Swept(function(*map(by_scenario, args)))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else NotSweepable

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotSweepable

    __array__ = __bool__ = __float__ = __index__ = __len__ = __iter__ = _refuse
    __hash__ = __str__ = __repr__ = __format__ = __reduce_ex__ = _refuse
    # Comparisons give booleans, whose arithmetic differs between Python and NumPy.
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
