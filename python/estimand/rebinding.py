"""Copies of users' functions that see other things under the same names.

This is how `np.zeros`, `len` and `np.random.normal` reach the tracer or a study's streams without
any real module being patched.
"""

import builtins
from enum import Enum
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from estimand.source import ATOMS, cell_values, facts, is_user_class, is_user_function, parts_of


class Rebinder:
    """Walks what a function reads, replacing what a subclass chooses to."""

    def __init__(self, built_in: dict[str, Any]) -> None:
        self._builtins = built_in | {
            "__import__": lambda *args, **options: self(builtins.__import__(*args, **options))
        }
        # By id: the original, which keeps the id in use, and its copy.
        self._copies: dict[int, tuple[Any, Any]] = {}

    def replace(self, thing: Any) -> Any:
        """What stands for `thing`, or `NotImplemented` for a copy with its parts replaced."""
        raise NotImplementedError

    def copied(self, original: Any, copy: Any) -> None:
        """Told of each function, container and object once it has been copied."""

    def __call__(self, thing: Any) -> Any:
        if isinstance(thing, ATOMS):
            return thing
        if id(thing) not in self._copies:
            copy = self.replace(thing)
            if copy is NotImplemented:
                copy = self._copy(thing)
                self.copied(thing, copy)
            self._remember(thing, copy)
        return self._copies[id(thing)][1]

    def _remember(self, thing: Any, copy: Any) -> Any:
        """Comes before the parts are copied, since they may lead back here."""
        self._copies[id(thing)] = (thing, copy)
        return copy

    def _copy(self, thing: Any) -> Any:
        if isinstance(thing, FunctionType):
            return self._function(thing)
        if isinstance(thing, partial):
            return partial(self(thing.func), *self(thing.args), **self(thing.keywords))
        if isinstance(thing, MethodType):
            return MethodType(self(thing.__func__), self(thing.__self__))
        if isinstance(thing, staticmethod | classmethod):
            return type(thing)(self(thing.__func__))
        if isinstance(thing, property):
            return property(self(thing.fget), self(thing.fset))
        if isinstance(thing, ModuleType):
            return LazyModule(thing, self)
        if isinstance(thing, tuple):
            items = map(self, thing)
            return self(type(thing))._make(items) if hasattr(thing, "_make") else tuple(items)
        if isinstance(thing, list | dict):
            copy = self._remember(thing, thing.copy())
            for key, value in thing.items() if isinstance(thing, dict) else enumerate(thing):
                copy[key] = self(value)
            return copy
        if isinstance(thing, type):
            return self._class(thing)
        instance = self._remember(thing, object.__new__(self(type(thing))))
        vars(instance).update({name: self(value) for name, value in vars(thing).items()})
        return instance

    def _function(self, function: FunctionType) -> FunctionType:
        code = function.__code__
        namespace = {name: function.__globals__.get(name) for name in ("__name__", "__package__")}
        namespace["__builtins__"] = self._builtins
        cells = {name: CellType() for name in code.co_freevars}
        copy = self._remember(
            function, FunctionType(code, namespace, function.__name__, None, tuple(cells.values()))
        )
        used = (name for name in facts(code).global_names if name in function.__globals__)
        namespace.update({name: self(function.__globals__[name]) for name in used})
        for name, value in cell_values(function).items():
            # `super()` must find the class that defines the method, not our subclass of it.
            cells[name].cell_contents = value if name == "__class__" else self(value)
        copy.__defaults__, copy.__kwdefaults__ = (
            self(function.__defaults__),
            self(function.__kwdefaults__),
        )
        vars(copy).update({name: self(value) for name, value in vars(function).items()})
        return copy

    def _class(self, cls: type) -> type:
        subclass = self._remember(
            cls, type(cls)(cls.__name__, (cls,), {"__module__": cls.__module__})
        )
        for name, member in parts_of(cls).items():
            # Other descriptors, such as a named tuple's fields, work as they are.
            if (
                is_user_function(member)
                or isinstance(member, staticmethod | classmethod | property)
                or not (hasattr(member, "__get__") or name.startswith("_abc"))
            ):
                setattr(subclass, name, self(member))
        return subclass


def can_copy(thing: Any) -> bool:
    if isinstance(thing, staticmethod | classmethod | MethodType):
        return is_user_function(thing.__func__)
    if isinstance(thing, partial | property | list | tuple | dict) or is_user_function(thing):
        return True
    cls = thing if isinstance(thing, type) else type(thing)
    return (
        is_user_class(cls)
        and not issubclass(cls, Enum | BaseException)
        and hasattr(thing, "__dict__")
        and (thing is cls or cls.__new__ is object.__new__)
    )


class LazyModule(ModuleType):
    """A module whose attributes are rebound as they are first read."""

    def __init__(self, module: ModuleType, rebind: Any) -> None:
        super().__init__(module.__name__)
        vars(self).update(__wrapped__=module, __rebind__=rebind)

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = vars(self)["__rebind__"](getattr(self.__wrapped__, name))
        return vars(self)[name]
