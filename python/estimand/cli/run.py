"""`estimand run`: runs the study that a Python file defines."""

import re
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from estimand.execution.extent import Extent
from estimand.execution.options import Options
from estimand.store import StoreError
from estimand.study import Study


class Engine(StrEnum):
    auto = "auto"
    native = "native"
    python = "python"


class StudyFailed(Exception):
    """Its cause is worth a traceback."""


@contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except Exception as error:
        raise StudyFailed from error


def _count(text: str, option: str) -> int | float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise BadParameter(f"{text!r} is not a number", param_hint=option) from None


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if (found := re.fullmatch(r"(\d+)[/,](\d+)", text)) is None:
        raise BadParameter(f"{text!r} is not of the form I/N, as 0/100 is", param_hint="--shard")
    return int(found[1]), int(found[2])


def _targets(texts: list[str] | None) -> dict[str, float] | None:
    pairs = [text.partition("=") for text in texts or ()]
    return {name: _count(target, "--until") for name, _, target in pairs} or None


def _study_in(file: Path) -> Study:
    # As for `python study.py`: its neighbours can be imported, and the arguments are not its own.
    sys.path.insert(0, str(file.resolve().parent))
    sys.argv = [str(file)]
    with _running():
        names = runpy.run_path(str(file), run_name="__study__")
    if not isinstance(names.get("study"), Study):
        raise ValueError(f"{file} must define `study`, as in `study = es.Study(...)`")
    return names["study"]


def run(
    file: Annotated[
        Path, Argument(exists=True, dir_okay=False, help="A Python file that defines `study`.")
    ],
    reps: Annotated[str, Option(metavar="N", help="Replications of each scenario.")] = "10000",
    seed: Annotated[int | None, Option(help="By default the stored one, or a new one.")] = None,
    workers: Annotated[int | None, Option(help="By default every usable core.")] = None,
    store: Annotated[Path | None, Option(help="Save to this folder, and resume from it.")] = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Run part I of N, from 0. Needs --seed and --store.")
    ] = None,
    until: Annotated[
        list[str] | None,
        Option(metavar="MEASURE=SE", help="Stop at this Monte Carlo SE. May be repeated."),
    ] = None,
    engine: Annotated[Engine, Option(help="Where the functions run.")] = Engine.auto,
    keep: Annotated[str, Option(help="Replications to keep: auto, all or a number.")] = "auto",
    common_random_numbers: Annotated[
        bool, Option("--common-random-numbers", help="Share the draws between scenarios.")
    ] = False,
    progress: Annotated[bool, Option(help="Show progress on standard error.")] = True,
) -> None:
    """Run a study, and print its result."""
    options: dict[str, Any] = {
        "seed": seed,
        "engine": engine.value,
        "workers": workers,
        "keep": keep if keep in ("auto", "all") else _count(keep, "--keep"),
        "progress": progress,
        "common_random_numbers": common_random_numbers,
    }
    try:
        extent = Extent.of(_count(reps, "--reps"), _targets(until), _shard(shard))
        Options.of(extent, **options)
    except (ValueError, TypeError, MemoryError) as error:
        raise BadParameter(str(error)) from None
    if extent.shard and store is None:
        raise BadParameter("a shard needs --store, or its work is lost", param_hint="--shard")
    study = _study_in(file)
    try:
        with _running():
            result = study.run(
                extent.reps, until=extent.until, shard=extent.shard, store=store, **options
            )
    except (KeyboardInterrupt, SystemExit) as interrupt:
        if (partial := getattr(interrupt, "result", None)) and partial.outcomes:
            print(partial)
        advice = f" The same command goes on from what is saved in {store}." if store else ""
        print(f"estimand: interrupted.{advice}", file=sys.stderr)
        raise
    print(result)
