"""Three models of 350,757 tosses by 48 people, of which 178,079 landed as they started."""

import numpy as np

import estimand as es

TOSSES, SAME, PEOPLE = 350_757, 178_079, 48
THETA = SAME / TOSSES
# The tosses are shared out evenly here.
EACH = np.diff(np.linspace(0, TOSSES, PEOPLE + 1).astype(int))
observed = es.proportion(SAME, TOSSES, method="wilson")
print(observed)


def one_for_all(rng, theta=THETA):
    return rng.binomial(TOSSES, theta)


common = es.Study(one_for_all, {"wilson": lambda k: es.proportion(k, TOSSES)}, "theta").exact()
print(common)


def one_each(rng, spread):
    theta = rng.normal(THETA, spread, PEOPLE)
    return {"k": rng.binomial(EACH, theta), "_theta": theta}


def pooled(k):
    return np.full(PEOPLE, k.sum() / TOSSES)


def separate(k):
    return k / EACH


def shrunken(k):
    deviations = separate(k) - pooled(k)
    noise = (PEOPLE - 3) * 0.25 / EACH.mean()
    return pooled(k) + np.maximum(0, 1 - noise / (deviations @ deviations)) * deviations


personal = es.simulate(
    one_each,
    [pooled, separate, shrunken],
    "_theta",
    grid={"spread": [0, 0.005, 0.015]},
    reps=5000,
    seed=1,
)
risks = personal.summary().query("estimand == 'estimand'")
print(risks.pivot(index="spread", columns="estimator", values="risk"))

# How many tosses its thrower had made before each one.
PRACTICE = np.concatenate([np.arange(count) for count in EACH])
PERSON = np.repeat(np.arange(PEOPLE), EACH)
FADE = np.exp(-PRACTICE / 2000)


def fading(rng, start=0.53):
    excess = rng.normal(start - 0.5, 0.015, PEOPLE)
    return rng.binomial(1, 0.5 + excess[PERSON] * FADE)


def overall(same):
    return same.mean()


def first_toss(same):
    return 0.5 + (same - 0.5) @ FADE / (FADE @ FADE)


learning = es.simulate(fading, [overall, first_toss], "start", reps=200, seed=1)
print(learning)
