import re

import pytest
from engines import assert_native, compare
from rule_rows import ROWS

from estimand.trace import dispatch


@pytest.mark.parametrize("row", ROWS)
def test_rule_is_native_and_agrees(row):
    assert_native(row, least=0.7, reps=24)


def test_every_rule_has_a_row():
    dispatch.load_rules()
    used = set(re.findall(r"\w+", " ".join(ROWS))) | {"getitem", "setitem"}
    # These change no value. The guards' tests use them.
    used |= {"errstate", "catch_warnings", "simplefilter", "filterwarnings"}
    ruled = [f for f in dispatch.RULES if dispatch.package_of(f) not in ("estimand", "statsmodels")]
    names = {getattr(function, "__name__", "") for function in ruled} | set(dispatch.METHODS)
    assert sorted(names - used - {""}) == []


# Each may run as Python, and must never give another answer.
FINE_PRINT = """
row = X[i]; X[:] = 0; row
head = x[:i]; x *= 2; head
Z = np.zeros((12, 3)); row = Z[i]; Z[:] = 1; row
z = X[b]; row = z[0]; z[:] = 0; row
z = X.T * 2; flat = z.reshape(-1); flat[0] = 9; z
z = X[:, [2, 0]]; flat = z.ravel(); flat[0] = 9; z
z = np.copy(X.T); flat = z.ravel(); z[0, 0] = 9; flat
z = np.concatenate([X.T, X.T]); flat = z.ravel(); flat[0] = 9; z
z = x[b]; w = z[1:]; w[:] = 0; z
z = x[b]; w = z.reshape(-1, 1); z *= 2; w
z = np.full(3, max(0, s)); z[0] = 0.5; z
z = np.array([max(0, s), max(0, -p)]); z[0] = 0.5; z
z = k * max(0, s) + 1; z[0] = 0.5; z
z = np.where(b, max(0, s), 0); z[0] = 0.5; z
~(max(x[0], 0) > 1)
(max(x[0], 0.0) > 1) + (max(y[0], 0.0) > 1)
1 / max(x[0], 0)
isinstance(max(s, 0), int)
sum(x[rare]) / len(x[rare])
np.arange(4, dtype=np.float32)[g].sum() / 3
np.arange(4, dtype=np.uint8)[g].sum() - 100
(np.arange(12, dtype=np.int8) * 10)[b].cumsum()
np.ma.masked_less(np.arange(12.0), 5) * x
np.sum(np.ma.masked_less(np.arange(12.0), 5) * x)
np.matrix(np.eye(3)) * A
k.astype(np.int8) * 100
k * 2**60 // 2**59
g ** (g * 12)
(k // g) * 1.0, np.floor_divide(k * 1.0, g)
1 / np.sign(odd)
z = np.diag(A); z[0] = s; A
z = np.broadcast_to(x, (2, 12))[0]; z += 1; x
x[k * 4]
x[b][5]
x[b] + y[rare]
x[b] @ y
np.argmax(x[rare])
np.nanargmin(m[:1])
np.linalg.solve(K[:, :3], x[:3])
np.linalg.inv(np.outer(x[:3], x[:3]))[0, 0] > 0
np.linalg.cholesky(A + A.T)
np.linalg.eigvals(A[:2, :2]).real
np.linalg.lstsq(np.c_[g == 0, g == 1, rare], y)[0]
np.partition(x, 3)[:3].sum()
np.searchsorted(np.sort(X, 0).ravel()[:5], y)
np.digitize(x, [2, 1, 0])
np.bincount(k)
np.quantile(x, s)
math.sqrt(s)
s**0.5
int(m[0])
round(m[0])
max(m)
sorted(m)
[1, 2, 3] * i
"%d" % i == "2"
{0: 1.0}.get(i, 2.0)
z = [1.0, 2.0, 3.0]; np.random.default_rng(3).shuffle(z); z[0] + s
stats.ttest_ind(x[rare], y).pvalue
stats.pearsonr(rare, x)
stats.norm.pdf(x, scale=s)
rng.normal(0, s)
rng.binomial(k[0], s)
rng.choice(x[rare])
d = pd.DataFrame({"x": x, "y": y}); (d.x[d.x > 0] + d.y).sum()
d = pd.DataFrame({"x": x, "y": y}); d.x[d.x > 0][0]
d = pd.DataFrame({"x": x, "g": g}); (d.sort_values("x").x + d.g).values
d = pd.DataFrame({"x": x, "g": g}); d.groupby("g").x.mean()[3]
d = pd.DataFrame({"k": k, "g": g}); (d.k // d.g).values
d = pd.DataFrame({"k": k, "g": g}); (d.k % d.g).values
d = pd.DataFrame({"b": b, "r": rare}); (d.b + d.r).values, (-d.b).values
d = pd.Series(m); d.astype(int).values
d = pd.Series(m); np.argmax(d), np.cumsum(d).values, np.ptp(d)
d = pd.Series(x); d[rare].median(), d[rare].quantile(0.2), d[rare].std(), d[rare].prod()
d = pd.Series(x); d[rare].corr(d[rare] ** 2)
""".strip().splitlines()


@pytest.mark.parametrize("row", FINE_PRINT)
def test_fine_print_never_gives_another_answer(row):
    share, why = compare(row, reps=100)
    assert share == 1 or why
