"""Whole results to and from folders."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from estimand import _core
from estimand.execution.options import KEPT_BYTES
from estimand.execution.piece import Piece
from estimand.grid import label
from estimand.kept import Box, Joined, Stretch, sliced, united, within
from estimand.outcome import Outcome
from estimand.provenance import Origin
from estimand.result import Result
from estimand.store.entries import Entry
from estimand.store.files import StoreError, write_tables
from estimand.store.folder import SUMMARY, Contents, Folder, Store, path_of, states_in
from estimand.store.manifest import Manifest

# How often to start again because a run has replaced the files that were being read.
_ATTEMPTS = 20


def load(path: Folder) -> Result:
    """The result in a folder that `store=` or `Result.save` wrote.

    It answers the latest call that used the folder, as far as that has got. It does not have the
    study's functions, so `.data()` cannot draw.
    """
    folder = path_of(path)
    for _ in range(_ATTEMPTS):
        states = states_in(folder)
        try:
            return _load(folder)
        except StoreError:
            if states == states_in(folder):
                raise
    return _load(folder)


def _load(folder: Path) -> Result:
    manifest, contents = Manifest.read(folder), Contents(folder)
    found = (best(contents.of(name), manifest.origin) for name in manifest.scenarios)
    chosen = [entry for entry in found if entry is not None]
    lazily = sum(kept_bytes(entry) for entry in chosen) > KEPT_BYTES
    result = manifest.result({one.scenario: one.opened(one.outcome.keep, lazily) for one in chosen})
    result.complete &= all(answers(entry, manifest.origin) for entry in chosen) and (
        manifest.origin is not None or len(chosen) == len(manifest.scenarios)
    )
    return result


def answers(entry: Entry, origin: Origin | None) -> bool:
    return not origin or (
        entry.estimators == origin.estimators and entry.lies_in(origin.extent.span)
    )


def best(entries: list[Entry], origin: Origin | None) -> Entry | None:
    return max(entries, key=lambda one: (answers(one, origin), one.outcome.reps), default=None)


def kept_bytes(entry: Entry) -> int:
    count = sum(
        len(range(one.first, min(one.span.stop, entry.outcome.keep))) for one in entry.stretches
    )
    return 8 * entry.outcome.record.width * count


def save(result: Result, path: Folder) -> None:
    with Store.locked(path) as store:
        manifest = Manifest.of(result)
        store.accept(manifest)
        for name, outcome in result.outcomes.items():
            entry = _entry_of(name, outcome)
            if not any(_adds_nothing(entry, old) for old in store.contents.of(name)):
                store.add(entry)
        store.flush()
        write_summary(result, store.path)


def _adds_nothing(entry: Entry, old: Entry) -> bool:
    return (
        (entry.estimators, entry.outcome.done) == (old.estimators, old.outcome.done)
        and old.is_open >= entry.is_open
        and old.first_unkept() >= entry.first_unkept()
    )


def _entry_of(name: str, outcome: Outcome) -> Entry:
    """It has boxes of its own, so that the result does not come to depend on the folder."""
    runs = united(range(first, first + count) for first, count in outcome.kept_runs)
    columns, keep = outcome.kept_columns, outcome.keep
    piece, numbers = _own_piece(outcome), None
    if isinstance(columns, Joined):
        kept = [Stretch.of(one.first, one.size, one.box.columns) for one in columns.stretches]
    elif outcome.done:
        kept, start = [], 0
        for run in runs:
            kept.append(Stretch.of(run.start, len(run), sliced(columns, start, start + len(run))))
            start += len(run)
    else:
        # A table's own numbers may have a gap after every replication.
        numbers, keep = list(outcome.kept_runs), sum(count for _, count in outcome.kept_runs)
        kept = [Stretch.of(0, keep, columns)] * (keep > 0)
    if piece is None:
        return Entry(
            name, replace(outcome, keep=keep), Piece(kept=kept), is_open=False, numbers=numbers
        )
    blocks = united(
        range(first * _core.BLOCK, (first + (1 << height)) * _core.BLOCK)
        for first, height, _ in piece.trees
    )
    piece.kept = [part for span in blocks for part in within(kept, span)]
    return Entry(name, outcome, piece)


def _own_piece(outcome: Outcome) -> Piece | None:
    if (piece := outcome.piece) is None:
        return None
    try:
        waiting = [Stretch.of(*stretch.raw()) for stretch in piece.waiting]
        return replace(piece, waiting=waiting, errors=[Box(list(b.columns)) for b in piece.errors])
    except StoreError:
        # The folder that it came from has gone, and the outcome itself is whole without it.
        return None


def write_summary(result: Result, folder: Path) -> None:
    """For other programs to read. Nothing here reads it back."""
    rows, measures = result.measured
    columns: dict[str, Any] = {
        str(column): _parameter([row.outcome.parameters.get(name) for row in rows])
        for name, column in result.parameter_columns.items()
    }
    write_tables(folder / SUMMARY, [pa.table(columns | measures | result.precision_columns)])


def _parameter(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {bool} or (
        kinds <= {int, float} and all(type(one) is not int or abs(one) < 1 << 53 for one in values)
    ):
        return pa.array(values)
    return pa.array([None if value is None else label(value) for value in values], pa.string())
