"""Each workload for a batch of replications at once, in code that NumPy and JAX both run.

A function gives each replication's squared error, or whether its interval covers.
"""

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from scipy import special, stats

jax.config.update("jax_enable_x64", True)
NORMAL = stats.norm.isf(0.025)
# The batch that keeps each workload's arrays in cache.
PEERS = {}


def batch(size):
    def register(function):
        PEERS[function.__name__] = (function, size)

    return register


def inner(xp, a, b):
    return xp.einsum("...i,...i->...", a, b)


def t_covers(xp, x, truth):
    n = x.shape[1]
    total = x.sum(1)
    spread = (inner(xp, x, x) - total * total / n) / (n * (n - 1))
    return (total / n - truth) ** 2 <= CRITICAL[n] ** 2 * spread


CRITICAL = {n: stats.t.isf(0.025, n - 1) for n in (30, 100, 10**6)}


def regressors(xp, rng, size, p, n):
    return xp.concatenate([xp.ones((size, 1, n)), rng.standard_normal((size, p, n))], 1)


@batch(4096)
def tank(xp, rng, size):
    return (1.1 * rng.random((10, size)).max(0) - 1) ** 2


@batch(2048)
def t_interval(xp, rng, size):
    return t_covers(xp, rng.standard_exponential((size, 30)), 1.0)


@batch(128)
def screening(xp, rng, size):
    c = 1.0 * (rng.random((size, 200)) < 0.5)
    a = 1.0 * (rng.random((size, 200)) < 0.2 + 0.6 * c)
    y = rng.standard_normal((size, 200)) + (2 + 3 * c - a)
    both = a * c
    n11, n1, nc = both.sum(1), a.sum(1), c.sum(1)
    s11, s1, sc, s = inner(xp, y, both), inner(xp, y, a), inner(xp, y, c), y.sum(1)
    high = s11 / n11 - (sc - s11) / (nc - n11)
    low = (s1 - s11) / (n1 - n11) - (s - s1 - sc + s11) / (200 - n1 - nc + n11)
    crude = s1 / n1 - (s - s1) / (200 - n1)
    return (crude + 1) ** 2 + (low + (high - low) * nc / 200 + 1) ** 2


@batch(512)
def location(xp, rng, size):
    x = xp.sort(rng.standard_t(3, (size, 100)), 1)
    return sum(x[:, cut : 100 - cut].mean(1) ** 2 for cut in (0, 10, 49))


@batch(128)
def ols_hc3(xp, rng, size):
    x = regressors(xp, rng, size, 4, 100)
    y = x.sum(1) + abs(x[:, 1]) * rng.standard_normal((size, 100))
    influence = xp.linalg.inv(x @ x.mT) @ x
    beta = influence @ y[..., None]
    inflated = (y - (beta.mT @ x)[:, 0]) / (1 - xp.einsum("bji,bji->bi", influence, x))
    terms = influence[:, 1] * inflated
    return (beta[:, 1, 0] - 1) ** 2 <= NORMAL**2 * inner(xp, terms, terms)


@batch(64)
def logistic(xp, rng, size):
    x = regressors(xp, rng, size, 3, 200)
    y = rng.random((size, 1, 200)) * (1 + xp.exp(-0.5 * x.sum(1, keepdims=True))) < 1
    beta = xp.zeros((size, 4, 1))
    for _ in range(6):
        p = 1 / (1 + xp.exp(-beta.mT @ x))
        hessian = (x * (p - p * p)) @ x.mT
        beta = beta + xp.linalg.solve(hessian, x @ (y - p).mT)
    return (beta[:, 1, 0] - 0.5) ** 2 <= NORMAL**2 * xp.linalg.inv(hessian)[:, 1, 1]


@batch(1)
def bootstrap(xp, rng, size):
    x = rng.standard_exponential((50,))
    means = xp.sort(x.take(rng.integers(0, 50, (999, 50))) @ xp.full(50, 1 / 50))
    lower = means[24] + 0.95 * (means[25] - means[24])
    return (lower <= 1) & (means[973] + 0.05 * (means[974] - means[973]) >= 1)


@batch(512)
def counts(xp, rng, size):
    return t_covers(xp, 1.0 * rng.poisson(2.5 * rng.standard_gamma(2.0, (size, 100))), 5.0)


@batch(2048)
def ar1(xp, rng, size):
    shocks = rng.standard_normal((199, size))
    y = cross = squares = 0.0
    for shock in shocks:
        cross, squares, y = cross + y * shock, squares + y * y, 0.9 * y + shock
    return (cross / squares) ** 2


@batch(1)
def large_n(xp, rng, size):
    return t_covers(xp, rng.standard_normal((size, 10**6)), 0.0)


@batch(128)
def log_rank(xp, rng, size):
    arm = xp.arange(200) % 2
    death = rng.standard_exponential((size, 200)) / (1 + 0.5 * arm)
    dropout = 2 * rng.standard_exponential((size, 200))
    order = xp.argsort(-xp.minimum(death, dropout), 1)
    died, arm = xp.take_along_axis(1.0 * (death < dropout), order, 1), order & 1
    share = xp.cumsum(arm, 1) / xp.arange(1, 201)
    variance = inner(xp, died, share - share * share)
    return (inner(xp, died, arm - share) / variance - np.log(1.5)) ** 2 * variance <= NORMAL**2


@batch(2048)
def meta_analysis(xp, rng, size):
    variance = 0.05 + 0.45 * rng.random((15, size))
    error = xp.sqrt(variance + 0.1) * rng.standard_normal((15, size))
    weight = 1 / variance
    total, weighted = weight.sum(0), weight * error
    q = (weighted * error).sum(0) - weighted.sum(0) ** 2 / total
    weight = 1 / (variance + xp.maximum(0, (q - 14) / (total - (weight * weight).sum(0) / total)))
    return (weight * error).sum(0) ** 2 <= NORMAL**2 * weight.sum(0)


@batch(1024)
def value_at_risk(xp, rng, size):
    variance, returns = 1.0, []
    for shock in rng.standard_normal((250, size)):
        returns.append(xp.sqrt(variance) * shock)
        variance = 0.05 + 0.1 * returns[-1] ** 2 + 0.85 * variance
    ordered = xp.sort(xp.stack(returns, 1), 1)
    return (0.55 * ordered[:, 12] + 0.45 * ordered[:, 13] + 1.6) ** 2


@batch(128)
def false_discovery(xp, rng, size):
    ranks = xp.arange(1, 201)
    ndtr = special.ndtr if xp is np else jax.scipy.special.ndtr
    p = xp.sort(ndtr(rng.standard_normal((size, 200)) - 3.0 * (ranks <= 20)), 1)
    return (((p <= 0.05 * ranks / 200) * ranks).max(1) - 20.0) ** 2


def two_arms(rng, size, n):
    return rng.standard_normal((2 * n // 5, size)), 0.5 + 2 * rng.standard_normal(
        (3 * n // 5, size)
    )


def welch_rejects(gap, a, b):
    """From the squared SEs of 10 and 15 values. Fisher's expansion gives the critical value."""
    inverse = (a * a / 9 + b * b / 14) / (a + b) ** 2
    critical = NORMAL + inverse * (2.37227 + inverse * (2.8225 + inverse * 2.5558))
    return gap * gap > critical * critical * (a + b)


@batch(2048)
def welch(xp, rng, size):
    x, y = two_arms(rng, size, 25)
    means = x.mean(0), y.mean(0)
    a, b = ((x * x).mean(0) - means[0] ** 2) / 9, ((y * y).mean(0) - means[1] ** 2) / 14
    return welch_rejects(means[0] - means[1], a, b)


@batch(512)
def rank_sum(xp, rng, size):
    x, y = two_arms(rng, size, 60)
    return ((x[:, None] > y).sum((0, 1), "int16") / (24 * 36) - 0.5) ** 2


@batch(16)
def permutation(xp, rng, size):
    x, y = two_arms(rng, size, 25)
    keys = rng.random((size, 199, 25))
    chosen = keys <= xp.sort(keys, 2)[..., 9:10]
    sums = (1.0 * chosen) @ xp.concatenate([x, y]).T[..., None]
    return (((sums[..., 0] <= x.sum(0)[:, None]).sum(1) + 1) / 200) ** 2


@batch(1024)
def queue(xp, rng, size):
    steps = 0.8 * rng.standard_exponential((99, size)) - rng.standard_exponential((99, size))
    wait = total = 0.0
    for step in steps:
        wait = xp.maximum(wait + step, 0)
        total = total + wait
    return (total / 100 - 3.2) ** 2


class Keys:
    """JAX's samplers under the names of NumPy's."""

    def __init__(self, key):
        self.keys = iter(jax.random.split(key, 3))

    def integers(self, low, high, shape):
        return jax.random.randint(next(self.keys), shape, low, high, jnp.int32)

    def __getattr__(self, name):
        sampler = getattr(
            jax.random, "uniform" if name == "random" else name.removeprefix("standard_")
        )
        return lambda *args: sampler(next(self.keys), *args)


def numpy_peer(name):
    """A function of the number of batches that gives the mean score, and the batch's size."""
    (function, size), rng = PEERS[name], np.random.Generator(np.random.SFC64(1))
    return lambda batches: np.mean([function(np, rng, size).mean() for _ in range(batches)]), size


def jax_peer(name):
    function, size = PEERS[name]
    compiled = jax.jit(lambda seed: function(jnp, Keys(jax.random.key(seed)), size).mean())
    return lambda batches: np.mean([float(compiled(seed)) for seed in range(batches)]), size
