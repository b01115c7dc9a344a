"""The plots under `result.plot`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from estimand.report.plots import measures, replicates
from estimand.report.plots.canvas import Canvas, pyplot_figure
from estimand.report.plots.convergence import convergence
from estimand.report.plots.selection import Selection

if TYPE_CHECKING:
    from estimand.result import Result


@dataclass(repr=False)
class Plots:
    """Each method returns a matplotlib figure.

    `ax` is an Axes to draw in, which is divided if there are several panels, or an Axes for each
    panel. Other keywords choose what is drawn, by one value or a list: `estimator=`, `estimand=`
    or a parameter, as in `n=[10, 20]`.
    """

    result: "Result"
    new_figure: Callable[..., Figure] = pyplot_figure

    def _on(self, ax: Any, where: dict[str, Any]) -> tuple[Selection, Canvas]:
        estimators = list(dict.fromkeys(self.result.measured[1]["estimator"]))
        selection = Selection.of(self.result, where)
        varying = selection.varying()
        fixed = [name for name in self.result.parameter_columns if name not in varying]
        setting = f"At {text}." if (text := selection.heading(fixed, estimand=False)) else ""
        return selection, Canvas(ax, estimators, self.new_figure, setting)

    def curve(
        self, measure: str = "rmse", over: str | None = None, *, ax: Any = None, **where: Any
    ) -> Figure:
        """Any measure against the parameter `over`, with a panel for each setting of the others."""
        return measures.curves(*self._on(ax, where), measure, over)

    def risk(self, over: str | None = None, *, ax: Any = None, **where: Any) -> Figure:
        """Risk curves."""
        return measures.curves(*self._on(ax, where), "risk", over)

    def bias(self, over: str | None = None, *, ax: Any = None, **where: Any) -> Figure:
        """Bias curves."""
        return measures.curves(*self._on(ax, where), "bias", over)

    def coverage(self, over: str | None = None, *, ax: Any = None, **where: Any) -> Figure:
        """Coverage curves, with the nominal level marked."""
        return measures.curves(*self._on(ax, where), "coverage", over)

    def power(self, over: str | None = None, *, ax: Any = None, **where: Any) -> Figure:
        """Curves of the rejection rate, with the nominal size marked."""
        return measures.curves(*self._on(ax, where), "rejection_rate", over)

    def lollipop(self, measure: str = "bias", *, ax: Any = None, **where: Any) -> Figure:
        """A measure's distance from its ideal, with a line for each scenario and estimator."""
        return measures.lollipop(*self._on(ax, where), measure)

    def nested_loop(self, measure: str = "bias", *, ax: Any = None, **where: Any) -> Figure:
        """A measure across every scenario of a factorial design, in one panel."""
        return measures.nested_loop(*self._on(ax, where), measure)

    def distribution(self, *, ax: Any = None, **where: Any) -> Figure:
        """Sampling distributions, with each estimand marked."""
        return replicates.distribution(*self._on(ax, where))

    def zip(self, *, ax: Any = None, **where: Any) -> Figure:
        """The intervals, ranked by how near they come to missing the truth."""
        return replicates.zip_plot(*self._on(ax, where))

    def qq(self, *, ax: Any = None, **where: Any) -> Figure:
        """The errors' quantiles against the normal's."""
        return replicates.qq(*self._on(ax, where))

    def scatter(
        self, x: str | None = None, y: str | None = None, *, ax: Any = None, **where: Any
    ) -> Figure:
        """One estimator against another on the same data sets; by default, every pair."""
        return replicates.scatter(*self._on(ax, where), x, y)

    def convergence(
        self,
        over: str = "n",
        epsilon: float | None = None,
        *,
        quantity: str = "typical_error",
        ax: Any = None,
        **where: Any,
    ) -> Figure:
        """A column of `result.convergence()` on log-log axes.

        `quantity` is "typical_error", "exceedance" or "kolmogorov".
        """
        return convergence(*self._on(ax, where), over, epsilon, quantity)

    def __repr__(self) -> str:
        kinds = (name for name in dir(self) if name[0] != "_" and name not in vars(self))
        return f"Plots: {', '.join(kinds)}"
