"""What can be told about a user's function without running it."""

import dis
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_PACKAGE = str(Path(__file__).parent)
# Code of ours that is traced as if it were the user's.
_TRACED_PARTS = tuple(
    str(Path(_PACKAGE, part)) for part in ["losses.py", "models/catalogue.py", "theory/traced.py"]
)
_LIBRARIES = (_PACKAGE, "<frozen", sysconfig.get_path("stdlib"))

# What has no parts.
ATOMS = (int, float, str, type(None))
# A container longer than this is taken to hold data, not functions or generators.
_LONGEST_SEARCHED = 1000


@cache
def is_user_file(filename: str) -> bool:
    installed = "site-packages" in filename or "dist-packages" in filename
    return filename.startswith(_TRACED_PARTS) or not (installed or filename.startswith(_LIBRARIES))


def is_user_function(thing: Any) -> bool:
    return type(thing) is FunctionType and is_user_file(thing.__code__.co_filename)


def is_user_module(thing: Any) -> bool:
    if not isinstance(thing, ModuleType):
        return False
    filename = vars(thing).get("__file__")
    return is_user_file(filename) if filename else thing.__name__ == "__main__"


def module_of_class(thing: Any) -> str:
    """Some compiled classes, such as Cython's functions, have a `__module__` that is not text."""
    return str(type(thing).__module__)


def is_user_class(thing: Any) -> bool:
    if not isinstance(thing, type):
        return False
    # A file that was loaded by its path has a module name that nothing else knows.
    module = sys.modules.get(thing.__module__)
    is_heap_type = bool(thing.__flags__ & 1 << 9)
    return is_heap_type and (module is None or is_user_module(module))


@dataclass(frozen=True)
class Facts:
    """About a function's code, and the code nested in it."""

    global_names: tuple[str, ...]
    # Globals, attributes and imports.
    names: frozenset[str]
    # Whether an exception may run code of its own, and whether it may stop there.
    has_handler: bool
    catches: bool
    # The line where it first assigns a global, or a variable of an enclosing function.
    assigns_global: int | None
    assigned_cells: dict[str, int]
    # Whether it deletes an item or an attribute.
    deletes: bool
    # A construct that the tracer cannot follow, and its line.
    obstacle: tuple[str, int] | None


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _obstacle(step: dis.Instruction, following: dis.Instruction) -> str | None:
    """Python answers these itself, without asking a traced value."""
    if following.opname == "IS_OP":
        if isinstance(step.argval, bool) or step.argval in ("True_", "False_"):
            return f"it tests `is {step.argval}`"
        if step.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
            return "it compares two variables with `is`"
    reads_class = (following.opname, following.argval) == ("LOAD_ATTR", "__class__")
    if reads_class and step.argval not in ("self", "other"):
        return "it reads `__class__`"
    return "it matches on a type" if step.opname in ("MATCH_CLASS", "MATCH_SEQUENCE") else None


@lru_cache(maxsize=4096)
def facts(code: CodeType) -> Facts:
    global_names: dict[str, None] = {}
    cells: dict[str, int] = {}
    has_handler = catches = deletes = False
    assigns_global = obstacle = None
    for part in nested_code(code):
        steps = list(dis.get_instructions(part))
        loops = any(
            step.opname.startswith(("JUMP_BACKWARD", "POP_JUMP_BACKWARD")) for step in steps
        )
        for step, following in pairwise(steps):
            line = (step.positions and step.positions.lineno) or part.co_firstlineno
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                global_names[step.argval] = None
            elif step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                assigns_global = assigns_global or line
            elif step.opname == "STORE_DEREF" and step.argval in code.co_freevars:
                cells.setdefault(step.argval, line)
            elif step.opname in ("DELETE_SUBSCR", "DELETE_ATTR"):
                deletes = True
            elif step.opname == "PUSH_EXC_INFO":
                has_handler = True
                catches |= following.opname != "WITH_EXCEPT_START" or "suppress" in part.co_names
                if loops and (following.opname == "POP_TOP" or following.argval == "BaseException"):
                    obstacle = obstacle or ("it has a loop and a bare `except:`", line)
            elif cause := _obstacle(step, following):
                obstacle = obstacle or (cause, line)
    names = frozenset(name for part in nested_code(code) for name in part.co_names)
    return Facts(
        tuple(global_names), names, has_handler, catches, assigns_global, cells, deletes, obstacle
    )


def cell_values(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue
    return values


def parts_of(thing: Any, names: frozenset[str] | set[str] = frozenset()) -> dict[Any, Any]:
    """What using `thing` may read, by name. Of a user's module, only the attributes in `names`."""
    if is_user_function(thing):
        used = (name for name in facts(thing.__code__).global_names if name in thing.__globals__)
        defaults = {"defaults": thing.__defaults__, "keyword defaults": thing.__kwdefaults__}
        return {name: thing.__globals__[name] for name in used} | cell_values(thing) | defaults
    if isinstance(thing, partial):
        return {"function": thing.func, "arguments": thing.args, **thing.keywords}
    if isinstance(thing, list | tuple | dict):
        short = len(thing) <= _LONGEST_SEARCHED
        return (
            {} if not short else dict(thing) if isinstance(thing, dict) else dict(enumerate(thing))
        )
    if isinstance(thing, ModuleType):
        return (
            {name: vars(thing)[name] for name in sorted(names) if name in vars(thing)}
            if is_user_module(thing)
            else {}
        )
    if isinstance(thing, type):
        classes = filter(is_user_class, reversed(thing.__mro__))
        members = {name: member for cls in classes for name, member in vars(cls).items()}
        return {
            name: member
            for name, member in members.items()
            if not name.startswith("__") or is_user_function(member)
        }
    if isinstance(thing, staticmethod | classmethod | property):
        return {"function": thing.fget if isinstance(thing, property) else thing.__func__}
    if callable(thing) and hasattr(thing, "__self__"):
        return {
            "self": thing.__self__,
            "function": thing.__func__ if isinstance(thing, MethodType) else None,
        }
    if is_user_class(type(thing)):
        return {"class": type(thing), **getattr(thing, "__dict__", {})}
    # A library's wrapper of a user's function, such as a cache.
    wrapped = callable(thing) and getattr(thing, "__dict__", {}).get("__wrapped__")
    return {"function": wrapped} if wrapped else {}


def reachable(*roots: Any) -> list[Any]:
    """Everything that the roots may read, through the user's own functions, classes and modules."""
    found: dict[int, Any] = {}
    names: set[str] = set()
    pending = list(roots)
    while pending:
        thing = pending.pop()
        if id(thing) in found or isinstance(thing, ATOMS):
            continue
        found[id(thing)] = thing
        if is_user_function(thing) and not names >= facts(thing.__code__).names:
            names |= facts(thing.__code__).names
            for module in filter(is_user_module, list(found.values())):
                pending += parts_of(module, names).values()
        pending += parts_of(thing, names).values()
    return list(found.values())


def name_of(function: Any) -> str:
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))
