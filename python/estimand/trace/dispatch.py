"""Sends each call to its rule, or to the real function when nothing in it depends on the data."""

import importlib
import operator
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from estimand.source import module_of_class
from estimand.trace import memo
from estimand.trace.path import current, describe, refuse
from estimand.trace.values import (
    ARRAY,
    EITHER,
    FLOAT,
    PYTHON,
    SCALAR,
    Array,
    Selection,
    Traced,
    kind_of,
)

Rule = Callable[..., Any]

# From a function to what the tracer does in its place.
RULES: dict[Any, Rule] = {}
# The rules that apply even to known arguments.
ALWAYS: set[Any] = set()
# From a class and a method's name to a rule that takes the instance first.
BOUND: dict[tuple[type, str], Rule] = {}
# The methods and attributes of arrays.
METHODS: dict[str, Rule] = {}
ATTRIBUTES: dict[str, Rule] = {}
# What a ufunc without a rule of its own does, by package.
DEFAULT_UFUNC: list[Callable[[Any], Rule]] = []

# Their functions depend on their arguments alone, so a call on known values is made once.
PURE_PACKAGES = {
    "numpy", "scipy", "math", "cmath", "statistics", "pandas", "fractions", "builtins", "_operator",
}  # fmt: skip
IMPURE = {
    "save", "savez", "savetxt", "tofile", "dump", "seterr", "set_printoptions", "sample", "to_csv",
    "read_csv", "load", "loadtxt", "genfromtxt",
}  # fmt: skip
_STATEFUL_MODULES = ("scipy.stats._qmc", "scipy.stats._unuran", "numpy.random")

# Rules for other packages load once the user's code has imported the package.
_RULE_MODULES = {
    "numpy": [
        "arrays", "stacking", "indexing", "selections", "elementwise", "ufuncs", "pointwise",
        "reductions", "order", "searching", "linalg", "factorisations", "numerics", "python",
        "maths",
    ],
    "scipy.special": ["special"],
    "scipy.optimize": ["roots"],
    "scipy.linalg": ["scipy_linalg"],
    "scipy.stats": ["distributions", "multivariate", "statistics", "ranks", "tables", "resampling"],
    "pandas": ["frames"],
    "statsmodels.regression.linear_model": ["statsmodels"],
}  # fmt: skip
_loading = threading.RLock()


def load_rules() -> None:
    with _loading:
        for package in [package for package in _RULE_MODULES if package in sys.modules]:
            for module in _RULE_MODULES.pop(package, ()):
                importlib.import_module(f"estimand.trace.rules.{module}")


def rule(
    *functions: Any, method: str | bool = False, always: bool = False
) -> Callable[[Rule], Rule]:
    """Registers a rule for the functions, and with `method` for the array method of that name."""

    def register(implementation: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, implementation))
        ALWAYS.update(functions if always else ())
        if method:
            METHODS[functions[0].__name__ if method is True else method] = implementation
        return implementation

    return register


class StandIn:
    """A library's function or object, as traced code sees it."""

    __slots__ = ("_real",)

    def __init__(self, real: Any) -> None:
        object.__setattr__(self, "_real", real)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return call(self._real, args, options)

    def __getattr__(self, name: str) -> Any:
        if name == "dtype" and self._real in (bool, int, float, np.bool_, np.int64, np.float64):
            return np.dtype(self._real)
        return wrap(getattr(self._real, name), frozen=OUTSIDE)

    def __setattr__(self, name: str, value: Any) -> None:
        refuse(OUTSIDE)

    def __or__(self, other: Any) -> Any:
        return self._real | plain(other)

    def __ror__(self, other: Any) -> Any:
        return plain(other) | self._real

    def __eq__(self, other: object) -> Any:
        return self._real == plain(other)

    def __hash__(self) -> int:
        return hash(self._real)

    def __bool__(self) -> bool:
        return bool(self._real)

    def __getitem__(self, index: Any) -> Any:
        return call(self._real.__getitem__, (index,), {})

    def __iter__(self) -> Any:
        if isinstance(self._real, Iterator) and not isinstance(self._real, _OWN_ITERATORS):
            refuse(OUTSIDE)
        return iter(call(list, (self._real,), {}))

    def __getstate__(self) -> Any:
        refuse(f"it copies {name_of(self._real)}")


def _refuse_on_stand_in(name: str) -> None:
    setattr(StandIn, name, lambda self, *_: refuse(f"{name_of(self._real)} is not native"))


_OPERATORS = ["add", "sub", "mul", "truediv", "matmul", "pow"]
for _name in [
    "setitem", "delitem", "len", "enter", "next", "repr", "float", "lt", "le", "gt", "ge", "neg",
    *_OPERATORS, *(f"r{name}" for name in _OPERATORS),
]:  # fmt: skip
    _refuse_on_stand_in(f"__{_name}__")

_OWN_ITERATORS = (np.ndindex, np.ndenumerate)
OUTSIDE = "it changes something outside itself"
_PLAIN_TYPES = (
    int, float, complex, str, bytes, type(None), type(...), np.generic, np.dtype, range, slice,
)  # fmt: skip
# From a library's class to the traced value that stands for an instance.
WRAPPERS: dict[type, Callable[[Any, str | None], Any]] = {}


def name_of(thing: Any) -> str:
    named = thing if hasattr(thing, "__name__") else type(thing)
    return ".".join(
        filter(None, [package_of(thing), getattr(named, "__qualname__", named.__name__)])
    )


def package_of(thing: Any) -> str:
    owner = getattr(thing, "__self__", None)
    if owner is not None and not isinstance(owner, type(sys)):
        thing = owner
    module = getattr(thing, "__module__", None) or module_of_class(thing)
    return str(module).partition(".")[0]


def is_symbolic(value: Any) -> bool:
    """Whether anything in it depends on the data."""
    if type(value) is Array:
        return value.buffer.data is None
    if isinstance(value, (list, tuple)):
        return any(map(is_symbolic, value))
    if isinstance(value, dict):
        return any(map(is_symbolic, value.values()))
    if isinstance(value, slice):
        return is_symbolic((value.start, value.stop, value.step))
    return getattr(type(value), "symbolic", False) is not False and value.symbolic


def _mapped(function: Callable[[Any], Any], container: Any) -> Any:
    if isinstance(container, dict):
        return {key: function(value) for key, value in container.items()}
    items = [function(item) for item in container]
    return type(container)(*items) if hasattr(container, "_make") else type(container)(items)


def _is_container(value: Any) -> bool:
    return type(value) in (list, tuple, dict) or (
        isinstance(value, tuple) and hasattr(value, "_make")
    )


def plain(value: Any, seen: list[Array] | None = None) -> Any:
    """The real thing, for what is known; traced values that are not stay as they are."""
    if type(value) is StandIn:
        return value._real
    if isinstance(value, Traced):
        if seen is not None and type(value) is Array:
            seen.append(value)
        return value if value.symbolic else value.plain()
    return _mapped(lambda item: plain(item, seen), value) if _is_container(value) else value


def wrap(value: Any, sources: Any = (), frozen: str | None = None) -> Any:
    """A real result as traced code must see it. A view of a source stays a view."""
    if isinstance(value, (Traced, StandIn, *_PLAIN_TYPES)):
        return value
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        for source in sources:
            data = source.buffer.data
            if data is not None and value.dtype == data.dtype and np.may_share_memory(value, data):
                return view_like(source, data, value)
        return Array.known(value, frozen)
    if _is_container(value):
        return _mapped(lambda item: wrap(item, sources, frozen), value)
    if type(value) in WRAPPERS:
        return WRAPPERS[type(value)](value, frozen)
    if type(value) is np.ndarray or (isinstance(value, type) and issubclass(value, BaseException)):
        return value
    return StandIn(value)


def view_like(source: Array, memory: Any, view: Any) -> Array:
    """The view of `source` that lies in its buffer as `view` lies in `memory`."""
    start = view.__array_interface__["data"][0] - memory.__array_interface__["data"][0]
    strides = tuple(step // view.itemsize for step in view.strides)
    result = source.viewed(start // view.itemsize, view.shape, strides)
    result.writable &= view.flags.writeable
    return result


def _rule_for(function: Any) -> tuple[Rule | None, bool]:
    """The rule, and whether it applies to known arguments too."""
    try:
        if function in RULES:
            return RULES[function], function in ALWAYS
    except TypeError:
        pass
    owner, name = getattr(function, "__self__", function), getattr(function, "__name__", "__call__")
    for cls in type(owner).__mro__:
        if (bound := BOUND.get((cls, name))) is not None:
            return lambda *args, **options: bound(owner, *args, **options), bound in ALWAYS
    return None, False


def _unwrap_types(value: Any) -> Any:
    is_type = type(value) is StandIn and isinstance(value._real, type)
    return value._real if is_type else value


def call(function: Any, args: Any, options: dict[str, Any]) -> Any:
    path = current()
    path.count_operation()
    key = memo.key_of(function, args, options) if memo.may_pay(path) else None
    if key is None:
        return _call(function, args, options)
    return memo.recalled(
        path, key, (args, [*options.values()]), lambda: _call(function, args, options)
    )


def _call(function: Any, args: Any, options: dict[str, Any]) -> Any:
    found, always = _rule_for(function)
    always = always or (function is operator.setitem and current().side is not None)
    try:
        if not (always or is_symbolic(args) or (options and is_symbolic(options))):
            return call_known(function, args, options)
        if found is None:
            load_rules()
            found = _rule_for(function)[0]
        if found is None and DEFAULT_UFUNC and type(function) is np.ufunc:
            found = DEFAULT_UFUNC[0](function)
        if found is None:
            refuse(f"{name_of(function)} is not native")
        if options:
            options = {name: _unwrap_types(value) for name, value in options.items()}
        if not _ARRAYS_AND_NUMBERS.issuperset(map(type, (*args, *options.values()))):
            for convert in CONVERSIONS:
                if (result := convert(function, args, options)) is not NotImplemented:
                    return result
            args = map(_unwrap_types, args)
        result = found(*args, **options)
    except Exception as error:
        # Plain Python might not have raised it, so the user's handlers must not see it.
        refuse(f"{name_of(function)} is not native as it is called here ({describe(error)})")
    return Array.known(result) if type(result) is np.ndarray else result


_ARRAYS_AND_NUMBERS = frozenset([Array, Selection, int, float, bool, np.float64, slice, type(None)])
# Each may turn a call on other traced values, such as pandas' columns, into one on arrays.
CONVERSIONS: list[Callable[..., Any]] = []


def _is_pure(function: Any, args: Any) -> bool:
    if package_of(function) not in PURE_PACKAGES or getattr(function, "__name__", "") in IMPURE:
        return False
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.random.Generator | np.random.RandomState):
        # It was seeded here, so it is pure but for its own state and the lists that it shuffles.
        return not current().side and not (function.__name__ == "shuffle" and type(args[0]) is list)
    return not module_of_class(owner).startswith(_STATEFUL_MODULES)


def call_known(function: Any, args: Any, options: dict[str, Any]) -> Any:
    cached = hasattr(function, "cache_info")
    if not cached and not _is_pure(function, args):
        refuse(f"{name_of(function)} is not native")
    seen: list[Array] = []
    args, options, side = plain(tuple(args), seen), plain(options, seen), current().side
    known = [x.buffer for x in seen if not x.symbolic]
    watched = [(buffer, buffer.data.tobytes()) for buffer in known if side or buffer.twins]
    result = function(*args, **options)
    for buffer, before in watched:
        if buffer.data.tobytes() != before:
            if side:
                refuse("a library changes an array within a merged branch")
            buffer.changed()
    return wrap(result, seen, OUTSIDE if cached else None)


def method(value: Any, name: str) -> Any:
    if not value.symbolic:
        attribute = getattr(value.plain(), name)
        if not callable(attribute):
            return wrap(attribute, [value])
        # Its arguments may yet depend on the data.
        return lambda *args, **options: call(_array_method(name), (value, *args), options)
    if type(value) is Array and value.kind in (PYTHON, EITHER):
        refuse(f"a Python number's {name!r} is not native")
    if name in ATTRIBUTES:
        return ATTRIBUTES[name](value)
    if name not in METHODS:
        refuse(f"the array attribute {name!r} is not native")
    return lambda *args, **options: call(_array_method(name), (value, *args), options)


def _array_method(name: str) -> Any:
    function = getattr(np.ndarray, name)
    if name in METHODS:
        RULES[function] = METHODS[name]
    return function


# The key of the rule for operators on Python's own numbers.
PYTHON_OPERATOR = object()


# The operators on one float that need no checks: by ufunc, a function of the operands.
SCALAR_OPERATORS: dict[Any, Rule] = {}
_NUMBERS = (Traced, np.ndarray, int, float, np.number, np.bool_)


def _on_numbers(ufunc: Any, operands: tuple[Any, ...], kinds: tuple[Any, Any]) -> Any:
    """Loops over observations spend their time here."""
    floats = [getattr(x, "dtype", None) is FLOAT for x in operands]
    is_numpy = (kinds[0] is SCALAR and floats[0]) or (kinds[1] is SCALAR and floats[-1])
    kind = SCALAR if is_numpy else EITHER if EITHER in kinds else max(kinds, key=SCALAR.__eq__)
    quick = any(floats) and (kind is SCALAR or ufunc is not np.divide)
    if quick and ufunc in SCALAR_OPERATORS:
        current().count_operation()
        result = SCALAR_OPERATORS[ufunc](*operands)
        result.kind = kind
        return result
    if kind is SCALAR:
        return call(ufunc, operands, {})
    current().count_operation()
    return RULES[PYTHON_OPERATOR](ufunc, kind, *operands)


def operate(ufunc: Any, operands: tuple[Any, ...], in_place: bool) -> Any:
    first, last = operands[0], operands[-1]
    kinds = kind_of(first), kind_of(last)
    if None not in kinds:
        return _on_numbers(ufunc, operands, kinds)
    if kinds != (None, None) and not (isinstance(first, _NUMBERS) and isinstance(last, _NUMBERS)):
        # `[0] * k` repeats a list, and `k == None` is just false.
        if ufunc in (np.equal, np.not_equal) and (last is None or isinstance(last, str)):
            return ufunc is np.not_equal
        if any(type(x) is Array and x.kind is not ARRAY for x in operands):
            refuse("a number that depends on the data meets something that is not a number")
    result = call(ufunc, operands, {})
    if in_place and kinds[0] is None:
        if not np.can_cast(result.dtype, first.dtype, "same_kind") or result.ndim != first.ndim:
            refuse("an in-place operation would change the array's dtype or shape")
        call(operator.setitem, (first, ..., result), {})
        return first
    return result


Traced.call = staticmethod(call)
Traced.method = staticmethod(method)
Traced.operate = staticmethod(operate)
