"""Estimators against each other, by the differences of their losses on the same data sets."""

from collections.abc import Iterator
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from estimand.measures import Column, Moments
from estimand.outcome import Outcome
from estimand.result import Result
from estimand.signatures import suggestion
from estimand.theory.findings import Findings

# A difference below this share of the risk is rounding.
_ROUNDING = 1e-11
# A short run may have missed a rare, large loss. Allow for one of this many times the usual size.
_UNSEEN = 100


class _Pair(NamedTuple):
    outcome: Outcome
    estimand: str
    first: str
    second: str


def _pairs(result: Result) -> tuple[list[_Pair], Moments]:
    """With the moments of (the first's loss − the second's, the second's)."""
    outcomes, pairs = result.outcomes.values(), []
    for outcome in outcomes:
        cells = outcome.record.cells
        pairs += [
            _Pair(outcome, cells[a].estimand, cells[a].estimator, cells[b].estimator)
            for a, b in outcome.record.pairs
        ]
    if not pairs:
        if not any(outcome.record.truths for outcome in outcomes):
            raise ValueError("estimators are compared by their risk, which needs an estimand")
        raise ValueError(
            "the estimates are not paired: a comparison needs two estimators of one estimand on "
            "the same data sets. For a table of estimates, give es.summarize its rep=."
        )
    with np.errstate(all="ignore"):
        sums = np.concatenate([outcome.pairs for outcome in outcomes])
        if result.seed is None and not result.exact and not sums[:, 0].any():
            return pairs, _unpaired(result, pairs)
        return pairs, Moments.of(sums)


def _unpaired(result: Result, pairs: list[_Pair]) -> Moments:
    """For a table of estimates that does not say which came from the same data set."""
    rows, columns = result.measured
    # An array's joint row comes last, and so is the one that stays.
    places = {
        (id(row.outcome), row.cell.estimand, row.cell.estimator): i for i, row in enumerate(rows)
    }
    a, b = np.array(
        [[places[id(pair.outcome), pair.estimand, name] for name in pair[2:]] for pair in pairs]
    ).T
    risk, square, used = (
        columns["risk"],
        columns["risk_mcse"] ** 2,
        columns["reps"] - columns["failed"],
    )
    n, zero = np.minimum(used[a], used[b]), np.zeros(len(pairs))
    first, second = square[a] * (n - 1), square[b] * (n - 1)
    return Moments(n, risk[a] - risk[b], first + second, zero, zero, risk[b], second, -second, zero)


def _estimators(result: Result) -> list[str]:
    names = (name for outcome in result.outcomes.values() for name in outcome.record.status)
    return list(dict.fromkeys(names))


def compare(result: Result, reference: str) -> pd.DataFrame:
    if reference not in (names := _estimators(result)):
        raise ValueError(
            f"there is no estimator {reference!r}. They are: {', '.join(names)}."
            f"{suggestion(reference, names)}"
        )
    pairs, m = _pairs(result)
    is_second = np.array([pair.second == reference for pair in pairs])
    with np.errstate(all="ignore"):
        # By the delta method, from the reference's loss less the ratio times the other's.
        ratio = np.where(is_second, m.y / (m.x + m.y), (m.x + m.y) / m.y)
        on_x, on_y = np.where(is_second, -ratio, 1.0), 1 - ratio
        variance = on_x**2 * m.xx + 2 * on_x * on_y * m.xy + on_y**2 * m.yy
        figures = np.column_stack(
            [
                np.where(is_second, m.x, -m.x),
                np.zeros(len(pairs)) if result.exact else m.se(m.xx),
                ratio,
                0 * ratio if result.exact else m.se(variance) / np.abs(m.y + m.x * is_second),
                m.n,
            ]
        )
    places = {
        (id(pair.outcome), pair.estimand, pair.first if second else pair.second): index
        for index, (pair, second) in enumerate(zip(pairs, is_second, strict=True))
        if reference in pair[2:]
    }
    rows = []
    for outcome in result.outcomes.values():
        for cell in outcome.record.cells:
            if cell.estimator == reference:
                rows.append(
                    (outcome, cell, [0, 0, 1, 0, outcome.total - outcome.failed[reference]])
                )
            elif (place := places.get((id(outcome), cell.estimand, cell.estimator))) is not None:
                rows.append((outcome, cell, figures[place].tolist()))
    measures = ("risk_difference", "relative_efficiency")
    numbers = [*(name + suffix for name in measures for suffix in ("", "_mcse")), "n_pairs"]
    columns: dict[str, Any] = {
        "estimator": [cell.estimator for _, cell, _ in rows],
        "estimand": [cell.estimand for _, cell, _ in rows],
    }
    columns |= dict(zip(numbers, np.array([row[2] for row in rows], float).T, strict=True))
    if not result.exact:
        columns["n_pairs"] = columns["n_pairs"].astype(np.int64)
    return Findings.of(result.table((outcome.parameters for outcome, _, _ in rows), columns))


def _margin(m: Moments, tail: float) -> Column:
    """How far noise may carry a mean, with that chance on each side.

    Losses are skewed, so Student's quantile gets the Cornish-Fisher allowance for that.
    """
    with np.errstate(all="ignore"):
        t = -special.stdtrit(m.n - 1, tail)
        skew = np.nan_to_num(np.abs(m.xxx) / m.xx**1.5)
        margin = (t + skew * (2 * t**2 + 1) / (6 * np.sqrt(m.n))) * m.se(m.xx)
        return margin + _UNSEEN / m.n * np.sqrt(m.xx + m.x**2)


def dominance(result: Result, error_rate: float) -> pd.DataFrame:
    if not isinstance(error_rate, float) or not 0 < error_rate < 1:
        raise ValueError(f"error_rate must be between 0 and 1, but is {error_rate!r}")
    pairs, m = _pairs(result)
    with np.errstate(all="ignore"):
        rounding = _ROUNDING * (np.abs(m.y) + np.abs(m.x + m.y))
        margin = rounding + (0.0 if result.exact else _margin(m, error_rate / 2 / len(pairs)))
        identical = np.sqrt(m.xx + m.x**2) <= rounding
        tied = np.abs(m.x) <= rounding if result.exact else identical
    failed = np.array([any(pair.outcome.failed[name] for name in pair[2:]) for pair in pairs])
    states = np.column_stack([m.x < -margin, m.x > margin, tied, identical, failed])
    counts: dict[tuple[str, str, str], Any] = {}
    for pair, state in zip(pairs, states.astype(int), strict=True):
        counts[pair[1:]] = counts.get(pair[1:], 0) + state
        counts[pair.estimand, pair.second, pair.first] = counts[pair[1:]][[1, 0, 2, 3, 4]]
    rows, names, scenarios = [], _estimators(result), len(result.outcomes)
    if result.origin:
        scenarios = max(scenarios, len(result.origin.scenarios))
    for estimand in dict.fromkeys(pair.estimand for pair in pairs):
        for name, other in permutations(names, 2):
            if (estimand, name, other) in counts:
                lower, higher, ties, same, failures = counts[estimand, name, other].tolist()
                unclear = scenarios - lower - higher - ties
                verdict = _verdict(lower, higher, unclear, same == scenarios, failures)
                rows.append((name, other, verdict, estimand, lower, higher, ties, unclear))
    columns = ["estimator", "other", "verdict", "estimand", "lower", "higher", "tied", "unclear"]
    table = pd.DataFrame(rows, columns=columns)
    return Findings.of(table, _statement(result, table, scenarios, error_rate))


def _verdict(lower: int, higher: int, unclear: int, identical: bool, failures: int) -> str:
    """From the numbers of scenarios in which the risk is clearly lower, higher, or neither."""
    if failures:
        return "undecided"
    if lower and higher:
        return "crosses"
    if unclear or not (lower or higher):
        return "equal" if identical else "undecided"
    return "dominates" if lower else "dominated"


def _statement(
    result: Result, table: pd.DataFrame, scenarios: int, error_rate: float
) -> Iterator[str]:
    basis = (
        "They are exact."
        if result.exact
        else f"The chance that noise produced any of them is at most about {error_rate:g}."
    )
    size = f"{scenarios:,} scenario{'s' * (scenarios != 1)}"
    yield f"Verdicts hold on this grid only ({size}). {basis}"
    for estimand, rows in table.groupby("estimand", sort=False):
        about = f"For {estimand}: " if table["estimand"].nunique() > 1 else ""
        beaten = rows[rows["verdict"] == "dominated"].groupby("estimator", sort=False)["other"]
        for name, others in beaten:
            yield (
                f"{about}{name} is inadmissible among those compared: it is dominated by "
                f"{', '.join(others)}."
            )
        if not beaten.ngroups:
            yield f"{about}No estimator is shown to be inadmissible among those compared."
        yield about + _on_bias(result, str(estimand), error_rate)
    failing = (
        name for outcome in result.outcomes.values() for name, n in outcome.failed.items() if n
    )
    if names := dict.fromkeys(failing):
        yield f"{', '.join(names)} failed on some data sets, which leaves those pairs undecided."
    if ((table["verdict"] == "undecided") & (table["unclear"] > 0)).any() and not result.exact:
        yield "More replications may settle the pairs that are unclear in some scenarios."


def _on_bias(result: Result, estimand: str, error_rate: float) -> str:
    rows, columns = result.measured
    mine = np.array([row.cell.estimand == estimand and row.component is not None for row in rows])
    unbiased = []
    for name in _estimators(result):
        own = {
            key: values[mine & (columns["estimator"] == name)] for key, values in columns.items()
        }
        if count := len(own["bias"]):
            noise = -special.ndtri(error_rate / 2 / count) * own["bias_mcse"]
            margin = noise + _ROUNDING * own["rmse"] + 1e-14 * np.abs(own["truth"])
            if (np.abs(own["bias"]) <= margin).all() and not (
                own["failed"].any() or own["heavy_tails"].any()
            ):
                unbiased.append(name if result.exact else f"{name} (to ±{margin.max():.2g})")
    claim = "Unbiased on this grid" + ("" if result.exact else ", within Monte Carlo error")
    return f"{claim}: {', '.join(unbiased) or 'none'}."
