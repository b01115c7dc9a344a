"""Plots of the kept replications: distributions, zip plots, Q-Q plots and scatter plots."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray
from scipy import special

from estimand.report.display import UNPAIRED, with_error
from estimand.report.plots.canvas import FAINT, INK, NORMAL, REFERENCE, SMALL, Canvas, plain
from estimand.report.plots.selection import Entry, Selection

Numbers = NDArray[Any]

MOST_PANELS = 12
_MOST_INTERVALS, _MOST_POINTS, _MOST_QUANTILES, _BINS = 400, 2000, 200, 70
_TRUTH_DASHES = ((0, (4, 3)), (0, (1, 1.5)), (0, (6, 2, 1, 2)), "-")


def _with_replicates(selection: Selection, canvas: Canvas, measure: str, what: str) -> Selection:
    result = selection.result
    if result.exact:
        raise ValueError("an exact result has no replications to plot; use study.run() for those")
    values = result.measured[1][measure]
    selection = (
        selection.having(lambda entry: entry.row.outcome.kept_runs, "no replications were kept")
        .having(lambda entry: entry.row.component is not None)
        .having(lambda entry: not np.isnan(values[entry.index]), f"no estimator here gave {what}")
    )
    canvas.notes += selection.cautions()
    return selection


def _kept(entry: Entry, column: int) -> Numbers:
    return entry.row.outcome.kept(column + (entry.row.component or 0))


def _truth(entry: Entry) -> Numbers:
    """Its distinct values, so there is one where it is fixed and none where it is unknown."""
    truth = entry.row.cell.truth
    values = np.zeros(0) if truth is None else _kept(entry, truth.column)
    values = values[np.isfinite(values)]
    return values[:1] if len(values) and values.min() == values.max() else values


def _values(entry: Entry, as_errors: bool) -> Numbers:
    """The estimates, with NaN for failures."""
    cell = entry.row.cell
    values = _kept(entry, cell.first)
    return values - _kept(entry, cell.truth.column) if as_errors and cell.truth else values


def _finite(values: Numbers) -> Numbers:
    return values[np.isfinite(values)]


def _truth_varies(selection: Selection) -> bool:
    return any(len(_truth(entry)) > 1 for entry in selection.entries)


def _range(samples: list[Numbers], marks: Any = ()) -> tuple[float, float]:
    """Holds the bulk of every sample, so that a few wild values do not flatten the rest."""
    ends = list(marks)
    for sample in filter(len, samples):
        least, low, high, most = np.quantile(sample, [0, 0.05, 0.95, 1])
        reach = high - low or np.inf
        ends += [max(least, low - reach), min(most, high + reach)]
    low, high = min(ends, default=0.0), max(ends, default=0.0)
    margin = 0.04 * (high - low) or 0.05 * abs(low) or 0.5
    margin = max(margin, 1e-12 * abs(low))
    return low - margin, high + margin


def _corner(ax: Axes, text: str, y: float = 0.02) -> None:
    box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
    ax.text(0.99, y, text, transform=ax.transAxes, ha="right", size=SMALL, color=FAINT, bbox=box)


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.99 else "over 99%"


def _histogram(values: Numbers, low: float, high: float) -> tuple[Numbers, Numbers]:
    """Counts and edges. Values on a lattice get a whole number of its points in each bin."""
    values = values[(low <= values) & (values <= high)]
    if not len(values):
        return np.zeros(1), np.array([low, high])
    span = high - low
    distinct = np.unique(np.round((values - low) / span, 9)) * span + low
    bins = int(np.clip(2 * len(values) ** (1 / 3), 8, _BINS))
    width = max(np.ptp(values) / bins, span / 400)
    if len(distinct) == 1:
        width = step = span / 100
    elif len(distinct) < len(values) / 3:
        step = np.median(np.diff(distinct))
        width = step * max(round(width / step), 1)
    else:
        step = 0
    if step > span / 40:
        # A few separate values are spikes, not a continuum.
        width = step = step / np.ceil(40 * step / span)
    start = values.min() - step / 2
    count = max(int(np.ceil((values.max() - start) / width - 1e-9)), 1)
    places = np.minimum(((values - start) / width).astype(int), count - 1)
    return np.bincount(places, minlength=count), start + width * np.arange(count + 1)


def _shared_estimates(selection: Selection, parameters: list[str]) -> list[list[Selection]]:
    """Panels, each with the estimands against which the very same estimates are scored."""

    def same(one: Selection, other: Selection) -> bool:
        return (
            one.estimators == other.estimators
            and one.first.row.component == other.first.row.component
            and not (_truth_varies(one) or _truth_varies(other))
            and all(
                np.array_equal(_values(a, False), _values(b, False), equal_nan=True)
                for a, b in zip(one.entries, other.entries, strict=True)
            )
        )

    panels = []
    for scenario in selection.split(lambda entry: (entry.key(parameters), entry.row.component)):
        own: list[list[Selection]] = []
        for estimand in scenario.panels([]):
            if match := next((panel for panel in own if same(panel[0], estimand)), None):
                match.append(estimand)
            else:
                own.append([estimand])
        panels += own
    return panels


def distribution(selection: Selection, canvas: Canvas) -> Figure:
    selection = _with_replicates(selection, canvas, "mean_estimate", "a value")
    parameters, estimators = selection.varying(), selection.estimators
    panels = canvas.at_most(_shared_estimates(selection, parameters), MOST_PANELS, "panels")
    titles = [panel[0].heading(parameters, estimand=len(panel) == 1) for panel in panels]
    axes = canvas.panels(titles, (3.1, 0.8 + 0.42 * len(estimators)), share="y")
    keys: dict[str, Line2D] = {}
    for index, (ax, panel) in enumerate(zip(axes, panels, strict=True)):
        errors = _truth_varies(panel[0])
        marks = {"truth": 0.0} if errors else {}
        for part in panel if not errors else ():
            for truth in _truth(part.first):
                marks[part.first.estimand if len(panel) > 1 else "truth"] = truth
        samples = {entry.estimator: _finite(_values(entry, errors)) for entry in panel[0].entries}
        low, high = _range(list(samples.values()), marks.values())
        for name, sample in samples.items():
            counts, edges = _histogram(sample, low, high)
            base, colour = -estimators.index(name), canvas.colour(name)
            heights = base + 0.85 * counts / max(counts.max(), 1)
            ax.stairs(heights, edges, baseline=base, fill=True, color=colour, alpha=0.75)
            if len(sample) and (outside := 1 - counts.sum() / len(sample)) >= 0.001:
                place = (base + len(estimators) - 0.3) / (len(estimators) + 0.05)
                _corner(ax, f"{_percent(outside)} outside", place)
        for name, truth in marks.items():
            dashes = _TRUTH_DASHES[[*keys, name].index(name) % len(_TRUTH_DASHES)]
            look: dict[str, Any] = REFERENCE | {"linestyle": dashes, "linewidth": 1.1, "zorder": 3}
            keys.setdefault(name, ax.axvline(truth, label=plain(name), **look))
        ax.set(xlim=(low, high), ylim=(0.95 - len(estimators), 1))
        ax.set_yticks(0.3 - np.arange(len(estimators)), [plain(name, 24) for name in estimators])
        ax.tick_params(axis="y", length=0, labelleft=index % canvas.columns == 0)
        ax.locator_params(axis="x", nbins=5)
        ax.grid(False, axis="y")
        ax.set_xlabel("estimate − truth" if errors else "estimate", fontsize=NORMAL)
    return canvas.finish(list(keys.values()), "Each histogram is scaled to the same height.")


def zip_plot(selection: Selection, canvas: Canvas) -> Figure:
    """Morris, White and Crowther's plot: intervals ranked by how near they come to missing."""
    selection = _with_replicates(selection, canvas, "coverage", "an interval for a known truth")
    parameters, across = selection.varying(), len(selection.estimators)
    groups = canvas.at_most(selection.panels(parameters), max(MOST_PANELS // across, 1), "settings")
    titles = [
        ": ".join(filter(None, [entry.estimator, group.heading(parameters)]))
        for group in groups
        for entry in group.entries
    ]
    axes = iter(canvas.panels(titles, (2.7, 2.6), across if 1 < across <= 4 else None, "y"))
    result = selection.result
    columns = result.measured[1]
    for group in groups:
        intervals = [_ranked_intervals(result.kept(entry.row)) for entry in group.entries]
        low, high = _range([_finite(ends) for pair in intervals for ends in pair], [0.0])
        for entry, ends in zip(group.entries, intervals, strict=True):
            ax = next(axes)
            _draw_zip(ax, ends, low, high, canvas.colour(entry.estimator))
            ax.axhline(100 * result.level, **REFERENCE | {"zorder": 3})
            shares = (columns[name][entry.index] for name in ("coverage", "coverage_mcse"))
            ax.set_title(f"{ax.get_title()}\ncoverage {with_error(*shares)}", fontsize=NORMAL)
    canvas.label("interval − truth", "centile, by nearness to a miss")
    keys = [
        Patch(color=INK, label="misses the truth"),
        Line2D([], [], label="nominal", **REFERENCE),
    ]
    return canvas.finish(keys, "Coverage is where the colour ends.")


def _ranked_intervals(kept: dict[str, Numbers]) -> Numbers:
    """An even spread of the intervals, less the truth, from the best centred to the worst miss."""
    ends = np.array([kept["lower"], kept["upper"]]) - kept["truth"]
    if ends.ndim < 2:
        return np.zeros((2, 0))
    lower, upper = ends = ends[:, ~np.isnan(ends).any(axis=0)]
    with np.errstate(all="ignore"):
        # In half-widths, so that exactly the misses are above 1.
        distance = np.nan_to_num(abs(lower + upper) / (upper - lower), nan=0, posinf=np.inf)
    beyond = np.maximum(lower, -upper)
    order = np.lexsort([beyond, distance, beyond > 0])
    count = min(len(order), _MOST_INTERVALS)
    return ends[:, order[((np.arange(count) + 0.5) * len(order) / max(count, 1)).astype(int)]]


def _draw_zip(ax: Axes, ends: Numbers, low: float, high: float, colour: str) -> None:
    misses = (ends[0] > 0) | (ends[1] < 0)
    edges = np.linspace(0, 100, len(misses) + 1)
    lower, upper = np.clip(ends, low, high)
    # An interval of no width must still be seen.
    upper = np.maximum(upper, lower + (high - low) / 200)
    for chosen, shade, alpha in ((~misses, colour, 0.6), (misses, INK, 0.9)):
        ax.fill_betweenx(
            edges.repeat(2)[1:-1], lower.repeat(2), upper.repeat(2), where=chosen.repeat(2),
            color=shade, alpha=alpha, linewidth=0,
        )  # fmt: skip
    ax.axvline(0, color=FAINT, linewidth=0.8)
    ax.set(xlim=(low, high), ylim=(0, 100))
    ax.locator_params(axis="x", nbins=5)


def qq(selection: Selection, canvas: Canvas) -> Figure:
    selection = _with_replicates(selection, canvas, "mean_estimate", "a value")
    parameters = selection.varying()
    panels = canvas.at_most(selection.panels(parameters), MOST_PANELS, "panels")
    axes = canvas.panels([panel.heading(parameters) for panel in panels], (2.8, 2.4), share="x")
    constant = {}
    for ax, panel in zip(axes, panels, strict=True):
        for entry in panel.entries:
            errors = np.sort(_finite(_values(entry, True)))
            if len(errors) < 2 or errors[0] == errors[-1]:
                constant[entry.estimator] = True
                continue
            # The quartiles serve where there are no moments.
            low, centre, high = np.quantile(errors, special.ndtr([-0.6745, 0, 0.6745]))
            scale = (high - low) / (2 * 0.6745) or errors.std()
            edge = special.ndtri(max(0.5 / len(errors), 0.001))
            wanted = special.ndtr(np.linspace(edge, -edge, _MOST_QUANTILES))
            ranks = np.unique((wanted * len(errors)).astype(int).clip(0, len(errors) - 1))
            look = canvas.look(entry.estimator, linestyle="", markersize=2)
            normal = special.ndtri((ranks + 0.5) / len(errors))
            ax.plot(normal, (errors[ranks] - centre) / scale, label=plain(entry.estimator), **look)
        ax.plot([-3.2, 3.2], [-3.2, 3.2], **REFERENCE)[0].set_zorder(3)
        if max(map(abs, ax.get_ylim())) > 20:
            ax.set_yscale("symlog", linthresh=4, linscale=2)
            ax.yaxis.set_major_formatter("{x:g}")
            _corner(ax, "log scale beyond ±4")
    if constant:
        canvas.notes.append(f"Estimates that never vary are not drawn ({', '.join(constant)}).")
    canvas.label("normal quantile", "standardised error")
    explanation = "Errors are centred at their median and scaled by their quartiles."
    return canvas.finish(canvas.keys(selection.estimators, linestyle=""), explanation)


def scatter(selection: Selection, canvas: Canvas, x: str | None, y: str | None) -> Figure:
    if UNPAIRED in selection.result.notes:
        raise ValueError("these estimators are not paired; give es.summarize its rep= column")
    selection = _with_replicates(selection, canvas, "mean_estimate", "a value")
    parameters, estimators = selection.varying(), selection.estimators
    for name in (x, y):
        if name is not None and name not in estimators:
            raise ValueError(f"no values from an estimator {name!r}; there are {estimators}")
    if x is None and y is None:
        pairs = list(combinations(estimators, 2))
    else:
        across, up = (estimators if name is None else [name] for name in (x, y))
        pairs = [(one, other) for one in across for other in up if one != other]
    found = []
    groups = selection.panels(parameters)
    for group in canvas.at_most(groups, max(MOST_PANELS // max(len(pairs), 1), 1), "settings"):
        entries = {entry.estimator: entry for entry in group.entries}
        found += [(group, entries[a], entries[b]) for a, b in pairs if {a, b} <= entries.keys()]
    if not found:
        raise ValueError("a scatter plot needs two estimators of the same estimand")
    found = canvas.at_most(found, MOST_PANELS, "panels")
    axes = canvas.panels([group.heading(parameters) for group, _, _ in found], (2.8, 2.7))
    for ax, (group, *pair) in zip(axes, found, strict=True):
        errors = _truth_varies(group)
        points = np.array([_values(entry, errors) for entry in pair])
        points = points[:, np.isfinite(points).all(axis=0)][:, :_MOST_POINTS]
        truths = [0.0] if errors else list(_truth(group.first))
        low, high = _range(list(points), truths)
        ax.plot(*points, ".", color=FAINT, markersize=3, alpha=0.35, mew=0, rasterized=True)
        ax.axline((low, low), slope=1, **REFERENCE)
        ax.plot(truths, truths, "+", color="black", markersize=11, mew=1.6)
        ax.set(xlim=(low, high), ylim=(low, high), box_aspect=1)
        ax.locator_params(nbins=5)
        for entry, axis in zip(pair, (ax.xaxis, ax.yaxis), strict=True):
            text = plain(entry.estimator + " − truth" * errors, 32)
            axis.set_label_text(text, color=canvas.colour(entry.estimator), fontsize=NORMAL)
        if outside := ((points < low) | (points > high)).any(axis=0).sum():
            _corner(ax, f"{_percent(outside / points.shape[1])} outside")
    explanation = f"Each point is one data set, up to {_MOST_POINTS:,}. A cross marks the truth."
    return canvas.finish(explanation=explanation)
