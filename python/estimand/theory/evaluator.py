"""Measures a study at points off its grid: exactly where it can, and by simulation elsewhere."""

import secrets
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from estimand.design import Design
from estimand.grid import Parameters, count_of, scenario_name
from estimand.measures import Column
from estimand.result import Result
from estimand.study import Study
from estimand.theory.enumeration import NotEnumerableError
from estimand.theory.exact import Enumerator
from estimand.theory.findings import Findings

# A search visits hundreds of points, so past this many outcomes it is quicker to simulate.
MOST_OUTCOMES = 20_000

# An estimator and an estimand.
Key = tuple[str, str]


class Evaluator:
    def __init__(self, design: Design, reps: Any, seed: Any, medians: bool = False) -> None:
        self.design, self.reps = design, count_of(reps, "reps", least=2)
        self.seed = secrets.randbits(63) if seed is None else count_of(seed, "seed", least=0)
        self._enumerator = Enumerator(design, MOST_OUTCOMES, medians)

    def enumerated(self, points: Iterable[Parameters]) -> Result:
        return self._enumerator.result(self.design.at(points))

    def simulated(self, design: Design, reps: int, common: bool = False) -> Result:
        """Runs with `common` random numbers share their draws, and those without get fresh ones."""
        seed = self.seed + 1 if common else self.seed
        return Study.of(design).run(reps, seed=seed, keep=0, common_random_numbers=common)

    def searched(self, points: list[Parameters], reps: int) -> Result:
        try:
            return self.enumerated(points)
        except NotEnumerableError:
            return self.simulated(self.design.at(points), reps, common=True)

    def table(
        self, scenarios: list[Parameters], rows: list[dict[str, Any]], counts: Iterable[str] = ()
    ) -> pd.DataFrame:
        """A table of these rows, each after its scenario's parameters. `counts` may be missing."""
        own = pd.DataFrame(rows)
        front = pd.DataFrame(scenarios, index=own.index)
        table = pd.concat(
            [front.rename(columns=lambda c: f"param_{c}" if c in own else c), own], axis=1
        )
        table = Findings.of(table.astype(dict.fromkeys(counts, "Int64")))
        table.attrs["seed"] = self.seed
        return table


def figures(
    result: Result, points: list[Parameters], measure: str
) -> dict[Key, tuple[Column, Column, Column]]:
    """At each point: the measure, its Monte Carlo SE, and the share of failures.

    An array has its joint row for a measure that has one, and otherwise its components.
    """
    rows, columns = result.measured
    names = {id(outcome): name for name, outcome in result.outcomes.items()}
    joint = measure in ("risk", "mse", "rmse")
    places: dict[Key, dict[str, int]] = {}
    for index, row in enumerate(rows):
        has_joint = bool(joint and row.cell.shape and row.cell.truth)
        if (row.component is None) == has_joint:
            key = row.cell.estimator, row.estimand
            places.setdefault(key, {})[names[id(row.outcome)]] = index
    failed = columns["failed"] / np.array([row.outcome.total for row in rows])
    # The last place is for a point that has no such row.
    parts = [
        np.append(part, np.nan) for part in (columns[measure], columns[f"{measure}_mcse"], failed)
    ]
    wanted = list(map(scenario_name, points))
    found = {key: [own.get(name, -1) for name in wanted] for key, own in places.items()}
    return {key: (parts[0][at], parts[1][at], parts[2][at]) for key, at in found.items()}
