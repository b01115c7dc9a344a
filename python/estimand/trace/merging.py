"""Runs both sides of a branch and merges them: the run-time half of `rewrite.py`.

Whatever cannot be merged blames its branch. Tracing then starts again, and explores that branch
path by path, so nothing that a side did needs to be undone.
"""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from estimand.source import facts, is_user_class, is_user_function
from estimand.trace.containers import Confined, Maybe, Picked, Unknown, blame, merged
from estimand.trace.dispatch import StandIn, package_of
from estimand.trace.graph import Ref
from estimand.trace.joining import chosen
from estimand.trace.path import Path, Side, current
from estimand.trace.values import (
    BOOL,
    PYTHON,
    Array,
    Selection,
)

_UNSET, _ABSENT = object(), object()
_HARMLESS = (abs, round, pow, divmod, range, zip, enumerate, reversed, list, tuple, slice)


class Fork:
    """Both sides of one `if`, in turn."""

    yes = no = both = True

    def __init__(self, merger: "Merger", site: Any, guard: Ref, names: tuple[str, ...]) -> None:
        self.merger, self.site, self.guard, self.names = merger, site, guard, names
        path = merger.path
        self.outer, self.draws, self.outer_appends = path.side, path.draws, merger.appends
        self.before = self._variables(3)
        self._enter(True)

    def _variables(self, depth: int = 2) -> list[Any]:
        variables = sys._getframe(depth).f_locals if self.names else {}
        return [variables.get(name, _UNSET) for name in self.names]

    def _enter(self, answer: bool) -> None:
        graph = self.merger.path.graph
        sides = (self.outer.active if self.outer else graph.number(1.0), graph.number(0.0))
        active = graph.map("Select", self.guard, *(sides if answer else sides[::-1]))
        graph.bounds[active.node] = (0, 1)
        self.merger.path.side, self.merger.appends = (
            Side(self.site, active, bool(self.outer and self.outer.is_repeated)),
            {},
        )

    def _take_appends(self) -> dict[int, tuple[list[Any], list[Any]]]:
        """Takes back what this side appended to each list."""
        taken = {}
        for key, (items, length) in self.merger.appends.items():
            taken[key] = (items, items[length:])
            del items[length:]
        return taken

    def switch(self) -> list[Any]:
        path = self.merger.path
        self.first = (self._variables(), path.side, path.draws, self._take_appends())
        path.draws = self.draws
        self._enter(False)
        return [Unknown(self.site) if value is _UNSET else value for value in self.before]

    def join(self) -> list[Any]:
        merger, path = self.merger, self.merger.path
        (variables, side, draws, appends), other_appends = self.first, self._take_appends()
        # Later draws are keyed by how many came before them.
        if draws != path.draws:
            blame(self.site)
        sides, path.side, merger.appends = (side, path.side), self.outer, self.outer_appends
        for key, (items, _) in (appends | other_appends).items():
            added = [taken.get(key, (items, []))[1] for taken in (appends, other_appends)]
            self._join_appends(items, added, sides)
        return [*map(self._join_variable, self.names, variables, self._variables())]

    def _join_variable(self, name: str, yes: Any, no: Any) -> Any:
        are_set = not any(value is _UNSET or type(value) is Unknown for value in (yes, no))
        if are_set and (result := chosen(self.guard, yes, no)) is not NotImplemented:
            return result
        # `is` would not find out that it is unknown.
        if name == "__result__" or any(x is None or callable(x) for x in (yes, no)):
            blame(self.site)
        return Unknown(self.site)

    def _join_appends(self, items: list[Any], added: list[list[Any]], sides: Any) -> None:
        if len(added[0]) == len(added[1]) and Maybe not in map(type, added[0] + added[1]):
            both = map(partial(merged, self.site, self.guard), *added)
        else:
            self.merger.make_ragged(items, self.site)
            both = (  # type: ignore[assignment]
                item if type(item) is Maybe else Maybe(item, side.active)
                for side, own in zip(sides, added, strict=True)
                for item in own
            )
        for item in both:
            self.merger.append(items, item)


class _OneSide(NamedTuple):
    yes: bool
    no: bool
    both: bool = False


class Merger:
    """What rewritten code calls, for one path."""

    def __init__(self, path: Path, unmergeable: set[Any], rewritten: set[CodeType]) -> None:
        self.path, self.unmergeable, self.rewritten = path, unmergeable, rewritten
        # The lists that the open side has appended to, and their lengths before it, by id.
        self.appends: dict[int, tuple[list[Any], int]] = {}
        # Local lists by id: those that are only read through `read`, those that have been handed
        # to other code, and for those that hold a `Maybe` the branch that put it there.
        self._local: dict[int, list[Any]] = {}
        self._shared: dict[int, list[Any]] = {}
        self._ragged: dict[int, Any] = {}

    def truth(self, value: Any) -> Any:
        if type(value) is Picked:
            return value.selection.count > 0
        if type(value) is Array and value.symbolic and not value.shape:
            is_true: Any = value if value.dtype is BOOL else value != 0
            return Array.of(is_true.ref, BOOL, PYTHON)
        return bool(value)

    def fork(self, site: Any, test: Any, names: tuple[str, ...] = ()) -> Any:
        is_open = type(test) is Array and self.path.known(test.ref) is None
        if is_open and site not in self.unmergeable:
            return Fork(self, site, test.ref, names)
        return _OneSide(True, False) if test else _OneSide(False, True)

    def _both(self, fork: Fork, yes: Callable[[], Any], no: Callable[[], Any]) -> tuple[Any, Any]:
        first = yes()
        fork.switch()
        second = no()
        fork.join()
        return first, second

    def either(self, site: Any, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        fork = self.fork(site, test)
        if not fork.both:
            return yes() if fork.yes else no()
        return merged(site, fork.guard, *self._both(fork, yes, no))

    def logic(self, site: Any, is_and: bool, first: Any, rest: Callable[[], Any]) -> Any:
        sides = (rest, lambda: first) if is_and else (lambda: first, rest)
        return self.either(site, self.truth(first), *sides)

    def keep(self, site: Any, test: Any, make: Callable[[], Any]) -> Any:
        """One item of a comprehension with a condition."""
        fork = self.fork(site, test)
        if not fork.both:
            return make() if fork.yes else _ABSENT
        side: Any = self.path.side
        item, _ = self._both(fork, make, lambda: None)
        return item if item is _ABSENT or type(item) is Maybe else Maybe(item, side.active)

    def collect(self, site: Any, items: list[Any]) -> Any:
        items = [item for item in items if item is not _ABSENT]
        return Picked(site, items) if Maybe in map(type, items) else items

    def each(self, site: Any, items: Any) -> Iterable[tuple[Any, Any]]:
        """Whether each item is there, and the item."""
        if site not in self.unmergeable:
            if type(items) is Picked:
                return items.items
            if type(items) is Selection and items.ndim == 1:
                items.lent = True
                return zip(items.mask, items.content, strict=True)
        return ((True, item) for item in items)

    def callee(self, function: Any, is_local_append: bool = False) -> Any:
        if is_local_append:
            key = id(function.__self__)
            self._local[key] = function.__self__
            if key in self._ragged and key in self._shared:
                blame(self._ragged[key])
        if self.path.side is None:
            return function
        owner = getattr(function, "__self__", None) if type(function) is not StandIn else None
        if type(owner) is list and function.__name__ == "append" and not self.path.side.is_repeated:
            return partial(self.append, owner)
        return function if self._is_confined(function) else blame(self.path.side.site)

    def _is_confined(self, function: Any) -> bool:
        """Whether all its effects go through the tracer."""
        while type(function) is partial:
            function = function.func
        if type(function) is StandIn or any(function is other for other in _HARMLESS):
            return True
        if is_user_function(inner := getattr(function, "__func__", function)):
            known = facts(inner.__code__)
            return inner.__code__ in self.rewritten and not (known.assigned_cells or known.deletes)
        owner = getattr(function, "__self__", None)
        is_lookup = type(owner) is dict and function.__name__ == "get"
        return is_lookup or package_of(function) == "estimand"

    def given(self, value: Any) -> Any:
        """One side must not use up an iterator that outlives it."""
        side = self.path.side
        return blame(side.site) if side and hasattr(type(value), "__next__") else value

    def source(self, site: Any, owner: Any, is_used_at_once: bool) -> Any:
        """What is indexed, by something that may depend on the data."""
        is_container = type(owner) in (list, tuple, dict)
        return Confined(owner, site, is_used_at_once) if is_container else owner

    def target(self, site: Any, owner: Any) -> Any:
        """What is assigned into."""
        side = self.path.side
        if side and side.is_repeated:
            blame(side.site)
        if type(owner) in (list, dict):
            return Confined(owner, site)
        if side is None or type(owner) in (Array, Selection):
            return owner
        is_object = is_user_class(type(owner)) and not hasattr(owner, "__setitem__")
        return Confined(owner, site) if is_object else blame(side.site)

    def update(self, value: Any) -> None:
        """Comes before `value += ...`."""
        is_safe = isinstance(value, Array | Selection | int | float | np.generic)
        if self.path.side and not is_safe:
            blame(self.path.side.site)

    def append(self, items: list[Any], item: Any) -> None:
        if self.path.side:
            self.appends.setdefault(id(items), (items, len(items)))
        items.append(item)

    def make_ragged(self, items: list[Any], site: Any) -> None:
        if id(items) not in self._local or id(items) in self._shared:
            blame(site)
        self._ragged[id(items)] = site

    def read(self, items: list[Any], escapes: bool = True) -> Any:
        if escapes:
            self._shared[id(items)] = items
        if id(items) in self._ragged and Maybe in map(type, items):
            return Picked(self._ragged[id(items)], items)
        return items


class CurrentMerger:
    def __getattr__(self, name: str) -> Any:
        return getattr(current().merger, name)
