"""One HTML file: aims, data-generating mechanisms, estimands, methods and performance."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from estimand.execution.scenario import MODEL
from estimand.grid import label
from estimand.keys import describe
from estimand.measures import MEASURES
from estimand.report import display
from estimand.report.display import Table, compact, count_text, measure_words
from estimand.report.figures import pictures
from estimand.report.tables import templates

if TYPE_CHECKING:
    from estimand.result import Result

# The most rows of the summary, rows of failures, and values of one parameter that are listed.
_MOST_ROWS, _MOST_FAILURES, _MOST_VALUES = 5000, 300, 30
_DEFINITIONS = {
    "mean_estimate": "The mean of the estimates.",
    "bias": "The mean error, where an error is the estimate minus the truth.",
    "relative_bias": "The bias divided by the truth.",
    "empirical_se": "The standard deviation of the errors.",
    "mse": "The mean squared error.",
    "rmse": "The root of the mean squared error.",
    "mae": "The mean absolute error.",
    "risk": "The mean loss.",
    "median_bias": "The median error.",
    "median_abs_error": "The median absolute error.",
    "model_se": "The root mean square of the standard errors that the estimator reported.",
    "se_ratio": "The model SE divided by the empirical SE.",
    "coverage": "The share of {level} intervals that hold the truth.",
    "miss_below": "The share of intervals that lie wholly below the truth.",
    "miss_above": "The share of intervals that lie wholly above the truth.",
    "width": "The mean width of the intervals.",
    "rejection_rate": "The share of p-values at or below {alpha}.",
}
_ENGINES = {"native": "ran natively", "python": "ran as Python"}


def write_report(
    result: "Result", path: str | PathLike[str], title: str | None = None, aims: str | None = None
) -> None:
    """The file is written only once the whole page is ready."""
    usual = display.usual_measures(result)
    has_loss = "risk" in usual
    further = [
        name
        for name in MEASURES
        if name not in usual and display.has_measure(result, name) and (has_loss or name != "risk")
    ]
    statements, explanation = display.ledger_of(result)
    failures = _failures(result)
    page = templates().get_template("report.html")
    html = page.render(
        title=title or "Simulation study",
        subtitle=display.title(result),
        notes=display.notes(result, messages=False),
        aims=aims or _aims(result),
        design=_design(result),
        parameters=_parameters(result),
        model=result.sources.get(MODEL),
        estimands=_estimands(result),
        statements=statements,
        explanation=explanation,
        methods=_methods(result),
        loss=result.sources.get("loss"),
        definitions=_definitions(result, usual),
        table=compact(result, usual, _MOST_ROWS),
        further_definitions=_definitions(result, further),
        further=compact(result, further, _MOST_ROWS),
        pictures=pictures(result),
        failures=failures,
        more_failures=sum(len(one.grouped_messages()) for one in result.outcomes.values())
        - len(failures.rows),
        provenance=_provenance(result),
    )
    Path(path).expanduser().write_text(html, encoding="utf-8", errors="replace")


def _is_outside(result: "Result") -> bool:
    return result.seed is None and not result.exact


def _estimators(result: "Result") -> list[str]:
    return list(dict.fromkeys(result.measured[1]["estimator"]))


def _aims(result: "Result") -> str:
    """A plain description, where the author stated no aims."""
    *others, last = _estimators(result) or ["the estimators"]
    return f"To compare {', '.join(others)} and {last}." if others else f"To assess {last}."


def _design(result: "Result") -> str:
    scenarios = display.scenario_count(result)
    text = "There is one scenario" if scenarios == 1 else f"There are {scenarios:,} scenarios"
    reps = [outcome.reps for outcome in result.outcomes.values()] or [0]
    span = f"{min(reps):,}" + f" to {max(reps):,}" * (min(reps) < max(reps))
    text += f", with {span} {'enumerated outcomes' if result.exact else 'replications'}"
    text += "." if scenarios == 1 else " each."
    if _is_outside(result):
        return f"{text} The estimates were read from a table, which does not say how they arose."
    shared = " Scenarios share their random numbers." * result.common_random_numbers
    return f"{text} All estimators see the same data sets.{shared}"


def _parameters(result: "Result") -> list[tuple[str, str]]:
    listed = []
    for name in result.parameter_columns:
        values = (
            one.parameters[name] for one in result.outcomes.values() if name in one.parameters
        )
        labels = list(map(label, {describe(value): value for value in values}.values()))
        if len(labels) > _MOST_VALUES:
            labels = [*labels[:5], "…", f"{labels[-1]} ({len(labels):,} values)"]
        listed.append((name, ", ".join(labels)))
    return listed


def _estimands(result: "Result") -> list[tuple[str, str, str | None]]:
    """Each one's name, its true value in words, and its definition."""
    outcomes = list(result.outcomes.values())
    found = []
    for name in dict.fromkeys(name for outcome in outcomes for name in outcome.record.truths):
        own = [outcome for outcome in outcomes if name in outcome.record.truths]
        truths = [outcome.fixed_truths.get(name) for outcome in own]
        if any(truth is None for truth in truths):
            text = "the truth differs between replications; the table gives its mean."
        elif len(set(map(describe, truths))) > 1:
            text = "the truth depends on the scenario, and is in the table."
        else:
            truth = np.asarray(truths[0])
            text = f"the truth is {label(truth) if truth.shape else format(truth, '.6g')}."
        if any(np.any(outcome.truth_mcse.get(name, 0)) for outcome in own):
            text += " It was itself simulated, and its error is part of the bias's Monte Carlo SE."
        found.append((name, text, result.sources.get(f"estimand:{name}")))
    return found


def _methods(result: "Result") -> list[tuple[str, str | None, str | None]]:
    engines = {} if _is_outside(result) else result.engines
    return [
        (name, _ENGINES.get(engines.get(name, "")), result.sources.get(name))
        for name in _estimators(result)
    ]


def _definitions(result: "Result", measures: list[str]) -> list[tuple[str, str]]:
    numbers = {"level": f"{100 * result.level:g}%", "alpha": f"{1 - result.level:g}"}
    return [(measure_words(name), _DEFINITIONS[name].format(**numbers)) for name in measures]


def _failures(result: "Result") -> Table:
    """The commonest, if there are many."""
    found = [
        (outcome, message)
        for outcome in result.outcomes.values()
        for message in outcome.grouped_messages()
    ]
    if len(found) > _MOST_FAILURES:
        found = sorted(found, key=lambda pair: -pair[1].count / pair[0].total)[:_MOST_FAILURES]
    names = [*result.parameter_columns.values(), "function", "kind", "message"]
    counts = ["probability"] if result.exact else ["count", "share", "first rep"]
    rows = []
    for outcome, message in found:
        row = [label(outcome.parameters.get(name, "")) for name in result.parameter_columns]
        row += [message.function, message.kind, message.text[:1000]]
        if result.exact:
            row.append(count_text(message.count))
        else:
            share = f"{100 * message.count / outcome.total:.3g}%"
            row += [count_text(int(message.count)), share, str(message.rep)]
        rows.append(row)
    return Table(names + counts, rows, len(names), parameters=len(result.parameter_columns))


def _provenance(result: "Result") -> list[tuple[str, str]]:
    if result.seed is not None:
        seed = str(result.seed)
    else:
        seed = "none: " + (
            "nothing was drawn" if result.exact else "the estimates came from a table"
        )
    targets = result.until or {}
    return [
        ("seed", seed),
        ("level", f"{result.level:g}"),
        *[("common random numbers", "yes")] * result.common_random_numbers,
        *((f"until the Monte Carlo SE of {name}", f"{se:g}") for name, se in targets.items()),
        *((f"{name} version", version) for name, version in result.versions.items()),
    ]
