"""Remembers the results of calls, since each path repeats the calls of the paths before it."""

import operator
from collections.abc import Callable, Hashable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any

import numpy as np

from estimand.trace.buffer import Buffer
from estimand.trace.path import Path
from estimand.trace.values import EITHER, Array, Selection

_FUNCTIONS = (np.ufunc, type(np.sum), FunctionType, BuiltinFunctionType, MethodDescriptorType)
# They are as quick to run again.
_CHEAP = (operator.getitem, operator.setitem, len)
_NUMBERS = (int, float, bool, str, type(None), np.float64, np.int64, np.int32)
_LONGEST_LIST, _LONGEST_KNOWN = 16, 4096
_SHORT_FUNCTION = 32


def _identity(value: Any) -> Any:
    """What decides the result of a pure function of this argument, where that is quick to tell."""
    kind = type(value)
    if kind is Array:
        buffer = value.buffer
        if buffer.data is not None:
            is_small = value.size <= _LONGEST_KNOWN
            return (value.shape, value.dtype, value.plain().tobytes()) if is_small else None
        is_plain = buffer.owner is None and value.kind is not EITHER
        return (value.ref, value.dtype, value.kind) if is_plain else None
    if kind in _NUMBERS:
        return kind, repr(value)
    if kind is Selection:
        return _all_of(kind, (value.content, value.mask, value.axis, value.packed))
    return _all_of(kind, value) if kind in (tuple, list) and len(value) <= _LONGEST_LIST else None


def _all_of(label: Any, values: Any) -> Any:
    identities = (label, *map(_identity, values))
    return None if None in identities else identities


def may_pay(path: Path) -> bool:
    """A short function with no branches seldom repeats a call."""
    return bool(path.script or path.decisions) or path.operations > _SHORT_FUNCTION


def key_of(function: Any, args: Any, options: dict[str, Any]) -> Hashable | None:
    if type(function) not in _FUNCTIONS or function in _CHEAP:
        return None
    # A method may read its instance.
    if not isinstance(getattr(function, "__self__", None), ModuleType | None):
        return None
    return _all_of((function, *options), (*args, *options.values()) if options else args)


def _is_new(result: Any, args: Any) -> bool:
    """Whether it is an array that shares its memory with nothing else."""
    if type(result) is not Array or not result.symbolic:
        return False
    buffer = result.buffer
    is_given = any(buffer is given for given in _buffers(args))
    return not (is_given or buffer.twins or buffer.frozen)


def _buffers(values: Any) -> Iterator[Buffer]:
    for value in values:
        if type(value) in (tuple, list):
            yield from _buffers(value)
        elif type(value) in (Array, Selection):
            yield (value.content if type(value) is Selection else value).buffer


def _effects(path: Path) -> Any:
    return path.writes, path.draws, path.questions, path.doubtful_from


def recalled(path: Path, key: Hashable, args: Any, run: Callable[[], Any]) -> Any:
    """A call is remembered if it gave new arrays, and had no effect but its checks."""
    if (known := path.graph.calls.get(key)) is not None:
        is_tuple, parts, flags = known
        for raised in flags:
            path.flag(*raised)
        results = [Array.of(*part) if type(part) is tuple else part for part in parts]
        return tuple(results) if is_tuple else results[0]
    flags, effects = len(path.flags), _effects(path)
    result = run()
    parts = result if type(result) is tuple else (result,)
    arrays = [part for part in parts if type(part) not in _NUMBERS]
    are_new = all(_is_new(part, (args, arrays[:at])) for at, part in enumerate(arrays))
    if arrays and are_new and effects == _effects(path):
        kept = [(x.ref, x.dtype, x.kind) if type(x) is Array else x for x in parts]
        path.graph.calls[key] = (type(result) is tuple, kept, path.flags[flags:])
    return result
