"""Results with no Monte Carlo error: every outcome is tallied once, weighted by its probability."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand.design import Design
from estimand.estimate import at_level
from estimand.execution.collector import critical_values
from estimand.execution.log import Log
from estimand.execution.probe import Probe, probe
from estimand.execution.routine import Routine
from estimand.execution.scenario import MODEL, Scenario, draw
from estimand.execution.truths import model_routine, truths_of
from estimand.grid import Parameters, in_words, scenario_name
from estimand.measures import warn_of_noisy_truths
from estimand.outcome import Outcome
from estimand.result import Result
from estimand.theory.enumeration import Enumeration, NotEnumerableError, enumerated
from estimand.theory.scoring import Estimates, Scorer
from estimand.theory.swept import NotSweepable, Swept, can_sweep

MOST_OUTCOMES = 1 << 20
# The scenarios that share one enumeration.
_LARGEST_SWEEP = 4096
# Probabilities that should tie may differ by this much.
_ROUNDING = 1e-12


def exact(design: Design) -> Result:
    result = Enumerator(design).result(design)
    warn_of_noisy_truths(list(result.outcomes.values()), exact=True)
    return result


class Enumerator:
    """Estimators see only the data, so it runs each once on a data set, whatever the scenario."""

    def __init__(self, design: Design, most: int = MOST_OUTCOMES, medians: bool = True) -> None:
        self.design, self.most, self.medians = design, most, medians
        self.can_sweep = can_sweep(design.model)
        self.estimates, self.scorer = Estimates(), Scorer()
        self._probes: dict[str, Probe] = {}

    def result(self, design: Design) -> Result:
        """`design` differs from its own only in the scenarios."""
        outcomes: dict[str, Outcome] = {}
        lost = 0.0
        with at_level(design.level):
            for name, scenario, records, cut in self._scored(design.scenarios):
                outcomes[name], lost = self._outcome(scenario, records), max(lost, cut)
        ordered = {name: outcomes[name] for name in design.scenarios}
        note = f"Tails with a probability of at most {lost:.1e} in all were left out."
        return Result(
            ordered,
            design.level,
            design=design,
            ledger=design.ledger,
            exact=True,
            notes=(note,) if lost else (),
        )

    def distribution(self, parameters: Parameters) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each outcome's probability, and its errors with a column for each row of the sums."""
        with at_level(self.design.level):
            ((_, scenario, records, _),) = self._scored({scenario_name(parameters): parameters})
        return _errors(scenario, records)

    def _scored(
        self, scenarios: dict[str, Parameters]
    ) -> Iterator[tuple[str, Scenario, NDArray[Any], float]]:
        """Each scenario, with the records of the outcomes that it can give and the mass cut."""
        for shared, names, listed in self._enumerations(scenarios):
            if shared not in self._probes:
                self._probes = {
                    shared: probe(self.design, scenarios[names[len(names) // 2]], 0, "")
                }
            common, estimates = self.estimates.of(self._probes[shared], listed.sets)
            every = list(listed.sets.values())
            for index, name in enumerate(names):
                weights = listed.weights(index)
                possible = np.flatnonzero(weights)
                sets = every if len(possible) == len(every) else [every[row] for row in possible]
                truths = truths_of(self.design, scenarios[name], sets[0], 0, "")
                scenario = replace(
                    common, parameters=scenarios[name], truths=truths.values, truth_mcse=truths.mcse
                )
                records = estimates[possible]
                records[:, scenario.record.weight] = weights[possible]
                self.scorer.score(scenario, records, sets)
                yield name, scenario, records, listed.lost

    def _enumerations(
        self, scenarios: dict[str, Parameters]
    ) -> Iterator[tuple[str, list[str], Enumeration]]:
        """Each with the name of what its scenarios have in common, and their own names."""
        swept = _real_parameters(scenarios) if self.can_sweep and len(scenarios) > 1 else []
        groups: dict[str, list[str]] = {}
        for name, parameters in scenarios.items():
            self.design.signature.complete(parameters)
            others = {key: value for key, value in parameters.items() if key not in swept}
            groups.setdefault(scenario_name(others), []).append(name)
        for shared, group in groups.items():
            for start in range(0, len(group), _LARGEST_SWEEP):
                names = group[start : start + _LARGEST_SWEEP]
                if len(names) > 1 and (listed := self._sweep([*map(scenarios.get, names)], swept)):
                    yield shared, names, listed
                else:
                    yield from ((name, [name], self._single(scenarios[name])) for name in names)

    def _sweep(self, scenarios: list[Any], swept: list[str]) -> Enumeration | None:
        """None on any error, which the scenario that has it will raise on its own."""
        columns = {key: np.array([one[key] for one in scenarios], float) for key in swept}
        varying = {key: Swept(values) for key, values in columns.items() if np.ptp(values)}
        try:
            return enumerated(model_routine(self.design, scenarios[0] | varying, 0, ""), self.most)
        except (NotSweepable, Exception):
            return None

    def _single(self, parameters: Parameters) -> Enumeration:
        model = partial(model_routine, self.design, parameters, 0, "")
        try:
            try:
                return enumerated(model(), self.most)
            except TypeError:
                # Drawing once turns counts such as n=1e3 into integers, or raises the true error.
                draw(mended := model(), [0], parameters, Log())
                return enumerated(
                    Routine(MODEL, mended.function, mended.binding, mended.key), self.most
                )
        except Exception as error:
            if parameters or not isinstance(error, NotEnumerableError):
                error.add_note(f"Raised while listing the outcomes at {in_words(parameters)}.")
            raise

    def _outcome(self, scenario: Scenario, records: NDArray[Any]) -> Outcome:
        tally = scenario.record.tally(critical_values(scenario.level), 0)
        tally.add(0, records.reshape(-1))
        outcome = Outcome.of(scenario.parameters, scenario.record, tally, self.estimates.errors)
        # The tally's order statistics ignore the weights.
        outcome.order = np.full(outcome.order.shape, np.nan)
        if self.medians:
            weights, errors = _errors(scenario, records)
            medians = _weighted_medians(np.hstack([errors, np.abs(errors)]), weights)
            outcome.order[:, 0], outcome.order[:, 2] = medians.reshape(2, -1)
        outcome.interpreted = frozenset({MODEL, *self.estimates.interpreted})
        outcome.fixed_truths, outcome.truth_mcse = scenario.fixed_truths, scenario.truth_mcse
        return outcome


def _real_parameters(scenarios: dict[str, Parameters]) -> list[str]:
    """Those that are a number in every scenario, and not always a whole one."""

    def is_real(name: str) -> bool:
        kinds = {type(parameters.get(name)) for parameters in scenarios.values()}
        return float in kinds and kinds <= {float, int}

    return list(filter(is_real, next(iter(scenarios.values()))))


def _errors(scenario: Scenario, records: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    errors = [
        records[:, cell.columns(0)] - (records[:, cell.truth.columns] if cell.truth else 0)
        for cell in scenario.record.cells
    ]
    return records[:, scenario.record.weight], np.hstack(errors)


def _weighted_medians(values: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    """Of each column, less its NaNs: the midpoint, where an interval splits the mass evenly."""
    order, columns = np.argsort(values, axis=0), np.arange(values.shape[1])
    ranked = values[order, columns]
    below = np.where(np.isfinite(ranked), weights[order], 0).cumsum(axis=0)
    low, high = ((below > below[-1] * (0.5 + side * _ROUNDING)).argmax(axis=0) for side in (-1, 1))
    return (ranked[low, columns] + ranked[high, columns]) / 2
