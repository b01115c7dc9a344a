"""Matrix products and factorisations. Python takes over where a matrix is nearly singular."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from estimand.trace.dispatch import is_symbolic, rule
from estimand.trace.graph import Ref
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import astype, common_type, exact, retyped
from estimand.trace.rules.reductions import fold
from estimand.trace.rules.selections import fixed, paired
from estimand.trace.values import BOOL, FLOAT, INT, Array, Selection, array, bounded, flag, operand

# A pivot this far below its terms has lost all but five digits; LAPACK might find it zero.
SINGULAR = 1e-11
# The normal equations, refined once, are as good as an SVD while their pivots stay above this.
ILL_CONDITIONED = 1e-8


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


def _product(a: Array, b: Array) -> Any:
    """For stacks of matrices, in floats."""
    graph = current().graph
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if inner != b.shape[-2]:
        refuse(f"the shapes {a.shape} and {b.shape} cannot be multiplied")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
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
    terms = list(zip(inputs.split(","), map(array, operands), strict=True))
    if not arrow:
        output = "".join(
            sorted(label for label in inputs if label != "," and inputs.count(label) == 1)
        )
    if "." in subscripts or any(
        x.dtype.kind != "f" or len(labels) != x.ndim for labels, x in terms
    ):
        refuse("einsum is native only for floats, with every axis named")

    def spread(labels: str, x: Any, order: str) -> Any:
        for label in {label for label in labels if labels.count(label) > 1}:
            x = np.diagonal(x, 0, labels.index(label), labels.rindex(label))
            labels = labels.replace(label, "") + label
        x = np.transpose(x, [labels.index(label) for label in order if label in labels])
        return x[tuple(slice(None) if label in labels else None for label in order)]

    labels, result = "", None
    for done, (own, x) in enumerate(terms, 1):
        order = "".join(dict.fromkeys(labels + own))
        x = spread(own, x, order)
        result = x if result is None else spread(labels, result, order) * x
        needed = output + "".join(later for later, _ in terms[done:])
        if gone := tuple(axis for axis, label in enumerate(order) if label not in needed):
            result = np.sum(result, gone)
        labels = "".join(label for label in order if label in needed)
    return spread(labels, result, output)


class Elimination(NamedTuple):
    solution: Any
    # Their product is the determinant.
    pivots: Any
    # The smallest ratio of a pivot to the terms that made it.
    health: Any


def _square(a: Any) -> Array:
    a = array(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        refuse("the matrix is not square")
    return a


def _matrices(x: Any, batch: tuple[int, ...]) -> tuple[int, int, tuple[int, ...]]:
    ref = current().graph.grouped(x.ref.broadcast(batch + x.shape[-2:]), len(batch))
    return ref.view((ref.strides[0], ref.strides[1] * x.shape[-1], ref.strides[1]))


def eliminate(a: Any, b: Any) -> Elimination:
    """Solves `a @ x = b` for matrices `b`, with no check."""
    a, b = _square(a), array(b)
    (n, columns), batch = b.shape[-2:], np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if n != a.shape[-1]:
        refuse("the right-hand side does not fit the matrix")
    dims = (int(np.prod(batch)), n, columns)
    node = current().graph.add("Solve", None, dims, [_matrices(a, batch), _matrices(b, batch)])
    rows = Array.of(Ref.whole(node, (*batch, n * columns + n + 1)), FLOAT)
    return Elimination(
        rows[..., : n * columns].reshape(*batch, n, columns).copy(),
        rows[..., n * columns : -1],
        rows[..., -1],
    )


def _checked(a: Any, b: Any, least: float = SINGULAR) -> Elimination:
    found = eliminate(a, b)
    flag(~(found.health > least), "a matrix is singular, or nearly so")
    return found


@rule(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    b = array(b)
    if not is_symbolic(a) and np.linalg.cond(a).max() < 1e4:
        return np.linalg.inv(a) @ b
    return _checked(a, b[:, None]).solution[..., 0] if b.ndim == 1 else _checked(a, b).solution


@rule(np.linalg.inv)
def inv(a: Any) -> Any:
    return _checked(a, np.eye(_square(a).shape[-1])).solution


def _pivots(a: Any) -> Any:
    return _checked(a, np.zeros((_square(a).shape[-1], 1))).pivots


rule(np.linalg.det)(lambda a: np.prod(_pivots(a), axis=-1))


@rule(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    pivots = _pivots(a)
    result = type(np.linalg.slogdet([[1.0]]))
    return result(np.prod(np.sign(pivots), axis=-1), np.sum(np.log(np.abs(pivots)), axis=-1))


def _gram(a: Any) -> Any:
    """AᵀA, where Python takes over unless A clearly has full column rank."""
    gram = a.T @ a
    diagonal = np.diagonal(gram)
    flag(
        ~(np.min(diagonal) > 1e-16 * np.max(diagonal)), "a design's columns differ hugely in scale"
    )
    return gram


def least_squares(a: Any, b: Any) -> Any:
    a, b = astype(operand(a), float, copy=False), astype(operand(b), float, copy=False)
    if not is_symbolic(a) and np.linalg.matrix_rank(a) == a.shape[1]:
        return np.linalg.pinv(a) @ b
    inverse = _checked(_gram(a), np.eye(a.shape[1]), ILL_CONDITIONED).solution
    first = inverse @ (a.T @ b)
    return first + inverse @ (a.T @ (b - a @ first))


def _singular_values(a: Any) -> Any:
    return np.sqrt(np.maximum(np.linalg.eigvalsh(a.T @ a), 0))[::-1]


@rule(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = operand(astype(a, float)), operand(b)
    if rcond is not None and rcond > 1e-13:
        refuse("lstsq is native only with its default rcond")
    flag(a.shape[0] <= a.shape[1], "a regression has no more rows than columns")
    solution = least_squares(a, b)
    squares = np.atleast_1d(np.sum((b - a @ solution) ** 2, axis=0))
    return solution, squares, np.int32(a.shape[1]), _singular_values(a)


@rule(np.linalg.pinv)
def pinv(a: Any) -> Any:
    a = astype(operand(a), float)
    if a.ndim != 2:
        refuse("pinv is native only for one matrix")
    if not is_symbolic(a.shape) and a.shape[0] == a.shape[1]:
        inverse = _checked(a, np.eye(a.shape[0])).solution
        flag(~(np.max(np.abs(a)) * np.max(np.abs(inverse)) < 1e11), "a matrix is nearly singular")
        return inverse
    return _checked(_gram(a), np.eye(a.shape[1]), 1e-5).solution @ a.T


@rule(np.linalg.matrix_rank)
def matrix_rank(a: Any) -> Any:
    a = astype(operand(a), float)
    _checked(_gram(a), np.zeros((a.shape[1], 1)), ILL_CONDITIONED)
    return np.int64(a.shape[1])


@rule(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    a = astype(_square(a), float)
    rest = np.matrix_transpose(a) if upper else a
    factor = Array.known(np.zeros(a.shape))
    for k in range(a.shape[-1]):
        pivot = rest[..., :1, :1]
        flag(
            ~(pivot[..., 0, 0] > SINGULAR * np.abs(a[..., k, k])),
            "a matrix is not clearly positive definite",
        )
        column = rest[..., :1] / np.sqrt(pivot)
        factor[..., k:, k : k + 1] = column
        if k + 1 < a.shape[-1]:
            rest = rest[..., 1:, 1:] - column[..., 1:, :] * np.matrix_transpose(column[..., 1:, :])
    return np.matrix_transpose(factor) if upper else factor


@rule(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    """Householder reflections, with LAPACK's signs."""
    r = astype(array(a), float)
    rows, columns = r.shape
    size, reflections = min(rows, columns), []
    for k in range(min(size, rows - 1)):
        head, below = r[k, k], r[k + 1 :, k]
        flag(~(below @ below > SINGULAR**2 * (r[:, k] @ r[:, k])), "a column needs no reflection")
        diagonal = -np.copysign(np.sqrt(head**2 + below @ below), head)
        v = np.concatenate([np.zeros(k), [1.0], below / (head - diagonal)])
        reflections.append((v, (diagonal - head) / diagonal))
        r = r - np.outer(v, reflections[-1][1] * (v @ r))
    kept = {"reduced": size, "r": size, "complete": rows}[mode]
    r = np.triu(r[:kept])
    q: Any = np.eye(rows, kept)
    for v, weight in reversed(reflections):
        q = q - np.outer(v, weight * (v @ q))
    return r if mode == "r" else type(np.linalg.qr([[1.0]]))(q, r)


@rule(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    a = _square(a)
    n, batch = a.shape[-1], a.shape[:-2]
    read = np.tri(n, dtype=bool) if UPLO == "L" else np.tri(n, dtype=bool).T
    symmetric = np.where(read, a, np.matrix_transpose(a))
    flag(~np.isfinite(symmetric), "a matrix is not finite")
    dims = (int(np.prod(batch)), n, n)
    node = current().graph.add("Eigenvalues", None, dims, [_matrices(symmetric, batch)])
    return np.sort(Array.of(Ref.whole(node, (*batch, n)), FLOAT))


@rule(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = astype(operand(x), float, copy=False)
    is_vector = isinstance(axis, int) or x.ndim == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if not is_vector:
        return (
            _singular_values(x)[0]
            if (ord, axis, keepdims) == (2, None, False)
            else refuse("this matrix norm is not native")
        )
    if np.isinf(ord):
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axis, float, keepdims=keepdims)
    return np.sum(np.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@rule(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    return (
        reduce(matmul, [a if n > 0 else inv(a)] * abs(n)).copy()
        if n
        else np.eye(len(a), dtype=a.dtype)
    )
