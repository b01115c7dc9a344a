"""Four estimators of a proportion, judged exactly: dominance, Bayes risk and the worst case."""

import numpy as np
from scipy import stats

import estimand as es


def tosses(rng, theta):
    return rng.binomial(16, theta)


estimators = {
    "X/16": lambda x: x / 16,
    "(X+1)/18": lambda x: (x + 1) / 18,
    "(X+2)/20": lambda x: (x + 2) / 20,
    "(X+1)/16": lambda x: (x + 1) / 16,
}
study = es.Study(tosses, estimators, "theta", grid={"theta": np.linspace(0, 1, 101)})
result = study.exact()
print(result.dominance())

table = (
    result.summary()
    .query("theta in (0, 0.5)")
    .pivot(index="estimator", columns="theta", values="risk")
)
table["worst"] = study.worst_case({"theta": (0, 1)}).set_index("estimator")["worst_risk"]
for name, prior in {"uniform": stats.uniform(), "Beta(2, 2)": stats.beta(2, 2)}.items():
    table[name] = study.bayes_risk({"theta": prior}).set_index("estimator")["bayes_risk"]
print(table)
