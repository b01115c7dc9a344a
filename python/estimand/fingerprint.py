"""Tells whether a study's functions are the same: their code, helpers and the values they read.

Comments, docstrings, line numbers, file names and the state of random generators do not count.
"""

import argparse
import dis
import hashlib
import importlib.util
import inspect
import io
import logging
import pickle
import random
import re
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import lru_cache, partial
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from estimand.design import Design
from estimand.grid import label
from estimand.keys import describe, digest
from estimand.source import (
    cell_values,
    facts,
    is_user_class,
    is_user_file,
    is_user_function,
    is_user_module,
    module_of_class,
    parts_of,
    reachable,
)

# From each part's path, such as "helper > SCALE", to its digest: a rough half that a change in the
# last bits of a float leaves alone, a full stop, and an exact half.
Fingerprint = dict[str, str]

CODE, VALUE = "(code)", "(value)"
_DEEPEST = 40
_STATE_IS_NO_PART = (
    np.random.Generator,
    np.random.RandomState,
    np.random.BitGenerator,
    random.Random,
    logging.Logger,
    io.IOBase,
)
_PLAIN = str | bytes | Number | np.generic | None
_REFLECTION = ("vars", "getattr", "__dict__")
# Steps that depend on the layout of the file, or on what it imports.
_INCIDENTAL = ("NOP", "EXTENDED_ARG", "PUSH_NULL")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# The rough half rounds this many bits off a float's 52.
_ROUNDED_BITS = 28


def roles_of(design: Design) -> dict[str, Any]:
    """Everything of the user's that a study's results depend on, by what a message calls it."""
    roles = {"model": design.model, "loss": design.loss}
    roles |= {f"estimand {name!r}": estimand for name, estimand in design.estimands.items()}
    roles |= {estimator_role(name): function for name, function in design.estimators.items()}
    # A scenario's name covers its values, but not the helpers and globals of those that are code.
    values = {
        (name, id(value)): value
        for parameters in design.scenarios.values()
        for name, value in parameters.items()
        if not isinstance(value, int | float | str | np.ndarray)
    }
    for (name, _), value in values.items():
        roles[f"grid value {name}={label(value)} [{digest(describe(value))[:8]}]"] = value
    return roles


def estimator_role(name: str) -> str:
    return f"estimator {name!r}"


def fingerprints_of(design: Design) -> dict[str, Fingerprint]:
    digests: dict[int, tuple[Any, str]] = {}
    return {role: _Walk(thing, digests).parts() for role, thing in roles_of(design).items()}


def changes(old: Fingerprint, new: Fingerprint, roughly: bool = False) -> list[str]:
    """The paths of the parts that differ."""

    def at(fingerprint: Fingerprint, path: str) -> str:
        text = fingerprint.get(path, "")
        return text.partition(".")[0] if roughly else text

    return [path for path in old | new if at(old, path) != at(new, path)]


@lru_cache(maxsize=4096)
def _code_text(code: CodeType) -> str:
    steps = [step for step in dis.get_instructions(code) if step.opname not in _INCIDENTAL]
    offsets = [step.offset for step in steps]

    def place(offset: int) -> int:
        return int(np.searchsorted(offsets, offset))

    def argument(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasjrel:
            return place(step.argval)
        if isinstance(step.argval, CodeType):
            return _code_text(step.argval)
        if step.opname == "KW_NAMES":
            return code.co_consts[step.arg or 0]
        return sorted(map(repr, step.argval)) if type(step.argval) is frozenset else step.argval

    handlers = [
        (place(entry.start), place(entry.end), place(entry.target))
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    ]
    body = [(step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument(step)) for step in steps]
    return digest(repr((inspect.getargs(code), body, handlers)))


@lru_cache(maxsize=4096)
def _imports(code: CodeType) -> list[str]:
    steps = dis.get_instructions(code)
    own = [step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval]
    inner = (item for item in code.co_consts if isinstance(item, CodeType))
    return own + [name for item in inner for name in _imports(item)]


def _module_code(name: str) -> CodeType | None:
    """Of a user's module that a function imports for itself, and which may not be loaded yet."""
    try:
        for part in (name.partition(".")[0], name):
            spec: Any = importlib.util.find_spec(part)
            if not (spec and spec.has_location and is_user_file(spec.origin)):
                return None
        return spec.loader.get_code(name)
    except (ImportError, ValueError, SyntaxError):
        return None


def _is_code(thing: Any) -> bool:
    """Whether it is the user's code, or binds or holds some, so that its parts have names."""
    return (
        is_user_function(thing)
        or is_user_module(thing)
        or is_user_class(thing)
        or isinstance(thing, partial | MethodType | staticmethod | classmethod | property)
    )


class _Digest:
    def __init__(self) -> None:
        self._rough, self._exact = hashlib.sha256(), hashlib.sha256()

    def add(self, exact: Any, rough: Any = None) -> None:
        self._exact.update(exact)
        self._rough.update(exact if rough is None else rough)

    def text(self, text: str) -> None:
        self.add(f"{len(text)}:{text}".encode(errors="surrogatepass"))

    def floats(self, values: Any) -> None:
        bits = np.ascontiguousarray(values, float).reshape(-1).view(np.uint64)
        for start in range(0, len(bits), 1 << 16):
            part = bits[start : start + (1 << 16)]
            self.add(part, (part + np.uint64(1 << _ROUNDED_BITS - 1)) >> np.uint64(_ROUNDED_BITS))

    def __str__(self) -> str:
        return f"{self._rough.hexdigest()[:16]}.{self._exact.hexdigest()[:16]}"


class _Walk:
    def __init__(self, root: Any, arrays: dict[int, tuple[Any, str]]) -> None:
        self.root, self._arrays = root, arrays
        functions = filter(is_user_function, reachable(root))
        # Of a user's module, only these attributes can be read.
        self._names = {name for function in functions for name in facts(function.__code__).names}
        # Holding each thing keeps its id from being used again.
        self._seen: dict[int, tuple[int, Any]] = {}

    def parts(self) -> Fingerprint:
        return dict(self._parts(self.root, (), 0))

    def _parts(self, thing: Any, path: tuple[str, ...], depth: int) -> Iterator[tuple[str, str]]:
        if not _is_code(thing) or id(thing) in self._seen or depth > _DEEPEST:
            self._feed(result := _Digest(), thing, depth)
            yield " > ".join(path) or VALUE, str(result)
            return
        self._seen[id(thing)] = len(self._seen), thing
        if is_user_function(thing):
            self._names |= facts(thing.__code__).names
            yield " > ".join([*path, CODE]), _code_text(thing.__code__)
            for name in _imports(thing.__code__):
                if code := _module_code(name):
                    yield " > ".join([*path, name, CODE]), _code_text(code)
        for name, part in parts_of(thing, self._names).items():
            if name != "_abc_impl" and (part is not None or "defaults" not in name):
                yield from self._parts(part, (*path, str(name)), depth + 1)

    def _feed(self, into: _Digest, thing: Any, depth: int) -> None:
        if isinstance(thing, float):
            into.floats(thing)
        elif isinstance(thing, int) and not isinstance(thing, bool | Enum):
            into.text(hex(thing))
        elif isinstance(thing, Enum):
            into.text(thing.name)
            self._feed(into, thing.value, depth + 1)
        elif isinstance(thing, _PLAIN | range | np.dtype):
            into.text(repr(thing))
        elif isinstance(thing, _STATE_IS_NO_PART) or depth > _DEEPEST:
            into.text("unread")
        elif type(thing) is np.ndarray and not thing.dtype.hasobject:
            self._array(into, thing)
        elif id(thing) in self._seen:
            into.text(f"seen {self._seen[id(thing)][0]}")
        elif _is_code(thing):
            for path, part in self._parts(thing, (), depth):
                into.text(path)
                into.add(part.encode(), part.partition(".")[0].encode())
        else:
            # Whether two equal tuples are one object is the compiler's choice.
            if not isinstance(thing, tuple | frozenset):
                self._seen[id(thing)] = len(self._seen), thing
            into.text(type(thing).__name__)
            try:
                contents = self._contents(thing)
            except Exception:
                # Such as a closed archive, which the function cannot be reading either.
                contents = []
            into.text(str(len(contents)))
            kinds = set(map(type, contents))
            if kinds == {float}:
                into.floats(contents)
            elif kinds <= {str, bool, type(None)} or (kinds == {int} and len(contents) > 8):
                into.text(repr(contents))
            else:
                for item in contents:
                    self._feed(into, item, depth + 1)

    def _array(self, into: _Digest, array: Any) -> None:
        """The model and the estimators often read the same large array."""
        if id(array) not in self._arrays:
            own = _Digest()
            own.text(f"{array.dtype}{array.shape}")
            if array.dtype.kind == "f":
                own.floats(array)
            else:
                own.add(array.tobytes())
            self._arrays[id(array)] = array, str(own)
        text = self._arrays[id(array)][1]
        into.add(text.encode(), text.partition(".")[0].encode())

    def _contents(self, thing: Any) -> list[Any]:
        kind = type(thing)
        own_class = [kind] if is_user_class(kind) else []
        if isinstance(thing, Mapping):
            return [*own_class, *(item for pair in thing.items() for item in pair)]
        if isinstance(thing, list | tuple):
            return [*own_class, *thing]
        if isinstance(thing, set | frozenset):
            return sorted(thing, key=describe)
        if isinstance(thing, ModuleType):
            return [thing.__name__]
        if kind in (argparse.Namespace, SimpleNamespace) and self._names.isdisjoint(_REFLECTION):
            # A script's arguments hold its shard beside the settings that the model reads.
            return [
                {name: item for name, item in _attributes(thing).items() if name in self._names}
            ]
        if own_class:
            slots = (
                name for name, member in inspect.getmembers_static(kind, inspect.ismemberdescriptor)
            )
            return [kind, _attributes(thing), {name: getattr(thing, name, None) for name in slots}]
        if isinstance(thing, np.ndarray):
            values = thing.reshape(-1).tolist() if thing.dtype.hasobject else np.asarray(thing)
            return [thing.shape, values, getattr(thing, "mask", None)]
        module = module_of_class(thing)
        if module.partition(".")[0] in ("pandas", "polars") and hasattr(thing, "to_numpy"):
            return _table_contents(thing)
        if module.startswith("scipy.stats") and hasattr(thing, "rvs"):
            # Without its docstrings, and the caches that its methods fill.
            arrays = {k: v for k, v in _attributes(thing).items() if isinstance(v, np.ndarray)}
            return [describe(thing), arrays, getattr(thing, "dist", None)]
        name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", None)
        if callable(thing) and isinstance(name, str):
            # A library's function may wrap the user's, or close over the user's settings.
            held = cell_values(thing) if isinstance(thing, FunctionType) else {}
            ours = str(getattr(thing, "__module__", "")).startswith("estimand")
            held = {key: value for key, value in held.items() if ours or _is_code(value)}
            wrapped = [getattr(thing, one, None) for one in ("pyfunc", "py_func")]
            return [getattr(thing, "__module__", None), name, parts_of(thing), held, wrapped]
        public = {name: item for name, item in _attributes(thing).items() if name[0] != "_"}
        # The private attributes of our own objects are caches.
        if module.startswith("estimand."):
            return [public]
        try:
            # What would be pickled is what its library takes its state to be.
            state = thing.__reduce_ex__(4)[1:]
        except (TypeError, RuntimeError, NotImplementedError, pickle.PicklingError):
            return (
                [public] if public or hasattr(thing, "acquire") else [_ADDRESS.sub("", repr(thing))]
            )
        return [list(part) if isinstance(part, Iterator) else part for part in state]


def _attributes(thing: Any) -> dict[str, Any]:
    return dict(sorted(getattr(thing, "__dict__", {}).items()))


def _table_contents(table: Any) -> list[Any]:
    index = [np.asarray(table.index)] if hasattr(getattr(table, "index", None), "to_numpy") else []
    if hasattr(table, "columns"):
        return [*index, *((name, table[name].to_numpy()) for name in table.columns)]
    return [*index, table.to_numpy()]
