"""How the error shrinks as the sample grows, on log-log axes."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from estimand.keys import describe
from estimand.report.display import with_error
from estimand.report.plots.canvas import REFERENCE, SMALL, Canvas, log_scale, plain
from estimand.report.plots.measures import Z, draw_band
from estimand.report.plots.selection import Entry, Selection

_MOST_PANELS = 12
# Each quantity's label, and the column and name of its bound.
_QUANTITIES = {
    "typical_error": ("typical error", None, ""),
    "exceedance": ("P(|error| > ε)", "chebyshev_bound", "Chebyshev's bound"),
    "kolmogorov": ("distance to the normal", "berry_esseen_bound", "Berry-Esseen bound"),
}
_BOUND: dict[str, Any] = {"linestyle": ":", "linewidth": 1.2}


def convergence(
    selection: Selection, canvas: Canvas, over: str, epsilon: float | None, quantity: str
) -> Figure:
    if quantity not in _QUANTITIES:
        raise ValueError(f"quantity must be one of {list(_QUANTITIES)}, but is {quantity!r}")
    words, bound, bound_words = _QUANTITIES[quantity]
    result, over = selection.result, selection.parameter(over)
    found = result.convergence(over, epsilon)
    # The parameters come first, and one such as `rate` has been renamed.
    names = dict(zip(result.parameter_columns, found.columns, strict=False))
    table = {
        (*(_key(row[column]) for column in names.values()), row["estimator"], row["estimand"]): row
        for row in found.to_dict("records")
    }

    def row_of(entry: Entry) -> Any:
        return table.get((*map(_key, map(entry.value, names)), entry.estimator, entry.estimand))

    selection = selection.having(row_of, "no estimator here has errors to follow")
    canvas.notes += selection.cautions()
    others = selection.others(over)
    panels = canvas.at_most(selection.panels(others), _MOST_PANELS, "panels")
    axes = canvas.panels([panel.heading(others) for panel in panels], share="x")
    keys = canvas.keys(selection.estimators)
    has_bound = has_zero = False
    for ax, panel in zip(axes, panels, strict=True):
        drawn, rates = [], []
        for line in panel.by_estimator():
            name, look = line.first.estimator, canvas.look(line.first.estimator)
            rows = sorted(map(row_of, line.entries), key=lambda row: row[names[over]])
            x, value, error = (
                np.array([row[column] for row in rows], float)
                for column in (names[over], quantity, f"{quantity}_mcse")
            )
            has_zero |= bool((value == 0).any())
            value[value == 0] = np.nan
            draw_band(ax, x, value + Z * np.array([[0], [-1], [1]]) * error, look, name)
            drawn += list(value)
            if bound:
                limits = np.array([row[bound] for row in rows], float)
                ax.plot(x, limits, color=look["color"], **_BOUND)
                has_bound |= bool(np.isfinite(limits).any())
                # A bound above 1 says nothing about a probability.
                drawn += list(np.minimum(limits, 1))
            elif rate := with_error(rows[0]["rate"], rows[0]["rate_se"]):
                rates.append(Line2D([], [], label=rate, **canvas.look(name, linestyle="")))
        if drawn := [value for value in drawn if 0 < value < np.inf]:
            ax.set_ylim(min(drawn) / (2.5 if rates else 1.3), max(drawn) * 1.3)
            log_scale(ax, "y")
        log_scale(ax, "x", list(selection.levels(over).values()))
        if 0 < len(rates) <= 6:
            options = {"fontsize": SMALL - 1, "title_fontsize": SMALL - 1, "handletextpad": 0}
            legend = ax.legend(handles=rates, title="rate", loc="lower left", **options)
            legend.set_frame_on(False)
    if has_bound:
        keys.append(Line2D([], [], color=REFERENCE["color"], label=plain(bound_words), **_BOUND))
    if has_zero:
        canvas.notes.append("Zeros cannot be drawn on these axes.")
    epsilons = {row_of(entry)["epsilon"] for entry in selection.entries}
    canvas.label(over, words.replace("ε", f"{epsilons.pop():.3g}") if len(epsilons) == 1 else words)
    explanation = "Exact values." if result.exact else "Bands are 95% Monte Carlo intervals."
    if not bound:
        explanation += f" The error falls as {over} to the power −rate."
    return canvas.finish(keys, explanation)


def _key(value: Any) -> str:
    """A parameter that a scenario lacks is None there, but may be NaN in a DataFrame."""
    return describe(None if isinstance(value, float) and np.isnan(value) else value)
