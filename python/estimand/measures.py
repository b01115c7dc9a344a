"""Performance measures and their Monte Carlo standard errors, from the engine's sums.

`docs/measures.md` gives the formulas. None assumes that the estimates are normal.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimand.errors import warn
from estimand.grid import in_words
from estimand.outcome import MOMENTS, Outcome
from estimand.record import Cell

Column = NDArray[Any]

MEASURES = (
    "mean_estimate", "bias", "relative_bias", "empirical_se", "mse", "rmse", "mae", "risk",
    "median_bias", "median_abs_error", "model_se", "se_ratio", "coverage", "miss_below",
    "miss_above", "width", "rejection_rate",
)  # fmt: skip
COUNTS = ("reps", "failed", "n_se", "n_interval", "n_pvalue")
COLUMNS = (
    "estimator", "estimand", "truth", "truth_mcse", *COUNTS,
    *(name + suffix for name in MEASURES for suffix in ("", "_mcse")), "heavy_tails",
)  # fmt: skip
_NEED_NO_TRUTH = {
    "mean_estimate",
    "empirical_se",
    "model_se",
    "se_ratio",
    "width",
    "rejection_rate",
}
_JOINT = {"mse", "rmse", "risk"}
# A simulated truth's error moves coverage by about a tenth of a point at this share of the SE.
_NOISY_TRUTH = 0.1


class Moments(NamedTuple):
    """Of a pair (x, y): the count, the means, and the means of products of deviations."""

    n: Column
    x: Column
    xx: Column
    xxx: Column
    xxxx: Column
    y: Column
    yy: Column
    xy: Column
    xxy: Column

    @classmethod
    def of(cls, sums: Column) -> "Moments":
        n, x, xx, xxx, xxxx, y, yy, xy, xxy = sums.T
        known = np.where(n > 0, 1.0, np.nan)
        return cls(n, x * known, xx / n, xxx / n, xxxx / n, y * known, yy / n, xy / n, xxy / n)

    def se(self, variance: Column) -> Column:
        """Of a mean, from the variance with divisor n."""
        return np.where(self.n > 1, np.sqrt(np.maximum(variance, 0) / (self.n - 1)), np.nan)

    @property
    def variance_of_square(self) -> Column:
        return self.xxxx - self.xx**2 + 4 * self.x * (self.xxx + self.x * self.xx)


class Row(NamedTuple):
    outcome: Outcome
    cell: Cell
    # None for the joint row of an array.
    component: int | None
    # Its place in the outcome's sums.
    place: int = 0

    @property
    def estimand(self) -> str:
        if self.component is None or not self.cell.shape:
            return self.cell.estimand
        index = np.unravel_index(self.component, self.cell.shape)
        return f"{self.cell.estimand}[{', '.join(map(str, index))}]"


def _rows(outcome: Outcome) -> Iterator[tuple[Row, int]]:
    """Each row, with its place in the outcome's losses."""
    start = 0
    for index, cell in enumerate(outcome.record.cells):
        for component in range(cell.size):
            yield Row(outcome, cell, component, start + component), index
        if cell.shape and cell.truth:
            yield Row(outcome, cell, None, start), index
        start += cell.size


def _root(mean: Column, se: Column) -> tuple[Column, Column]:
    root = np.sqrt(mean)
    return root, np.where(se == 0, 0.0, se / (2 * root))


def _share(count: Column, total: Column) -> tuple[Column, Column]:
    share = count / total
    return share, np.sqrt(np.maximum(share * (1 - share), 0) / total)


def _heavy(index: Column, count: Column) -> Column:
    """Whether Hill's estimate of the tail index is below 2, allowing for its noise and bias."""
    return (count >= 10) & (index < 2.3 - 3 / np.sqrt(count))


def measure(
    outcomes: Sequence[Outcome], exact: bool = False
) -> tuple[list[Row], dict[str, Column]]:
    """The rows of a summary, and its columns after the parameters."""
    found = [found for outcome in outcomes for found in _rows(outcome)]
    rows = [row for row, _ in found]
    if not rows:
        return rows, {name: np.zeros(0) for name in COLUMNS}
    sums = np.array([row.outcome.sums[row.place] for row in rows])
    order = np.array([row.outcome.order[row.place] for row in rows]).T
    losses = np.array([row.outcome.losses[place] for row, place in found])
    joint = np.array([row.component is None for row in rows])
    has_truth = np.array([row.cell.truth is not None for row in rows])
    with np.errstate(all="ignore"):
        parts = [Moments.of(sums[:, part * MOMENTS : (part + 1) * MOMENTS]) for part in range(5)]
        values = _measures(rows, parts, sums[:, 5 * MOMENTS :].T, Moments.of(losses), exact)
        heavy = _heavy(order[4], order[5]) & (not exact)
    values |= {"median_bias": (order[0], order[1]), "median_abs_error": (order[2], order[3])}
    estimate, _, se, _, width = parts
    truth_mcse = np.array([_truth_mcse(row) for row in rows])
    columns: dict[str, Any] = {
        "estimator": np.array([row.cell.estimator for row in rows], object),
        "estimand": np.array([row.estimand for row in rows], object),
        "truth": np.where(has_truth & ~joint, _truths(rows, estimate), np.nan),
        "truth_mcse": np.where(has_truth & ~joint, truth_mcse, np.nan),
        "reps": np.array([row.outcome.reps for row in rows]),
        "failed": np.array([row.outcome.failed[row.cell.estimator] for row in rows]),
    }
    columns |= {
        name: np.where(joint, 0, count)
        for name, count in zip(COUNTS[2:], (se.n, width.n, sums[:, -2]), strict=True)
    }
    columns |= {name: columns[name].astype(np.int64) for name in COUNTS if not exact}
    for name in MEASURES:
        applies = (has_truth | (name in _NEED_NO_TRUTH)) & (~joint | (name in _JOINT))
        value, error = (np.where(applies, part, np.nan) for part in values[name])
        columns[name], columns[f"{name}_mcse"] = (
            value,
            np.where(np.isnan(value), np.nan, 0.0 if exact else error),
        )
    if truth_mcse.any():
        _add_truth_error(rows, columns)
    # A joint row comes straight after its components.
    for index in np.flatnonzero(joint):
        heavy[index] = heavy[index - rows[index].cell.size : index].any()
    return rows, columns | {"heavy_tails": heavy}


def _truth_mcse(row: Row) -> float:
    errors = row.outcome.truth_mcse.get(row.cell.estimand)
    return 0.0 if errors is None or row.component is None else errors.flat[row.component]


def _add_truth_error(rows: list[Row], columns: dict[str, Column]) -> None:
    """By the delta method. A simulated truth is independent of the replications."""
    noise, truth, bias = (columns[name] for name in ("truth_mcse", "truth", "bias"))
    in_mse = np.sqrt(4 * (bias * noise) ** 2 + 2 * noise**4)
    for index, row in enumerate(rows):
        if row.component is None:
            in_mse[index] = in_mse[index - row.cell.size : index].sum()
    with np.errstate(all="ignore"):
        added = {
            "bias": noise,
            "median_bias": noise,
            "relative_bias": noise * np.abs(columns["mean_estimate"]) / truth**2,
            "mse": in_mse,
            "rmse": in_mse / (2 * columns["rmse"]),
            "risk": np.where([row.cell.loss is None for row in rows], in_mse, 0.0),
        }
    for name, error in added.items():
        columns[f"{name}_mcse"] = np.hypot(columns[f"{name}_mcse"], np.nan_to_num(error))


def warn_of_noisy_truths(outcomes: Sequence[Outcome], exact: bool = False) -> None:
    """Warns once where a simulated truth's error is not small beside an estimator's own."""
    rows, columns = measure([outcome for outcome in outcomes if outcome.truth_mcse], exact)
    noise, spread = columns["truth_mcse"], columns["empirical_se"]
    if len(noisy := np.flatnonzero((noise > _NOISY_TRUTH * spread) & (spread > 0))):
        worst = noisy[np.argmax(noise[noisy] / spread[noisy])]
        row = rows[worst]
        warn(
            f"the truth of {row.estimand!r} is itself simulated, with truth_mcse "
            f"{noise[worst]:.2g}, which is not small beside the empirical_se {spread[worst]:.2g} "
            f"of {row.cell.estimator!r} at {in_words(row.outcome.parameters)}. Give "
            "es.functional more reps, or larger data sets."
        )


def without_truth(rows: Sequence[Row]) -> list[str]:
    """The estimands whose truth was not finite in some replications that gave a value."""
    names = (
        cell.estimand
        for outcome, cell, _, place in rows
        if cell.truth is not None
        and cell.estimand not in outcome.fixed_truths
        and 0 < outcome.sums[place, 0] < outcome.total - outcome.failed[cell.estimator] - 1e-9
    )
    return list(dict.fromkeys(names))


def truth_spread(rows: Sequence[Row]) -> Column:
    """The Monte Carlo SE of each row's mean truth, where each replication has its own."""
    sums = np.array([row.outcome.sums[row.place, :MOMENTS] for row in rows]).reshape(-1, MOMENTS)
    with np.errstate(all="ignore"):
        estimate = Moments.of(sums)
        sampled = [row.outcome.record.weight is None for row in rows]
        return np.where(sampled, estimate.se(estimate.yy), 0.0)


def _truths(rows: list[Row], estimate: Moments) -> Column:
    """A fixed truth is known even where no replication gave a value."""
    fixed = [row.outcome.fixed_truths.get(row.cell.estimand) for row in rows]
    known = [
        np.nan if truth is None else truth.flat[row.component or 0]
        for row, truth in zip(rows, fixed, strict=True)
    ]
    return np.where(np.isnan(known), estimate.y, known)


def _measures(
    rows: list[Row], parts: list[Moments], counts: Column, loss: Moments, exact: bool
) -> dict[str, tuple[Column, Column]]:
    estimate, error, se, both, width = parts
    intervals, below, above, pvalues, rejections = counts
    n = error.n
    unbiased = 1.0 if exact else np.where(n > 1, n / (n - 1), np.nan)
    variance = error.xx * unbiased
    # The variance of a sample variance, by Cramér's exact formula.
    variance_se = np.sqrt(
        np.maximum(error.xxxx * unbiased**2 - variance**2 * (n - 3) / (n - 1), 0) / n
    )
    empirical_se, model_se = _root(variance, variance_se), _root(se.x, se.se(se.xx))

    truth = np.where(estimate.y == 0, np.nan, estimate.y)
    relative = error.x / truth
    # By the delta method, which matters where the truth varies.
    relative_variance = (
        error.xx - 2 * relative * (estimate.xy - estimate.yy) + relative**2 * estimate.yy
    )

    ratio = np.where(variance > 0, model_se[0] / empirical_se[0], np.nan)
    covariance = np.where(both.n > 1, both.xxy * both.n / (se.n * n), 0.0)
    log_ratio_variance = (
        (model_se[1] / model_se[0]) ** 2
        + (empirical_se[1] / empirical_se[0]) ** 2
        - covariance / (2 * se.x * variance)
    )

    by_cell = np.array(
        [(row.component is None and row.cell.size > 1, row.cell.loss is not None) for row in rows]
    ).T
    is_component = np.array([row.component is not None and bool(row.cell.shape) for row in rows])
    mse = np.where(
        by_cell[0],
        [loss.x, loss.se(loss.xx)],
        [error.xx + error.x**2, error.se(error.variance_of_square)],
    )
    # A loss takes the whole array, so a component has a risk only under squared error.
    risk = np.where(by_cell[1], np.where(is_component, np.nan, [loss.y, loss.se(loss.yy)]), mse)
    return {
        "mean_estimate": (estimate.x, estimate.se(estimate.xx)),
        "bias": (error.x, error.se(error.xx)),
        "relative_bias": (relative, error.se(relative_variance) / np.abs(truth)),
        "empirical_se": empirical_se,
        "mse": (mse[0], mse[1]),
        "rmse": _root(*mse),
        "mae": (error.y, error.se(error.yy)),
        "risk": (risk[0], risk[1]),
        "model_se": model_se,
        "se_ratio": (ratio, ratio * np.sqrt(np.maximum(log_ratio_variance, 0))),
        "coverage": _share(intervals - below - above, intervals),
        "miss_below": _share(below, intervals),
        "miss_above": _share(above, intervals),
        "width": (width.x, width.se(width.xx)),
        "rejection_rate": _share(rejections, pvalues),
    }
