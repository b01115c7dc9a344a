"""The compact table that the printout, the notebook and the paper formats all show."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from estimand.grid import in_words, label, scenario_name
from estimand.measures import MEASURES, without_truth
from estimand.signatures import suggestion

if TYPE_CHECKING:
    from estimand.result import Result

_USUAL = ("bias", "empirical_se", "rmse", "model_se", "coverage", "width", "rejection_rate")
_ABBREVIATIONS = {"se": "SE", "mse": "MSE", "rmse": "RMSE", "mae": "MAE", "abs": "absolute"}
# How many failures and warnings are spelled out beneath a table.
_MOST_MESSAGES = 8
# On a screen, a longer table shows only its two ends.
MOST_ROWS = 80
UNPAIRED = "No rep column was named, so the estimators are not paired."


def one_line(text: Any) -> str:
    """Line breaks and control characters would break a table, or drive a terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def checked_measure(name: str) -> str:
    if name not in MEASURES:
        hint = suggestion(name, MEASURES) or f" There are {', '.join(MEASURES)}."
        raise ValueError(f"there is no measure {name!r}.{hint}")
    return name


def measure_words(name: str) -> str:
    return " ".join(_ABBREVIATIONS.get(word, word) for word in name.split("_"))


def with_error(value: float, error: float) -> str:
    """`value (error)`, with the error to two digits and the value to the same place."""
    if math.isnan(value):
        return ""
    if error == 0 or not math.isfinite(value):
        return f"{value:z.6g}"
    if not 0 < error < math.inf:
        return f"{value:z.4g}"
    place = int(f"{error:.1e}".partition("e")[2]) - 1
    size = max(int(f"{abs(value):e}".partition("e")[2]) if value else place, place + 1)
    if size - place > 14:
        return f"{value:.12g} ({error:.1e})"
    if place < -7 or place > 4:
        mantissa = f"{value:.{size - place}e}"
        if abs(value) < 10.0**size:
            mantissa = f"{value / 10.0**size:z.1f}e{size:+03d}"
        return f"{mantissa} ({error:.1e})"
    digits = max(-place, 0)
    return f"{round(value, -place):z.{digits}f} ({round(error, -place):.{digits}f})"


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]
    # The leading columns that name a row, as against measuring it.
    names: int
    # The trailing columns that are measures.
    measures: int = 0
    # The leading columns that name a scenario.
    parameters: int = 0
    # How many rows were left out of the middle.
    hidden: int = 0

    @property
    def header_words(self) -> list[str]:
        plain = len(self.header) - self.measures
        return [*self.header[:plain], *map(measure_words, self.header[plain:])]

    def starts_scenario(self, index: int) -> bool:
        this, before = (self.rows[at][: self.parameters] for at in (index, index - 1))
        return index > 0 and this != before

    def column_groups(self, widths: Sequence[float], limit: float) -> list[list[int]]:
        """Splits a wide table into even parts, each of which starts with the naming columns."""
        names = list(range(self.names))

        def split(room: float) -> list[list[int]]:
            groups: list[list[int]] = [[]]
            for column in range(self.names, len(self.header)):
                if groups[-1] and sum(widths[at] for at in [*groups[-1], column]) > room:
                    groups.append([])
                groups[-1].append(column)
            return groups

        room = limit - sum(widths[: self.names])
        fewest = len(split(room))
        tighter = (split(room * share / 20) for share in range(10, 21))
        groups = next(groups for groups in tighter if len(groups) == fewest)
        return [names + group for group in groups]


def has_measure(result: "Result", name: str) -> bool:
    return not np.isnan(result.measured[1][name]).all()


def usual_measures(result: "Result") -> list[str]:
    rows, columns = result.measured
    wanted = set(_USUAL)
    if not any(row.cell.truth for row in rows):
        wanted.add("mean_estimate")
    if any(row.cell.loss for row in rows):
        wanted.add("risk")
    if columns["heavy_tails"].any():
        wanted |= {"median_bias", "median_abs_error"}
    return [name for name in MEASURES if name in wanted and has_measure(result, name)]


def count_text(count: Any) -> str:
    """A count, or a probability where outcomes were enumerated."""
    return f"{count:,}" if isinstance(count, int | np.integer) else f"{count:.3g}"


def compact(
    result: "Result", measures: Sequence[str] | None = None, most: int | None = None
) -> Table:
    """With more than `most` rows, the table has only the first and the last."""
    rows, columns = result.measured
    if measures is None:
        measures = usual_measures(result)
    measures = [measures] if isinstance(measures, str) else list(dict.fromkeys(measures))
    which = list(range(len(rows)))
    if most is not None and len(rows) > most:
        which = which[: most // 2] + which[-(most // 2) :]
    table = {
        column: [one_line(label(rows[index].outcome.parameters.get(name, ""))) for index in which]
        for name, column in result.parameter_columns.items()
    }
    parameters = len(table)
    table["estimator"] = list(map(one_line, columns["estimator"][which]))
    if set(columns["estimand"]) - {"estimand"}:
        table["estimand"] = list(map(one_line, columns["estimand"][which]))
    names = len(table)
    if not np.isnan(columns["truth"]).all():
        table["truth"] = [
            "" if math.isnan(truth) else f"{truth:z.5g}" for truth in columns["truth"][which]
        ]
    if not result.exact and len(set(columns["reps"].tolist())) > 1:
        table["reps"] = list(map(count_text, columns["reps"][which]))
    if columns["failed"].any():
        table["failed"] = list(map(count_text, columns["failed"][which]))
    for name in map(checked_measure, measures):
        errors = columns[f"{name}_mcse"][which].tolist()
        table[name] = list(map(with_error, columns[name][which].tolist(), errors))
    cells = [list(row) for row in zip(*table.values(), strict=True)]
    header = list(map(one_line, table))
    return Table(header, cells, names, len(measures), parameters, len(rows) - len(which))


def scenario_count(result: "Result") -> int:
    return len({scenario_name(outcome.parameters) for outcome in result.outcomes.values()})


def title(result: "Result") -> str:
    scenarios = scenario_count(result)
    text = f"{scenarios:,} scenario{'s' * (scenarios != 1)}"
    if result.exact:
        return f"{text}, level {result.level:g}. Exact, by enumeration: no Monte Carlo error."
    if len(reps := {outcome.reps for outcome in result.outcomes.values()}) == 1:
        text += f" × {min(reps):,} replication{'s' * (min(reps) != 1)}"
    if result.seed is not None:
        text += f", seed {result.seed}"
    return f"{text}, level {result.level:g}. Monte Carlo SEs in brackets."


def notes(result: "Result", messages: bool = True) -> list[str]:
    """What a reader must know before trusting the table. `messages` adds the errors themselves."""
    columns = result.measured[1]
    lines = list(result.notes)
    if not result.complete:
        lines.insert(0, "Incomplete: not all the replications that were asked for have run.")
    failed: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for outcome in result.outcomes.values():
        failed.update(outcome.failed)
        total.update(dict.fromkeys(outcome.failed, outcome.total))
    for estimator in +failed:
        share = failed[estimator] / total[estimator]
        # Rounding must not turn "nearly all" into "all".
        percent = "over 99.9" if 0.999 < share < 1 else f"{100 * share:.3g}"
        where = "the probability" if result.exact else "replications"
        lines.append(
            f"{estimator} failed in {percent}% of {where}; its figures are conditional on success."
        )
    if undefined := without_truth(result.measured[0]):
        lines.append(
            f"The truth of {', '.join(undefined)} is missing or infinite in some replications, "
            "which are left out of the bias, risk and coverage."
        )
    if messages:
        lines += _messages(result)
    if heavy := dict.fromkeys(columns["estimator"][columns["heavy_tails"].astype(bool)]):
        lines.append(
            f"Heavy tails in {', '.join(heavy)}: the errors look to have no finite variance, so "
            "trust the medians and not the moments or their SEs."
        )
    return list(map(one_line, lines))


def _messages(result: "Result") -> list[str]:
    """The same message from many scenarios is one line."""
    counts: dict[tuple[str, str, str], Any] = {}
    first: dict[tuple[str, str, str], Any] = {}
    for outcome in result.outcomes.values():
        for message in outcome.grouped_messages():
            key = message.function, message.kind, message.text
            counts[key] = counts.get(key, 0) + message.count
            first.setdefault(key, (outcome.parameters, message.rep))
    lines = []
    for key in sorted(counts, key=lambda key: (key[1], -counts[key]))[:_MOST_MESSAGES]:
        (function, kind, text), (parameters, rep) = key, first[key]
        where = [in_words(parameters)] * bool(parameters) + [f"rep={rep}"] * (not result.exact)
        count = f"probability {counts[key]:.3g} of" if result.exact else f"{int(counts[key]):,} ×"
        example = f" (first at {', '.join(where)})" if where else ""
        lines.append(f"{function}, {count} {kind}: {one_line(text)[:200]}{example}")
    if len(counts) > _MOST_MESSAGES:
        lines.append(f"... and {len(counts) - _MOST_MESSAGES:,} more in .failures().")
    return lines


def ledger_of(result: "Result") -> tuple[list[tuple[str, str]], list[str]]:
    """The ledger's statements, and what they mean for this result."""
    if result.ledger is None:
        return [], []
    return list(result.ledger.rows()), list(result.ledger.explain(result))
