"""Each workload as fused scalar loops in Numba, with nothing allocated for a replication.

A function gives the sum over replications of the squared error, or of whether the interval covers.
"""

import math

import numba
import numpy as np
from array_peers import CRITICAL, NORMAL, PEERS, welch_rejects

compiled = numba.njit(fastmath=True, error_model="numpy")
rejects = compiled(welch_rejects)
T30, T100 = CRITICAL[30], CRITICAL[100]


@compiled
def t_covers(total, squares, n, truth, critical):
    return (total / n - truth) ** 2 * n * (n - 1) <= critical**2 * (squares - total * total / n)


@compiled
def dot(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def invert_gram(x, weighted, out):
    """The inverse of x @ weighted.T, by sweeping each pivot."""
    p = len(x)
    for j in range(p):
        for k in range(j, p):
            out[j, k] = out[k, j] = dot(x[j], weighted[k])
    for k in range(p):
        scale, out[k, k] = 1 / out[k, k], 1.0
        for j in range(p):
            out[k, j] *= scale
        for row in range(p):
            if row != k:
                multiple, out[row, k] = out[row, k], 0.0
                for j in range(p):
                    out[row, j] -= multiple * out[k, j]


@compiled
def blend(weights, x, out):
    for i in range(len(out)):
        out[i] = weights[0] * x[0, i]
    for j in range(1, len(x)):
        for i in range(len(out)):
            out[i] += weights[j] * x[j, i]


@compiled
def tank(rng, reps):
    score = 0.0
    for _ in range(reps):
        largest = rng.random()
        for _ in range(9):
            largest = max(largest, rng.random())
        score += (1.1 * largest - 1) ** 2
    return score


def t_study(draw, n, truth, critical):
    draw = numba.njit(draw, inline="always")

    @compiled
    def study(rng, reps):
        score = 0.0
        for _ in range(reps):
            total = squares = 0.0
            for _ in range(n):
                x = draw(rng)
                total += x
                squares += x * x
            score += t_covers(total, squares, n, truth, critical)
        return score

    return study


t_interval = t_study(lambda rng: rng.standard_exponential(), 30, 1.0, T30)
counts = t_study(lambda rng: rng.poisson(2.5 * rng.standard_gamma(2.0)), 100, 5.0, T100)
large_n = t_study(lambda rng: rng.standard_normal(), 10**6, 0.0, NORMAL)


@compiled
def screening(rng, reps):
    score = 0.0
    for _ in range(reps):
        n11 = n1 = nc = s11 = s1 = sc = s = 0.0
        for _ in range(200):
            c = 1.0 * (rng.random() < 0.5)
            a = 1.0 * (rng.random() < 0.2 + 0.6 * c)
            y = 2 + 3 * c - a + rng.standard_normal()
            n11, n1, nc = n11 + a * c, n1 + a, nc + c
            s11, s1, sc, s = s11 + y * a * c, s1 + y * a, sc + y * c, s + y
        high = s11 / n11 - (sc - s11) / (nc - n11)
        low = (s1 - s11) / (n1 - n11) - (s - s1 - sc + s11) / (200 - n1 - nc + n11)
        score += (s1 / n1 - (s - s1) / (200 - n1) + 1) ** 2 + (
            low + (high - low) * nc / 200 + 1
        ) ** 2
    return score


@compiled
def location(rng, reps):
    score, x = 0.0, np.empty(100)
    for _ in range(reps):
        for i in range(100):
            x[i] = rng.standard_t(3.0)
        x.sort()
        for cut in (0, 10, 49):
            score += x[cut : 100 - cut].mean() ** 2
    return score


@compiled
def ols_hc3(rng, reps):
    score, x, inverse, moments, beta = (
        0.0,
        np.ones((5, 100)),
        np.empty((5, 5)),
        np.empty(5),
        np.empty(5),
    )
    y, fitted, influence, room = np.empty(100), np.empty(100), np.empty(100), np.empty(100)
    for _ in range(reps):
        for i in range(100):
            for j in range(1, 5):
                x[j, i] = rng.standard_normal()
            y[i] = 1 + x[1, i] + x[2, i] + x[3, i] + x[4, i] + abs(x[1, i]) * rng.standard_normal()
        invert_gram(x, x, inverse)
        for j in range(5):
            moments[j] = dot(x[j], y)
        blend(moments, inverse, beta)
        blend(beta, x, fitted)
        room[:] = 1.0
        # The slope's own column comes last, and is left in `influence`.
        for j in (4, 3, 2, 0, 1):
            blend(inverse[j], x, influence)
            for i in range(100):
                room[i] -= influence[i] * x[j, i]
        for i in range(100):
            room[i] = influence[i] * (y[i] - fitted[i]) / room[i]
        score += (beta[1] - 1) ** 2 <= NORMAL**2 * dot(room, room)
    return score


@compiled
def logistic(rng, reps):
    score, x, weighted, inverse = 0.0, np.ones((4, 200)), np.empty((4, 200)), np.empty((4, 4))
    y, p, beta, gradient, change = (
        np.empty(200),
        np.empty(200),
        np.empty(4),
        np.empty(4),
        np.empty(4),
    )
    for _ in range(reps):
        for i in range(200):
            for j in range(1, 4):
                x[j, i] = rng.standard_normal()
            y[i] = rng.random() * (1 + math.exp(-0.5 * (1 + x[1, i] + x[2, i] + x[3, i]))) < 1
        beta[:] = 0.0
        for _ in range(25):
            blend(beta, x, p)
            for i in range(200):
                p[i] = 1 / (1 + math.exp(-p[i]))
            for j in range(4):
                total = 0.0
                for i in range(200):
                    weighted[j, i] = x[j, i] * p[i] * (1 - p[i])
                    total += x[j, i] * (y[i] - p[i])
                gradient[j] = total
            invert_gram(x, weighted, inverse)
            blend(gradient, inverse, change)
            beta += change
            if max(abs(change[0]), abs(change[1]), abs(change[2]), abs(change[3])) < 1e-8:
                break
        score += (beta[1] - 0.5) ** 2 <= NORMAL**2 * inverse[1, 1]
    return score


@compiled
def bootstrap(rng, reps):
    score, x, means = 0.0, np.empty(50), np.empty(999)
    for _ in range(reps):
        for i in range(50):
            x[i] = rng.standard_exponential()
        for resample in range(999):
            total = 0.0
            for _ in range(50):
                total += x[np.uint64(np.int64(50 * rng.random()))]
            means[resample] = total / 50
        means.sort()
        lower = means[24] + 0.95 * (means[25] - means[24])
        score += lower <= 1 <= means[973] + 0.05 * (means[974] - means[973])
    return score


@compiled
def ar1(rng, reps):
    score = 0.0
    for _ in range(reps):
        y = cross = squares = 0.0
        for _ in range(199):
            shock = rng.standard_normal()
            cross, squares, y = cross + y * shock, squares + y * y, 0.9 * y + shock
        score += (cross / squares) ** 2
    return score


@compiled
def log_rank(rng, reps):
    score, time, died = 0.0, np.empty(200), np.empty(200)
    for _ in range(reps):
        for i in range(200):
            death, dropout = (
                rng.standard_exponential() / (1 + 0.5 * (i & 1)),
                2 * rng.standard_exponential(),
            )
            time[i], died[i] = -min(death, dropout), death < dropout
        treated = excess = variance = 0.0
        for rank, i in enumerate(np.argsort(time)):
            treated += i & 1
            share = treated / (rank + 1)
            excess += died[i] * ((i & 1) - share)
            variance += died[i] * share * (1 - share)
        score += (excess / variance - math.log(1.5)) ** 2 * variance <= NORMAL**2
    return score


@compiled
def meta_analysis(rng, reps):
    score, variance, error = 0.0, np.empty(15), np.empty(15)
    for _ in range(reps):
        total = squares = first = second = 0.0
        for i in range(15):
            variance[i] = 0.05 + 0.45 * rng.random()
            error[i] = math.sqrt(variance[i] + 0.1) * rng.standard_normal()
            weight = 1 / variance[i]
            total, squares = total + weight, squares + weight * weight
            first, second = first + weight * error[i], second + weight * error[i] ** 2
        between = max(0.0, (second - first * first / total - 14) / (total - squares / total))
        total = first = 0.0
        for i in range(15):
            weight = 1 / (variance[i] + between)
            total, first = total + weight, first + weight * error[i]
        score += first * first <= NORMAL**2 * total
    return score


@compiled
def value_at_risk(rng, reps):
    score, lowest = 0.0, np.empty(14)
    for _ in range(reps):
        variance, lowest[:] = 1.0, 1e300
        for _ in range(250):
            value = math.sqrt(variance) * rng.standard_normal()
            variance = 0.05 + 0.1 * value * value + 0.85 * variance
            # Only the 14 lowest returns matter, so they are kept in order as they come.
            if value < lowest[13]:
                place = 13
                while place and lowest[place - 1] > value:
                    lowest[place] = lowest[place - 1]
                    place -= 1
                lowest[place] = value
        score += (0.55 * lowest[12] + 0.45 * lowest[13] + 1.6) ** 2
    return score


@compiled
def false_discovery(rng, reps):
    score, first_passed = 0.0, np.empty(201, np.int64)
    for _ in range(reps):
        first_passed[:] = 0
        for i in range(200):
            p = 0.5 * math.erfc((rng.standard_normal() + 3.0 * (i < 20)) * math.sqrt(0.5))
            # Counting how many pass each threshold needs no sort.
            first_passed[min(int(p * 4000), 200)] += 1
        passed = found = 0
        for rank in range(200):
            passed += first_passed[rank]
            found = rank + 1 if passed > rank else found
        score += (found - 20.0) ** 2
    return score


@compiled
def welch(rng, reps):
    score = 0.0
    for _ in range(reps):
        first = first_squares = second = second_squares = 0.0
        for _ in range(10):
            x = rng.standard_normal()
            first, first_squares = first + x, first_squares + x * x
        for _ in range(15):
            y = 0.5 + 2 * rng.standard_normal()
            second, second_squares = second + y, second_squares + y * y
        a, b = (first_squares - first**2 / 10) / 90, (second_squares - second**2 / 15) / 210
        score += rejects(first / 10 - second / 15, a, b)
    return score


@compiled
def fill_two_arms(rng, pooled):
    for i in range(len(pooled)):
        z = rng.standard_normal()
        pooled[i] = z if 5 * i < 2 * len(pooled) else 0.5 + 2 * z


@compiled
def rank_sum(rng, reps):
    score, pooled = 0.0, np.empty(60)
    for _ in range(reps):
        fill_two_arms(rng, pooled)
        wins = 0
        for i in range(24):
            for j in range(24, 60):
                wins += pooled[i] > pooled[j]
        score += (wins / (24 * 36) - 0.5) ** 2
    return score


@compiled
def permutation(rng, reps):
    score, pooled = 0.0, np.empty(25)
    for _ in range(reps):
        fill_two_arms(rng, pooled)
        observed, extreme = pooled[:10].sum(), 0
        for _ in range(199):
            total = 0.0
            # Only the first ten places are read, so only they are shuffled.
            for i in range(10):
                j = np.uint64(i + np.int64((25 - i) * rng.random()))
                pooled[i], pooled[j] = pooled[j], pooled[i]
                total += pooled[i]
            extreme += total <= observed
        score += ((extreme + 1) / 200) ** 2
    return score


@compiled
def queue(rng, reps):
    score = 0.0
    for _ in range(reps):
        wait = total = 0.0
        for _ in range(99):
            wait = max(wait + 0.8 * rng.standard_exponential() - rng.standard_exponential(), 0.0)
            total += wait
        score += (total / 100 - 3.2) ** 2
    return score


def numba_peer(name):
    """A function of the number of batches that gives the mean score, and the batch's size."""
    loop, size, rng = globals()[name], PEERS[name][1], np.random.Generator(np.random.SFC64(1))
    return lambda batches: loop(rng, batches * size) / (batches * size), size
