"""One or more expressions for every rule. The names that they read are in `engines.DATA`."""

import numpy as np

from estimand.trace.rules.ufuncs import UFUNCS
from estimand.trace.values import BOOL, FLOAT, INT


def rows(text):
    return [line.strip() for line in text.strip().splitlines()]


_OPERANDS = {
    FLOAT: (
        ["odd", "x", "u", "x[b]", "s", "x[0]"],
        ["odd[:, None], odd", "x, k", "m[b], y[b]", "2, x", "x, 0.5", "s, p", "X, y[:, None]"],
    ),
    INT: (["k", "k[b]", "k[0]"], ["k, g", "k, 3", "k[b], g[b]", "g, i", "b, g"]),
    BOOL: (["b", "rare[b]"], ["b, rare", "b[0], rare"]),
}
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def _ufunc_row(ufunc, dtype):
    operands = _OPERANDS[dtype][ufunc.nin - 1]
    if dtype is INT and ufunc in _BITWISE:
        operands = ["b * 1, rare * 1", "b * 1, rare"]
    return ", ".join(f"np.{ufunc.__name__}({given})" for given in operands)


UFUNC_ROWS = [_ufunc_row(ufunc, dtype) for ufunc, table in UFUNCS.items() for dtype in table]

_SAMPLES = ["x", "m", "k", "b", "X, 0", "X, -1", "K, 1", "T, 1", "x[b]", "m[b]", "k[b]", "X[b], 0"]
_SAMPLES += ["X[b], 1", "X[b]", "X.T, 0", "odd", "long"]
_REDUCERS = "sum prod mean var std min max argmin argmax cumsum cumprod median"
REDUCTION_ROWS = [
    ", ".join(f"np.{nan}{name}({sample})" for sample in _SAMPLES)
    for name in _REDUCERS.split()
    for nan in ("", "nan")
] + [
    f"x.{name}(), k[b].{name}(), X.{name}(axis=0), x[0].{name}()"
    for name in [*_REDUCERS.split()[:-1], "any", "all"]
]
REDUCTION_ROWS += [
    f"np.{name}(x[rare]), np.{name}(k[rare])"
    for name in [
        "sum",
        "prod",
        "mean",
        "var",
        "min",
        "max",
        "cumsum",
        "median",
        "nanmean",
        "nanvar",
        "any",
        "all",
    ]
]
REDUCTION_ROWS += [
    f"np.quantile(x, [0, 0.3, 0.5, 1], method={method!r}), "
    f"np.percentile(k[b], 25, method={method!r}), np.quantile(X, p, 0, method={method!r})"
    for method in [
        "linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf", "hazen", "weibull",
        "interpolated_inverted_cdf", "median_unbiased", "normal_unbiased",
    ]
]  # fmt: skip

ARRAYS = rows("""
np.array([s, p]), np.array([x, y]), np.array([[s, 1], [i, 2]]), np.array([i, True]), np.array(s)
np.array(k, float), np.array(x, dtype=int), np.array(x, ndmin=2), np.array((b[0], b[1]))
np.asarray(x), np.asanyarray([s]), np.ascontiguousarray(X.T), np.asarray(x[b]), np.asarray(k, bool)
np.fromiter((v * 2 for v in x), float), np.float64(i), np.int64(s), np.bool_(s), np.float64(k)
np.zeros(i), np.ones(i, int), np.full(i, s)
np.full((2, 2), i), np.empty(i).shape, np.full(3, x[:3])
np.zeros_like(k), np.ones_like(x[b]), np.full_like(k, s), np.empty_like(X).shape, np.zeros_like(s)
np.ones((b.sum(), 2)), np.zeros(len(x[b])) + x[b], np.full_like(x, 2, dtype=int)
c = np.bincount(g, minlength=4); np.arange(c[0]), np.ones(c[1]), np.ones(c[0])
np.arange(i), np.arange(1, i + 1), np.arange(i, 0, -1), np.arange(len(x[b])), np.arange(k[0], 3)
np.swapaxes(T, 0, 2), np.moveaxis(T, 0, -1), np.expand_dims(x, 1), np.squeeze(X[:, :1]), T.mT
T.swapaxes(0, 1), X[None].squeeze(), A.diagonal(), np.matrix_transpose(T), x.real, np.real(x)
np.atleast_1d(s), np.atleast_1d(x), np.atleast_2d(x), np.broadcast_to(x, (2, 12)), np.diagonal(K, 1)
np.flip(x), np.flip(T, 1), np.flipud(X), np.fliplr(X), np.flip(x[b]), np.broadcast_arrays(x, s)
np.split(x, 3), np.array_split(x, 5), np.hsplit(X, 3), np.vsplit(X, [5])
np.lib.stride_tricks.sliding_window_view(x, 3), np.tile(x, 2), np.tile(A, (2, 2)), np.resize(x, 15)
np.roll(x, 2), np.roll(X, -1, 0), np.compress(b, x), np.compress([1, 0, 1], X, axis=1)
np.transpose(T, (1, 0, 2)), T.transpose(2, 0, 1), T.T, X[b].T, X.transpose(), x[0].T
x.reshape(3, 4), x.reshape((-1, 2), order="F"), np.reshape(X.T, -1), x[b].reshape(-1, 1)
np.ravel(X.T), X.ravel("F"), X.flatten(), X[b].ravel(), X[b].T.flatten(), x[::2].ravel()
np.copy(x), X.T.copy(), x[b].copy(), x[0].copy(), np.copy(s), x[0].item(), K.tolist()
np.concatenate([x, k]), np.concatenate([X, A]), np.concatenate([X, A], None), np.append(x, s)
np.concatenate([x[b], y[~b]]), np.concatenate([[0], x[b]]), np.append(X[b], A, axis=0)
np.stack([x, y], 1), np.stack([x[b], y[b]]), np.hstack([x, s]), np.hstack([X, X]), np.vstack([x, k])
np.column_stack([np.ones(12), X, b]), np.column_stack([np.ones(b.sum()), x[b]]), np.dstack([A, A])
np.c_[x, X], np.r_[0, x, s], np.r_[1:3, x], np.c_[np.ones(len(x[b])), X[b]]
np.block([[A, A], [A, np.eye(3)]]), np.pad(x, 2), np.pad(x, (1, 0), constant_values=s)
np.insert(x, 0, 1), np.insert(X, 0, s, axis=1), np.insert(k, 3, 2.7), np.insert(x[b], 0, 1)
np.delete(x, 2), np.delete(X, [0, 1], 0), np.delete(x, i), np.delete(X, g, axis=0), np.delete(x, b)
np.delete(x[b], 0), np.delete(x[b], np.argmax(x[b]))
np.repeat(x, 2), X.repeat(2, axis=1), np.repeat(A[0], [1, 0, 2]), np.repeat(s, 3), np.repeat(x, g)
np.repeat(np.arange(12), g), np.repeat(s, i)
np.diag(x), np.diag(A), np.diag(k, -1), np.triu(A), np.tril(K, 1), np.trace(A), K.trace()
np.fill_diagonal(A, s); x.fill(p); A, x
np.shape(X), np.ndim(x[b]), np.size(x[b]), np.size(X, 1), np.isscalar(s), np.isscalar(x), X[b].shape
np.meshgrid(x, A[0]), np.kron(A, np.eye(2)), np.kron(x, A[0]), np.iterable(x), np.iterable(s)
np.atleast_3d(x), np.pad(x, 2, "edge"), np.block([x, s]), np.empty(3).shape
""")

INDEXING = rows("""
x[3], x[-1], x[2:9:3], x[::-1], X[:, 1]
X[..., None], T[1, ::2, -1], x[[0, 5, 5]], X[[1, 2], [0, 1]]
x[i], x[k], x[K], X[g], X[:, g[:2] % 3], X[g, 1], X[g, g % 3], T[:, i % 3], X[np.arange(12), g % 3]
np.arange(5.0)[g], np.eye(4)[g], np.array([True, False])[b * 1], X[np.ix_([0, 1], [1, 2])]
x[:i], x[i:], x[i : i + 3], x[-i:], x[: k[0]], x[i::2], X[:i, 1], X[i:]
x[b], X[b], X[b, 1], X[:, b[:3]], X[X > 0], x[b][x[b] > 0], X[b][:, 1:], x[np.flatnonzero(b)]
x[b][0], x[b][-1], x[b][1:], x[b][:-1], x[b][::2], x[b][::-1], x[b][:2], x[b][:, None], x[b][[0, 1]]
x[b][np.argsort(y[b])], X[b][0], x[g[b]], x[b][:i], np.sort(x[b])[len(x[b]) // 2]
np.take(x, g), X.take([0, 2], axis=1), np.take_along_axis(X, np.argsort(X, 0), 0)
np.nonzero(b), b.nonzero(), np.where(b), np.flatnonzero(k), np.flatnonzero(x[b] > 0), np.argwhere(b)
x[2] = s; x[4:6] = 0; x[[7, 9]] = y[:2]; X[:, 0] = y; X[1] = 2; k[0] = s; b[0] = s; x, X, k, b
x[b] = 0; y[b] = u[b]; X[b] = s; k[b] = 2.7; A[A < 0] = 0; u[~b] += 1; x, y, X, k, A, u
x[i] = 0; y[g] = u; X[i, 1] = s; A[:, i % 3] = 1; k[g] += 1; u[i:] = 0; x, y, X, A, k, u
x[i:] += 1; X[i] *= 2; y[:i] -= u[:i]; x, X, y
row = X[i]; row[0] = 9; X, row
z = np.zeros(12); z[b] = x[b][::-1]; w = np.zeros(12, int); w[np.argsort(x)] = np.arange(12); z, w
z = x[b]; z -= z.mean(); z[z > 1] = 1; z[0] = 5; z[1:2] = 0; z, x
z = np.zeros(4); np.add.at(z, g, x); c = np.zeros(4, int); np.add.at(c, g, 1); z, c
v = x[2:]; w = x.reshape(3, 4).T; v *= 2; w[0] = 7; x[-1] = 0; x, v, w
z = np.zeros((3, 4)); v = z[1]; z[:] = K; v += 1; z, v
c = x[0]; d = c; c += 1; x[0] = 5; c, d
""")

ELEMENTWISE = rows("""
x + k, k - b, b * b, k / g, k // 3, -k % 3, x**2, 2**x, k**2, 2**g, x**-1, u**0.5, abs(k), +x, ~b
s + i, i / 2, i // 2, s % 1, p**s, i**2, 2**-1 * s, -i, (s > 0) + (p > 0.5), ~(s > 0), divmod(i, 2)
1 / (i - 2)
(i - 2) % (i - 3)
x > y, k <= 0, b == 1, b != rare, b & rare, b | rare, b ^ rare, s == None, [1, 2, 3] * A
k // g, k % g, k[0] // g[0], np.fmod(k, g), 1 / (k * 0), 1 / -(k * 0), 1 / (k * 0.0)
np.add(x, y, out=u); np.divide(x, k, out=y, where=k != 0); np.exp(x, x); u, y, x
np.add(k, g, dtype=float), np.subtract.outer(x, y), np.multiply.outer(k, A), np.minimum.outer(k, g)
np.where(b, x, 0), np.where(k, 1, 2), np.where(m, b, rare), np.where(x[b] > 0, y[b], s)
np.where(s > 0, 1.0, i), np.select([x < 0, x > 1], [k, y], 3), np.choose(g % 2, [x, y])
x.astype(int), k.astype(float), m.astype(bool)
np.astype(b, int), x[b].astype(int), x[0].astype(int)
np.clip(m, -1, 1), x.clip(0), np.clip(k, 0, 2.5)
np.clip(x, y, None), x.clip(max=s), np.clip(s, 0, 1)
np.round(x), np.round(x, 1), np.around(k * 7, -1), (k / 2).round(), np.round(k), np.fix(x)
np.nan_to_num(odd), np.nan_to_num(m[b], nan=s), np.nan_to_num(k), np.nan_to_num(m[0])
np.isclose(odd, odd[::-1]), np.allclose(x, y, atol=4), np.array_equal(b[:2], rare[:2])
np.isin(k, [0, 1]), np.isin(k[b], g), np.isposinf(odd), np.isneginf(odd), 0 in k, np.isin(i, g)
np.divmod(k, 3), np.sinc(x)
""")

REDUCTIONS = rows("""
np.sum(T, (0, 2)), np.sum(X, 0, keepdims=True), np.sum(x, where=b), np.sum(x, dtype=int), np.sum(s)
np.mean([s, p]), np.mean([x, y], 0), np.mean(X, 1, where=X > -1)
np.var(x[b], ddof=1), np.std([s, i])
np.std(X, 0, ddof=1, keepdims=True), np.nanstd(m[:2], ddof=1)
np.var(x[rare], ddof=1), np.var(x[:1])
np.amin(k), np.amax(X, 1), np.max(x[rare], initial=0), np.min(k[rare], initial=9), np.max([s, i])
np.max(X[b], 0, keepdims=True), np.argmax(X, 0, keepdims=True), np.argmax([s, p]), np.cumsum([s, p])
np.count_nonzero(k), np.count_nonzero(K, axis=0), np.any(K > 2, 1), np.all(m), np.any([s > 0, b[0]])
np.add.reduce(X), np.logical_or.reduce([b, rare]), np.maximum.reduce([x, y]), np.multiply.reduce(x)
np.maximum.accumulate(m), np.minimum.accumulate(k)
np.add.accumulate(b), np.minimum.accumulate(x[b])
np.ptp(x), np.ptp(K, 0), np.average(x), np.average(x, weights=u), np.average(X, 0, u)
np.average(x[b], weights=g[b])
""")

ORDER = rows("""
np.sort(m), np.sort(k), np.sort(b), np.sort(X, 0), np.sort(T), np.sort(X, None), np.sort(m[b])
np.argsort(x), np.argsort(k, kind="stable"), X.argsort(0), np.argsort(x[b]), np.sort(X[b], 0)
np.argsort(m[b], stable=True), np.argsort(-k[b], kind="stable"), np.argsort(long), np.sort(long)
x.sort(); z = y[b]; z.sort(); x, z
np.partition(x, 3)[3], np.partition(x, -2)[-2], np.partition(x, [2, 5])[5], np.lexsort((x, g))
np.setdiff1d(np.arange(4), g), np.setdiff1d(k, g), np.setdiff1d(m, [0])
np.percentile(m, [10, 90]), np.nanpercentile(m, 30)
np.nanquantile(m[b], [0.2]), np.median([s, p, i])
np.quantile(T, [0.1, 0.7], (0, 2)), np.median(X, 0, keepdims=True), np.quantile(k, 1), np.median(T)
np.quantile(X[b], [0.2, 0.5], 1), np.quantile(x, u[:2]), np.quantile(odd, 0.5)
np.searchsorted(np.sort(m), odd), np.sort(k).searchsorted(g, "right"), np.searchsorted([0, 1], s)
np.searchsorted(np.sort(long), m), np.searchsorted(np.sort(k[b]), k), np.searchsorted([0, 1], x[b])
np.searchsorted(np.sort(m[b]), odd, "right"), np.digitize(x, [-1, 0, 1])
np.digitize(k, [0, 2], True)
np.bincount(g), np.bincount(g, x), np.bincount(g, minlength=6), np.bincount(g[b], x[b], 4)
z = np.sort(np.r_[np.round(long), m]); np.searchsorted(z, odd), np.searchsorted(z, odd, "right")
np.searchsorted(np.sort(long), x.reshape(3, 4)), np.searchsorted(np.sort(long), s, "right")
np.bincount(g * 5, minlength=16), np.sum(~b), np.sum(~b & rare)
np.mean(~b & ~rare), np.sum(~(X > 0), 0)
np.bincount(b), np.bincount(g[rare]), np.bincount(np.arange(12) // 4, x)
np.histogram(m, [-1, 0, 0.5, 1]), np.histogram(k, np.arange(-2, 3), weights=x)
np.histogram(x, 4), np.histogram(u, 5, (0, 1), density=True), np.histogram(x[b], [0, 1, 2])
np.unique(k), np.unique(m), np.unique(g[b], return_counts=True), np.unique(K, return_counts=True)
np.unique(k, return_inverse=True), np.unique(g, return_index=True), np.unique(m, return_counts=True)
np.interp(m, [0, 1, 2], [1, 3, 2]), np.interp(s, np.sort(x), y), np.interp(k, [0, 1], x[:2], -9, 9)
""")

NUMERICS = rows("""
np.diff(x), np.diff(b), np.diff(X, 2, 0)
np.diff(k, prepend=0), np.diff(x[b]), np.diff(x[b], append=s)
np.trapezoid(y), np.trapezoid(y, x), np.trapezoid(X, dx=0.5), np.trapezoid(y[b], x[b])
np.cov(x), np.cov(x, y), np.cov(X.T), np.cov(X, rowvar=False, ddof=0), np.cov(x[b], k[b], bias=True)
np.corrcoef(x, y), np.corrcoef(X, rowvar=False), np.corrcoef(X[b].T), np.corrcoef([x, y, u])
np.mean(x[b][:, None] > y[~b]), np.median(np.subtract.outer(x[b], y[~b]))
np.outer(x[b], y[b]).sum(0)
d = np.abs(x[b][:, None] - y[~b][None, :]); d.argmin(axis=1), d.min(0), d.ravel(), d.size
np.vander(x, 3), np.vander(k, 3, True), np.polyval([1, s, 2], x), np.polyval(A[0], s)
np.polyfit(x, y, 1), np.polyfit(x, X, 2), np.polyfit(x[b], y[b], 1), np.polyfit(x, y, 1, w=u)
np.polyfit(x, y, 1, cov=True), np.polynomial.polynomial.polyfit(x, y, 2)
np.polyfit(np.arange(12), y, 1), np.poly1d(np.polyfit(x, y, 1))(u), np.poly1d([1, 2])(s)
np.convolve(x, [1, 2]), np.convolve(x, y[:4], "same"), np.convolve(k[:3], g, "valid")
np.correlate(x, x, "full"), np.correlate(x, y[:4], "same"), np.correlate(y[:4], x)
np.linspace(s, p, 5), np.linspace(0, i), np.apply_along_axis(np.median, 0, X)
np.apply_along_axis(lambda row: row[:2] * 2, 1, X), np.apply_along_axis(np.sort, 0, X)
""")

LINEAR_ALGEBRA = rows("""
x @ y, X.T @ y, y @ X, X @ A, X.T @ X, A @ X.T, T @ K.T, A @ T, k @ g, K @ K.T, b @ rare, T @ K[0]
(X.T * u) @ X, X.T @ (u[:, None] * X), (X * u[:, None]).T @ y, X.T @ np.diag(u) @ X, (X * X).T @ X
odd @ np.zeros(12), u @ np.zeros((12, 2)), np.zeros(3) @ K, np.zeros(3, int) @ K
z = np.reshape(long, (10, 7)); z.T @ z, (z.T * u[:10]) @ z, z[:, :4].T @ z, z @ z[:7, :5]
X[b].T @ X[b], X[b] @ A, x[b] @ y[b], A @ X[b].T
X[b].T @ m[b], np.matmul(A, A), np.linalg.matmul(A, A)
np.dot(x, y), X.dot(A), np.dot(s, x), np.inner(X, A)
np.vdot(A, A), np.outer(x, k), np.outer(x[b], y)
np.linalg.outer(x, y), np.linalg.multi_dot([X, A, A[0]]), np.linalg.matrix_power(A, 3)
np.einsum("ij,jk,ik->i", X, A, X), np.einsum("ii", A), np.einsum("i,ij,ik->jk", u, X, X)
np.einsum("bij,bkj->bik", T, T), np.einsum("ij,jk", X, A)
np.einsum("ii->i", A), np.einsum("i,i", k, x)
np.einsum("ij,ij->i", X[b], X[b]), np.tensordot(X, A, 1), np.tensordot(T, K, ((1, 2), (0, 1)))
np.linalg.solve(A, x[:3]), np.linalg.solve(A, K), np.linalg.solve(T[..., :3], A), np.linalg.inv(A)
np.linalg.solve([[2, 1], [1, 3]], x[:2]), np.linalg.det(A)
np.linalg.slogdet(A), np.linalg.det(T[..., 1:])
np.linalg.lstsq(X, y), np.linalg.lstsq(X, X[:, :2] ** 2, rcond=None)
np.linalg.lstsq(X[b], y[b], rcond=None)[0], np.linalg.lstsq(np.vander(np.arange(12), 2), y)[:2]
np.linalg.pinv(X), np.linalg.pinv(A), np.linalg.matrix_rank(X), np.linalg.pinv(X.T)
np.linalg.cholesky(X.T @ X), np.linalg.cholesky(T @ T.mT, upper=True)
np.linalg.qr(X), np.linalg.qr(A, "r")
np.linalg.eigvalsh(A), np.linalg.eigvalsh(T @ T.mT, "U"), np.linalg.svd(X, compute_uv=False)
np.linalg.svdvals(A), np.linalg.cond(X)
np.min(np.linalg.eigvals(np.linalg.solve(X[:, :2].T @ X[:, :2], A[:2] @ A[:2].T)).real)
np.linalg.eigvals(X[:, :2].T @ X[:, :2]), np.linalg.eigvals(np.abs(A[:2, :2]))
np.linalg.eigvals(A[:1, :1])
np.linalg.norm(x), np.linalg.norm(X), np.linalg.norm(X, axis=1)
np.linalg.norm(k, 1), np.linalg.norm(X, 2)
np.linalg.norm(x, np.inf), np.linalg.norm(k, 0), np.linalg.norm(x[b], 3), np.linalg.norm(A, "fro")
linalg.inv(A), linalg.det(A), linalg.solve(A, x[:3]), linalg.norm(x), linalg.eigvalsh(A)
linalg.cholesky(X.T @ X), linalg.solve_triangular(np.eye(3) * 9 + A, x[:3], lower=True)
linalg.cho_solve(linalg.cho_factor(X.T @ X), x[:3]), linalg.lstsq(X, y)[0], linalg.pinv(X)
linalg.solve(X.T @ X, x[:3], assume_a="pos"), linalg.toeplitz(x[:4])
""")

_MATH = "sqrt cbrt exp exp2 expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh"
_MATH += " asinh atanh fabs degrees radians erf erfc gamma lgamma floor ceil trunc"
PYTHON = [f"math.{name}(p), math.{name}(u[0])" for name in _MATH.split()] + rows("""
math.acosh(1 + p), math.log(p, 2), math.pow(p, i)
math.atan2(s, p), math.hypot(s, p), math.fmod(s, p)
math.copysign(1, s), math.isnan(m[0]), math.isinf(odd[0])
math.isfinite(s), math.isclose(s, p, abs_tol=1)
math.fsum(x), math.prod(x), math.prod([s, i])
math.comb(i + 2, 2), math.factorial(i), statistics.fmean(x)
statistics.mean(x), statistics.median(x.tolist()), statistics.stdev(x), statistics.variance(x[b])
statistics.pstdev(x), statistics.pvariance([s, p])
float(i), float(x[0]), int(s), int(b[0]), bool(s)
round(s), round(x[0]), round(s, 2), round(x[0], 1)
len(x), len(x[b]), len(X[b].T), abs(s), pow(p, 2), sum(x), sum(b), sum(X), sum(x[b]), sum([s, i], 1)
max(x), min(k), max(x[b]), max(s, p), min(x[0], y[0]), max(s, 0), min([i, 3]), max(m[0], m[1], m[2])
max(x[rare])
max(range(12), key=lambda j: x[j]), min(x, key=abs), max(x[0], 0) > 1, max(v for v in x)
any(rare), all(b), any([s > 0, p > 0.5]), all(x[rare] > 0), sorted(x), sorted([s, p], reverse=True)
sorted(zip(k, x), key=lambda pair: pair[0]), list(reversed(x)), [j * v for j, v in enumerate(x)]
isinstance(s, float), isinstance(k[0], int), isinstance(x[b], np.ndarray)
callable(x), type(s) is float
getattr(s, "size", 7), getattr(x, "size", 7)
issubclass(type(i), int), hasattr(s, "__len__"), hasattr(x, "shape"), hasattr(x[0], "__iter__")
[10, 20, 30, 40, 50, 60][i], sum(range(i)), s if s > 0 else p, (p > 0.5 and s > 0) or i > 2
""")

SPECIAL = rows("""
special.expit(odd), special.ndtr(x * 5), special.logit(u)
special.logit(odd), special.log_expit(x * 99)
special.expm1(x), special.log1p(u), special.xlogy(g, odd)
special.xlog1py(g, u), special.expit(k[b])
special.stdtr(g + 1, odd), special.stdtr(p * 30, x)
special.gammaln(u), special.ndtri(u), special.betainc(g + 1, 2, u)
special.erf(s), special.stdtr(i, x[b])
special.logsumexp(x), special.logsumexp(X, axis=1)
special.logsumexp(x[b]), special.logsumexp([s, p])
special.softmax(x), special.softmax(X, axis=1)
special.log_softmax(X, axis=1), special.polygamma(1, u)
optimize.brentq(lambda t: np.tanh(x - t).sum(), -9, 9)
optimize.brentq(lambda t: t * t - 2, 0, 2) + s
optimize.brentq(lambda t, c: math.sin(t) + t / 9 - c, -30, 40, args=(s,))
special.comb(g + 2, 2), special.factorial(g), special.digamma(p)
""")

TESTS = rows("""
stats.ttest_1samp(x, 0), stats.ttest_1samp(X, 1, alternative="less"), stats.ttest_rel(x, y)
stats.ttest_ind(x, y), stats.ttest_ind(x[b], y, equal_var=False, alternative="greater")
r = stats.ttest_ind(x, m); r.confidence_interval(0.9), r.df, r.pvalue
stats.ttest_ind_from_stats(s, p, 10, 0, 1, i + 2), stats.sem(x), stats.sem(X), stats.sem(m[b])
stats.trim_mean(x, 0.2), stats.trim_mean(X, 0.1), stats.trim_mean(x[b], 0.25), stats.gmean(u)
stats.skew(x), stats.skew(X, bias=False)
stats.kurtosis(x[b]), stats.kurtosis(x, fisher=False, bias=False)
stats.zscore(x), stats.zscore(X, ddof=1), stats.iqr(x)
stats.iqr(X, 0, scale="normal"), stats.variation(u)
stats.median_abs_deviation(x, scale="normal"), stats.median_abs_deviation(X), stats.hmean(u)
stats.moment(x, 3), stats.jarque_bera(long)
stats.rankdata(k), stats.rankdata(np.round(long))
stats.rankdata(k[b], "min"), stats.rankdata(k, "max")
special.chdtrc(5, x), special.chdtrc(g + 1, u), special.fdtrc(3, 9, odd), special.fdtrc(4, s, u)
special.psi(x), special.gammaln(k), special._ufuncs._zeta(2, x), special._ufuncs._zeta(3, u)
stats.rankdata(k, "dense"), stats.rankdata(k, method="ordinal")
r = stats.linregress(x, y); r, r.intercept_stderr, stats.linregress(x[b], y[b]).slope
stats.pearsonr(x, y), stats.spearmanr(k, y), stats.pearsonr(x, y).confidence_interval()
stats.kendalltau(long[:35], long[35:]), stats.kendalltau(k, g)
stats.f_oneway(x, y, k), stats.levene(x, y[b]), stats.bartlett(x, y), stats.kruskal(k, g, y[b])
stats.rankdata(np.round(long), "min"), stats.rankdata(np.round(long), "max"), stats.rankdata(long)
z = np.round(long, 1); stats.mannwhitneyu(z[:30], z[30:]), stats.kruskal(z[:9], z[9:40], z[40:])
stats.wilcoxon(np.round(long, 1)), stats.rankdata(np.r_[np.nan_to_num(odd), np.inf, long, np.inf])
stats.ranksums(x, y[b]), stats.mannwhitneyu(k, g), stats.mannwhitneyu(x, y, alternative="less")
stats.mannwhitneyu(x[:6], y[:7]), stats.mannwhitneyu(x[b], y, method="asymptotic")
stats.wilcoxon(x), stats.wilcoxon(x, y, alternative="greater"), stats.wilcoxon(np.round(long, 1))
stats.chisquare(np.bincount(g, minlength=4)), stats.chisquare([i, 5 - i], [2, 3])
stats.chi2_contingency(K + 4), stats.chi2_contingency([[i + 1, 3], [g[0], 7]])
stats.fisher_exact([[i, 5 - i], [g[0], 4]])
stats.fisher_exact([[i, 2], [3, g[0]]], alternative="less")
stats.binomtest(i, 5, 0.3).pvalue, stats.binomtest(b.sum(), 12, alternative="greater").pvalue
stats.binomtest(i, 5).proportion_ci(), stats.binomtest(i, 9).proportion_ci(0.9, "wilson")
stats.kstest(x, "norm", alternative="less"), stats.kstest(x, stats.norm.cdf, (0, 2)).statistic
stats.ks_2samp(x, y), stats.ks_1samp(u, stats.uniform.cdf)[0], stats.shapiro(x), stats.shapiro(long)
stats.bootstrap((x,), np.mean, n_resamples=999, rng=rng).confidence_interval
f = lambda a, b, axis: a.std(axis) - b.mean(axis); stats.bootstrap((x, y), f).confidence_interval
stats.bootstrap([x, y], lambda a, b: a @ b, n_resamples=30, paired=True).confidence_interval
stats.bootstrap((x,), np.median, n_resamples=40, method="basic").confidence_interval
stats.bootstrap((x,), np.std, n_resamples=40, method="percentile").standard_error
stats.wilcoxon(np.round(long[:20], 1)), stats.shapiro(x[:7])
stats.kendalltau(x, y), stats.kstest(x, y)
stats.combine_pvalues(u)
stats.false_discovery_control(u), stats.false_discovery_control(u, method="by")
""")

_LAWS = {
    "norm": "", "t": "i + 1", "chi2": "g + 1", "f": "3, i + 1", "beta": "2, p + 0.5",
    "gamma": "p + 0.5", "expon": "", "uniform": "", "lognorm": "p + 0.1", "logistic": "",
    "laplace": "", "cauchy": "", "weibull_min": "1.5", "pareto": "3", "gumbel_r": "",
    "invgamma": "3", "halfnorm": "", "rayleigh": "",
    "binom": "i + 1, p", "poisson": "p * 5", "bernoulli": "p", "geom": "p / 2 + 0.1",
    "nbinom": "3, p",
}  # fmt: skip
DISTRIBUTIONS = []
for _law, _shapes in _LAWS.items():
    _discrete = _law in ("binom", "poisson", "bernoulli", "geom", "nbinom")
    _at, _density = ("k / 2", "pmf") if _discrete else ("m", "pdf")
    _given = ", ".join(filter(None, [_shapes, "loc=1" if _discrete else "loc=-1, scale=2"]))
    DISTRIBUTIONS += [
        ", ".join(f"stats.{_law}.{name}({_at}, {_given})" for name in names)
        for names in [("cdf", "sf", _density, f"log{_density}")]
    ] + [
        f"d = stats.{_law}({_shapes}); d.ppf(u), d.isf(u), d.cdf(g), d.{_density}(g), d.ppf(k / 2)",
        f"stats.{_law}.rvs({_given}, size=12), stats.{_law}({_shapes}).rvs(random_state=rng)",
    ]
DISTRIBUTIONS += rows("""
stats.norm.logcdf(x * 9), stats.norm.logsf(odd), stats.norm.pdf(odd), stats.norm.cdf(x[b], s, p)
stats.t.interval(0.9, i + 1, s, p), stats.norm(s, p).interval(0.95), stats.t.ppf(0.975, df=k)
stats.norm.ppf(q=p), stats.norm(0, 2).cdf(x=s), stats.norm.cdf(0, scale=x), stats.t.logsf(x, 3)
stats.norm(s, p).mean(), stats.beta(i + 1, 2).mean(), stats.gamma(i + 1, scale=p).std()
stats.beta(2, i + 1).median(), stats.poisson(p).var(), stats.norm.fit(x)
stats.multivariate_normal.rvs([0, s], [[1, 0.5], [0.5, 1]], 5)
stats.norm.rvs(size=3, random_state=1) + s
d = stats.multivariate_normal([0, 1], [[2, 1], [1, 1]]); d.rvs(4), d.logpdf(X[:, :2]), d.pdf(x[:2])
stats.multivariate_normal.logpdf(X, A[0], X.T @ X), stats.multivariate_normal.pdf(A[0], cov=X.T @ X)
stats.truncnorm.rvs(-1, 2, size=3), stats.truncnorm(6, np.inf, loc=s).rvs(), stats.genpareto.rvs(p)
stats.genextreme.rvs(0.1, size=3), stats.genextreme.rvs(0, size=2), stats.dirichlet.rvs([1, 2], 3)
stats.multivariate_t.rvs([0, s], np.eye(2), df=4, size=3, random_state=rng)
stats.skewnorm.rvs(2, size=3), stats.randint.rvs(0, 5, size=3)
""")

_FRAME = 'd = pd.DataFrame({"x": x, "m": m, "g": g, "b": b, "one": 1}); '
FRAMES = [
    _FRAME + row
    for row in rows("""
d["x"], d.m, d[["x", "g"]], d.loc[d.g > 0, "x"], d.x[d.b], d.x.values, len(d), d[d.b].shape
d.m.sum(), d.m.mean(), d.m.var(), d.m.std(ddof=0), d.m.median(), d.m.min(), d.g.max(), d.m.count()
d.m.prod(), d.m.sem(), d.m.quantile(0.3), d.b.any(), d.b.all()
d.b.mean(), d.b.sum(), d.x[3], d.x.size
d.x.cov(d.m), d.x.corr(d.m), np.mean(d.m), np.std(d.m), np.median(d.m), np.exp(d.x), np.sum(d.b)
d.x + d.m * 2, 1 - d.g, y * d.x, (d.x > 0) & d.b, ~d.b, d.g // 2, d.x.abs(), np.where(d.b, d.x, 0)
d.m.isna(), d.m.notna(), d.m.dropna(), d.m.fillna(0)
d.m.clip(0, 1), d.x.between(0, 1), d.b.astype(int)
d.x.where(d.b), d.x.mask(d.b, 0), d.g.isin([0, 1]), d.x.round(1)
d.m.cumsum(), d.x.diff(), d.g.shift(2)
d["z"] = d.x * 2; d.loc[d.b, "x"] = 0; d["m"] += 1; d.loc[d.g > 1, "z"] = d.m; d[["x", "z", "m"]]
e = d.assign(z=lambda e: e.x + 1).drop(columns=["b"]).dropna(); e, d.dropna(subset=["m"]).x, e.empty
e = d.copy(); e["x"] = 0.0; c = d["m"]; c[d.b] = 1.0; d.x, e.x, c, d.m
d[["x", "m"]].mean()["m"], d[["x", "m"]].sum(axis=1)
d[["x", "m"]].std().x, d[["x", "g"]].mean(axis=1)
d.groupby("g")["m"].mean()[1], d.groupby("g").x.sum().loc[0], d.groupby("b")["x"].mean()[True]
d.groupby("g")["x"].mean(), d.groupby("g").size(), d.groupby("g")["m"].var().mean(), d.g.nunique()
d.groupby("g")["m"].transform("mean"), d.groupby("g")["x"].agg("count")
d.groupby("g").x.max().iloc[0]
d.sort_values("x").m, d.x.sort_values().iloc[0], d.iloc[:5].x, d.iloc[g].m.mean(), d.head(3).x
d.x.iloc[-1], d[d.b].reset_index(drop=True).x[0], d.x.rank(), d.x.tolist()
d.x.pow(2), d.x.gt(0)
stats.ttest_ind(d.x[d.b], d.x), np.polyfit(d.x, y, 1), np.corrcoef(d.x, d.g), max(d.x), sum(d.x)
d.sample(frac=1, replace=True, random_state=rng).x, d.sample(4, random_state=rng).m, d.g.unique()
d.groupby("g").m.median(), d.groupby("b").g.min(), d.groupby("g").m.sem(), d.x.groupby(d.b).std()
d[d.b].groupby("g").x.mean(), d[["x", "m"]][d.b], d.x.cumprod()
pd.notna(d.m), d.x.sort_values(ascending=False)
d.groupby(["g", "b"]).x.mean(), d.groupby("g").mean().m, d.groupby(["one", "b"]).x.sum()[1, True]
d.query("g > 0 & x < 1 or m >= -1").x, d.x.autocorr()
d.x.apply(lambda v: 1 if v > 0 else 0), d.g.apply(float), pd.DataFrame(X)[1]
pd.Series(x).mean(), pd.DataFrame(X, columns=list("abc")).b, d[["x", "m"]].to_numpy(), pd.isna(m)
""")
]

ROWS = [
    *UFUNC_ROWS, *REDUCTION_ROWS, *ARRAYS, *INDEXING, *ELEMENTWISE, *REDUCTIONS, *ORDER, *NUMERICS,
    *LINEAR_ALGEBRA, *PYTHON, *SPECIAL, *TESTS, *DISTRIBUTIONS, *FRAMES,
]  # fmt: skip
