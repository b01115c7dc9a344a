"""Chooses the plots that suit a study, and renders them for a page."""

import base64
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from estimand.report.display import UNPAIRED, has_measure, measure_words, scenario_count
from estimand.report.plots import Plots
from estimand.report.plots.measures import MOST_PANELS
from estimand.report.plots.selection import Selection

if TYPE_CHECKING:
    from estimand.result import Result

Choice = tuple[str, Callable[[], Figure]]


class Picture(NamedTuple):
    caption: str
    # A data URI, and its width in CSS pixels.
    source: str
    width: int


def _measures(result: "Result") -> list[str]:
    rows, columns = result.measured
    names = ["bias", "rmse"] if has_measure(result, "bias") else ["mean_estimate", "empirical_se"]
    if any(row.cell.loss for row in rows):
        names.append("risk")
    if columns["heavy_tails"].any():
        names += ["median_bias", "median_abs_error"]
    return [name for name in (*names, "coverage", "rejection_rate") if has_measure(result, name)]


def _of_measures(plots: Plots, selection: Selection) -> Iterator[Choice]:
    over = selection.axis()
    others = selection.others(over) if over else []
    for name in _measures(plots.result):
        words = measure_words(name)
        words = words[0].upper() + words[1:]
        if over is None or scenario_count(plots.result) <= 2:
            yield f"{words} of each estimator.", partial(plots.lollipop, name)
        elif len(selection.split(lambda entry: entry.key(others))) <= MOST_PANELS // 2:
            yield f"{words} against {over}.", partial(plots.curve, name, over)
        else:
            yield f"{words} in every scenario.", partial(plots.nested_loop, name)


def _of_replicates(plots: Plots, selection: Selection) -> Iterator[Choice]:
    result = plots.result
    kept = selection.having(lambda entry: entry.row.outcome.kept_runs)
    if result.exact or not kept.entries:
        return
    estimates = result.measured[1]["mean_estimate"]
    valued = kept.having(lambda entry: not np.isnan(estimates[entry.index]))
    if valued.entries:
        yield "Sampling distributions.", plots.distribution
    if not np.isnan(kept.column("coverage")).all():
        yield "Zip plot of the intervals.", plots.zip
    if valued.entries and scenario_count(result) <= 4:
        yield "Normal Q-Q plot of the errors.", plots.qq
        groups = valued.panels(valued.varying())
        is_paired = UNPAIRED not in result.notes and all(len(one.entries) > 1 for one in groups)
        if is_paired and len(groups) <= 4 and len(valued.estimators) <= 4:
            yield "One estimator against another.", plots.scatter


def _of_convergence(plots: Plots, selection: Selection) -> Iterator[Choice]:
    result = plots.result
    if "n" not in result.parameter_columns or not has_measure(result, "bias"):
        return
    has_replicates = all(outcome.kept_runs for outcome in result.outcomes.values())
    if has_replicates and selection.is_numeric("n") and min(selection.levels("n").values()) > 0:
        others = selection.others("n")
        curves = selection.split(lambda entry: entry.key(others))
        if len(curves) <= MOST_PANELS // 2 and min(len(one.levels("n")) for one in curves) >= 3:
            yield "How the error shrinks with n.", plots.convergence


def pictures(result: "Result") -> list[Picture]:
    if not result.outcomes:
        return []
    # Plain figures, so that the user's pyplot session and style are no part of the report.
    plots, selection = Plots(result, Figure), Selection.of(result, {})
    kinds = (_of_measures, _of_convergence, _of_replicates)
    with matplotlib.style.context(["default", {"svg.hashsalt": "estimand"}]):
        return [
            _picture(caption, draw()) for kind in kinds for caption, draw in kind(plots, selection)
        ]


def _picture(caption: str, figure: Figure) -> Picture:
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=200, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return Picture(caption, source, round(100 * figure.get_figwidth()))
