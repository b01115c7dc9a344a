"""Python's lists, dicts and objects, where branches are merged."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from estimand.trace.dispatch import CONVERSIONS, call, is_symbolic
from estimand.trace.graph import Ref
from estimand.trace.joining import chosen, dtype_of
from estimand.trace.path import current, refuse
from estimand.trace.values import (
    BOOL,
    EITHER,
    FLOAT,
    INT,
    Array,
    Selection,
    Traced,
    array,
    flag,
    kind_of,
    python_scalar,
)


def blame(site: Any) -> NoReturn:
    path = current()
    path.blamed = path.blamed or (None if path.refusal else site)
    refuse("a branch cannot be merged")


def merged(site: Any, guard: Ref, yes: Any, no: Any) -> Any:
    result = chosen(guard, yes, no)
    return blame(site) if result is NotImplemented else result


class Unknown(Traced):
    """A variable that two sides left too different to merge. That is harmless until it is read."""

    def __init__(self, site: Any) -> None:
        self.site = site

    def _refuse(self, *_: Any) -> NoReturn:
        blame(self.site)

    example = __getattr__ = _refuse
    symbolic = property(_refuse)


class Maybe(NamedTuple):
    """An item that a list has only in some replications."""

    value: Any
    present: Ref


class Picked(Traced):
    """A list of numbers whose length depends on the data. Libraries see it as a selection."""

    def __init__(self, site: Any, items: list[Any]) -> None:
        current().operations += len(items)
        values = [item.value if type(item) is Maybe else item for item in items]
        marks = [Array.of(item.present, BOOL) if type(item) is Maybe else True for item in items]
        kinds: set[Any] = {kind_of(value) for value in values}
        if None in kinds or len({dtype_of(value) for value in values}) > 1:
            blame(site)
        self.site, self.kind = site, kinds.pop() if len(kinds) == 1 else EITHER
        self.items = list(zip(marks, values, strict=True))
        self.selection = Selection(array(values), array(marks))

    def _refuse(self, *_: Any) -> NoReturn:
        blame(self.site)

    def example(self) -> Any:
        return []

    def __bool__(self) -> bool:
        return bool(self.selection.count > 0)

    def __getitem__(self, index: Any) -> Any:
        return python_scalar(self.selection[index], self.kind) if kind_of(index) else self._refuse()

    # A list's operators and methods are not an array's.
    __getattr__ = __setitem__ = __contains__ = __eq__ = __ne__ = _refuse
    __add__ = __radd__ = __iadd__ = __mul__ = __rmul__ = __imul__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __sub__ = __truediv__ = __pow__ = _refuse


def _through_picked(function: Any, args: Any, options: dict[str, Any]) -> Any:
    lists = [x for x in (*args, *options.values()) if type(x) is Picked]
    if not lists or function in (isinstance, type, hasattr, getattr):
        return NotImplemented
    if function not in (len, sum):
        for picked in (x for x in lists if x.selection.dtype is not FLOAT):
            flag(picked.selection.count == 0, "a list is empty")

    def converted(value: Any) -> Any:
        return value.selection.copy() if type(value) is Picked else value

    result = call(function, [*map(converted, args)], {k: converted(v) for k, v in options.items()})
    return python_scalar(result, lists[0].kind) if function in (max, min) else result


CONVERSIONS.append(_through_picked)


def _looked_up(values: list[Any], place: Any, site: Any, nested: bool) -> Any:
    if nested and all(type(row) in (list, tuple) for row in values):
        # A tuple, since a write to this copy would be lost.
        columns = zip(*values, strict=True)
        return tuple(_looked_up(list(column), place, site, nested) for column in columns)
    kinds: set[Any] = {kind_of(value) for value in values}
    dtypes = set() if None in kinds else {dtype_of(value) for value in values}
    if not dtypes or (len(dtypes) > 1 and BOOL in dtypes):
        blame(site)
    return python_scalar(
        array(values)[place], kinds.pop() if len(kinds) == len(dtypes) == 1 else EITHER
    )


class Confined:
    """A list, dict or object that may be indexed by data, and that changes only in the
    replications that take the open side."""

    def __init__(self, owner: Any, site: Any, nested: bool = False) -> None:
        vars(self).update(_owner=owner, _site=site, _nested=nested)

    def _place(self, key: Any) -> tuple[list[Any], Any]:
        """The keys, and where this one is among them."""
        owner = self._owner
        keys = list(owner) if type(owner) is dict else list(range(len(owner)))
        if key.dtype is FLOAT or {*map(type, keys)} != {int}:
            blame(self._site)
        if type(owner) is not dict:
            return keys, array(np.arange(len(keys)))[key if key.dtype is INT else blame(self._site)]
        found = key == np.array(keys)
        flag(~np.any(found), "a key is missing")
        return keys, np.argmax(found)

    def _is_by_data(self, key: Any) -> bool:
        return type(key) is Array and kind_of(key) is not None and is_symbolic(key)

    def _confined(self, new: Any, old: Callable[[], Any]) -> Any:
        side = current().side
        return new if side is None else merged(side.site, side.active, new, old())

    def __getitem__(self, key: Any) -> Any:
        if not self._is_by_data(key) or self._site in current().merger.unmergeable:
            return self._owner[key]
        keys, place = self._place(key)
        return _looked_up([self._owner[own] for own in keys], place, self._site, self._nested)

    def __setitem__(self, key: Any, value: Any) -> None:
        owner = self._owner
        if not self._is_by_data(key) or self._site in current().merger.unmergeable:
            owner[key] = self._confined(value, lambda: owner[key])
            return
        keys, place = self._place(key)
        for index, own in enumerate(keys):
            self[own] = merged(self._site, (place == index).ref, value, owner[own])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._owner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._owner, name, self._confined(value, lambda: getattr(self._owner, name)))
