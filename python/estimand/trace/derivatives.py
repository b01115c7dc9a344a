"""Exact derivatives of a graph, in forward mode. A derivative is more graph, so it has one too."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from estimand.trace.buffer import Buffer
from estimand.trace.graph import Graph, Ref, positions
from estimand.trace.nodes import arguments, between, result_shape, size_of, through
from estimand.trace.path import current, refuse
from estimand.trace.values import FLOAT, Array, array

# Constant between their jumps.
STEPS = {
    "Equal",
    "NotEqual",
    "Less",
    "LessEqual",
    "Floor",
    "Ceil",
    "Trunc",
    "Rint",
    "FloorDivide",
    "Sign",
    "FirstAt",
}
# Continuous, with a corner.
CORNERS = {"Absolute", "Minimum", "Maximum", "Copysign", "Remainder", "Fmod", "Min", "Max"}


def _special(name: str, *values: Any) -> Any:
    from scipy import special

    return getattr(special._ufuncs, name)(*values)


def _normal_density(z: Any, log_divisor: Any = 0.0) -> Any:
    return np.exp(-0.5 * z * z - log_divisor) / math.sqrt(2 * math.pi)


def _sign(x: Any) -> Any:
    """At a corner, every derivative here is the one from the right of x − y."""
    return np.where(x < 0, -1.0, 1.0)


# Each function's partial derivatives, from its result `r` and its arguments.
Partials = tuple[Callable[..., Any] | None, ...]
PARTIALS: dict[str, Partials] = {
    "Copy": (lambda r, x: 1.0,),
    "Add": (lambda r, x, y: 1.0, lambda r, x, y: 1.0),
    "Subtract": (lambda r, x, y: 1.0, lambda r, x, y: -1.0),
    "Multiply": (lambda r, x, y: y, lambda r, x, y: x),
    "Divide": (lambda r, x, y: 1.0 / y, lambda r, x, y: -r / y),
    "Negative": (lambda r, x: -1.0,),
    "Absolute": (lambda r, x: _sign(x),),
    "Copysign": (lambda r, x, y: _sign(x) * _sign(y), lambda r, x, y: 0.0),
    "Minimum": (lambda r, x, y: x < y, lambda r, x, y: y <= x),
    "Maximum": (lambda r, x, y: y <= x, lambda r, x, y: x < y),
    "Remainder": (lambda r, x, y: 1.0, lambda r, x, y: np.rint((r - x) / y)),
    "Fmod": (lambda r, x, y: 1.0, lambda r, x, y: np.rint((r - x) / y)),
    "Power": (
        lambda r, x, y: y * x ** (y - 1.0),
        lambda r, x, y: r * np.log(np.where(x == 0, 1.0, x)),
    ),
    "Sqrt": (lambda r, x: 0.5 / r,),
    "Cbrt": (lambda r, x: r / (3.0 * x),),
    "Exp": (lambda r, x: r,),
    "Expm1": (lambda r, x: r + 1.0,),
    "Expit": (lambda r, x: r * (1.0 - r),),
    "Log": (lambda r, x: 1.0 / x,),
    "Log1p": (lambda r, x: 1.0 / (1.0 + x),),
    "Log2": (lambda r, x: 1 / math.log(2) / x,),
    "Log10": (lambda r, x: 1 / math.log(10) / x,),
    "Sin": (lambda r, x: np.cos(x),),
    "Cos": (lambda r, x: -np.sin(x),),
    "Tan": (lambda r, x: 1.0 + r * r,),
    "Arcsin": (lambda r, x: 1.0 / np.sqrt(1.0 - x * x),),
    "Arccos": (lambda r, x: -1.0 / np.sqrt(1.0 - x * x),),
    "Arctan": (lambda r, x: 1.0 / (1.0 + x * x),),
    "Arctan2": (lambda r, y, x: x / (x * x + y * y), lambda r, y, x: -y / (x * x + y * y)),
    "Hypot": (lambda r, x, y: x / r, lambda r, x, y: y / r),
    "Sinh": (lambda r, x: np.cosh(x),),
    "Cosh": (lambda r, x: np.sinh(x),),
    "Tanh": (lambda r, x: 1.0 - r * r,),
    "Arcsinh": (lambda r, x: 1.0 / np.sqrt(x * x + 1.0),),
    "Arccosh": (lambda r, x: 1.0 / np.sqrt(x * x - 1.0),),
    "Arctanh": (lambda r, x: 1.0 / (1.0 - x * x),),
    "Ndtr": (lambda r, x: _normal_density(x),),
    "Gammaln": (lambda r, x: _special("psi", x),),
    "Digamma": (lambda r, x: _special("_zeta", 2.0, x),),
    "Trigamma": (lambda r, x: -2.0 * _special("_zeta", 3.0, x),),
    # SciPy's, by name.
    "loggamma": (lambda r, x: _special("psi", x),),
    "gamma": (lambda r, x: r * _special("psi", x),),
    "_zeta": (None, lambda r, s, x: -s * _special("_zeta", s + 1.0, x)),
    "betaln": (
        lambda r, a, b: _special("psi", a) - _special("psi", a + b),
        lambda r, a, b: _special("psi", b) - _special("psi", a + b),
    ),
    "poch": (
        lambda r, x, m: r * (_special("psi", x + m) - _special("psi", x)),
        lambda r, x, m: r * _special("psi", x + m),
    ),
    "erf": (lambda r, x: 2 / math.sqrt(math.pi) * np.exp(-x * x),),
    "erfc": (lambda r, x: -2 / math.sqrt(math.pi) * np.exp(-x * x),),
    "ndtri": (lambda r, p: 1.0 / _normal_density(r),),
    "log_ndtr": (lambda r, x: _normal_density(x, r),),
}


def as_array(ref: Ref) -> Any:
    """A view, for NumPy's rules to work on. A constant is given as a real array."""
    graph = current().graph
    op, values, *_ = graph.nodes[ref.node]
    if op == "Const" and (len(values) == 1 or not any(ref.strides)):
        return values[ref.offset]
    return Array(Buffer(size_of(graph, ref.node), None, ref.node), *ref[1:], FLOAT)


def _times(partial: Any, tangent: Any) -> Any:
    for factor, other in [(partial, tangent), (tangent, partial)]:
        if isinstance(factor, float) and factor in (0.0, 1.0):
            return other if factor else None
    return np.multiply(partial, tangent)


def _total(terms: Sequence[Any]) -> Any:
    terms = [term for term in terms if term is not None]
    return reduce(np.add, terms) if terms else None


class Direction:
    """Derivatives along one element of one node. Nothing is made where they are zero."""

    def __init__(self, source: int, element: int) -> None:
        self.graph: Graph = current().graph
        self.source = source
        unit = np.arange(size_of(self.graph, source)) == element
        self.tangents: dict[int, Ref | None] = {source: self.graph.constant(unit)}

    def of(self, ref: Ref) -> Ref:
        for node in between(self.graph, [self.source], [ref.node]):
            if node not in self.tangents:
                self.tangents[node] = self._node(node)
        return self._or_zero(self._view(ref), ref)

    def _or_zero(self, tangent: Ref | None, like: Ref) -> Ref:
        return tangent or self.graph.number(0.0).broadcast(like.shape)

    def _view(self, ref: Ref) -> Ref | None:
        if (flat := self.tangents.get(ref.node)) is None:
            return None
        tangent = through(ref, flat)
        op, values, *_ = self.graph.nodes[tangent.node]
        if op != "Const":
            return tangent
        # Only the axes that vary need be looked at.
        shape = tuple(
            dim if stride else 1 for dim, stride in zip(ref.shape, tangent.strides, strict=True)
        )
        return tangent if values[positions(tangent._replace(shape=shape))].any() else None

    def _node(self, node: int) -> Ref | None:
        op, detail, dims, _ = self.graph.nodes[node]
        refs = arguments(self.graph, node)
        tangents = [self._view(ref) for ref in refs]
        if not any(tangents) or op == "ArgSort" or (isinstance(detail, str) and detail in STEPS):
            return None
        shape = result_shape(self.graph, node)
        result = self._rule(op, detail, dims, Ref.whole(node, shape), refs, tangents)
        if result is None:
            return None
        ref = result if isinstance(result, Ref) else array(result).ref
        return self.graph.flat(ref.broadcast(shape))

    def _rule(
        self, op: str, detail: Any, dims: Any, own: Ref, refs: list[Ref], tangents: list[Ref | None]
    ) -> Any:
        graph = self.graph
        filled = [self._or_zero(*pair) for pair in zip(tangents, refs, strict=True)]

        def again(arguments: Sequence[Ref], op: str = op, detail: Any = detail) -> Any:
            node = graph.add(op, detail, dims, [ref.view(ref.strides) for ref in arguments])
            return as_array(Ref.whole(node, result_shape(graph, node)))

        if op == "Branch" or detail == "Select":
            return (
                graph.map("Select", refs[0].broadcast(dims), *filled[1:])
                if any(tangents[1:])
                else None
            )
        if op in ("Map", "Foreign"):
            return self._elementwise(getattr(detail, "__name__", detail), own, refs, tangents)
        if detail == "Dot" and (term := self._one_term(refs, tangents)):
            return term
        if op == "Contract" or detail == "Dot":
            # A term of the product rule is not symmetric, though their sum is.
            kept = False if op == "Contract" else detail
            return _total(
                [
                    again([*refs[:slot], tangent, *refs[slot + 1 :]], op, kept)
                    for slot, tangent in enumerate(tangents)
                    if tangent
                ]
            )
        if op == "Assemble" or detail == "Sum":
            return again(filled)
        if op == "Gather" or detail == "SumWhere":
            return again([filled[0], refs[1]]) if tangents[0] else None
        if op == "Scatter":
            return again([filled[0], refs[1], filled[2]])
        if op == "Sort":
            return again([filled[0], again(refs, "ArgSort").ref], "Gather", dims[1])
        x, dx = (np.broadcast_to(as_array(ref), dims)[..., 0] for ref in (refs[0], filled[0]))
        if detail == "Product":
            return as_array(own) * (
                np.cumsum(dx / x, 1).reshape(own.shape)
                if op == "Scan"
                else np.sum(dx / x, 1, keepdims=True)
            )
        if detail == "Spread":
            return 2 * np.sum((x - np.mean(x, 1, keepdims=True)) * dx, 1, keepdims=True)
        if op == "Reduce":
            return np.mean(dx, 1, keepdims=True, where=x == as_array(own))
        refuse(f"the operation {op} has no exact derivative")

    def _one_term(self, refs: list[Ref], tangents: list[Ref | None]) -> Ref | None:
        """The slope of `x @ theta` along one element of theta is that element of x."""
        for tangent, still, other in zip(tangents, tangents[::-1], refs[::-1], strict=True):
            if tangent and not still and self.graph.nodes[tangent.node][0] == "Const":
                a, n, b, _ = tangent.shape
                line = self.graph.nodes[tangent.node][1][
                    tangent.offset + tangent.strides[1] * np.arange(n)
                ]
                same = (a == 1 or not tangent.strides[0]) and (b == 1 or not tangent.strides[2])
                if same and np.count_nonzero(line) == 1 and line.sum() == 1:
                    across, along, within, _ = other.strides
                    start = other.offset + along * int(line.argmax())
                    return Ref(other.node, start, (a, 1, b), (across, 0, within))
        return None

    def _elementwise(self, name: str, own: Ref, refs: list[Ref], tangents: list[Ref | None]) -> Any:
        partials = PARTIALS.get(name, (None,) * len(refs))
        values = [as_array(ref) for ref in (own, *refs)]
        terms = []
        for partial, tangent in zip(partials, tangents, strict=True):
            if tangent is not None:
                slope = partial(*values) if partial else refuse(f"{name} has no exact derivative")
                terms.append(_times(slope, as_array(tangent)))
        return _total(terms)


def has_kinks(source: int, ref: Ref) -> bool:
    """Whether there is a jump or a corner anywhere between the two."""
    graph = current().graph
    nodes = (graph.nodes[node] for node in between(graph, [source], [ref.node]))
    return any(
        op in ("Sort", "ArgSort") or (isinstance(detail, str) and detail in STEPS | CORNERS)
        for op, detail, *_ in nodes
    )


class Gradients:
    """Derivatives along every element of a node. Each adds a last axis."""

    def __init__(self, source: int) -> None:
        self.source = source

    @cached_property
    def directions(self) -> list[Direction]:
        return [
            Direction(self.source, element)
            for element in range(size_of(current().graph, self.source))
        ]

    def first(self, ref: Ref) -> Any:
        return np.stack([Array.of(direction.of(ref), FLOAT) for direction in self.directions], -1)

    def second(self, ref: Ref) -> Any:
        """Only half is differentiated, since it is symmetric."""
        firsts = [direction.of(ref) for direction in self.directions]
        order = range(len(firsts))
        rows = [
            [Array.of(self.directions[min(i, j)].of(firsts[max(i, j)]), FLOAT) for j in order]
            for i in order
        ]
        return np.stack([np.stack(row, -1) for row in rows], -1)
