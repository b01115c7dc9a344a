"""Natively these are our regressions; with engine="python" they are statsmodels' own."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special


def model(rng, n=80):
    x, z = rng.normal(size=n), rng.binomial(1, 0.5, n)
    columns = {
        "x": x,
        "z": z,
        "y": x + z + rng.normal(size=n),
        "w": rng.uniform(1, 2, n),
        "g": np.arange(n) % 10,
    }
    return pd.DataFrame(
        columns | {"b": rng.binomial(1, special.expit(x / 2)), "k": rng.poisson(np.exp(x / 2))}
    )


def design(data):
    return sm.add_constant(np.column_stack([data["x"], data["z"]]))


def reported(fit):
    lower, upper = fit.conf_int(0.1)[1]
    return {
        "value": fit.params[1],
        "se": fit.bse[1],
        "lower": lower,
        "upper": upper,
        "pvalue": fit.pvalues[1],
    }


def by_name(fit, name="x"):
    lower, _ = fit.conf_int().loc[name]
    return {
        "value": fit.params[name],
        "se": fit.bse[name],
        "lower": lower,
        "upper": fit.conf_int()[1][name],
        "pvalue": fit.pvalues[name],
    }


def by_row(fit):
    return fit.fittedvalues.mean() + fit.predict()[3] + fit.df_resid / fit.nobs


FITS = {
    "ols": lambda d: sm.OLS(d["y"].to_numpy(), design(d)).fit(),
    "hc3": lambda d: sm.OLS(d["y"].to_numpy(), design(d)).fit(cov_type="HC3"),
    "hc1_t": lambda d: sm.OLS(d["y"].to_numpy(), design(d)).fit(cov_type="HC1", use_t=True),
    "cluster": lambda d: sm.OLS(d["y"].to_numpy(), design(d)).fit(
        cov_type="cluster", cov_kwds={"groups": d["g"]}
    ),
    "wls": lambda d: sm.WLS(d["y"].to_numpy(), design(d), weights=d["w"].to_numpy()).fit(
        cov_type="HC2"
    ),
    "logit": lambda d: sm.Logit(d["b"].to_numpy(), design(d)).fit(disp=0),
    "logit_hc1": lambda d: sm.Logit(d["b"].to_numpy(), design(d)).fit(disp=0, cov_type="HC1"),
    "poisson": lambda d: sm.Poisson(d["k"].to_numpy(), design(d)).fit(disp=0),
    "binomial_glm": lambda d: sm.GLM(
        d["b"].to_numpy(), design(d), family=sm.families.Binomial()
    ).fit(),
    "poisson_glm": lambda d: sm.GLM(
        d["k"].to_numpy(), design(d), sm.families.Poisson(), offset=np.log(d["w"].to_numpy())
    ).fit(cov_type="HC0"),
}


@pytest.mark.parametrize("name", FITS)
def test_arrays(both_engines, name):
    fit = FITS[name]
    estimators = {
        "reported": lambda data: reported(fit(data)),
        "by_row": lambda data: by_row(fit(data)),
    }
    both_engines(model, estimators, reps=16, rtol=1e-6)


def test_frames_and_formulas(both_engines):
    def residuals(data):
        fit = smf.ols("y ~ x + z", data).fit()
        return (fit.resid * data["w"]).mean() + fit.scale + fit.predict(data.assign(z=1)).mean()

    estimators = {
        "frame": lambda data: by_name(sm.OLS(data["y"], sm.add_constant(data[["x", "z"]])).fit()),
        "subset": lambda data: by_name(smf.ols("y ~ x", data=data[data.z == 1]).fit()),
        "product": lambda data: by_name(smf.ols("y ~ x * z + w", data).fit(cov_type="HC1"), "x:z"),
        "logit": lambda data: by_name(smf.logit("b ~ x + z", data).fit(disp=False)),
        "position": lambda data: smf.ols("y ~ x:z + w + x", data).fit().params.iloc[1],
        "residuals": residuals,
    }
    both_engines(model, estimators, reps=16, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::estimand.FallbackWarning")
def test_odd_replications_are_left_to_statsmodels(both_engines):
    estimators = {
        name: lambda data, fit=FITS[name]: fit(data).params[1] for name in ("ols", "logit")
    }
    result = both_engines(model, estimators, grid={"n": [5]}, reps=60, rtol=1e-6, engine="auto")
    assert set(result.engines.values()) == {"native", "python"}
