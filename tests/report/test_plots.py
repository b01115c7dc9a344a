import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import estimand as es

KINDS = [
    "curve", "risk", "bias", "coverage", "power", "lollipop", "nested_loop",
    "distribution", "zip", "qq", "scatter",
]  # fmt: skip


def lines(ax):
    return {line.get_label(): line for line in ax.lines}


def texts(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def assert_nothing_is_cut_off(figure):
    figure.draw_without_rendering()
    box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(box.x0, box.y0, width - box.x1, height - box.y1) > -0.03


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_each_plot_draws_awkward_names_as_text(awkward, kind):
    result, names = awkward
    figure = getattr(result.plot, kind)()
    assert isinstance(figure, Figure)
    assert_nothing_is_cut_off(figure)
    assert names[1].replace("$", r"\$") in texts(figure)
    assert "Failed replications are left out" in texts(figure)


@pytest.mark.parametrize("kind", KINDS)
def test_each_plot_draws_in_the_given_axes(one, kind):
    figure, ax = pyplot.subplots()
    assert getattr(one.plot, kind)(ax=ax) is figure
    assert ax.has_data()
    assert pyplot.get_fignums() == [figure.number]


def test_curves_show_the_summary_with_its_bands(crossed):
    figure = crossed.plot.coverage()
    summary = crossed.summary().query("law == 'laplace' and estimator == 'shrunk'")
    assert [ax.get_title() for ax in figure.axes] == ["law = normal", "law = laplace"]
    ax = figure.axes[1]
    assert (ax.get_xlabel(), ax.get_xscale()) == ("n", "log")
    np.testing.assert_array_equal(lines(ax)["shrunk"].get_xydata(), summary[["n", "coverage"]])
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert band.min() == pytest.approx((summary.coverage - 1.96 * summary.coverage_mcse).min())
    assert ax.lines[-1].get_ydata()[0] == 0.95


def test_an_estimator_keeps_its_colour(crossed):
    both = lines(crossed.plot.risk().axes[0])
    assert both["wald"].get_color() != both["shrunk"].get_color()
    for plot in (crossed.plot.risk, crossed.plot.qq, crossed.plot.nested_loop):
        alone = lines(plot(estimator="shrunk").axes[0])
        assert "wald" not in alone
        assert alone["shrunk"].get_color() == both["shrunk"].get_color()


def test_panels_go_to_the_given_axes_or_divide_one(crossed):
    figure, axes = pyplot.subplots(1, 2)
    crossed.plot.bias(ax=axes)
    assert all(ax.has_data() for ax in axes)
    figure, (left, right) = pyplot.subplots(1, 2)
    crossed.plot.bias(ax=left)
    assert len(figure.axes) == 3
    assert not right.has_data()
    with pytest.raises(ValueError, match="6 panels, but ax has 2"):
        crossed.plot.qq(ax=[left, right])


def test_200_scenarios_are_all_drawn_or_the_plot_says_otherwise(large):
    figure = large.plot.nested_loop("rmse")
    assert_nothing_is_cut_off(figure)
    drawn = lines(figure.axes[0])["A"].get_ydata()[::2]
    assert sorted(drawn) == sorted(large.summary().query("estimator == 'A'").rmse)
    assert "Showing 12 of 200" in texts(large.plot.distribution())
    assert "Showing" not in texts(large.plot.distribution(n=[4, 8], a=0, b="v"))


def test_each_estimand_is_marked_on_one_distribution():
    estimands = {"observed": 0.8, "causal": -1}
    result = es.simulate(lambda rng: rng.normal(0.8, 0.1, 4), np.mean, estimands, reps=500, seed=1)
    (ax,) = result.plot.distribution().axes
    assert {name: line.get_xdata()[0] for name, line in lines(ax).items()} == estimands
    assert ax.get_xlim()[0] < -1


def test_wild_values_do_not_flatten_a_distribution():
    result = es.simulate(lambda rng: rng.standard_cauchy(3), np.mean, 0, reps=5000, seed=1)
    figure = result.plot.distribution()
    assert np.ptp(figure.axes[0].get_xlim()) < 60
    assert "outside" in texts(figure)
    assert "Heavy tails" in texts(result.plot.bias())


def test_a_lattice_gives_a_histogram_without_teeth():
    result = es.simulate(lambda rng: rng.integers(0, 97), lambda k: k / 97, reps=100_000, seed=1)
    heights = result.plot.distribution().axes[0].patches[0].get_data().values[:-1]
    assert heights.min() > 0.75 * heights.max()


def test_the_zip_closes_at_the_coverage(one):
    for ax, coverage in zip(one.plot.zip().axes, one.summary().coverage, strict=True):
        covering, missing = (part.get_paths()[0].vertices[:, 1] for part in ax.collections)
        assert covering.max() == missing.min() == pytest.approx(100 * coverage, abs=0.25)


def test_normal_errors_lie_on_the_diagonal(one):
    x, y = lines(one.plot.qq().axes[0])["wald"].get_data()
    assert abs(x - y)[abs(x) < 2].max() < 0.3


def test_a_scatter_plot_pairs_data_sets(one):
    x, y = one.plot.scatter("wald", "shrunk").axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, 0.8 * x)


def test_convergence_is_on_log_log_axes(crossed):
    table = crossed.convergence(epsilon=0.2).query("law == 'normal' and estimator == 'wald'")
    for quantity in ("typical_error", "exceedance", "kolmogorov"):
        figure = crossed.plot.convergence(epsilon=0.2, quantity=quantity, law="normal")
        (ax,) = figure.axes
        assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
        np.testing.assert_array_equal(lines(ax)["wald"].get_xydata(), table[["n", quantity]])
        figure.savefig(io.BytesIO())


def test_a_parameter_may_share_its_name_with_a_column():
    result = es.simulate(
        lambda rng, n, rate: rng.poisson(rate, n), np.mean, "rate",
        grid={"n": [4, 16], "rate": [2, 3]}, reps=50, seed=1,
    )  # fmt: skip
    assert [ax.get_title() for ax in result.plot.convergence().axes] == ["rate = 2", "rate = 3"]


def test_the_risk_of_an_array_is_its_joint_risk():
    result = es.simulate(
        lambda rng, scale: rng.normal(0, scale, 10), {"x": lambda x: x}, np.zeros(10),
        grid={"scale": [1, 2]}, reps=2000, seed=1,
    )  # fmt: skip
    (ax,) = result.plot.risk().axes
    assert list(lines(ax)["x"].get_ydata()) == pytest.approx([10, 40], rel=0.05)
    assert len(result.plot.bias(estimand="estimand[3]").axes) == 1


def test_exact_curves(exact):
    p, risk = lines(exact.plot.risk().axes[0])["share"].get_data()
    np.testing.assert_allclose(risk, p * (1 - p) / 6)
    with pytest.raises(ValueError, match="exact result has no replications"):
        exact.plot.distribution()


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda plot: plot.curve("covrage"), "Did you mean 'coverage'"),
        (lambda plot: plot.risk("laws"), "Did you mean 'law'"),
        (lambda plot: plot.risk(n=6), "there are 5, 20, 80"),
        (lambda plot: plot.zip(estimator=["wald", "other"]), "nothing has estimator=other"),
        (lambda plot: plot.scatter("wald", "other"), "'other'"),
        (lambda plot: plot.scatter(estimator="wald"), "two estimators"),
        (lambda plot: plot.convergence(quantity="speed"), "quantity must be"),
    ],
)
def test_bad_requests_name_the_cause(crossed, plot, message):
    with pytest.raises(ValueError, match=message):
        plot(crossed.plot)
    assert not pyplot.get_fignums()


def test_what_is_missing_is_named():
    result = es.simulate(lambda rng: rng.normal(size=3), np.mean, 0, reps=50, seed=1, keep=0)
    with pytest.raises(ValueError, match="no estimator here has a coverage"):
        result.plot.coverage()
    with pytest.raises(ValueError, match="no replications were kept"):
        result.plot.qq()
