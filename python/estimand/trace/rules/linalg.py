"""Matrix products, solves and determinants. Python takes over where a matrix is nearly singular."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from estimand.trace.dispatch import is_symbolic, rule
from estimand.trace.graph import Ref
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import astype, bounds_of, common_type, exact, retyped
from estimand.trace.rules.reductions import fold
from estimand.trace.rules.selections import fixed, paired
from estimand.trace.values import BOOL, FLOAT, INT, Array, Selection, array, bounded, flag, operand

# A pivot this far below its terms has lost all but five digits; LAPACK might find it zero.
SINGULAR = 1e-11


def _weighted(ref: Ref) -> tuple[Ref, Ref] | None:
    """A matrix and the weights of its rows, if `ref` is their product."""
    factors = current().graph.factors.get(ref.node)
    if not factors or len(ref.shape) != 2 or ref != Ref.whole(ref.node, factors[0].shape):
        return None
    return next(((x, w) for x, w in (factors, factors[::-1]) if w.strides[1] == 0), None)


def _cross_product(x: Ref, y: Ref) -> Any:
    """XᵀY for tall matrices. A weighted factor is never formed, nor half of XᵀWX."""
    if y.shape[1] > 1 and _weighted(y) and not (x.shape[1] > 1 and _weighted(x)):
        return _cross_product(y, x).T
    x, *weights = (x.shape[1] > 1 and _weighted(x)) or (x,)
    views = [x.view((0, x.strides[1], 0, x.strides[0])), y.view((0, 0, y.strides[1], y.strides[0]))]
    views += [w.view((0, 0, 0, w.strides[0])) for w in weights]
    node = current().graph.add("Contract", x == y, (1, x.shape[1], y.shape[1], x.shape[0]), views)
    return Array.of(Ref.whole(node, (x.shape[1], y.shape[1])), FLOAT)


def _cancels(zeros: Array, other: Array) -> bool:
    """Iterations often start from zeros, and then their first round is mostly known."""
    finite = not zeros.symbolic and all(map(math.isfinite, bounds_of(other)))
    return finite and not zeros.plain().any()


def _product(a: Array, b: Array) -> Any:
    """For stacks of matrices, in floats."""
    graph = current().graph
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if inner != b.shape[-2]:
        refuse(f"the shapes {a.shape} and {b.shape} cannot be multiplied")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if _cancels(a, b) or _cancels(b, a):
        return Array.known(np.zeros((*batch, rows, columns)))
    if rows == columns == 1:
        pair = np.broadcast_arrays(a[..., 0, :], b[..., 0])
        return fold("Dot", (len(batch),), *pair).reshape(*batch, 1, 1)
    if rows < columns > inner and not batch:
        # The long axis must lead to be worked through in tiles.
        return _product(b.T, a.T).T
    if not batch and inner > rows:
        return _cross_product(a.ref.transposed((1, 0)), b.ref)
    cuts = (len(batch), len(batch) + 1)
    left, right = (graph.grouped(x.ref.broadcast(batch + x.shape[-2:]), *cuts) for x in (a, b))
    (stack, row, step), (other_stack, other_step, column) = left.strides, right.strides
    views = [left.view((stack, row, 0, step)), right.view((other_stack, 0, column, other_step))]
    node = graph.add("Contract", False, (left.shape[0], rows, columns, inner), views)
    return Array.of(Ref.whole(node, (*batch, rows, columns)), FLOAT)


def _zeroed(x: Selection) -> Any:
    return np.where(x.wide_mask, x.content, np.zeros((), x.dtype))


def _product_of_selections(a: Any, b: Any) -> Any:
    inner = [a.ndim - 1, max(b.ndim - 2, 0)]
    summed = [
        isinstance(x, Selection) and x.axis == axis for x, axis in zip((a, b), inner, strict=True)
    ]
    if all(summed):
        return matmul(*map(_zeroed, paired(a, b)))
    if max(a.ndim, b.ndim) > 2 or (isinstance(a, Selection) and isinstance(b, Selection)):
        refuse("this product of selections is not native")
    if any(summed):
        return (
            matmul(fixed(a, b.shape[inner[1]]), b)
            if summed[0]
            else matmul(a, fixed(b, a.shape[-1]))
        )
    if isinstance(a, Selection):
        return a.holding(matmul(a.content, b))
    return b.holding(matmul(a, b.content), a.ndim - 1)


@rule(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    if not (a.ndim and b.ndim):
        refuse("a scalar is used in a matrix product")
    if isinstance(a, Selection) or isinstance(b, Selection):
        return _product_of_selections(a, b)
    result = _product(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    result = result[..., 0, :] if a.ndim == 1 else result
    result = result[..., 0] if b.ndim == 1 else result
    dtype = common_type(a, b)
    if dtype is INT:
        size = max(map(abs, a.bounds)) * max(map(abs, b.bounds)) * a.shape[-1]
        return exact(
            bounded(retyped(result, INT), 0 if min(a.bounds + b.bounds) >= 0 else -size, size)
        )
    return result > 0 if dtype is BOOL else result


@rule(np.dot, method=True)
def dot(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    if b.ndim > 2:
        refuse("dot is native only up to two dimensions")
    return matmul(a, b) if a.ndim and b.ndim else a * b


rule(np.inner)(lambda a, b: dot(a, np.transpose(operand(b))))
rule(np.vdot)(lambda a, b: dot(np.ravel(operand(a)), np.ravel(operand(b))))
rule(np.outer, np.linalg.outer)(lambda a, b: np.ravel(operand(a))[:, None] * np.ravel(operand(b)))
rule(np.linalg.multi_dot)(lambda arrays: reduce(dot, arrays))


@rule(np.einsum)
def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = list(zip(inputs.split(","), map(operand, operands), strict=True))
    if not arrow:
        output = "".join(
            sorted(label for label in inputs if label != "," and inputs.count(label) == 1)
        )
    if "." in subscripts or any(len(labels) != x.ndim for labels, x in terms):
        refuse("einsum is native only with every axis named")
    dtype = common_type(*(x for _, x in terms))

    def spread(labels: str, x: Any, order: str) -> Any:
        for label in {label for label in labels if labels.count(label) > 1}:
            x = np.diagonal(x, 0, labels.index(label), labels.rindex(label))
            labels = labels.replace(label, "") + label
        if not order:
            return x
        x = np.transpose(x, [labels.index(label) for label in order if label in labels])
        return x[tuple(slice(None) if label in labels else None for label in order)]

    labels, result = "", None
    for done, (own, x) in enumerate(terms, 1):
        order = "".join(dict.fromkeys(labels + own))
        x = spread(own, astype(x, dtype, copy=False), order)
        result = x if result is None else spread(labels, result, order) * x
        needed = output + "".join(later for later, _ in terms[done:])
        if gone := tuple(axis for axis, label in enumerate(order) if label not in needed):
            result = np.sum(result, gone, dtype)
        labels = "".join(label for label in order if label in needed)
    return spread(labels, result, output)


@rule(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = array(a), array(b)
    ours, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    count = np.size(ours)
    a, b = np.moveaxis(a, ours, range(-count, 0)), np.moveaxis(b, theirs, range(count))
    if a.shape[a.ndim - count :] != b.shape[:count]:
        refuse("the summed axes differ in length")
    inner = math.prod(b.shape[:count])
    product = a.reshape(-1, inner) @ b.reshape(inner, -1)
    return product.reshape(a.shape[: a.ndim - count] + b.shape[count:])


@rule(np.kron)
def kron(a: Any, b: Any) -> Any:
    rank = max(np.ndim(a), np.ndim(b))
    a, b = (array(x)[(None,) * (rank - np.ndim(x))] for x in (a, b))
    product = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return product.reshape(np.multiply(a.shape, b.shape))


class Elimination(NamedTuple):
    solution: Any
    # Their product is the determinant.
    pivots: Any
    # The smallest ratio of a pivot to the terms that made it.
    health: Any


def square(a: Any) -> Array:
    a = array(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        refuse("the matrix is not square")
    return a


def matrices(x: Any, batch: tuple[int, ...]) -> tuple[int, int, tuple[int, ...]]:
    ref = current().graph.grouped(x.ref.broadcast(batch + x.shape[-2:]), len(batch))
    return ref.view((ref.strides[0], ref.strides[1] * x.shape[-1], ref.strides[1]))


def eliminate(a: Any, b: Any) -> Elimination:
    """Solves `a @ x = b` for matrices `b`, with no check."""
    a, b = square(a), array(b)
    (n, columns), batch = b.shape[-2:], np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if n != a.shape[-1]:
        refuse("the right-hand side does not fit the matrix")
    dims = (int(np.prod(batch)), n, columns)
    node = current().graph.add("Solve", None, dims, [matrices(a, batch), matrices(b, batch)])
    rows = Array.of(Ref.whole(node, (*batch, n * columns + n + 1)), FLOAT)
    return Elimination(
        rows[..., : n * columns].reshape(*batch, n, columns).copy(),
        rows[..., n * columns : -1],
        rows[..., -1],
    )


def checked(a: Any, b: Any, least: float = SINGULAR) -> Elimination:
    found = eliminate(a, b)
    flag(~(found.health > least), "a matrix is singular, or nearly so")
    return found


@rule(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    b = array(b)
    if not is_symbolic(a) and np.linalg.cond(a).max() < 1e4:
        return np.linalg.inv(a) @ b
    return checked(a, b[:, None]).solution[..., 0] if b.ndim == 1 else checked(a, b).solution


@rule(np.linalg.inv)
def inv(a: Any) -> Any:
    return checked(a, np.eye(square(a).shape[-1])).solution


def _pivots(a: Any) -> Any:
    return checked(a, np.zeros((square(a).shape[-1], 1))).pivots


rule(np.linalg.det)(lambda a: np.prod(_pivots(a), axis=-1))


@rule(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    pivots = _pivots(a)
    result = type(np.linalg.slogdet([[1.0]]))
    return result(np.prod(np.sign(pivots), axis=-1), np.sum(np.log(np.abs(pivots)), axis=-1))


@rule(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    if n == 0:
        return np.eye(len(a), dtype=a.dtype)
    return reduce(matmul, [a if n > 0 else inv(a)] * abs(n))
