"""A scenario's model and its true values: constants, functions of the data, or simulated ones."""

import math
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimand.data import DataSet, private_copy
from estimand.design import Design
from estimand.estimate import Estimate
from estimand.execution.log import Log
from estimand.execution.routine import Raised, Routine
from estimand.execution.scenario import MODEL, draw, stop
from estimand.grid import Parameters, scenario_name
from estimand.keys import stream_key
from estimand.randomness.routing import draws_around_rng
from estimand.record import Shape
from estimand.signatures import (
    RNG,
    Binding,
    arguments_of,
    bind_estimand,
    bind_estimator,
    suggestion,
    unknown_name,
)
from estimand.source import is_user_function, reachable
from estimand.theory.functional import Functional
from estimand.theory.traced import with_priors

_WITH_RNG = Binding(keywords=((RNG, RNG),))


class Truths(NamedTuple):
    # Each is a constant array, or a routine of the data.
    values: dict[str, Any]
    shapes: dict[str, Shape]
    mcse: dict[str, NDArray[Any]]


def model_routine(design: Design, parameters: Parameters, seed: int, streams: str) -> Routine:
    model, binding = partial(design.model, **parameters), design.signature.binding
    key, priors = stream_key(seed, streams, MODEL), design.priors
    if priors:
        passed = [*priors, *binding.sources]
        return Routine(MODEL, with_priors(model, priors, passed), _WITH_RNG, key)
    return Routine(MODEL, model, binding, key)


def truths_of(
    design: Design, parameters: Parameters, data: DataSet, seed: int, streams: str
) -> Truths:
    """`data` is one of the scenario's data sets."""
    truths, known = Truths({}, {}, {}), design.signature.complete(parameters | design.priors)
    for name, estimand in design.estimands.items():
        label, key = f"estimand {name!r}", stream_key(seed, streams, "estimand", name)
        routine = None
        if isinstance(estimand, Functional):
            estimand, truths.mcse[name] = _simulated(design, name, parameters, seed, not streams)
        elif isinstance(estimand, str) and estimand in known and estimand not in design.priors:
            estimand = known[estimand]
        elif (formula := _formula(design, name, known)) is not None:
            estimand = formula
        elif isinstance(estimand, str) or callable(estimand):
            routine = Routine(label, *_bound(name, estimand, data, known, design.priors), key)
            if _drawn_for(estimand, design.priors):
                # The model's first draws are its priors, so its key gives the same values here.
                routine.key = stream_key(seed, streams, MODEL)
            estimand = _evaluated(routine, 0, data, parameters)
        value = _as_truth(label, estimand)
        varies = routine is not None and (
            any(source != RNG for source in routine.binding.sources)
            or bool(_drawn_for(design.estimands[name], design.priors))
        )
        if not varies and not np.isfinite(value).all():
            raise ValueError(f"the {label} must be finite, but is {estimand!r:.60}")
        truths.values[name], truths.shapes[name] = routine if varies else value, value.shape
    return truths


def _formula(design: Design, name: str, known: Parameters) -> Any:
    """The value of plain arithmetic on the parameters, which needs no streams; otherwise None."""
    estimand = design.estimands[name]
    if (entry := (name, "arguments")) not in design.memo:
        is_plain = (
            is_user_function(estimand)
            and not draws_around_rng(estimand)
            and all(
                is_user_function(thing)
                or thing is np
                or thing is math
                or isinstance(thing, np.ndarray)
                for thing in reachable(estimand)
            )
        )
        design.memo[entry] = list(arguments_of(estimand)) if is_plain else None
    arguments = design.memo[entry]
    if arguments is None or design.priors or not all(key in known for key in arguments):
        return None
    # An error is raised again, with its scenario, when the function runs in the usual way.
    with suppress(Exception), np.errstate(all="ignore"):
        return estimand(**{key: private_copy(known[key]) for key in arguments})
    return None


def _identity(value: Any) -> Any:
    return value


def _drawn_for(estimand: Any, priors: dict[str, Any]) -> list[str]:
    """The parameters with a prior that an estimand reads."""
    if not priors:
        return []
    asked = [estimand] if isinstance(estimand, str) else arguments_of(estimand)
    return [name for name in priors if name in asked]


def _bound(
    name: str, estimand: Any, data: DataSet, known: Parameters, priors: dict[str, Any]
) -> tuple[Any, Binding]:
    drawn = _drawn_for(estimand, priors)
    if isinstance(estimand, str):
        if drawn:
            return with_priors(None, priors, drawn), _WITH_RNG
        if estimand not in data.form.names:
            raise unknown_name(name, estimand, data.form, known)
        return _identity, Binding((data.form.names.index(estimand),))
    function, binding = bind_estimand(name, estimand, data.form, known)
    if not drawn:
        return function, binding
    fixed = {key: value for key, value in function.keywords.items() if key not in drawn}
    if RNG in binding.sources or draws_around_rng(estimand):
        raise ValueError(
            f"estimand {name!r} reads {drawn[0]!r}, which has a prior, so it cannot draw random "
            "numbers of its own. Let the model draw them, and return them as unobserved."
        )
    return (
        with_priors(partial(function.func, *function.args, **fixed), priors, drawn),
        Binding(keywords=(*binding.keywords, (RNG, RNG)), visible=binding.visible),
    )


def _evaluated(routine: Routine, replication: int, data: DataSet, parameters: Parameters) -> Any:
    (value,) = routine.run([replication], [data], Log())
    if isinstance(value, Raised):
        raise stop(value, f"the {routine.name}", replication, parameters)
    return value


def _as_truth(label: str, estimand: Any) -> NDArray[Any]:
    value = np.asarray(estimand)
    if value.dtype.kind not in "biuf" or value.size == 0:
        raise TypeError(
            f"the {label} must be a real number or an array of them, but is {estimand!r:.60}"
        )
    return value.astype(float)


def _simulated(
    design: Design, name: str, parameters: Parameters, seed: int, common: bool
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A functional's value and Monte Carlo SE. Scenarios that `at` makes equal get the same."""
    functional, label, signature = design.estimands[name], f"estimand {name!r}", design.signature
    if design.priors:
        raise ValueError(
            f"the {label} is an es.functional, which is too costly to simulate for each draw from "
            "a prior. Write it as a function of the parameters."
        )
    for key in functional.at:
        if key not in signature.names and not signature.is_open:
            raise TypeError(
                f"es.functional sets {key!r}, which the model does not take. Name its sample size, "
                f"as in at={{'size': 10**6}}.{suggestion(key, signature.names)}"
            )
    parameters = parameters | functional.at
    scenario = scenario_name(parameters)
    streams = f"functional {'' if common else scenario}"
    model = model_routine(design, parameters, seed, streams)
    (first,) = draw(model, [0], parameters, Log())
    function, known = functional.function, signature.complete(parameters)
    if first.form.is_named and is_user_function(function):
        function, binding = bind_estimand(name, function, first.form, known, sees_all=False)
    else:
        wanted = arguments_of(function) if is_user_function(function) else {}
        if fixed := {key: known[key] for key in list(wanted)[1:] if key in known}:
            function = partial(function, **fixed)
        is_array = [bool(np.ndim(value)) for value in first.values]
        binding = bind_estimator(name, function, first.form, is_array, ())
    routine = Routine(label, function, binding, stream_key(seed, streams, "estimand", name))

    def value(replication: int) -> NDArray[Any]:
        (data,) = draw(model, [replication], parameters, Log()) if replication else (first,)
        result = _evaluated(routine, replication, data, parameters)
        if isinstance(result, dict) and "value" in result:
            return _as_truth(label, result["value"])
        return _as_truth(label, result.value if isinstance(result, Estimate) else result)

    # The first value shows whether anything that the functions read has changed since last time.
    values = [value(0)]
    entry = (name, scenario, seed, streams, values[0].tobytes())
    if entry not in design.memo:
        values += map(value, range(1, functional.reps))
        with np.errstate(invalid="ignore"):
            error = np.std(values, axis=0, ddof=1) / np.sqrt(functional.reps)
            design.memo[entry] = np.mean(values, axis=0), np.asarray(error)
    return design.memo[entry]
