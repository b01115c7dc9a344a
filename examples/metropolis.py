"""How long must a Metropolis chain be for its 95% interval to cover?

The sampler is a plain loop with an `if` in it, and runs natively as written.
"""

from functools import partial

import numpy as np

import estimand as es


def cauchy_sample(rng, n, location):
    return location + rng.standard_cauchy(n)


def log_likelihood(x, location):
    return -np.sum(np.log1p((x - location) ** 2))


def metropolis(x, rng, steps):
    current = np.median(x)
    height = log_likelihood(x, current)
    chain = []
    for _ in range(steps):
        proposal = current + rng.normal(0, 0.8)
        proposed_height = log_likelihood(x, proposal)
        if np.log(rng.random()) < proposed_height - height:
            current, height = proposal, proposed_height
        chain.append(current)
    lower, upper = np.percentile(chain, [2.5, 97.5])
    return es.Estimate(np.mean(chain), lower=lower, upper=upper)


chains = {f"{steps} steps": partial(metropolis, steps=steps) for steps in (20, 80, 320)}
study = es.Study(cauchy_sample, chains, "location", grid={"n": 15, "location": 0.0})

if __name__ == "__main__":
    print(study.run(20_000, seed=1, engine="native"))
