"""The plots under `model.plot`: a likelihood surface, and a contrast beside its expectation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from estimand.report.plots.canvas import COLOURS, REFERENCE, Canvas, plain
from estimand.report.plots.likelihood import likelihood_surface
from estimand.report.plots.measures import Z, draw_band

__all__ = ["ModelPlots", "contrast", "likelihood_surface"]


def contrast(
    rho: Callable[..., Any],
    model: Any,
    theta: Any,
    *,
    ax: Any = None,
    seed: int | None = None,
    **parameters: Any,
) -> Figure:
    """One sample's mean contrast at each candidate `theta`, beside the discrepancy.

    Vector candidates must lie on a line along which one component moves.
    """
    from estimand.theory.discrepancy import discrepancy

    table = discrepancy(rho, model, theta, seed=seed, **parameters)
    names = [name for name in table.columns if name == "theta" or name.startswith("theta[")]
    moving = [name for name in names if table[name].nunique() > 1]
    if len(moving) != 1:
        raise ValueError(
            f"the candidates must differ in one component, but differ in {len(moving)}"
        )
    is_equation = "component" in table
    parts: dict[Any, Any] = dict(list(table.groupby("component"))) if is_equation else {None: table}
    canvas = Canvas(ax)
    axes = canvas.panels([f"component {name}" * is_equation for name in parts])
    looks: dict[str, dict[str, Any]] = {
        "discrepancy": {"color": COLOURS[0], "linewidth": 1.6, "marker": ""},
        "one sample": {"color": COLOURS[1], "linewidth": 1.4, "linestyle": "--"},
    }
    has_minimum = False
    for panel, part in zip(axes, parts.values(), strict=True):
        part = part.sort_values(moving[0])
        x, expected, error, sample = (
            part[name].to_numpy(float)
            for name in (moving[0], "discrepancy", "discrepancy_mcse", "sample")
        )
        interval = expected + Z * np.array([[0], [-1], [1]]) * error
        draw_band(panel, x, interval, looks["discrepancy"], "discrepancy")
        panel.plot(x, sample, label="one sample", **looks["one sample"])
        for curve, look in zip((expected, sample), looks.values(), strict=True):
            lowest = int(np.where(np.isnan(curve), np.inf, curve).argmin())
            if not is_equation and 0 < lowest < len(x) - 1:
                panel.plot(x[lowest], curve[lowest], "o", color=look["color"], markersize=5)
                has_minimum = True
        if (expected < 0).any() and (expected > 0).any():
            panel.axhline(0, **REFERENCE)
    canvas.label(moving[0], "mean of the function" if is_equation else "mean contrast")
    keys = [Line2D([], [], label=plain(name), **look) for name, look in looks.items()]
    explanation = "The band is a 95% Monte Carlo interval." + " Dots mark the minima." * has_minimum
    return canvas.finish(keys, explanation)


@dataclass(repr=False)
class ModelPlots:
    """Each method returns a matplotlib figure."""

    model: Any

    def likelihood(
        self,
        data: Any,
        *,
        over: str | Sequence[str] | None = None,
        ax: Any = None,
        **parameters: Any,
    ) -> Figure:
        """The log-likelihood over one or two parameters, with its ridge or twins.

        Unknown parameters that are not given are set where the likelihood is largest.
        """
        return likelihood_surface(self.model, data, over=over, ax=ax, **parameters)

    def contrast(
        self,
        rho: Callable[..., Any],
        theta: Any,
        *,
        ax: Any = None,
        seed: int | None = None,
        **parameters: Any,
    ) -> Figure:
        """One sample's mean contrast at each candidate `theta`, beside the discrepancy."""
        return contrast(rho, self.model, theta, ax=ax, seed=seed, **parameters)
