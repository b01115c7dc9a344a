"""Where the target is only partly identified, bounds cover it and an interval does not."""

import numpy as np

import estimand as es


def survey(rng, n):
    replied = rng.random(n) < 0.25
    score = 100 * rng.beta(np.where(replied, 6.2, 3.8), np.where(replied, 3.8, 6.2))
    return {"replied": replied, "score": np.where(replied, score, np.nan)}


def respondents(replied, score):
    seen = score[replied]
    return es.Estimate(seen.mean(), se=seen.std(ddof=1) / np.sqrt(len(seen)), df=len(seen) - 1)


def bounds(replied, score):
    """Those who did not reply could all score 0, or all 100."""
    lower, upper = (np.where(replied, score, missing).mean() for missing in (0, 100))
    return es.Estimate(lower=lower, upper=upper)


ledger = es.Ledger(
    model="a quarter reply, and scores lie in [0, 100]",
    parameter="the law of the score among those who reply and those who do not",
    observed_estimand=("the mean of those who reply", 62),
    scientific_target=("the mean of everyone", 44),
    bridging_assumptions="replying is unrelated to the score",
    what_would_break_it="the dissatisfied do not reply",
)
result = es.simulate(
    survey, [respondents, bounds], grid={"n": [50, 2000]}, ledger=ledger, reps=2000, seed=1
)
print(result)
limits = result.replicates().query("estimator == 'bounds' and n == 2000")[["lower", "upper"]].mean()
print(f"The data only bound the target to [{limits['lower']:.1f}, {limits['upper']:.1f}].")
