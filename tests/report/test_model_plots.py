import numpy as np
import pytest
from scipy import stats

import estimand as es

LINE = (-np.inf, np.inf)


def lines(figure):
    return {line.get_label(): line for line in figure.axes[0].lines}


def ridge(rng, n, alpha, beta):
    return rng.normal(alpha + beta, 2.0, n)


def normal(rng, n, mu):
    return rng.normal(mu, 1.0, n)


def test_a_ridge_is_drawn_through_a_maximum():
    data = ridge(np.random.default_rng(1), 25, 1, 2)
    figure = es.Model(ridge, space={"alpha": LINE, "beta": LINE}).plot.likelihood(data, n=25)
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("alpha", "beta")
    flat = lines(figure)["flat direction"]
    sums = [sum(flat.get_xy1()), sum(flat.get_xy2())]
    assert sums == pytest.approx([data.mean()] * 2, abs=1e-3)


def test_a_twin_is_marked_and_in_view():
    def mixture(rng, n, a, b):
        return rng.normal(np.where(rng.random(n) < 0.5, a, b), 1.0)

    def loglik(x, a, b):
        return np.log(0.5 * stats.norm.pdf(x, a) + 0.5 * stats.norm.pdf(x, b)).sum()

    model = es.Model(mixture, space={"a": LINE, "b": LINE}, loglik=loglik)
    figure = model.plot.likelihood(mixture(np.random.default_rng(1), 80, -1, 1), n=80, a=-1, b=1)
    np.testing.assert_allclose(lines(figure)["twin"].get_xydata(), [[1, -1]], atol=0.02)
    assert figure.axes[0].get_xlim()[1] > 1


def test_one_parameter_gives_the_curve():
    data, model = np.array([1.0, 2, 3, 6]), es.Model(normal, space={"mu": LINE})
    mu, height = model.plot.likelihood(data, n=4).axes[0].lines[0].get_data()
    np.testing.assert_allclose(height, -2 * (mu - 3) ** 2, atol=1e-6)
    with pytest.raises(ValueError, match="no unknown parameter 'mus'"):
        model.plot.likelihood(data, n=4, over="mus")


def test_the_contrast_lies_beside_the_discrepancy():
    model, theta = es.Model(normal, space={"mu": LINE}), np.linspace(-1, 3, 9)
    drawn = lines(model.plot.contrast(lambda x, m: (x - m) ** 2 / 2, theta, n=20, mu=1, seed=1))
    np.testing.assert_allclose(
        drawn["discrepancy"].get_ydata(), ((theta - 1) ** 2 + 1) / 2, rtol=0.03
    )
    np.testing.assert_allclose(np.diff(drawn["one sample"].get_ydata(), 2), 0.25)
