"""Canonical descriptions of values, and the stream keys that are hashed from them."""

import hashlib
import struct
from collections.abc import Mapping
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from estimand.source import cell_values, is_user_function

# An object's attributes are followed this deep.
_DEEPEST = 8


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


def describe(value: Any, depth: int = 0) -> str:
    """Text that is the same for equal values, in any process."""

    def inner(item: Any) -> str:
        return describe(item, depth + 1)

    if isinstance(value, Enum | str | bytes | complex | None):
        return repr(str(value) if isinstance(value, str) else value)
    if isinstance(value, int | float | np.integer | np.floating | np.bool_):
        return _number(value)
    if depth > _DEEPEST or isinstance(value, np.random.Generator | np.random.RandomState):
        return type(value).__name__
    if isinstance(value, Mapping):
        return (
            "{"
            + ",".join(sorted(f"{inner(key)}:{inner(item)}" for key, item in value.items()))
            + "}"
        )
    if isinstance(value, set | frozenset):
        return "{" + ",".join(sorted(map(inner, value))) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ",".join(map(inner, value)) + "]"
    if hasattr(value, "__array__") and not isinstance(value, type):
        return describe(np.asarray(value).tolist(), depth)
    if isinstance(value, partial):
        return f"partial{inner([value.func, value.args, value.keywords])}"
    if isinstance(value, FunctionType) and is_user_function(value):
        fixed = [value.__defaults__, value.__kwdefaults__, cell_values(value)]
        return f"{value.__name__}:{describe_code(value.__code__)}{inner(fixed)}"
    if isinstance(value, MethodType):
        return f"{inner(value.__self__)}.{value.__name__}"
    if hasattr(value, "__name__"):
        return str(value.__name__)
    public = {name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"}
    if type(value).__module__.startswith("scipy.stats"):
        public = {
            name: item
            for name, item in public.items()
            if name in ("dist", "name", "args", "kwds", "mean", "cov_object")
            and not isinstance(item, MethodType)
        }
    has_own_repr = not public and type(value).__repr__ is not object.__repr__
    return repr(value) if has_own_repr else f"{type(value).__name__}{inner(public)}"


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def stream_key(seed: int, scenario: str, role: str, name: str = "") -> tuple[int, ...]:
    text = repr((seed, scenario, role, name))
    return struct.unpack("<3Q", hashlib.blake2b(text.encode(), digest_size=24).digest())
