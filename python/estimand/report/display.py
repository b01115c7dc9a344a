"""The compact table that the printout, the notebook and the paper formats all show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from estimand.grid import in_words, label
from estimand.measures import MEASURES
from estimand.signatures import suggestion

if TYPE_CHECKING:
    from estimand.result import Result

_USUAL = ("bias", "empirical_se", "rmse", "model_se", "coverage", "width", "rejection_rate")
# How many failures and warnings are spelled out beneath a table.
_MOST_NOTES = 8


def with_error(value: float, error: float) -> str:
    """`value (error)`, with the error to two digits and the value to the same place."""
    if math.isnan(value):
        return ""
    if not math.isfinite(value) or not 0 < error < math.inf:
        return f"{value:.6g}"
    place = math.floor(math.log10(float(f"{error:.1e}"))) - 1
    size = math.floor(math.log10(max(abs(value), error)))
    if size - place > 14:
        return f"{value:.12g} ({error:.1e})"
    if place < -7 or place > 4:
        return f"{value / 10.0**size:z.{size - place}f}e{size} ({error:.1e})"
    return f"{round(value, -place):z.{max(-place, 0)}f} ({round(error, -place):.{max(-place, 0)}f})"


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]
    # The leading columns that name a row, as against measuring it.
    names: int
    title: str
    notes: list[str]


def usual_measures(result: "Result") -> list[str]:
    rows, columns = result.measured
    wanted = set(_USUAL)
    if not any(row.cell.truth for row in rows):
        wanted.add("mean_estimate")
    if any(row.cell.loss for row in rows):
        wanted.add("risk")
    if columns["heavy_tails"].any():
        wanted |= {"median_bias", "median_abs_error"}
    return [name for name in MEASURES if name in wanted and not np.isnan(columns[name]).all()]


def compact(
    result: "Result", measures: Sequence[str] | None = None, which: Sequence[int] | None = None
) -> Table:
    """`which` picks rows of the summary."""
    rows, columns = result.measured
    measures = (
        usual_measures(result)
        if measures is None
        else [measures]
        if isinstance(measures, str)
        else measures
    )
    for name in measures:
        if name not in MEASURES:
            raise ValueError(f"there is no measure {name!r}.{suggestion(name, MEASURES)}")
    which = range(len(rows)) if which is None else which
    table = {
        column: [label(rows[index].outcome.parameters.get(name, "")) for index in which]
        for name, column in result.parameter_columns.items()
    }
    table["estimator"] = list(columns["estimator"][which])
    if set(columns["estimand"]) - {"estimand"}:
        table["estimand"] = list(columns["estimand"][which])
    names = len(table)
    if not np.isnan(columns["truth"]).all():
        table["truth"] = [
            "" if math.isnan(truth) else f"{truth:.5g}" for truth in columns["truth"][which]
        ]
    reps = set(columns["reps"].tolist())
    if len(reps) > 1:
        table["reps"] = [f"{count:,}" for count in columns["reps"][which]]
    if columns["failed"].any():
        table["failed"] = [
            f"{count:,}" if isinstance(count, np.integer) else f"{count:.3g}"
            for count in columns["failed"][which]
        ]
    for name in measures:
        table[name] = [
            with_error(*pair)
            for pair in zip(columns[name][which], columns[f"{name}_mcse"][which], strict=True)
        ]
    return Table(
        list(table),
        [list(row) for row in zip(*table.values(), strict=True)],
        names,
        _title(result, reps),
        notes(result),
    )


def _title(result: "Result", reps: set[int]) -> str:
    scenarios = len(result.outcomes)
    parts = [f"{scenarios:,} scenario{'s' * (scenarios != 1)}"]
    if len(reps) == 1:
        parts[0] += f" × {min(reps):,} replications"
    if result.seed is not None:
        parts.append(f"seed {result.seed}")
    return ", ".join([*parts, f"level {result.level:g}"]) + ". Monte Carlo SEs in brackets."


def notes(result: "Result") -> list[str]:
    rows, columns = result.measured
    lines = (
        []
        if result.complete
        else ["Incomplete: not all the replications that were asked for have run."]
    )
    for estimator in dict.fromkeys(columns["estimator"][columns["failed"] > 0]):
        outcomes = [outcome for outcome in result.outcomes.values() if estimator in outcome.failed]
        share = sum(outcome.failed[estimator] for outcome in outcomes) / sum(
            outcome.total for outcome in outcomes
        )
        lines.append(
            f"{estimator} failed in {100 * share:.3g}% of replications; its figures are conditional on success."
        )
    messages = [
        (outcome, message)
        for outcome in result.outcomes.values()
        for message in outcome.grouped_messages()
    ]
    for outcome, message in messages[:_MOST_NOTES]:
        where = f"{in_words(outcome.parameters)}, " if outcome.parameters else ""
        text = " ".join(message.text.split())[:200]
        lines.append(
            f"{message.function}, {message.count:,.6g} × {message.kind}: {text} ({where}rep={message.rep})"
        )
    if len(messages) > _MOST_NOTES:
        lines.append(f"... and {len(messages) - _MOST_NOTES:,} more in .failures().")
    if heavy := dict.fromkeys(
        row.cell.estimator
        for row, flagged in zip(rows, columns["heavy_tails"], strict=True)
        if flagged
    ):
        lines.append(
            f"Heavy tails in {', '.join(heavy)}: the errors look to have no finite variance, so trust the "
            "medians and not the moments or their SEs."
        )
    return lines
