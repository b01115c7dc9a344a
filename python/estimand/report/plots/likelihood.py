"""A slice through a model's log-likelihood, with the ridge or twins that it has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import optimize

from estimand.errors import EstimationError
from estimand.grid import in_words
from estimand.report.plots.canvas import COLOURS, INK, NORMAL, SMALL, Canvas
from estimand.signatures import suggestion

Vector = NDArray[Any]

# The window reaches to where the log-likelihood has fallen this far.
_DEPTH = 12.0
_CONTOURS = (-24, -12, -6, -3, -1.5, -0.5, 0)
_POINTS = 45
_POINT: dict[str, Any] = {"linestyle": "", "markersize": 7, "mec": "white", "clip_on": False}


class _Likelihood:
    """Of one flat vector that holds all the unknown parameters."""

    def __init__(self, model: Any, data: Any, parameters: dict[str, Any]) -> None:
        self.model, self.data = model, data
        self.constants = {name: one for name, one in parameters.items() if name not in model.space}
        self.space = model.space

    def named(self, point: Vector) -> dict[str, Any]:
        return self.constants | self.space.named(point)

    def strictly(self, point: Vector) -> float:
        with np.errstate(all="ignore"):
            return self.model.log_likelihood(self.data, **self.named(point))

    def __call__(self, point: Vector) -> float:
        """Minus infinity where the model rules the point out."""
        if not self.space.contains(point):
            return -np.inf
        try:
            value = self.strictly(point)
        except (ValueError, ArithmeticError, EstimationError):
            return -np.inf
        return -np.inf if np.isnan(value) else value

    def moved(self, point: Vector, places: Any, values: Any) -> float:
        point = point.copy()
        point[places] = values
        return self(point)

    def completed(self, given: Vector) -> Vector:
        """Fills in what is NaN with where the likelihood is largest."""
        free = np.isnan(given)
        if not free.any():
            return given
        try:
            fitted = self.model.fit(self.data, **self.constants).params
            start = np.where(free, np.ravel(fitted), given)
            if free.all():
                return start
        except EstimationError:
            # A ridge has no fit, but any point on it will do for a picture.
            start = np.where(free, self.space.middle, given)
        with np.errstate(invalid="ignore"):
            start[free] = optimize.minimize(
                lambda values: -self.moved(start, free, values), start[free], method="Nelder-Mead"
            ).x
        return start

    def reach(self, point: Vector, place: int, side: int) -> float:
        """Where the likelihood has fallen away along one axis, or that axis ends."""
        centre, floor = point[place], self(point) - _DEPTH
        room = abs((self.space.high if side > 0 else self.space.low)[place] - centre)
        scale = abs(centre) or 1.0
        near, far = 0.0, 1e-9 * scale
        while far < room and self.moved(point, place, centre + side * far) > floor:
            if far > 1e9 * max(scale, 1):
                # The likelihood does not depend on this parameter.
                return centre + side * min(room, max(scale, 1))
            near, far = far, 4 * far
        far = min(far, room)
        for _ in range(6):
            middle = (near + far) / 2
            is_high = self.moved(point, place, centre + side * middle) > floor
            near, far = (middle, far) if is_high else (near, middle)
        return centre + side * far


def likelihood_surface(
    model: Any,
    data: Any,
    *,
    over: str | Sequence[str] | None = None,
    ax: Any = None,
    **parameters: Any,
) -> Figure:
    """The log-likelihood over one or two parameters, through the point that `parameters` give."""
    likelihood = _Likelihood(model, data, parameters)
    given = model.space.vector(parameters, np.nan)
    point = likelihood.completed(given)
    if not np.isfinite(value := likelihood.strictly(point)):
        raise ValueError(
            f"the log-likelihood is {value} at {in_words(likelihood.named(point))}. Give values "
            "of the parameters under which these data are possible."
        )
    finding = model.identifiability(**likelihood.named(point))
    directions = [model.space.vector(direction, 0.0) for direction in finding.flat_directions]
    twins = [model.space.vector(likelihood.named(point) | twin) for twin in finding.twins]
    moves = [*directions, *(twin - point for twin in twins)]
    places = _places(model.space.labels, over, moves)
    hidden = np.setdiff1d(np.arange(len(point)), places)

    def is_in_slice(move: Vector) -> bool:
        return bool((abs(move[hidden]) <= 1e-3 * abs(move).max()).all())

    canvas = Canvas(ax)
    if not all(map(is_in_slice, moves)):
        canvas.notes.append("The model has a ridge or twins that this slice does not show.")
    directions = list(filter(is_in_slice, directions))
    twins = [] if finding.flat_directions else [one for one in twins if is_in_slice(one - point)]
    held = [f"{model.space.labels[place]} = {point[place]:.4g}" for place in hidden]
    (panel,) = canvas.panels([", ".join(held[:6]) + ", …" * (len(held) > 6)], (5.0, 3.0))
    grids = []
    for place in places:
        ends = [likelihood.reach(one, place, side) for one in (point, *twins) for side in (-1, 1)]
        spread = np.linspace(min(ends), max(ends), _POINTS if len(places) == 2 else 7 * _POINTS)
        grids.append(np.union1d(spread, [one[place] for one in (point, *twins)]))
    nodes = np.stack(np.meshgrid(*grids), axis=-1)
    surface = np.apply_along_axis(lambda node: likelihood.moved(point, places, node), -1, nodes)
    top = surface[np.isfinite(surface)].max()
    names = [model.space.labels[place] for place in places]
    keys: list[Artist] = []
    if len(places) == 1:
        panel.plot(grids[0], np.maximum(surface - top, -4 * _DEPTH), color=COLOURS[0])
        panel.set_ylim(min(value - top, 0) - _DEPTH, 0.8)
        canvas.label(names[0], "log-likelihood, less its largest")
    else:
        _draw_surface(panel, grids, surface - top)
        canvas.label(names[0], names[1])
        for direction in directions[:1]:
            line: dict[str, Any] = {"color": COLOURS[1], "linewidth": 1.6, "linestyle": "--"}
            start, end = point[places].tolist(), (point + direction)[places].tolist()
            keys.append(panel.axline(start, end, label="flat direction", **line))
    is_best = np.isnan(given).all()
    marked = {("a maximum" if is_best else "chosen point", "o"): [point], ("twin", "D"): twins}
    for (label, marker), points in marked.items():
        if points:
            x, *y = np.array(points)[:, places].T
            height = y[0] if y else np.full(len(x), value - top)
            colour = INK if marker == "o" else COLOURS[4]
            keys += panel.plot(x, height, marker=marker, color=colour, label=label, **_POINT)
    return canvas.finish(keys, "The other parameters are held fixed." * bool(held))


def _places(names: list[str], over: str | Sequence[str] | None, moves: list[Vector]) -> list[int]:
    """By default, the two parameters that a ridge or a twin moves most."""
    if over is None:
        weights = abs(moves[0]) if moves else np.zeros(len(names))
        return sorted(np.argsort(-weights, kind="stable")[:2].tolist())
    over = [over] if isinstance(over, str) else list(dict.fromkeys(over))
    if not 1 <= len(over) <= 2:
        raise ValueError(f"over must name one or two parameters, but is {over!r}")
    for name in over:
        if name not in names:
            raise ValueError(f"there is no unknown parameter {name!r}.{suggestion(name, names)}")
    return [names.index(name) for name in over]


def _draw_surface(ax: Axes, grids: list[Vector], surface: Vector) -> None:
    shades = ["#EAF3FA", "#CFE3F2", "#A8CCE6", "#78AFD7", "#428FC4", COLOURS[0]]
    bands = ax.contourf(*grids, np.clip(surface, -1e3, 0), levels=_CONTOURS, colors=shades)
    bar = ax.figure.colorbar(bands, ax=ax, format="{x:g}")
    bar.set_label("log-likelihood, less its largest", fontsize=NORMAL)
    bar.ax.tick_params(labelsize=SMALL)
    ax.grid(False)
    ax.set(xlim=grids[0][[0, -1]], ylim=grids[1][[0, -1]])
