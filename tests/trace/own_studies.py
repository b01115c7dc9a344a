"""Studies in several fields and styles, as their users would write them."""

import itertools
import math
import random
import statistics
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

# By name: the model, the estimators and the scenario.
STUDIES = {}


def study(*estimators, **scenario):
    def register(model):
        STUDIES[model.__name__] = (model, list(estimators), scenario)
        return model

    return register


# Meta-analysis


def dersimonian_laird(y, v):
    w = 1 / v
    fixed = np.sum(w * y) / np.sum(w)
    q = np.sum(w * (y - fixed) ** 2)
    tau2 = max(0, (q - (len(y) - 1)) / (w.sum() - (w**2).sum() / w.sum()))
    w = 1 / (v + tau2)
    return {"value": np.average(y, weights=w), "se": math.sqrt(1 / w.sum())}


def reml(y, v):
    tau2 = max(np.var(y, ddof=1) - v.mean(), 0.0)
    for _ in range(100):
        w = 1 / (v + tau2)
        mu = w @ y / w.sum()
        new = max(0.0, np.sum(w**2 * ((y - mu) ** 2 - v)) / np.sum(w**2) + 1 / w.sum())
        done = abs(new - tau2) < 1e-6
        tau2 = new
        if done:
            break
    return {"value": mu, "se": w.sum() ** -0.5}


def egger(y, v):
    fit = stats.linregress(1 / np.sqrt(v), y / np.sqrt(v))
    return {"value": fit.intercept, "se": fit.intercept_stderr, "df": len(y) - 2}


def paule_mandel(y, v):
    def excess(tau2):
        w = 1 / (v + tau2)
        return np.sum(w * (y - np.average(y, weights=w)) ** 2) - (len(y) - 1)

    return optimize.brentq(excess, 0, 100) if excess(0) > 0 else 0.0


@study(dersimonian_laird, reml, paule_mandel, egger, k=12)
def log_odds_ratios(rng, k):
    y, v = [], []
    for _ in range(k):
        n = rng.integers(20, 200)
        base = rng.uniform(0.05, 0.3)
        a = rng.binomial(n, special.expit(special.logit(base) + rng.normal(0.4, 0.3)))
        c = rng.binomial(n, base)
        b, d = n - a, n - c
        if min(a, b, c, d) == 0:
            a, b, c, d = a + 0.5, b + 0.5, c + 0.5, d + 0.5
        y.append(math.log(a * d / (b * c)))
        v.append(1 / a + 1 / b + 1 / c + 1 / d)
    return {"y": np.array(y), "v": np.array(v)}


# Econometrics, in pandas


def within(data):
    x = data["x"] - data.groupby("firm")["x"].transform("mean")
    y = data["y"] - data.groupby("firm")["y"].transform("mean")
    return (x * y).sum() / (x**2).sum()


def between(data):
    means = data.groupby("firm").mean()
    return means["x"].cov(means["y"]) / means["x"].var()


def differences_in_differences(data):
    cells = data.groupby(["treated", "post"])["y"].mean()
    return (cells[1, 1] - cells[1, 0]) - (cells[0, 1] - cells[0, 0])


def treated_after(data):
    after = data.query("post == 1")
    return after.loc[after.treated == 1, "y"].mean() - after[after.treated == 0].y.mean()


@study(within, between, differences_in_differences, treated_after, firms=10, years=4)
def panel(rng, firms, years):
    data = pd.DataFrame(
        {"firm": np.repeat(np.arange(firms), years), "year": np.tile(np.arange(years), firms)}
    )
    quality = rng.normal(size=firms)
    data["treated"] = (data["firm"] < firms / 2).astype(int)
    data["post"] = (data["year"] >= years // 2).astype(int)
    data["x"] = quality[data["firm"]] + rng.normal(size=len(data))
    data["y"] = data.x + quality[data.firm] + data.treated * data.post + rng.normal(size=len(data))
    return data


# Time series and finance


def value_at_risk(returns):
    cut = np.percentile(returns, 5)
    return -returns[returns <= cut].mean()


def drawdown(returns):
    wealth, peak, worst = 1.0, 1.0, 0.0
    for r in returns:
        wealth *= 1 + r
        if wealth > peak:
            peak = wealth
        elif 1 - wealth / peak > worst:
            worst = 1 - wealth / peak
    return worst


def newey_west(returns):
    e = returns - returns.mean()
    variance = e @ e
    for lag in range(1, 5):
        variance += 2 * (1 - lag / 5) * np.dot(e[lag:], e[:-lag])
    return {"value": returns.mean(), "se": np.sqrt(variance) / len(e)}


def hill(returns):
    top = np.sort(np.abs(returns))[::-1][:11]
    return 1 / np.mean(np.log(top[:-1] / top[-1]))


def autocorrelation(returns):
    return pd.Series(returns**2).autocorr()


@study(value_at_risk, drawdown, newey_west, hill, autocorrelation, days=60)
def asymmetric_garch(days):
    returns, variance = np.zeros(days), 1e-4
    for t in range(days):
        returns[t] = np.sqrt(variance) * np.random.standard_t(6)
        leverage = 0.1 if returns[t] < 0 else 0
        variance = 1e-5 + (0.05 + leverage) * returns[t] ** 2 + 0.8 * variance
    return returns


# Queueing, with classes and Python's own random


@dataclass
class Server:
    rate: float
    free_at: float = 0.0

    def serve(self, arrival):
        start = max(arrival, self.free_at)
        self.free_at = start + random.expovariate(self.rate)
        return start - arrival


def batch_means(waits):
    means = [statistics.mean(waits[i : i + 10]) for i in range(0, len(waits), 10)]
    return {"value": statistics.mean(means), "se": statistics.stdev(means) / len(means) ** 0.5}


def share_delayed(waits):
    return len([w for w in waits if w > 0]) / len(waits)


@study(batch_means, share_delayed, customers=40)
def single_server(customers):
    server, clock, waits = Server(rate=1.25), 0.0, []
    for _ in range(customers):
        clock += random.expovariate(1.0)
        waits.append(server.serve(clock))
    return waits


# Survey sampling

POPULATION = np.random.default_rng(0).gamma(2.0, 10.0, 300)
OUTCOME = 2 * POPULATION + np.random.default_rng(1).normal(0, 5, 300)


def ratio(x, y):
    b = y.sum() / x.sum()
    se = np.std(y - b * x, ddof=1) * math.sqrt((1 - len(x) / 300) / len(x))
    return {"value": b * POPULATION.mean(), "se": se}


def post_stratified(x, y):
    edges = np.quantile(POPULATION, [1 / 3, 2 / 3])
    strata, total = np.digitize(x, edges), 0
    for h in range(3):
        if (strata == h).any():
            total += y[strata == h].mean() * np.mean(np.digitize(POPULATION, edges) == h)
    return total


def jackknife(x, y):
    estimates = [np.delete(y, i).sum() / np.delete(x, i).sum() for i in range(len(x))]
    return {"value": y.sum() / x.sum(), "se": np.sqrt((len(x) - 1) * np.var(estimates))}


def hot_deck(y, responded, rng):
    filled = y.copy()
    filled[~responded] = rng.choice(y[responded], size=(~responded).sum())
    return filled.mean()


@study(ratio, post_stratified, jackknife, hot_deck, n=25)
def simple_random_sample(rng, n):
    chosen = rng.choice(len(POPULATION), n, replace=False)
    return {"x": POPULATION[chosen], "y": OUTCOME[chosen], "responded": rng.random(n) < 0.8}


# Psychometrics


def cronbach(answers):
    k = answers.shape[1]
    return k / (k - 1) * (1 - answers.var(axis=0, ddof=1).sum() / answers.sum(axis=1).var(ddof=1))


def split_half(answers):
    r, _ = stats.pearsonr(answers[:, ::2].sum(1), answers[:, 1::2].sum(1))
    return 2 * r / (1 + r)


def item_rest(answers):
    items = pd.DataFrame(answers)
    return items[0].corr(items.sum(axis=1) - items[0])


@study(cronbach, split_half, item_rest, people=40, items=6)
def rasch(rng, people, items):
    ability = stats.norm.rvs(size=(people, 1), random_state=rng)
    chance = special.expit(ability - np.linspace(-1, 1, items))
    return (rng.random(chance.shape) < chance).astype(int)


# Multiple testing


def benjamini_hochberg(p):
    ordered = np.sort(p)
    below = np.where(ordered <= 0.1 * np.arange(1, len(p) + 1) / len(p))[0]
    if len(below) == 0:
        return 0.0
    return np.mean(np.nonzero(p <= ordered[below.max()])[0] >= 5)


def holm(p):
    rejected = 0
    for rank, value in enumerate(sorted(p)):
        if value > 0.05 / (len(p) - rank):
            break
        rejected += 1
    return rejected


def fisher_combination(p):
    return {"pvalue": stats.combine_pvalues(p).pvalue}


@study(benjamini_hochberg, holm, fisher_combination, m=20)
def many_tests(rng, m):
    effects = np.r_[np.ones(5), np.zeros(m - 5)]
    return stats.ttest_ind(rng.normal(effects, 1, (8, m)), rng.normal(0, 1, (8, m))).pvalue


# Survival


def log_rank(time, event, arm):
    observed = expected = variance = 0.0
    for t in np.unique(time[event]):
        at_risk = time >= t
        n, n1 = at_risk.sum(), (at_risk & (arm == 1)).sum()
        deaths = ((time == t) & event).sum()
        observed += ((time == t) & event & (arm == 1)).sum()
        expected += deaths * n1 / n
        if n > 1:
            variance += deaths * (n1 / n) * (1 - n1 / n) * (n - deaths) / (n - 1)
    return {"pvalue": stats.chi2.sf((observed - expected) ** 2 / variance, 1)}


def median_survival(time, event):
    order = np.argsort(time)
    curve = np.cumprod(1 - event[order] / np.arange(len(time), 0, -1))
    return time[order][np.argmax(curve <= 0.501)] if curve[-1] <= 0.501 else np.nan


@study(log_rank, median_survival, n=30)
def censored_trial(rng, n):
    arm = rng.permutation(np.arange(n) % 2)
    death, dropout = rng.weibull(1.5, n) * np.exp(0.4 * arm), rng.uniform(0, 4, n)
    return {"time": np.minimum(death, dropout), "event": death <= dropout, "arm": arm}


# Bayesian computation and mixtures


class Gibbs:
    def __init__(self, draws):
        self.draws, self.__name__ = draws, "gibbs"

    def __call__(self, x, rng):
        precision, chain = 1.0, []
        for _ in range(self.draws):
            mu = rng.normal(x.mean(), 1 / np.sqrt(len(x) * precision))
            precision = rng.gamma(len(x) / 2, 2 / np.sum((x - mu) ** 2))
            chain.append(mu)
        lower, upper = np.percentile(chain[5:], [2.5, 97.5])
        return {"value": np.mean(chain[5:]), "lower": lower, "upper": upper}


def random_walk(x, rng):
    current, chain = 0.0, []
    for _ in range(30):
        proposal = current + rng.normal(0, 0.5)
        ratio = np.exp(stats.norm.logpdf(x, proposal).sum() - stats.norm.logpdf(x, current).sum())
        if rng.uniform() < min(1, ratio):
            current = proposal
        chain.append(current)
    return np.mean(chain)


def expectation_maximisation(x):
    share, means = 0.5, np.array([x.min(), x.max()])
    for _ in range(10):
        joint = stats.norm.pdf(x[:, None], means) * [1 - share, share]
        weights = joint / joint.sum(axis=1, keepdims=True)
        share, means = weights[:, 1].mean(), x @ weights / weights.sum(axis=0)
    return share


@study(Gibbs(20), random_walk, expectation_maximisation, n=30)
def mixture(n):
    x = []
    for _ in range(n):
        if np.random.rand() < 0.3:
            x.append(np.random.normal(3, 1))
        else:
            x.append(np.random.normal(0, 1))
    return np.array(x)


# Markov chains and change points

TRANSITIONS = [[0.8, 0.2, 0.0], [0.1, 0.6, 0.3], [0.3, 0.2, 0.5]]


def staying(states):
    counts = np.zeros((3, 3))
    for before, after in itertools.pairwise(states):
        counts[before, after] += 1
    return counts[0, 0] / counts[0].sum()


def mean_reward(states):
    rewards = [0.0, 1.0, 5.0]
    return np.mean([rewards[state] for state in states])


@study(staying, mean_reward, steps=30)
def markov_chain(rng, steps):
    states = [0]
    for _ in range(steps):
        states.append(rng.choice(3, p=TRANSITIONS[states[-1]]))
    return np.array(states)


def least_squares_break(y):
    best, where = np.inf, 0
    for cut in range(2, len(y) - 1):
        loss = cut * y[:cut].var() + (len(y) - cut) * y[cut:].var()
        if loss < best:
            best, where = loss, cut
    return y[where:].mean() - y[:where].mean()


def cusum_alarm(y):
    level = 0
    for t, value in enumerate(y):
        level = max(0, level + value - 0.5)
        if level > 3:
            return t
    return len(y)


@study(least_squares_break, cusum_alarm, n=30)
def change_point(rng, n):
    y = rng.standard_normal(n)
    y[rng.integers(5, n - 5) :] += 1.5
    return y


# Causal inference and regression


def nearest_neighbour(x, treated, y):
    distance = np.abs(x[treated == 1][:, None] - x[treated == 0][None, :])
    return np.mean(y[treated == 1] - y[treated == 0][distance.argmin(axis=1)])


def local_linear(x, y):
    def at_zero(side):
        w = np.clip(1 - np.abs(x[side]) / 1.5, 0, None)
        return np.polyfit(x[side], y[side], 1, w=np.sqrt(w))[1]

    return at_zero(x >= 0) - at_zero(x < 0)


def permutation(treated, y, rng):
    observed = abs(y[treated == 1].mean() - y[treated == 0].mean())
    extreme = 0
    for _ in range(19):
        labels = rng.permutation(treated)
        if abs(y[labels == 1].mean() - y[labels == 0].mean()) >= observed:
            extreme += 1
    return {"pvalue": (extreme + 1) / 20}


def theil_sen(x, y):
    i, j = np.triu_indices(len(x), 1)
    return np.median((y[j] - y[i]) / (x[j] - x[i]))


def lasso(x, treated, y):
    X, beta = np.column_stack([x, treated]), np.zeros(2)
    for _ in range(5):
        for j in range(2):
            z = X[:, j] @ (y - X @ beta + X[:, j] * beta[j])
            if z > 2:
                beta[j] = (z - 2) / (X[:, j] @ X[:, j])
            elif z < -2:
                beta[j] = (z + 2) / (X[:, j] @ X[:, j])
            else:
                beta[j] = 0
    return beta[1]


def pretest(treated, y):
    a, b = y[treated == 1], y[treated == 0]
    equal = stats.levene(a, b).pvalue > 0.05
    return {"pvalue": stats.ttest_ind(a, b, equal_var=equal).pvalue}


@study(nearest_neighbour, local_linear, permutation, theil_sen, lasso, pretest, n=40)
def observational(rng, n):
    x = rng.normal(size=n)
    treated = rng.binomial(1, special.expit(x))
    return {"x": x, "treated": treated, "y": x + treated + rng.normal(size=n)}


# Counts


def rate(times):
    return len(times) / 10


def mean_gap(times):
    return np.diff(times).mean() if len(times) > 1 else np.nan


@study(rate, mean_gap, intensity=2.0)
def poisson_process(rng, intensity):
    return np.sort(rng.uniform(0, 10, rng.poisson(10 * intensity)))
