"""One of the user's functions, run as ordinary Python on its own streams."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat
from types import FunctionType
from typing import Any

import numpy as np

from estimand.data import DataSet, column_of, private_copies, private_copy, private_wholes
from estimand.execution.log import Log
from estimand.randomness.generator import StreamGenerator
from estimand.randomness.hidden import HiddenGenerators
from estimand.randomness.routing import Router, assigns_outside, draws_around_rng
from estimand.signatures import DATA, RNG, Binding

_locks = [threading.RLock()]
if hasattr(os, "register_at_fork"):
    # The thread that held the lock does not exist in the child.
    os.register_at_fork(after_in_child=lambda: _locks.append(threading.RLock()))


def exclusive() -> Any:
    """Held while users' functions run: the warning filters and global generators are shared."""
    return _locks[-1]


@dataclass
class Raised:
    error: Exception


@dataclass(frozen=True)
class _Fixed:
    """An argument that is the same in every call."""

    value: Any


def _by_position(function: Any, binding: Binding) -> tuple[Callable[..., Any], list[Any]]:
    """A function to call without keywords, which would cost more than a small model does."""
    sources: list[Any] = list(binding.positional)
    named: dict[str, Any] = dict(binding.keywords)
    if type(function) is partial:
        sources[:0] = map(_Fixed, function.args)
        named = {name: _Fixed(value) for name, value in function.keywords.items()} | named
        function = function.func
    if type(function) is FunctionType:
        code = function.__code__
        for name in code.co_varnames[len(sources) : code.co_argcount]:
            if name not in named:
                break
            sources.append(named.pop(name))
    if not named:
        return function, sources
    count = len(sources)

    def by_keyword(*values: Any) -> Any:
        return function(*values[:count], **dict(zip(named, values[count:], strict=True)))

    return by_keyword, [*sources, *named.values()]


class Routine:
    def __init__(self, name: str, function: Any, binding: Binding, key: tuple[int, ...]) -> None:
        self.name, self.function, self.binding, self.key = name, function, binding, key

    def __reduce__(self) -> Any:
        return Routine, (self.name, self.function, self.binding, self.key)

    def become(self, function: Any) -> None:
        self.function = function
        vars(self).pop("_direct", None)

    @cached_property
    def rng(self) -> StreamGenerator:
        return StreamGenerator(self.key)

    @cached_property
    def _hidden(self) -> HiddenGenerators:
        return HiddenGenerators(self.key, self.function)

    @cached_property
    def _direct(self) -> tuple[Callable[..., Any], list[Any]]:
        function = self.function
        # A copy would keep the function's assignments from reaching the user's own variables.
        if draws_around_rng(function) and not assigns_outside(function):
            function = Router(self.rng)(function)
        return _by_position(function, self.binding)

    def _arguments(self, data: Sequence[Any], copy: bool = True) -> Iterable[tuple[Any, ...]]:
        """For each data set in turn, or without end if the function reads none."""

        def supply(source: Any) -> Iterable[Any]:
            if source == RNG:
                return repeat(self.rng)
            if source == DATA:
                return private_wholes(data, self.binding.visible)
            if type(source) is _Fixed:
                return repeat(source.value)
            column = column_of(data, source)
            return private_copies(column) if copy else column

        sources = self._direct[1]
        return zip(*map(supply, sources), strict=False) if sources else repeat(())

    def call(self, data: DataSet | None = None) -> Any:
        """One bare call: no stream is started, and nothing is caught."""
        return private_copy(self._direct[0](*next(iter(self._arguments([data])))))

    def run(
        self,
        replications: Sequence[int],
        data: Sequence[Any],
        log: Log,
        redraw: Callable[[], Sequence[Any]] | None = None,
    ) -> list[Any]:
        """A copy of what it returns for each replication, or what it `Raised`.

        Given a way to `redraw` the data, it uses them up and takes no copies.
        """
        with exclusive():
            while True:
                saved, own_log = self._hidden.save(), Log()
                try:
                    results = self._run(replications, self._arguments(data, not redraw), own_log)
                finally:
                    unseeded = self._hidden.restore(saved)
                if not unseeded:
                    log.absorb(own_log)
                    log.interpreted[self.name] += len(replications)
                    return results
                data = redraw() if redraw else data

    def _run(self, replications: Sequence[int], arguments: Iterable[Any], log: Log) -> list[Any]:
        function, streams, hidden = self._direct[0], self.rng.streams, self._hidden
        seed = hidden.seed if hidden.in_use else None
        last_seen: dict[str, int] = {}
        thread, show = threading.get_ident(), warnings.showwarning

        def note(message: Any, category: Any, *where: Any, **more: Any) -> None:
            if threading.get_ident() != thread:
                return show(message, category, *where, **more)
            text = f"{category.__name__}: {message}"
            if last_seen.get(text) != streams.replication:
                last_seen[text] = streams.replication
                log.add(self.name, "warning", text, streams.replication)

        with warnings.catch_warnings(action="always"), np.errstate(all="warn", under="ignore"):
            warnings.showwarning = note
            return streams.call_each(function, replications, arguments, seed, private_copy, Raised)
