"""What intervals really cover, and how large a trial must be."""

import numpy as np

import estimand as es


def normal(rng, n=5):
    return rng.normal(0, 1, n)


intervals = {
    "z, known SD": lambda x: es.Estimate(x.mean(), se=1 / np.sqrt(5)),
    "z, estimated SD": lambda x: es.Estimate(x.mean(), se=x.std(ddof=1) / np.sqrt(5)),
    "t": lambda x: es.Estimate(x.mean(), se=x.std(ddof=1) / np.sqrt(5), df=4),
}
small = es.simulate(normal, intervals, 0, reps=200_000, seed=1)
print(small)


def coin(rng, n, p):
    return {"k": rng.binomial(n, p), "n": n}


def wald(k, n):
    return es.Estimate(k / n, se=np.sqrt(k * (n - k) / n**3))


cases = [(100, 0.106), (100, 0.107), (591, 0.005), (592, 0.005)]
erratic = es.Study(coin, wald, "p", grid=[{"n": n, "p": p} for n, p in cases]).exact()
print(erratic)


def trial(rng, n):
    return rng.normal(0.5, 1, n), rng.normal(0, 1, n)


def t_test(x, y):
    se = np.sqrt((x.var(ddof=1) + y.var(ddof=1)) / len(x))
    return es.Estimate(x.mean() - y.mean(), se=se, df=2 * len(x) - 2)


size = es.Study(trial, t_test).sample_size({"rejection_rate": 0.8}, reps=1_000_000, seed=1)
print(size)
