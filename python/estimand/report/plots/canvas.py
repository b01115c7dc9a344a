"""The one style of all plots, and a grid of panels to draw them on."""

import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from estimand.report.display import one_line

T = TypeVar("T")

# Okabe and Ito's colours, with Tol's wine and indigo in place of yellow and black.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#332288")
_MARKERS = "os^Dv<>PXph"
_DASHES = ("-", "--", "-.", ":")
INK, FAINT = "#222222", "#666666"
REFERENCE: dict[str, Any] = {
    "color": INK,
    "linewidth": 0.8,
    "linestyle": (0, (4, 3)),
    "zorder": 1.5,
}
SMALL, NORMAL = 8, 9
# Characters of small text in an inch.
_PER_INCH = 15


def plain(text: Any, width: int | None = None) -> str:
    """Matplotlib would read what lies between two dollar signs as mathematics."""
    text = one_line(text)
    if width is not None:
        # A setting such as "n = 10" stays on one line.
        joined = re.sub(r"[^\s,]+ = [^,]{1,20}", lambda found: found[0].replace(" ", "\0"), text)
        text = textwrap.fill(joined, width).replace("\0", " ")
    return text.replace("$", r"\$")


def log_scale(ax: Axes, side: str, ticks: Sequence[float] = ()) -> None:
    """With plain numbers for labels, at `ticks` if those are few."""
    ax.set(**{f"{side}scale": "log"})
    axis = getattr(ax, f"{side}axis")
    low, high = getattr(ax, f"get_{side}lim")()
    if 0 < len(ticks) <= 6:
        axis.set_ticks(ticks)
        axis.set_ticks([], minor=True)
    elif high / low < 4:
        axis.set_major_locator(MaxNLocator(5))
    elif high / low < 300:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 40 else (1, 3)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def pyplot_figure(**options: Any) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(**options)


@dataclass
class Canvas:
    """Where one plot goes: a new figure, an Axes to divide, or an Axes for each panel."""

    target: Any = None
    # All the result's estimators, so that each has the same look in every plot.
    estimators: Sequence[str] = ()
    new_figure: Callable[..., Figure] = pyplot_figure
    # What the user chose that the panels' titles do not show.
    setting: str = ""
    notes: list[str] = field(default_factory=list)
    axes: list[Axes] = field(default_factory=list)
    columns: int = 1

    def look(self, estimator: str, **changes: Any) -> dict[str, Any]:
        index = self.estimators.index(estimator)
        return {
            "color": COLOURS[index % len(COLOURS)],
            "marker": _MARKERS[index % len(_MARKERS)],
            "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)],
            "markersize": 4,
            "linewidth": 1.4,
            **changes,
        }

    def colour(self, estimator: str) -> str:
        return self.look(estimator)["color"]

    def keys(self, estimators: Iterable[str], **changes: Any) -> list[Artist]:
        return [
            Line2D([], [], label=plain(name), **self.look(name, **changes)) for name in estimators
        ]

    def at_most(self, items: Sequence[T], most: int, what: str) -> list[T]:
        """An even spread of them. The plot says so if any were left out."""
        if isinstance(self.target, Sequence | np.ndarray):
            most = max(most, np.size(self.target))
        if len(items) <= most:
            return list(items)
        self.notes.append(f"Showing {most} of {len(items):,} {what}, evenly spread.")
        return [items[index] for index in np.linspace(0, len(items) - 1, most).round().astype(int)]

    def panels(
        self,
        titles: Sequence[str],
        size: tuple[float, float] = (3.0, 2.3),
        columns: int | None = None,
        share: str = "",
    ) -> list[Axes]:
        """`size` is one panel's, in inches. `share` holds the axes that all have in common."""
        count = len(titles)
        if columns is None:
            choices = (count,) if count <= 3 else (2,) if count == 4 else (3, 4)
            columns = min(choices, key=lambda across: -count % across)
        self.columns, rows = columns, math.ceil(count / columns)
        if self.target is None:
            width = max(size[0] * columns + 0.5, 5.6)
            height = size[1] * rows + (1.3 if count == 1 else 0.8)
            figure = self.new_figure(figsize=(width, height), layout="constrained")
            grid = figure.add_gridspec(rows, columns)
            self.axes = [figure.add_subplot(grid[index]) for index in range(count)]
        else:
            self.axes = self._given(count, rows)
        for ax, title in zip(self.axes, titles, strict=True):
            _style(ax)
            if title:
                room = ax.bbox.width / ax.figure.dpi * _PER_INCH
                ax.set_title(plain(title, max(int(room), 20)), fontsize=NORMAL)
            for side in share if ax is not self.axes[0] else "":
                if not getattr(ax, f"get_shared_{side}_axes")().joined(ax, self.axes[0]):
                    getattr(ax, f"share{side}")(self.axes[0])
        return self.axes

    def _given(self, count: int, rows: int) -> list[Axes]:
        given = list(np.ravel(self.target))
        if not all(isinstance(ax, Axes) for ax in given):
            raise TypeError(f"ax must be a matplotlib Axes or several, but is {self.target!r:.60}")
        if len(given) >= count:
            self.columns = np.shape(self.target)[1] if np.ndim(self.target) == 2 else 1
            return given[:count]
        if len(given) != 1 or (place := given[0].get_subplotspec()) is None:
            raise ValueError(f"this plot has {count} panels, but ax has {len(given)}")
        grid = place.subgridspec(rows, self.columns)
        given[0].set_subplotspec(grid[0])
        return given + [given[0].figure.add_subplot(grid[index]) for index in range(1, count)]

    def label(self, x: str | None, y: str | None) -> None:
        """Names the axes along the bottom and left edges of the grid."""
        for index, ax in enumerate(self.axes):
            if x and index + self.columns >= len(self.axes):
                ax.set_xlabel(plain(x, 60), fontsize=NORMAL)
            if y and index % self.columns == 0:
                ax.set_ylabel(plain(y, 36), fontsize=NORMAL)

    def finish(self, keys: Sequence[Artist] = (), explanation: str = "") -> Figure:
        """`explanation` is left off a user's own figure, but the notes are not."""
        first = self.axes[0]
        figure: Any = first.figure.figure
        style: dict[str, Any] = {"handles": keys, "frameon": False, "fontsize": NORMAL}
        if self.target is None:
            room = int(figure.get_figwidth() * _PER_INCH)
            if keys:
                longest = max(len(str(key.get_label())) for key in keys)
                lines = math.ceil(len(keys) / max(1, int(0.9 * room) // (longest + 7)))
                figure.legend(
                    loc="outside upper center", ncols=math.ceil(len(keys) / lines), **style
                )
                figure.set_figheight(figure.get_figheight() + 0.2 * (lines - 1))
            if footer := " ".join([self.setting, explanation, *self.notes]).strip():
                figure.supxlabel(plain(footer, room), fontsize=SMALL, color=FAINT)
            return figure
        if keys:
            if earlier := first.get_legend():
                first.add_artist(earlier)
            first.legend(**style | {"fontsize": SMALL})
        if self.notes:
            last = self.axes[-1]
            last.annotate(
                plain(" ".join(self.notes), max(int(last.bbox.width / figure.dpi * _PER_INCH), 30)),
                xy=(0.5, 0), xycoords=last.xaxis.label, xytext=(0, -3), textcoords="offset points",
                ha="center", va="top", fontsize=SMALL, color=FAINT,
            )  # fmt: skip
        return figure


def _style(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(FAINT)
    ax.tick_params(which="both", labelsize=SMALL, color=FAINT)
    ax.grid(color="#EAEAEA", linewidth=0.6)
    ax.set_axisbelow(True)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(SMALL)
