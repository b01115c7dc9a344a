"""Least squares, Cholesky and QR factors, eigenvalues and norms."""

from typing import Any

import numpy as np

from estimand.trace.dispatch import is_symbolic, rule
from estimand.trace.graph import Ref
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import astype
from estimand.trace.rules.linalg import SINGULAR, checked, matrices, square
from estimand.trace.values import FLOAT, Array, array, flag, operand

# The normal equations, refined once, are as good as an SVD while their pivots stay above this.
ILL_CONDITIONED = 1e-8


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
    inverse = checked(_gram(a), np.eye(a.shape[1]), ILL_CONDITIONED).solution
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
    if not is_symbolic(a.shape) and a.shape[0] < a.shape[1]:
        return pinv(a.T).T
    if not is_symbolic(a.shape) and a.shape[0] == a.shape[1]:
        inverse = checked(a, np.eye(a.shape[0])).solution
        flag(~(np.max(np.abs(a)) * np.max(np.abs(inverse)) < 1e11), "a matrix is nearly singular")
        return inverse
    return checked(_gram(a), np.eye(a.shape[1]), 1e-5).solution @ a.T


@rule(np.linalg.matrix_rank)
def matrix_rank(a: Any) -> Any:
    a = astype(operand(a), float)
    checked(_gram(a), np.zeros((a.shape[1], 1)), ILL_CONDITIONED)
    return np.int64(a.shape[1])


@rule(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    a = astype(square(a), float)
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
    a = square(a)
    n, batch = a.shape[-1], a.shape[:-2]
    read = np.tri(n, dtype=bool) if UPLO == "L" else np.tri(n, dtype=bool).T
    symmetric = np.where(read, a, np.matrix_transpose(a))
    flag(~np.isfinite(symmetric), "a matrix is not finite")
    dims = (int(np.prod(batch)), n, n)
    node = current().graph.add("Eigenvalues", None, dims, [matrices(symmetric, batch)])
    return np.sort(Array.of(Ref.whole(node, (*batch, n)), FLOAT))


@rule(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = astype(operand(x), float, copy=False)
    is_vector = isinstance(axis, int) or x.ndim == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if not is_vector:
        if (ord, axis, keepdims) != (2, None, False):
            refuse("this matrix norm is not native")
        return _singular_values(x)[0]
    if np.isinf(ord):
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axis, float, keepdims=keepdims)
    return np.sum(np.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def singular_values(a: Any) -> Any:
    """From AᵀA, so Python takes over where the smallest would lose digits."""
    a = astype(operand(a), float)
    if a.ndim != 2:
        refuse("singular values are native only for one matrix")
    values = _singular_values(a.T if not is_symbolic(a.shape) and a.shape[0] < a.shape[1] else a)
    flag(~(values[-1] > 1e-4 * values[0]), "a matrix is ill-conditioned")
    return values


@rule(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return refuse("singular vectors are not native") if compute_uv else singular_values(a)


rule(np.linalg.svdvals)(singular_values)
rule(np.linalg.cond)(lambda x: singular_values(x)[0] / singular_values(x)[-1])


@rule(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    """Real ones of a 2 × 2 matrix. LAPACK puts first the one nearer the first diagonal element."""
    a = astype(square(a), float)
    flag(~np.isfinite(a), "a matrix is not finite")
    if a.shape == (1, 1):
        return a[0]
    if a.shape != (2, 2):
        refuse("eigvals is native only up to 2 × 2; eigvalsh is for symmetric matrices")
    half, cross = (a[0, 0] - a[1, 1]) / 2, a[0, 1] * a[1, 0]
    square_gap = half * half + cross
    is_clear = (square_gap > 1e-12 * np.sum(a * a)) & (cross != 0) & (half != 0)
    flag(~is_clear, "the eigenvalues are complex, or in no clear order")
    shift = half + np.copysign(np.sqrt(square_gap), half)
    return np.stack([a[1, 1] + shift, a[1, 1] - cross / shift])
