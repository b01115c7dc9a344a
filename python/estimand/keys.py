"""Canonical descriptions of values, and the stream keys that are hashed from them."""

import hashlib
import struct
from collections.abc import Mapping
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand.source import cell_values, is_user_class, is_user_function, module_of_class

# An object's attributes are followed this deep.
_DEEPEST = 8
# An array of more numbers than this is described by a hash of them.
_MOST_LISTED = 100
# What tells SciPy's distributions apart. Their other attributes change between its releases.
_OF_DISTRIBUTIONS = (
    "dist", "name", "args", "kwds", "xk", "pk", "_hbins", "_hpdf", "dataset", "factor",
    "mean", "cov_object", "_covariance", "loc", "shape", "scale", "df", "alpha", "n", "p", "m",
)  # fmt: skip


def _number(value: Any) -> str:
    """10 is 10.0, and floats agree to 12 digits, so that `0.1 * 3` is the scenario `0.3`."""
    if isinstance(value, int | np.integer | np.bool_) or float(value).is_integer():
        return str(int(value))
    rounded = float(f"{value:.11e}")
    return str(int(rounded)) if rounded.is_integer() else repr(rounded)


def describe_code(code: CodeType) -> str:
    constants = (
        describe_code(item) if isinstance(item, CodeType) else describe(item)
        for item in code.co_consts
    )
    return f"{code.co_code.hex()}{code.co_names}{code.co_varnames}[{','.join(constants)}]"


def _many_numbers(array: NDArray[Any]) -> str:
    """Equal where `_number` would be equal for each, without a step of Python for each."""
    values = array.astype(float) + 0.0
    with np.errstate(all="ignore"):
        # Just under a power of ten counts as that power, which it rounds to.
        power = np.floor(np.log10(np.abs(values)) + 2.2e-13)
        digits = np.rint(values / 10.0**power * 1e11)
    rounds = np.isfinite(digits) & (power < 12)
    parts = np.where(rounds, [digits, power], np.where(np.isnan(values), np.nan, values))
    return f"{array.shape}{hashlib.blake2b(parts.tobytes(), digest_size=16).hexdigest()}"


def _attributes(thing: Any) -> dict[str, Any]:
    """Those that say what an object is. A library's private ones are mostly caches."""
    table = getattr(thing, "__dict__", {})
    if is_user_class(type(thing)):
        slots = (name for cls in type(thing).__mro__ for name in vars(cls).get("__slots__", ()))
        return table | {name: getattr(thing, name, None) for name in slots if name[:2] != "__"}
    if module_of_class(thing).startswith("scipy.stats"):
        known = (name for name in _OF_DISTRIBUTIONS if name in table)
        return {name: table[name] for name in known if not isinstance(table[name], MethodType)}
    return {name: item for name, item in table.items() if name[0] != "_"}


def describe(value: Any, depth: int = 0, seen: dict[int, Any] | None = None) -> str:
    """Text that is the same for equal values, in any process.

    `seen` remembers long arrays from call to call, for as long as they do not change.
    """

    def inner(item: Any) -> str:
        return describe(item, depth + 1, seen)

    if isinstance(value, Enum | str | bytes | complex | None):
        return repr(str(value) if isinstance(value, str) else value)
    if isinstance(value, int | float | np.integer | np.floating | np.bool_):
        return _number(value)
    if depth > _DEEPEST or isinstance(value, np.random.Generator | np.random.RandomState):
        return type(value).__name__
    if isinstance(value, Mapping):
        items = sorted(f"{inner(key)}:{inner(item)}" for key, item in value.items())
        return "{" + ",".join(items) + "}"
    if isinstance(value, set | frozenset):
        return "{" + ",".join(sorted(map(inner, value))) + "}"
    if isinstance(value, range) and value[_MOST_LISTED:]:
        return repr(value)
    if isinstance(value, list | tuple | range):
        return "[" + ",".join(map(inner, value)) + "]"
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        if array.size <= _MOST_LISTED or array.dtype.kind not in "biuf":
            return describe(array.tolist(), depth)
        seen = {} if seen is None else seen
        if id(value) not in seen:
            seen[id(value)] = (_many_numbers(array), value)
        return str(seen[id(value)][0])
    if isinstance(value, partial):
        return f"partial{inner([value.func, value.args, value.keywords])}"
    if isinstance(value, FunctionType) and is_user_function(value):
        fixed = [value.__defaults__, value.__kwdefaults__, cell_values(value)]
        return f"{value.__name__}:{describe_code(value.__code__)}{inner(fixed)}"
    if isinstance(value, MethodType):
        return f"{inner(value.__self__)}.{value.__name__}"
    if hasattr(value, "__name__"):
        wrapped = getattr(value, "__wrapped__", None)
        return inner(wrapped) if is_user_function(wrapped) else str(value.__name__)
    if attributes := _attributes(value):
        return f"{type(value).__name__}{inner(attributes)}"
    return type(value).__name__ if type(value).__repr__ is object.__repr__ else repr(value)


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def stream_key(seed: int, scenario: str, role: str, name: str = "") -> tuple[int, ...]:
    text = repr((seed, scenario, role, name))
    return struct.unpack("<3Q", hashlib.blake2b(text.encode(), digest_size=24).digest())
