"""Plots of the performance measures: curves, lollipops and nested loops."""

from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from estimand.report.display import checked_measure, measure_words
from estimand.report.plots.canvas import FAINT, REFERENCE, SMALL, Canvas, log_scale, plain
from estimand.report.plots.selection import Selection, short

# Standard errors on each side of a 95% Monte Carlo interval.
Z = 1.96
MOST_PANELS = 24
_MOST_LOLLIPOPS = 72
_SHARES = {"coverage", "miss_below", "miss_above", "rejection_rate"}
_SIZES = {"empirical_se", "mse", "rmse", "mae", "risk", "median_abs_error", "model_se", "width"}
_ROBUST = _SHARES | {"median_bias", "median_abs_error"}


def _target(measure: str, level: float) -> float | None:
    """What a well-behaved method would give."""
    return {
        "bias": 0.0, "relative_bias": 0.0, "median_bias": 0.0, "se_ratio": 1.0, "coverage": level,
        "miss_below": (1 - level) / 2, "miss_above": (1 - level) / 2, "rejection_rate": 1 - level,
    }.get(measure)  # fmt: skip


def _measured(selection: Selection, canvas: Canvas, measure: str) -> Selection:
    """The rows that have the measure. An array's joint row stands for its components."""
    columns = selection.result.measured[1]
    values = columns[checked_measure(measure)]
    selection = selection.having(
        lambda entry: not np.isnan(values[entry.index]), f"no estimator here has a {measure}"
    )
    joint = {entry.estimand for entry in selection.entries if entry.row.component is None}
    selection = selection.having(
        lambda entry: entry.row.component is None or entry.row.cell.estimand not in joint
    )
    canvas.notes += selection.cautions()
    heavy = selection.having(lambda entry: columns["heavy_tails"][entry.index]).estimators
    if heavy and measure not in _ROBUST:
        canvas.notes.append(f"Heavy tails make this measure unreliable for {', '.join(heavy)}.")
    if infinite := selection.having(lambda entry: np.isinf(values[entry.index])).estimators:
        canvas.notes.append(f"Infinite values are not drawn ({', '.join(infinite)}).")
    return selection


def _interval(selection: Selection, measure: str) -> NDArray[Any]:
    """The value, and the ends of its Monte Carlo interval."""
    value, error = selection.column(measure), selection.column(f"{measure}_mcse")
    value = np.where(np.isfinite(value), value, np.nan)
    ends = value + Z * np.array([[0], [-1], [1]]) * np.where(np.isfinite(error), error, 0)
    return np.clip(ends, 0, 1) if measure in _SHARES else ends


def _spans_decades(selection: Selection, measure: str) -> bool:
    values = selection.column(measure)
    values = values[np.isfinite(values)]
    return measure in _SIZES and len(values) > 0 and 0 < 30 * values.min() < values.max()


def _fit_log_scale(ax: Axes, side: str, selection: Selection, measure: str) -> None:
    """The limits follow the values, since an interval may reach below zero."""
    values = _interval(selection, measure)[0]
    ax.set(**{f"{side}lim": (np.nanmin(values) / 1.4, np.nanmax(values) * 1.4)})
    log_scale(ax, side)


def _explanation(selection: Selection, marks: str, target: float | None) -> str:
    if selection.result.exact:
        parts = ["Exact values."]
    else:
        parts = [f"{marks} are 95% Monte Carlo intervals."]
    if target is not None:
        parts.append(f"The dashed line is at {target:g}.")
    return " ".join(parts)


def _is_geometric(values: NDArray[Any]) -> bool:
    if len(values) < 3 or values[0] <= 0 or values[-1] < 8 * values[0]:
        return False
    steps, ratios = np.diff(values), np.diff(np.log(values))
    return bool(ratios.std() / ratios.mean() < steps.std() / steps.mean())


def draw_band(ax: Axes, x: Any, interval: Any, look: dict[str, Any], name: str) -> None:
    order = np.argsort(x)
    x, (value, low, high) = np.asarray(x)[order], np.asarray(interval)[:, order]
    ax.fill_between(x, low, high, color=look["color"], alpha=0.2, linewidth=0)
    ax.plot(x, value, label=plain(name), **look)
    if len(x) == 1:
        ax.vlines(x, low, high, color=look["color"], linewidth=1)
        ax.plot(x, value, color=look["color"], marker=look["marker"] or ".")


def curves(selection: Selection, canvas: Canvas, measure: str, over: str | None) -> Figure:
    parameter = selection.axis() if over is None else selection.parameter(over)
    if parameter is None:
        return lollipop(selection, canvas, measure)
    selection = _measured(selection, canvas, measure)
    others, levels = selection.others(parameter), selection.levels(parameter)
    panels = canvas.at_most(selection.panels(others), MOST_PANELS, "panels")
    numeric, target = selection.is_numeric(parameter), _target(measure, selection.result.level)
    places = dict(zip(levels, levels.values() if numeric else range(len(levels)), strict=True))
    ticks = np.array(list(places.values()), float)
    alike = measure in _SHARES or len({panel.first.estimand for panel in panels}) == 1
    axes = canvas.panels([panel.heading(others) for panel in panels], share="xy" if alike else "x")
    estimators = selection.estimators
    style = {"linestyle": ""} if not numeric else {"marker": ""} if len(levels) > 15 else {}
    for ax, panel in zip(axes, panels, strict=True):
        for line in panel.by_estimator():
            name, interval = line.first.estimator, _interval(line, measure)
            x = np.array([places[entry.keys.get(parameter)] for entry in line.entries], float)
            look = canvas.look(name, **style)
            if numeric:
                draw_band(ax, x, interval, look, name)
            else:
                x += 0.6 * ((estimators.index(name) + 0.5) / len(estimators) - 0.5)
                ax.vlines(x, *interval[1:], color=canvas.colour(name), linewidth=1)
                ax.plot(x, interval[0], label=plain(name), **look)
        if target is not None:
            ax.axhline(target, **REFERENCE)
        if not numeric:
            _name_levels(ax, list(map(short, levels.values())))
        elif _is_geometric(ticks):
            log_scale(ax, "x", ticks.tolist())
        elif len(ticks) <= 6 and np.diff(ticks).min(initial=np.inf) > np.ptp(ticks) / 9:
            ax.set_xticks(ticks, list(map(short, levels.values())))
        if _spans_decades(scope := selection if alike else panel, measure):
            _fit_log_scale(ax, "y", scope, measure)
    canvas.label(parameter, measure_words(measure))
    keys = canvas.keys(estimators, **style)
    return canvas.finish(keys, _explanation(selection, "Bands" if numeric else "Bars", target))


def _name_levels(ax: Axes, names: list[str]) -> None:
    inches = ax.bbox.width / ax.figure.dpi
    every = slice(None, None, int(len(names) / (5 * inches)) + 1)
    crowded = len(names[every]) * (max(map(len, names)) + 1) > 14 * inches
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names))[every], map(plain, names[every]), **slant if crowded else {})
    ax.set_xlim(-0.5, len(names) - 0.5)
    ax.grid(False, axis="x")


def lollipop(selection: Selection, canvas: Canvas, measure: str) -> Figure:
    selection = _measured(selection, canvas, measure)
    estimators, parameters = selection.estimators, selection.varying()
    target = _target(measure, selection.result.level)

    def group_of(entry: Any) -> Any:
        return entry.key(parameters), entry.estimand

    groups = canvas.at_most(
        selection.split(group_of), max(_MOST_LOLLIPOPS // len(estimators), 1), "settings"
    )
    lines = len(groups) * (len(estimators) + 0.7)
    alone = len(groups) == 1
    (ax,) = canvas.panels(
        [selection.heading(parameters) if alone else ""], (6.2, lines * (0.28 if alone else 0.12))
    )
    logarithmic = _spans_decades(selection, measure)
    step = 1 / (len(estimators) + 0.7)
    for place, group in enumerate(groups):
        for line in group.by_estimator():
            name = line.first.estimator
            y = place + step * (estimators.index(name) - (len(estimators) - 1) / 2)
            (value,), (low,), (high,) = _interval(line, measure)
            colour = canvas.colour(name)
            if not logarithmic and measure != "mean_estimate":
                ax.plot([target or 0, value], [y, y], color=colour, linewidth=0.7)
            ax.plot(
                [low, high], [y, y], color=colour, linewidth=5, alpha=0.3, solid_capstyle="butt"
            )
            ax.plot([value], [y], label=plain(name), **canvas.look(name, linestyle=""))
    if alone:
        places = step * (np.arange(len(estimators)) - (len(estimators) - 1) / 2)
        ax.set_yticks(places, [plain(name, 30) for name in estimators])
    else:
        ax.set_yticks(range(len(groups)), [plain(one.heading(parameters), 44) for one in groups])
        ax.set_yticks(np.arange(len(groups) - 1) + 0.5, minor=True)
        ax.grid(color="#EAEAEA", axis="y", which="minor")
    ax.tick_params(axis="y", which="both", length=0)
    ax.grid(False, axis="y", which="major")
    ax.set_ylim(len(groups) - 0.5, -0.5)
    if target is not None:
        ax.axvline(target, **REFERENCE)
    if logarithmic:
        _fit_log_scale(ax, "x", selection, measure)
    canvas.label(measure_words(measure), None)
    keys = [] if alone else canvas.keys(estimators, linestyle="")
    return canvas.finish(keys, _explanation(selection, "Shaded bars", target))


def nested_loop(selection: Selection, canvas: Canvas, measure: str) -> Figure:
    """Rücker and Schwarzer's plot: all scenarios in a row, above a step line for each parameter."""
    selection = _measured(selection, canvas, measure)
    # The parameter with the most levels changes fastest, which keeps the outer steps legible.
    parameters = sorted(selection.varying(), key=lambda name: len(selection.levels(name)))
    if not parameters:
        return lollipop(selection, canvas, measure)
    levels = [selection.levels(name) for name in parameters]
    ranks = [{key: rank for rank, key in enumerate(keys)} for keys in levels]

    def position(entry: Any) -> tuple[int, ...]:
        return tuple(rank[key] for rank, key in zip(ranks, entry.key(parameters), strict=True))

    order = sorted(set(map(position, selection.entries)))
    places, edges = {one: place for place, one in enumerate(order)}, np.arange(len(order) + 1)
    panels = canvas.at_most(selection.panels([]), 4, "estimands")
    strip = 0.42 * len(parameters)
    axes = canvas.panels([panel.heading([]) for panel in panels], (8.5, 2.4 + strip), columns=1)
    target = _target(measure, selection.result.level)
    for ax, panel in zip(axes, panels, strict=True):
        for line in panel.by_estimator():
            name, interval = line.first.estimator, np.full((3, len(edges)), np.nan)
            interval[:, [places[position(entry)] for entry in line.entries]] = _interval(
                line, measure
            )
            value, low, high = interval[:, :-1].repeat(2, axis=1)
            x, look = edges.repeat(2)[1:-1], canvas.look(name, marker="", linewidth=1.1)
            ax.fill_between(x, low, high, color=look["color"], alpha=0.2, linewidth=0)
            ax.plot(x, value, label=plain(name), **look)
        if target is not None:
            ax.axhline(target, **REFERENCE)
        if _spans_decades(panel, measure):
            _fit_log_scale(ax, "y", panel, measure)
        ax.set(xlim=(0, len(order)), xticks=[])
        _draw_loops(ax, parameters, levels, np.array(order).T, strip / 2.6)
    canvas.label(None, measure_words(measure))
    keys = canvas.keys(selection.estimators, marker="")
    return canvas.finish(keys, _explanation(selection, "Bands", target))


def _draw_loops(
    ax: Axes, parameters: list[str], levels: list[dict[Any, Any]], ranks: Any, height: float
) -> None:
    if (place := ax.get_subplotspec()) is None:
        key = ax.inset_axes((0, -height, 1, height), sharex=ax)
    else:
        grid = place.subgridspec(2, 1, height_ratios=(1, height), hspace=0.02)
        ax.set_subplotspec(grid[0])
        key = ax.figure.add_subplot(grid[1], sharex=ax)
    key.set_axis_off()
    key.set_ylim(-len(parameters), 0)
    for depth, (name, values, rank) in enumerate(zip(parameters, levels, ranks, strict=True)):
        steps = 0.42 * rank / (len(values) - 1) - depth - 0.95
        key.stairs(steps, np.arange(len(rank) + 1), baseline=None, color=FAINT, linewidth=0.8)
        names = list(map(short, values.values()))
        if len(", ".join(names)) > 90:
            names = [*names[:3], "…", f"{names[-1]} ({len(names)} values)"]
        key.text(0, -depth - 0.44, plain(f"{name}: {', '.join(names)}"), fontsize=SMALL)
    starts = np.cumsum([len(list(run)) for _, run in groupby(ranks[0])])[:-1]
    for start in starts if len(parameters) > 1 and len(starts) < 20 else ():
        ax.axvline(start, color="#CCCCCC", linewidth=0.6, zorder=0)
