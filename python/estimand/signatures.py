"""Which of a function's arguments get which data, and clear errors where that cannot be told."""

import difflib
import inspect
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from typing import Any

from estimand.data import Form
from estimand.grid import Parameters
from estimand.source import module_of_class

# A source is one of these, or the position of a value in the data set.
RNG, DATA = "rng", "data"
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_LIBRARIES = ("numpy", "scipy", "builtins", "statistics", "math", "operator", "_operator")


@dataclass(frozen=True)
class Binding:
    positional: tuple[int | str, ...] = ()
    keywords: tuple[tuple[str, int | str], ...] = ()
    # The values that DATA holds.
    visible: tuple[int, ...] = ()

    def call(self, function: Callable[..., Any], fetch: Callable[[Any], Any]) -> Any:
        return function(
            *map(fetch, self.positional), **{name: fetch(source) for name, source in self.keywords}
        )

    @property
    def sources(self) -> list[int | str]:
        return [*self.positional, *(source for _, source in self.keywords)]


def arguments_of(function: Any) -> dict[str, Parameter]:
    """Less those that `functools.partial` has bound."""
    bound = function.keywords if isinstance(function, partial) else {}
    found = inspect.signature(function).parameters
    return {name: argument for name, argument in found.items() if name not in bound}


def suggestion(name: Any, known: Iterable[Any]) -> str:
    close = difflib.get_close_matches(str(name), list(map(str, known)), n=1, cutoff=0.5)
    return f" Did you mean {close[0]!r}?" if close else ""


def _listed(names: Iterable[Any]) -> str:
    return ", ".join(map(str, names)) or "none"


class ModelSignature:
    def __init__(self, model: Any) -> None:
        if not callable(model):
            raise TypeError(f"the model must be a function, but is {model!r}")
        arguments = inspect.signature(model).parameters
        self.is_open = any(
            argument.kind is Parameter.VAR_KEYWORD for argument in arguments.values()
        )
        named = {
            name: argument for name, argument in arguments.items() if argument.kind not in _VARIADIC
        }
        rng = named.pop(RNG, None)
        by_position = rng is not None and rng.kind is Parameter.POSITIONAL_ONLY
        self.binding = (
            Binding((RNG,)) if by_position else Binding(keywords=((RNG, RNG),) if rng else ())
        )
        self.names = list(named)
        self.defaults = {
            name: argument.default
            for name, argument in named.items()
            if argument.default is not Parameter.empty
        }

    def complete(self, parameters: Parameters) -> Parameters:
        """A scenario's parameters, with the defaults of the others."""
        for name in parameters:
            if name not in self.names and not (
                self.is_open and isinstance(name, str) and name != RNG
            ):
                raise TypeError(
                    f"the grid sets {name!r}, which the model does not take. Its parameters are: "
                    f"{_listed(self.names)}.{suggestion(name, self.names)}"
                )
        for name in self.names:
            if name not in parameters and name not in self.defaults:
                raise TypeError(
                    f"the model needs {name!r}, which the grid does not set. Add it to the grid "
                    "or give it a default; the argument for the generator must be called 'rng'."
                )
        return self.defaults | parameters


def _is_library_function(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    module = getattr(function, "__module__", None) or module_of_class(function)
    return module.partition(".")[0] in _LIBRARIES


def _bind_library_function(name: str, form: Form, is_array: list[bool]) -> Binding:
    """Its arguments' names mean nothing here: `np.mean` calls its data `a`."""
    observed = form.observed
    if not form.is_named or len(observed) == 1:
        return Binding(tuple(observed))
    arrays = [index for index in observed if is_array[index]]
    if len(arrays) != 1:
        last = form.names[(arrays or observed)[-1]]
        raise TypeError(
            f"estimator {name!r} is a library's function, so its arguments are not matched by "
            f"name, and the data have several parts ({_seen(form)}). Say which it gets, as in "
            f"`lambda {last}: {name}({last})`."
        )
    return Binding(tuple(arrays))


def _seen(form: Form) -> str:
    return _listed(form.names[index] for index in form.observed)


def _check_unmatched(
    name: str, argument: Parameter, form: Form, parameters: Collection[str]
) -> None:
    """An argument that gets no data must have a default, and not look as if it got some."""
    key = argument.name
    asks = f"estimator {name!r} asks for {key!r}, which"
    if key in parameters:
        seen = f" ({_seen(form)})" if form.is_named else ""
        raise TypeError(
            f"{asks} is a parameter of the model. An estimator sees only the data{seen}. "
            f"If {key} is meant to be known, return it from the model."
        )
    if key in form.names:
        raise TypeError(f"{asks} is unobserved: only estimands may read names that start with '_'.")
    if argument.default is Parameter.empty:
        has = f"The model returns {len(form.names)} unnamed value(s)."
        if form.is_named:
            names = [form.names[index] for index in form.observed]
            has = f"The data are: {_seen(form)}.{suggestion(key, names)}"
        raise TypeError(f"{asks} the model does not return. {has}")


def bind_estimator(
    name: str, function: Any, form: Form, is_array: list[bool], parameters: Collection[str]
) -> Binding:
    observed = form.observed
    if not observed:
        raise TypeError(
            f"the model returns nothing that estimator {name!r} may see: it gives no values, or "
            "only unobserved ones, whose names start with '_'."
        )
    if _is_library_function(function):
        return _bind_library_function(name, form, is_array)
    arguments = arguments_of(function)
    takes_whole = (
        DATA in arguments
        and DATA not in form.names
        and (form.is_named or _required(arguments) <= {DATA, RNG})
    )
    waiting = [] if form.is_named or takes_whole else list(observed)
    by_name = {form.names[index]: index for index in observed} if form.is_named else {}
    sources: dict[str, int | str] = {}
    rest: list[int] = []
    for key, argument in arguments.items():
        if argument.kind is Parameter.VAR_POSITIONAL:
            rest, waiting = observed if sources.keys() <= {RNG} else waiting, []
        elif argument.kind is Parameter.VAR_KEYWORD:
            taken = {*sources.values(), *rest}
            sources |= {other: index for other, index in by_name.items() if index not in taken}
        elif key == RNG or (key == DATA and takes_whole):
            sources[key] = key
        elif key in by_name:
            sources[key] = by_name[key]
        elif waiting and argument.kind is not Parameter.KEYWORD_ONLY:
            sources[key] = waiting.pop(0)
        else:
            _check_unmatched(name, argument, form, parameters)
    if waiting:
        raise TypeError(
            f"estimator {name!r} takes {len(observed) - len(waiting)} value(s), but the model "
            f"returns {len(observed)}. Return a dict to match them by name."
        )
    positional: list[int | str] = []
    for key, argument in arguments.items():
        if argument.kind is Parameter.VAR_POSITIONAL:
            positional += rest
        if key not in sources or argument.kind not in _POSITIONAL:
            break
        positional.append(sources.pop(key))
    return Binding(tuple(positional), tuple(sources.items()), tuple(observed))


def _required(arguments: dict[str, Parameter]) -> set[str]:
    return {
        name
        for name, argument in arguments.items()
        if argument.default is Parameter.empty and argument.kind not in _VARIADIC
    }


def bind_estimand(
    name: str, function: Any, form: Form, parameters: Parameters, sees_all: bool = True
) -> tuple[Any, Binding]:
    """The function with the parameters that it asks for filled in, and the data it asks for."""
    arguments = arguments_of(function)
    visible = range(len(form.names)) if sees_all else form.observed
    sources: dict[str, int | str] = {}
    for key, argument in arguments.items():
        if key in parameters or argument.kind in _VARIADIC:
            continue
        if key in form.names or key in (DATA, RNG):
            sources[key] = form.names.index(key) if key in form.names else key
        elif argument.default is Parameter.empty:
            raise unknown_name(name, key, form, parameters)
    takes_all = any(argument.kind is Parameter.VAR_KEYWORD for argument in arguments.values())
    fixed = {key: value for key, value in parameters.items() if takes_all or key in arguments}
    binding = Binding(keywords=tuple(sources.items()), visible=tuple(visible))
    return partial(function, **fixed), binding


def unknown_name(estimand: str, name: str, form: Form, parameters: Parameters) -> ValueError:
    returned = form.names if form.is_named else ()
    return ValueError(
        f"estimand {estimand!r} refers to {name!r}, which is neither a parameter "
        f"({_listed(parameters)}) nor something that the model returns by name "
        f"({_listed(returned)}).{suggestion(name, [*parameters, *returned])}"
    )
