"""Traced values. They know no mathematics: every operator and method forwards to a rule."""

import operator
from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from estimand.trace.buffer import EXACT, Buffer, constant, window
from estimand.trace.graph import Ref, Shape, row_major
from estimand.trace.path import CROWDED, current, refuse

BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(float)
_NATIVE = {dtype: dtype for dtype in (BOOL, INT, FLOAT)}

# What a traced value would be in plain Python. Only an ARRAY can change.
ARRAY, SCALAR, PYTHON = "array", "NumPy scalar", "Python scalar"
# One number, whose type depends on the data: max(x.mean(), 0) may be a NumPy float or an int.
EITHER = "scalar of either kind"

# A traced integer that must become a real one is tried at each of its values, up to this many.
MOST_CASES = 32


def supported(dtype: Any) -> Any:
    """The one object that stands for this dtype."""
    if dtype is FLOAT or dtype is INT or dtype is BOOL:
        return dtype
    dtype = np.dtype(dtype)
    return _NATIVE.get(dtype) or refuse(
        f"only bool, int64 and float64 are native, and this is {dtype}"
    )


class Traced:
    """Stands for a value that NumPy would handle, whether or not it depends on the data."""

    __slots__ = ()
    __array_priority__ = 1000
    __pandas_priority__ = 10_000
    # Set by `dispatch`, which imports this module.
    call: Callable[..., Any]
    method: Callable[..., Any]
    operate: Callable[..., Any]
    symbolic = True

    def example(self) -> Any:
        """Something of the type that plain Python would have here."""
        return np.zeros(1)

    def plain(self) -> Any:
        self._refuse("NumPy needs the value of")

    def _refuse(self, action: str) -> NoReturn:
        refuse(f"{action} something that depends on the data")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return Traced.call(
            ufunc if method == "__call__" else getattr(ufunc, method), inputs, options
        )

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        return Traced.call(function, args, options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        # A copy, since a real view would not see what is written here later.
        copied = np.array(self.plain(), dtype)
        copied.flags.writeable = bool(copy)
        return copied

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(type(self.example()), name):
            raise AttributeError(
                f"{type(self.example()).__name__!r} object has no attribute {name!r}"
            )
        return Traced.method(self, name)

    def __getitem__(self, index: Any) -> Any:
        return Traced.call(operator.getitem, (self, index), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        Traced.call(operator.setitem, (self, index, value), {})

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    def __len__(self) -> int:
        self._refuse("it needs the length of")

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        self._refuse("it tests the truth of")

    def __float__(self) -> float:
        return float(self.plain())

    def __int__(self) -> int:
        return int(self.plain())

    def __complex__(self) -> complex:
        return complex(self.plain())

    def __hash__(self) -> int:
        current().on_crowded()
        self._refuse("a dict, set or cache is keyed by")

    def __format__(self, spec: str) -> str:
        return format(self.plain(), spec) if not self.symbolic else self._refuse("it formats")

    def __repr__(self) -> str:
        return format(self)

    def __round__(self, digits: Any = None) -> Any:
        return Traced.call(round, (self, digits), {})

    def __copy__(self, *_: Any) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self


def _add_operators() -> None:
    def forward(ufunc: Any, mode: str) -> Callable[..., Any]:
        if mode == "r":
            return lambda self, other: Traced.operate(ufunc, (other, self), False)
        return lambda *operands: Traced.operate(ufunc, operands, mode == "i")

    binary = {
        "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
        "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul,
        "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
        "lshift": np.left_shift, "rshift": np.right_shift,
    }  # fmt: skip
    others = {
        "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
        "eq": np.equal, "ne": np.not_equal, "neg": np.negative, "pos": np.positive,
        "abs": np.absolute, "invert": np.invert,
    }  # fmt: skip
    for name, ufunc in (binary | others).items():
        for mode in ("", "r", "i") if name in binary else ("",):
            setattr(Traced, f"__{mode}{name}__", forward(ufunc, mode))


_add_operators()


class Array(Traced):
    """An array or scalar of fixed shape: a strided window on a buffer, as in NumPy."""

    __slots__ = ("buffer", "dtype", "kind", "offset", "shape", "strides", "writable")

    def __init__(
        self,
        buffer: Buffer,
        offset: int,
        shape: Shape,
        strides: Shape,
        dtype: Any,
        kind: str = ARRAY,
    ) -> None:
        self.buffer, self.offset, self.shape, self.strides = buffer, offset, shape, strides
        self.dtype, self.kind, self.writable = dtype, kind, True

    @staticmethod
    def of(ref: Ref, dtype: Any, kind: str | None = None) -> Any:
        """A new array with these elements, or a NumPy scalar if it has no axes."""
        if dtype is not FLOAT:
            dtype = supported(dtype)
        if not ref.shape:
            return Array(Buffer(1, None, ref.node, ref.offset), 0, (), (), dtype, kind or SCALAR)
        if len(ref.shape) == 2 and ref.strides == (1, ref.shape[0]) and ref.shape[0] > 1:
            # A transposed matrix stays as it lies, which saves a copy.
            buffer = Buffer(prod(ref.shape), None, ref.node, ref.offset)
            return Array(buffer, 0, ref.shape, ref.strides, dtype)
        ref = ref if ref.strides == row_major(ref.shape) else current().graph.copy(ref)
        return Array(Buffer(prod(ref.shape), None, ref.node, ref.offset), 0, *ref[2:], dtype)

    @staticmethod
    def known(values: NDArray[Any], frozen: str | None = None) -> "Array":
        """Takes over a real array, which nothing else may then change."""
        if not (values.flags.c_contiguous or values.flags.f_contiguous):
            values = values.copy()
        strides = row_major(values.shape)
        if not values.flags.c_contiguous:
            strides = row_major(values.shape[::-1])[::-1]
        buffer = Buffer(values.size, values.ravel("K").view())
        if frozen or not values.flags.writeable:
            buffer.frozen = frozen or "it writes to a read-only array"
            buffer.data.flags.writeable = False
        return Array(buffer, 0, values.shape, strides, _NATIVE.get(values.dtype, values.dtype))

    @property
    def symbolic(self) -> bool:  # type: ignore[override]
        return self.buffer.data is None

    @property
    def ref(self) -> Ref:
        return self.buffer.read(self.offset, self.shape, self.strides)

    @property
    def bounds(self) -> Any:
        """The least and greatest value, if they are known. Those of integers always are."""
        return current().graph.bounds.get(self.ref.node)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def example(self) -> Any:
        zero = np.zeros((), self.dtype)
        return zero if self.kind is ARRAY else zero[()] if self.kind is SCALAR else zero.item()

    def plain(self) -> Any:
        if self.buffer.data is None:
            return super().plain()
        self.buffer.check_fresh()
        values = window(self.buffer.data, self.offset, self.shape, self.strides)
        return values if self.kind is ARRAY else values[()]

    def viewed(self, offset: int, shape: Shape, strides: Shape) -> "Array":
        if 0 in shape:
            return Array.known(np.zeros(shape, self.dtype))
        # An array made from a scalar must not be able to change it.
        buffer = self.buffer if self.kind is ARRAY else Array.of(self.ref, self.dtype).buffer
        view = Array(buffer, offset, shape, strides, self.dtype)
        view.writable = self.writable
        return view

    def element(self, offset: int) -> Any:
        if self.buffer.data is not None and not self.buffer.stale:
            return self.buffer.data[offset]
        return Array.of(self.buffer.read(offset, (), ()), self.dtype)

    def __getitem__(self, index: Any) -> Any:
        # Loops over time come here for every step.
        if type(index) is int and len(self.shape) == 1 and 0 <= index < self.shape[0]:
            return self.element(self.offset + index * self.strides[0])
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        is_float = type(value) is Array and value.dtype is FLOAT is self.dtype and not value.shape
        is_place = type(index) is int and len(self.shape) == 1 and 0 <= index < self.shape[0]
        if is_float and is_place and self.writable and self.buffer.node < current().doubtful_from:
            self.buffer.write(self.offset + index * self.strides[0], (), (), ..., value.ref)
        else:
            super().__setitem__(index, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no len()")
        return self.shape[0]

    def __bool__(self) -> bool:
        if not self.symbolic:
            return bool(self.plain())
        if self.size != 1:
            refuse("it tests the truth of an array")
        return current().decide(self.ref._replace(shape=(), strides=()))

    def __index__(self) -> int:
        if not self.symbolic:
            return operator.index(self.plain())
        low, high = self.bounds or (-EXACT, EXACT)
        if self.shape or self.dtype != INT or high - low >= MOST_CASES:
            current().on_crowded()
            self._refuse("a length, a list index or a range is")
        return next((case for case in range(int(low), int(high)) if self == case), int(high))


class Selection(Traced):
    """An array whose length along one axis differs between replications: `x[mask]`.

    It stays as values and a mask until something depends on position. It is `packed` when the
    selected values come first.
    """

    __slots__ = ("axis", "content", "lent", "mask", "packed")

    def __init__(self, content: Any, mask: Any, axis: int = 0, packed: bool = False) -> None:
        supported(content.dtype)
        self.content, self.mask, self.axis, self.packed = content, mask, axis, packed
        # Whether NumPy would have it share memory with another selection.
        self.lent = False

    def holding(self, content: Any, axis: int | None = None) -> "Selection":
        return Selection(
            array(content), self.mask, self.axis if axis is None else axis, self.packed
        )

    @property
    def count(self) -> Any:
        """The length, as a Python integer."""
        graph = current().graph
        if self.packed:
            for count, mask in graph.counted.items():
                if mask == self.mask.ref:
                    return Array.of(count, INT, PYTHON)
        total = np.sum(self.mask)
        if isinstance(total, Array):
            graph.counted.setdefault(total.ref, self.mask.ref)
        return python_scalar(total)

    @property
    def wide_mask(self) -> Any:
        """The mask, broadcast against the values."""
        return self.mask[(slice(None),) + (None,) * (self.ndim - 1 - self.axis)]

    @property
    def dtype(self) -> Any:
        return self.content.dtype

    @property
    def ndim(self) -> int:
        return self.content.ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        shape = self.content.shape
        return (*shape[: self.axis], self.count, *shape[self.axis + 1 :])

    @property
    def size(self) -> Any:
        others = self.content.size // self.content.shape[self.axis]
        return self.count if others == 1 else self.count * others

    def __len__(self) -> int:
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        if self.content.shape[0] > CROWDED:
            current().on_crowded()
        for index in range(self.content.shape[0]):
            if not self.shape[0] > index:
                return
            yield self[index]


def python_scalar(value: Any, kind: str = PYTHON) -> Any:
    return Array.of(value.ref, value.dtype, kind) if isinstance(value, Array) else value.item()


def kind_of(value: Any) -> str | None:
    """For a number; None for anything else."""
    if type(value) is Array:
        return None if value.kind is ARRAY else value.kind
    if type(value) in (float, int, bool):
        return PYTHON
    return SCALAR if type(value) in (np.float64, np.int64, np.bool_) else None


def array(value: Any) -> Any:
    """Any argument as an array of fixed shape."""
    if type(value) is Array:
        return value
    if isinstance(value, list | tuple):
        value = Traced.call(np.array, (value,), {})
        if type(value) is Array:
            return value
    if isinstance(value, Traced):
        refuse("this function is not native for an array whose length depends on the data")
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        refuse(f"a {type(value).__name__} is not native")
    return Array.known(np.asarray(value))


def operand(value: Any) -> Any:
    """Any argument as an array or a selection."""
    if isinstance(value, list | tuple):
        value = Traced.call(np.array, (value,), {})
    return value if isinstance(value, Selection) else array(value)


def ref_of(value: Any) -> Ref:
    if type(value) is Array:
        return value.buffer.read(value.offset, value.shape, value.strides)
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < EXACT):
        return current().graph.number(float(value))
    return constant(value) if type(value) is np.ndarray else array(value).ref


def bounded(value: Any, low: float, high: float) -> Any:
    """Records what a rule knows of the range of a node that it has just made."""
    if isinstance(value, Array) and value.symbolic:
        bounds = current().graph.bounds
        old_low, old_high = bounds.get(value.ref.node, (low, high))
        bounds[value.ref.node] = (max(low, old_low), min(high, old_high))
    return value


def flag(bad: Any, cause: str, provoke: Callable[[], object] | None = None) -> None:
    """Python takes over, or the function fails, in replications where any of `bad` is true."""
    if isinstance(bad, Selection) or (hasattr(bad, "ndim") and bad.ndim):
        bad = np.any(bad)
    if isinstance(bad, Array) and bad.symbolic:
        current().flag(bad.ref, cause, provoke)
    elif bad:
        refuse(cause)
