"""Runs a scenario's first replications as plain Python, to learn what its functions return."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from estimand.data import DataSet
from estimand.design import Design
from estimand.errors import EstimationError, warn
from estimand.execution.log import Log
from estimand.execution.routine import Raised, Routine
from estimand.execution.scenario import LOSS, Scenario, draw, stop
from estimand.execution.truths import model_routine, truths_of
from estimand.grid import Parameters
from estimand.keys import describe, stream_key
from estimand.randomness.legacy import SEEDED
from estimand.randomness.routing import seeds_itself
from estimand.record import Record, shapes_of
from estimand.signatures import Binding, bind_estimator

# The replications on which the engines are compared; only one where a data set is large.
PROBES, LARGE_BYTES = 3, 1 << 22
# An estimator that raises this many times running has a mistake in it.
PATIENCE = 100
_EXPECTED = (EstimationError, np.linalg.LinAlgError, ArithmeticError)


@dataclass
class Probe:
    scenario: Scenario
    sets: list[DataSet]
    # What each estimator returned for those data sets.
    returned: dict[str, list[Any]]


def probe(design: Design, parameters: Parameters, seed: int, streams: str) -> Probe:
    """`streams` is the scenario's name in its stream keys."""
    known = design.signature.complete(parameters | design.priors)
    model = model_routine(design, parameters, seed, streams)
    sets = draw(model, [0], parameters, Log())
    if sets[0].bytes < LARGE_BYTES:
        sets += draw(model, range(1, PROBES), parameters, Log())
        _warn_if_reseeded(model, sets)
    first = sets[0]
    truths, shapes, truth_mcse = truths_of(design, parameters, first, seed, streams)

    is_array = [bool(getattr(value, "ndim", 0)) for value in first.values]
    estimators, returned, cells = {}, {}, {}
    for name, function in design.estimators.items():
        if (entry := (name, first.form, *is_array, *known)) not in design.memo:
            design.memo[entry] = bind_estimator(name, function, first.form, is_array, known)
        binding = design.memo[entry]
        estimators[name] = routine = Routine(
            name, function, binding, stream_key(seed, streams, "estimator", name)
        )
        returned[name] = routine.run(range(len(sets)), sets, Log())
        example = _first_result(routine, returned[name], model, parameters)
        cells[name] = shapes_of(name, example, shapes)

    loss = None
    if design.loss is not None:
        binding = Binding(keywords=(("estimate", 0), ("truth", 1)))
        loss = Routine(LOSS, design.loss, binding, stream_key(seed, streams, LOSS))
    record = Record(shapes, cells, has_loss=loss is not None)
    scenario = Scenario(
        parameters,
        design.level,
        first.form,
        record,
        model,
        estimators,
        truths,
        loss,
        max(first.bytes, 8),
        truth_mcse,
    )
    return Probe(scenario, sets, returned)


def _warn_if_reseeded(model: Routine, sets: list[DataSet]) -> None:
    """A model that draws nothing at all is left alone: its data may be fixed on purpose."""
    if (
        not 0 < model.rng.streams.ordinal < SEEDED
        and seeds_itself(model.function)
        and len({describe(one.values) for one in sets}) == 1
    ):
        warn(
            "the model seeds its own generator, so every replication has the same data. "
            "Remove the seed from the model, and pass seed= to the run.",
        )


def _first_result(
    routine: Routine, returned: list[Any], model: Routine, parameters: Parameters
) -> Any:
    """The first thing that the estimator returns, or None if it keeps failing in expected ways."""
    results = list(returned)
    for replication in range(PATIENCE):
        if replication == len(results):
            results += routine.run(
                [replication], draw(model, [replication], parameters, Log()), Log()
            )
        if not isinstance(results[replication], Raised | None):
            return results[replication]
    if all(
        isinstance(result, Raised) and not isinstance(result.error, _EXPECTED) for result in results
    ):
        raise stop(
            results[0],
            f"estimator {routine.name!r} in each of its first {PATIENCE} replications, as here",
            0,
            parameters,
        )
    return None
