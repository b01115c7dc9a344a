"""The world as a traced function sees it: stand-ins for libraries, and copies of all else."""

import builtins
import operator
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from estimand.randomness.routing import RandomRebinder
from estimand.rebinding import LazyModule, can_copy
from estimand.source import facts, nested_code
from estimand.trace.dispatch import OUTSIDE, StandIn, load_rules, package_of, wrap
from estimand.trace.draws import TracingGenerator
from estimand.trace.handlers import watch_exceptions
from estimand.trace.merging import CurrentMerger
from estimand.trace.path import Refusal, refuse
from estimand.trace.rewrite import HELPER, rewritten
from estimand.trace.rules.python import BUILTINS

# They handle traced values like any others, and have no effects of their own.
_GENERIC_PACKAGES = {
    "itertools", "functools", "_functools", "operator", "_operator", "collections", "typing",
    "dataclasses", "copy", "contextlib", "estimand",
}  # fmt: skip


class ReadOnlyModule(LazyModule):
    def __setattr__(self, name: str, value: Any) -> None:
        refuse(OUTSIDE)


def _contents(thing: Any) -> list[Any]:
    if isinstance(thing, list | set):
        return list(thing)
    table = thing if isinstance(thing, dict) else vars(thing)
    return [*table, *table.values()]


class Sandbox(RandomRebinder):
    rng: TracingGenerator

    def __init__(self, key: tuple[int, ...]) -> None:
        load_rules()
        super().__init__(TracingGenerator(key), BUILTINS | {HELPER: CurrentMerger()})
        self.rng.xp = self(np)
        self.has_handler = self.catches = False
        # Once merging has started: the rewritten code, and the branches that cannot be merged.
        self.merging = False
        self.rewritten: set[CodeType] = set()
        self.unmergeable: set[Any] = set()
        self._functions: list[FunctionType] = []
        self.obstacle: Refusal | None = None
        self._watched: list[tuple[Any, list[Any]]] = []

    def library_function(self, function: Any) -> Any:
        return StandIn(function)

    def replace(self, thing: Any) -> Any:
        if (routed := super().replace(thing)) is not NotImplemented:
            return routed
        if isinstance(thing, ModuleType):
            load_rules()
            return ReadOnlyModule(thing, self)
        if can_copy(thing):
            return NotImplemented
        if isinstance(thing, set):
            self.copied(thing, copy := thing.copy())
            return copy
        if isinstance(thing, np.ndarray) and thing.dtype.kind not in "biuf":
            (thing := thing.view()).flags.writeable = False
        if isinstance(thing, Enum | frozenset) or (
            isinstance(thing, type) and issubclass(thing, Enum)
        ):
            return thing
        name = str(getattr(thing, "__name__", ""))
        if vars(builtins).get(name) is thing:
            return BUILTINS[name]
        is_definition = (
            callable(thing) and hasattr(thing, "__name__") and not hasattr(thing, "cache_info")
        )
        is_own = isinstance(getattr(thing, "__self__", None), ModuleType | None)
        return (
            thing
            if is_definition and is_own and package_of(thing) in _GENERIC_PACKAGES
            else wrap(thing, frozen=OUTSIDE)
        )

    def copied(self, original: Any, copy: Any) -> None:
        if isinstance(copy, FunctionType):
            code = copy.__code__
            known = facts(code)
            self.has_handler |= known.has_handler
            self.catches |= known.catches
            if known.catches:
                watch_exceptions()
            self._functions.append(copy)
            if self.merging:
                self._rewrite(copy)
            line = known.assigns_global or min(known.assigned_cells.values(), default=None)
            if obstacle := (OUTSIDE, line) if line else known.obstacle:
                self.obstacle = self.obstacle or Refusal(
                    obstacle[0], f"{code.co_filename}, line {obstacle[1]}"
                )
        if isinstance(copy, list | set | dict) or hasattr(copy, "__dict__"):
            self._watched.append((copy, _contents(copy)))

    def start_merging(self) -> bool:
        """From now on both sides of simple branches are run. Says whether that changes anything."""
        if self.merging:
            return False
        self.merging = True
        for function in self._functions:
            self._rewrite(function)
        return bool(self.rewritten)

    def _rewrite(self, function: FunctionType) -> None:
        if (code := rewritten(function.__code__)) is not None:
            function.__code__ = code
            self.rewritten.update(nested_code(code))

    def was_changed(self) -> bool:
        """Whether the function wrote to a list, dict or object that outlives it."""
        for thing, before in self._watched:
            now = _contents(thing)
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return True
        return False
