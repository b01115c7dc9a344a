"""What is needed to reproduce a result: its call, versions and the text of its functions."""

import inspect
import platform
import textwrap
from dataclasses import dataclass
from functools import cache, partial
from tokenize import TokenError
from typing import Any

import numpy as np

from estimand import _core
from estimand.design import Design
from estimand.execution.extent import Extent
from estimand.execution.options import Options
from estimand.fingerprint import Fingerprint, fingerprints_of
from estimand.grid import in_words, label
from estimand.source import is_user_function


@dataclass(frozen=True)
class Origin:
    """The call that a result answers."""

    extent: Extent
    engine: str
    scenarios: list[str]
    estimators: list[str]
    # A function that fills a cache of its own has one fingerprint before a run and another after.
    fingerprints: dict[str, list[Fingerprint]]

    @classmethod
    def of(cls, design: Design, options: Options) -> "Origin":
        prints = {role: [one] for role, one in fingerprints_of(design).items()}
        scenarios, estimators = list(design.scenarios), list(design.estimators)
        return cls(options.extent, options.engine, scenarios, estimators, prints)


@cache
def versions() -> dict[str, str]:
    import scipy

    return {
        "estimand": _core.VERSION,
        "streams": str(_core.STREAM_VERSION),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "scipy": scipy.__version__,
    }


def sources_of(design: Design) -> dict[str, str]:
    things = {"model": design.model, **design.estimators}
    things |= {"loss": design.loss} if design.loss else {}
    things |= {f"estimand:{name}": estimand for name, estimand in design.estimands.items()}
    return {name: _source(thing) for name, thing in things.items()}


def _source(thing: Any) -> str:
    if isinstance(thing, partial):
        return _source(thing.func) + (
            f"\n# with {in_words(thing.keywords)}" if thing.keywords else ""
        )
    if is_user_function(thing):
        try:
            return textwrap.dedent(inspect.getsource(thing)).rstrip()
        except (OSError, SyntaxError, TokenError):
            return f"{thing.__name__}{inspect.signature(thing)}"
    return label(thing)
