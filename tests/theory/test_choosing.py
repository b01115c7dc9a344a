import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import estimand as es

RULES = {
    "mle": lambda x: x / 16,
    "laplace": lambda x: (x + 1) / 18,
    "minimax": lambda x: (x + 2) / 20,
    "shifted": lambda x: (x + 1) / 16,
}
THETAS = {"theta": np.linspace(0, 1, 11)}


def binomial(rng, theta):
    return rng.binomial(16, theta)


def normal(rng, theta=0.0, n=4):
    return rng.normal(theta, 1.0, n)


def itself(x):
    return x


def verdicts(result):
    return result.dominance().set_index(["estimator", "other"])["verdict"].to_dict()


def assert_near(table, measure, expected):
    np.testing.assert_array_less(np.abs(table[measure] - expected), 4 * table[f"{measure}_mcse"])


@pytest.mark.parametrize(
    ("loss", "risk"),
    [
        (es.losses.squared, 1.25),
        (es.losses.absolute, stats.foldnorm(0.5).mean()),
        (es.losses.pinball(0.9), stats.foldnorm(0.5).mean() / 2 - 0.4 * 0.5),
        (es.losses.linex(0.5), np.exp(0.25 + 0.125) - 1.25),
        (es.losses.zero_one(tolerance=1), stats.foldnorm(0.5).sf(1)),
        (lambda truth, estimate: (estimate - truth) ** 4, stats.norm(0.5).moment(4)),
    ],
)
def test_losses_run_natively(loss, risk):
    result = es.simulate(
        normal, lambda x: x[0] + 0.5, 0, loss=loss, reps=50_000, seed=1, engine="native"
    )
    assert_near(result.summary(), "risk", risk)


def test_zero_one_loss_of_a_discrete_estimand():
    study = es.Study(lambda rng: rng.integers(1, 6, 3), np.max, 5, loss=es.losses.zero_one)
    assert study.exact().summary()["risk"].item() == pytest.approx(0.8**3)


@pytest.mark.parametrize(
    ("make", "value"), [(es.losses.pinball, 1), (es.losses.linex, 0), (es.losses.zero_one, -1)]
)
def test_a_loss_checks_its_parameter(make, value):
    with pytest.raises(ValueError, match=f"but is {value}"):
        make(value)


@pytest.mark.parametrize("loss", [es.losses.pinball, lambda a, b: a - b, "absolute"])
def test_a_loss_is_called_by_keyword(loss):
    with pytest.raises(TypeError, match="estimate and truth"):
        es.Study(normal, np.mean, 0, loss=loss)


def test_exact_risks():
    table = es.Study(binomial, RULES, "theta", grid={"theta": [0, 0.5]}).exact().summary()
    expected = [0, 0.0030864, 0.01, 0.0039063, 0.015625, 0.0123457, 0.01, 0.0195313]
    assert table["risk"].tolist() == pytest.approx(expected, abs=6e-8)


@pytest.mark.parametrize("exact", [True, False])
def test_two_rules_dominate_the_shifted_one(exact):
    study = es.Study(binomial, RULES, "theta", grid=THETAS)
    result = study.exact() if exact else study.run(100_000, seed=1)
    expected = {(a, b): "crosses" for a in RULES for b in RULES if a != b}
    for name in ("mle", "laplace"):
        expected |= {(name, "shifted"): "dominates", ("shifted", name): "dominated"}
    assert verdicts(result) == expected
    text = str(result.dominance())
    assert "this grid only" in text
    assert "shifted is inadmissible among those compared: it is dominated by mle, laplace" in text
    (line,) = (line for line in text.splitlines() if line.startswith("Unbiased"))
    assert [name for name in RULES if name in line] == ["mle"]


def test_james_stein_dominates():
    def james_stein(x):
        return (1 - 8 / (x @ x)) * x

    result = es.simulate(
        lambda rng, mu: rng.normal(mu),
        {"mle": itself, "james_stein": james_stein},
        "mu",
        grid={"mu": [np.full(10, size) for size in (0.0, 1.0, 3.0)]},
        reps=50_000,
        seed=2,
    )
    assert_near(result.summary().query("estimand == 'estimand'")[:2], "risk", [10, 2])
    assert verdicts(result)["james_stein", "mle"] == "dominates"
    assert_near(result.compare("mle")[1:2], "relative_efficiency", 5)


def test_equal_means_identical_losses_and_failures_decide_nothing():
    def fussy(x):
        if x[0] > 3:
            raise es.EstimationError("too large")
        return x[0]

    rules = {"mean": np.mean, "again": lambda x: (x / 4 + 1).sum() - 4, "fussy": fussy}
    found = verdicts(es.simulate(normal, rules, 0, reps=20_000, seed=1))
    assert found["mean", "again"] == "equal"
    assert found["mean", "fussy"] == found["fussy", "mean"] == "undecided"


def test_a_lead_in_one_scenario_is_not_dominance():
    rules = {"first": lambda x: x[0], "scaled": lambda x: x[1] if x[1] > 50 else x[1] / 2}
    result = es.simulate(normal, rules, "theta", grid={"theta": [0, 100]}, reps=5000, seed=1)
    assert verdicts(result)["scaled", "first"] == "undecided"


@pytest.mark.parametrize("reps", [150, 2000])
def test_equal_risks_rarely_give_a_verdict(reps):
    """Both have risk 1, and the difference of their losses is very skewed."""
    rules = {"skewed": lambda x: x[0] - 1, "steady": lambda x: 1.0 + 0 * x[0]}
    study, seeds = es.Study(lambda rng: rng.exponential(size=1), rules, 0), 200
    wrong = sum(
        study.run(reps, seed=seed).dominance()["verdict"][0] != "undecided" for seed in range(seeds)
    )
    assert wrong <= stats.binom.ppf(0.99, seeds, 0.05)


@pytest.mark.parametrize("reference", ["mean", "median"])
def test_compare_is_paired(reference):
    result = es.simulate(normal, [np.mean, np.median], 0, reps=5000, seed=3)
    losses = result.replicates().pivot(index="rep", columns="estimator", values="value") ** 2
    table = result.compare(reference).set_index("estimator")
    assert table.loc[reference, ["risk_difference", "relative_efficiency"]].tolist() == [0, 1]
    base, other, row = losses.pop(reference), losses.iloc[:, 0], table.drop(reference).iloc[0]
    ratio = base.mean() / other.mean()
    assert row["risk_difference"] == pytest.approx((other - base).mean())
    assert row["risk_difference_mcse"] == pytest.approx((other - base).sem())
    assert row["relative_efficiency"] == pytest.approx(ratio)
    assert row["relative_efficiency_mcse"] == pytest.approx(
        (base - ratio * other).sem() / other.mean()
    )


def test_unpaired_estimates_get_unpaired_errors():
    values = np.random.default_rng(0).normal(size=(2, 500)) * [[1], [2]]
    table = pd.DataFrame({"method": np.repeat(["a", "b"], 500), "value": values.ravel()})
    result = es.summarize(table, value="value", truth=0, estimator="method")
    assert result.compare("a")["risk_difference_mcse"][1] == pytest.approx(
        np.hypot(*stats.sem(values**2, axis=1))
    )


def test_comparisons_name_what_they_lack():
    with pytest.raises(ValueError, match="Did you mean 'median'"):
        es.simulate(normal, [np.mean, np.median], 0, reps=10).compare("medain")
    with pytest.raises(ValueError, match="needs an estimand"):
        es.simulate(normal, [np.mean, np.median], reps=10).dominance()
    with pytest.raises(ValueError, match="two estimators"):
        es.simulate(normal, np.mean, 0, reps=10).dominance()


def test_common_random_numbers_make_a_flat_curve_flat():
    result = es.simulate(normal, np.mean, "theta", grid=THETAS, common_random_numbers=True, seed=1)
    assert np.ptp(result.summary()["risk"]) < 1e-12


@pytest.mark.parametrize("grid", [None, THETAS])
@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (stats.uniform(), [0.0104167, 0.0092593, 0.01, 0.0143229]),
        (stats.beta(2, 2), [0.0125, 0.0104938, 0.01, 0.0164063]),
    ],
)
def test_exact_bayes_risks(grid, prior, expected):
    table = es.Study(binomial, RULES, "theta", grid=grid).bayes_risk({"theta": prior})
    assert table["bayes_risk"].tolist() == pytest.approx(expected, abs=6e-8)
    assert (table["bayes_risk_mcse"] == 0).all()


@pytest.mark.parametrize(
    "prior",
    [stats.beta(0.5, 0.5), stats.beta(900, 3), stats.rv_discrete(values=([0.1, 0.6], [0.3, 0.7]))],
)
def test_awkward_priors(prior):
    table = es.Study(binomial, RULES["mle"], "theta").bayes_risk({"theta": prior})
    assert table["bayes_risk"].item() == pytest.approx((prior.mean() - prior.moment(2)) / 16, 1e-8)


def test_a_risk_with_jumps_is_within_its_integration_error():
    study = es.Study(binomial, RULES["mle"], "theta", loss=es.losses.zero_one(tolerance=0.1))
    row, k = study.bayes_risk({"theta": stats.uniform()}).iloc[0], np.arange(17)
    posterior = stats.beta(k + 1, 17 - k)
    known = np.mean(posterior.sf(k / 16 + 0.1) + posterior.cdf(k / 16 - 0.1))
    assert abs(row["bayes_risk"] - known) < row["integration_error"] < 5e-4


def test_bayes_risk_of_a_poisson_mean_and_of_a_random_size():
    study = es.Study(lambda rng, mean: rng.poisson(mean), lambda x: (x + 3) / 2, "mean")
    assert study.bayes_risk({"mean": stats.gamma(3)})["bayes_risk"].item() == pytest.approx(1.5)
    study = es.Study(lambda rng, n, p: rng.binomial(n, p) / n, itself, "p")
    table = study.bayes_risk({"n": stats.randint(1, 4), "p": stats.uniform()})
    assert table["bayes_risk"].item() == pytest.approx((1 + 1 / 2 + 1 / 3) / 3 / 6)


@pytest.mark.parametrize(
    ("model", "estimand"),
    [
        (normal, "theta"),
        (normal, lambda theta, n: theta + 0 * n),
        (lambda theta, n: np.random.normal(theta, 1, n), "theta"),
        (lambda rng, theta, n: {"x": rng.normal(theta, 1, n), "_mean": theta}, "_mean"),
    ],
)
def test_simulated_bayes_risks(model, estimand):
    rules = {"mle": lambda x: x.mean(), "bayes": lambda x: x.sum() / (len(x) + 1)}
    study = es.Study(model, rules, estimand, grid={"n": [1, 4]})
    table = study.bayes_risk({"theta": stats.norm()}, seed=1)
    assert_near(table, "bayes_risk", [1, 1 / 2, 1 / 4, 1 / 5])
    assert table["n"].tolist() == [1, 1, 4, 4]


@pytest.mark.filterwarnings("ignore::estimand.FallbackWarning")
def test_a_prior_for_a_vector_or_for_a_python_model():
    study = es.Study(lambda rng, mu: rng.normal(mu), lambda x: x / 2, "mu")
    prior = stats.multivariate_normal(np.zeros(3))
    assert_near(study.bayes_risk({"mu": prior}, reps=5000, seed=1), "bayes_risk", 1.5)
    study = es.Study(lambda rng, mu: float(f"{rng.normal(mu)}"), lambda x: x / 2, "mu")
    assert_near(study.bayes_risk({"mu": stats.norm()}, reps=2000, seed=1), "bayes_risk", 0.5)


def test_exact_worst_cases_lie_between_grid_points():
    table = es.Study(binomial, RULES, "theta").worst_case({"theta": (0.013, 0.9)})
    assert table["worst_risk"].tolist() == pytest.approx([1 / 64, 1 / 81, 0.01, 5 / 256], rel=1e-10)
    assert table["theta"].drop(2).tolist() == pytest.approx([0.5] * 3, abs=1e-5)
    assert (table["worst_risk_mcse"] == 0).all()


def test_a_worst_case_over_two_parameters():
    study = es.Study(
        lambda rng, p, q: (rng.binomial(3, p), rng.binomial(4, q)),
        lambda a, b: a / 3 - b / 4,
        lambda p, q: p - q,
    )
    row = study.worst_case({"p": (0.1, 0.8), "q": (0, 0.3)}).iloc[0]
    assert row[["worst_risk", "p", "q"]].tolist() == pytest.approx(
        [1 / 12 + 0.0525, 0.5, 0.3], 1e-5
    )


def test_a_simulated_worst_case():
    rules = {"mle": lambda x: x[0], "hard": lambda x: x[0] * (np.abs(x[0]) > 2)}
    table = es.Study(normal, rules, "theta").worst_case({"theta": (0, 6)}, seed=1)
    theta = np.linspace(0, 6, 6001)
    low, high = -2 - theta, 2 - theta
    risk = 1 + (theta**2 - 1) * (special.ndtr(high) - special.ndtr(low))
    risk += high * stats.norm.pdf(high) - low * stats.norm.pdf(low)
    assert_near(table, "worst_risk", [1, risk.max()])
    assert table["theta"][1] == pytest.approx(theta[risk.argmax()], abs=0.15)


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("bayes_risk", {"theat": stats.norm()}, "Did you mean 'theta'"),
        ("bayes_risk", {"theta": 0.5}, "SciPy distribution"),
        ("bayes_risk", stats.norm(), "must be a dict"),
        ("bayes_risk", {"theta": stats.norm()}, "between 0 and 1"),
        ("worst_case", {"theta": (0, np.inf)}, "finite"),
        ("worst_case", {"theta": (1, 0)}, "low, high"),
    ],
)
def test_bad_priors_and_bounds(method, argument, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(es.Study(binomial, RULES, "theta"), method)(argument)


def test_a_run_still_needs_every_parameter():
    for method in ("run", "exact"):
        with pytest.raises(TypeError, match="needs 'theta'"):
            getattr(es.Study(binomial, RULES, "theta"), method)()
