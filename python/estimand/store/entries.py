"""The files of state: a row for each entry, which is a scenario with one list of estimators."""

import json
import secrets
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import astuple, dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from estimand import _core
from estimand.execution.collector import attach_kept
from estimand.execution.log import Log
from estimand.execution.piece import Piece
from estimand.kept import Box, Stretch, gaps
from estimand.outcome import MOMENTS, ORDER_STATISTICS, Message, Outcome
from estimand.store import records, schema
from estimand.store.files import read_table, reading, write_tables
from estimand.store.layout import column_names, error_names, layout_of, record_of
from estimand.store.records import Stored, Writer
from estimand.store.values import decode, encode

PATTERN = "state-" + "[0-9]" * 9 + ".parquet"
_ROW_SUMS = 5 * MOMENTS + 5


def new_id() -> str:
    return secrets.token_hex(8)


@dataclass
class Entry:
    scenario: str
    # Without its kept replications, which the piece has.
    outcome: Outcome
    piece: Piece
    # Whether the piece has its sums too. Otherwise they cannot be added to.
    is_open: bool = True
    # The numbers of the kept replications, where the one stretch of them has gaps.
    numbers: list[tuple[int, int]] | None = None
    id: str = field(default_factory=new_id)

    @property
    def estimators(self) -> list[str]:
        return list(self.outcome.record.status)

    @property
    def stretches(self) -> list[Stretch]:
        return [*self.piece.kept, *self.piece.waiting]

    @property
    def boxes(self) -> list[Box]:
        return [*(stretch.box for stretch in self.stretches), *self.piece.errors]

    @property
    def files(self) -> dict[Path, int]:
        stored = (box.columns for box in self.boxes if isinstance(box.columns, Stored))
        return {columns.path: columns.file_bytes for columns in stored}

    def lies_in(self, span: range) -> bool:
        return all(span.start <= one.start and one.stop <= span.stop for one in self.outcome.done)

    def first_unkept(self) -> float:
        """The first replication that was run and not kept."""
        if self.numbers is not None:
            return 0
        kept = [stretch.span for stretch in self.stretches]
        lacking = (gap for span in self.outcome.done for gap in gaps(span, kept))
        return next((gap.start for gap in lacking), float("inf"))

    def opened(self, keep: int, lazily: bool) -> Outcome:
        """Its outcome, with the kept replications."""
        outcome = replace(self.outcome, piece=self.piece if self.is_open else None)
        attach_kept(outcome, self.stretches, keep, lazily)
        outcome.kept_runs = self.numbers or outcome.kept_runs
        return outcome


def write(path: Path, entries: list[Entry], writer: Writer) -> None:
    """Writes the records that are new, and then the state that refers to them."""
    for entry in entries:
        record = entry.outcome.record
        new = [stretch for stretch in entry.stretches if not writer.holds(stretch.box)]
        names = column_names(record) if new else []
        for stretch in new:
            writer.add(stretch.box, entry.scenario, stretch.first, names)
        for box in entry.piece.errors:
            if not writer.holds(box):
                writer.add(box, entry.scenario, None, error_names(record))
    writer.flush()
    texts = {
        "entry": [entry.id for entry in entries],
        "scenario": [entry.scenario for entry in entries],
        "details": [json.dumps(_details(entry), allow_nan=False) for entry in entries],
    }
    columns = {name: pa.array(values, pa.large_string()) for name, values in texts.items()}
    for name in ("sums", "order", "losses", "pairs"):
        columns[name] = records.lists([getattr(entry.outcome, name) for entry in entries])
    columns["trees"] = records.lists([_tree_numbers(entry.piece) for entry in entries])
    write_tables(path, [pa.table(columns)])


def _tree_numbers(piece: Piece) -> NDArray[Any]:
    return np.concatenate([[], *(part for _, _, sums in piece.trees for part in sums[1:4])])


def _reference(box: Box) -> dict[str, Any]:
    assert isinstance(box.columns, Stored)
    return box.columns.reference()


def _details(entry: Entry) -> dict[str, Any]:
    outcome, piece = entry.outcome, entry.piece

    def references(stretches: list[Stretch]) -> list[dict[str, Any]]:
        return [{"first": one.first, "count": one.size, **_reference(one.box)} for one in stretches]

    def by_name(values: dict[str, Any]) -> dict[str, Any]:
        return {str(name): encode(value) for name, value in values.items()}

    sums = {
        "trees": [[first, height, sums[-1]] for first, height, sums in piece.trees],
        "causes": piece.causes,
        "errors": list(map(_reference, piece.errors)),
        "order_is_final": piece.order is not None,
        "log": [[*key, *value] for key, value in piece.log.messages.items()],
        "python_reps": piece.log.interpreted,
        "always_python": sorted(piece.refused),
    }
    return {
        "parameters": by_name(outcome.parameters),
        "layout": layout_of(outcome.record),
        "reps": outcome.reps,
        "done": [[span.start, span.stop] for span in outcome.done],
        "failed": by_name(outcome.failed),
        "messages": [encode(list(astuple(message))) for message in outcome.messages],
        "python": sorted(outcome.interpreted),
        "fixed_truths": by_name(outcome.fixed_truths),
        "truth_mcse": by_name(outcome.truth_mcse),
        "keep": outcome.keep,
        "kept": references(piece.kept),
        "waiting": references(piece.waiting),
        "numbers": entry.numbers,
        "open": sums if entry.is_open else None,
    }


def read(path: Path, scenarios: Collection[str] | None = None) -> Iterator[Entry]:
    with reading(path):
        table = read_table(path)
        texts = (table[name].to_pylist() for name in ("entry", "scenario", "details"))
        numbers = (
            records.arrays(table[name]) for name in ("sums", "order", "losses", "pairs", "trees")
        )
        for own_id, scenario, details, *parts in zip(*texts, *numbers, strict=True):
            if scenarios is None or scenario in scenarios:
                yield _entry(path.parent, own_id, scenario, json.loads(details), parts)


def _entry(folder: Path, own_id: str, scenario: str, details: Any, parts: list[Any]) -> Entry:
    def stretches(references: list[Any]) -> list[Stretch]:
        return [
            Stretch.of(one["first"], one["count"], Stored.at(folder, one, True))
            for one in references
        ]

    def by_name(key: str) -> dict[str, Any]:
        return {name: decode(value) for name, value in details[key].items()}

    def arrays_by_name(key: str) -> dict[str, Any]:
        return {name: np.asarray(value, float) for name, value in by_name(key).items()}

    schema.check(details, schema.Details)
    record = record_of(details["layout"])
    sums, order, losses, pairs, trees = parts
    rows = sum(cell.size for cell in record.cells)
    outcome = Outcome(
        by_name("parameters"),
        record,
        details["reps"],
        sums.reshape(rows, _ROW_SUMS).copy(),
        order.reshape(rows, ORDER_STATISTICS).copy(),
        losses.reshape(len(record.cells), MOMENTS).copy(),
        pairs.reshape(len(record.pairs), MOMENTS).copy(),
        by_name("failed"),
        [Message(*decode(message)) for message in details["messages"]],
        interpreted=frozenset(details["python"]),
        fixed_truths=arrays_by_name("fixed_truths"),
        truth_mcse=arrays_by_name("truth_mcse"),
        done=[range(*pair) for pair in details["done"]],
        keep=details["keep"],
    )
    piece = Piece(kept=stretches(details["kept"]), waiting=stretches(details["waiting"]))
    if (more := details["open"]) is not None:
        ends = np.cumsum([sums.size, losses.size, pairs.size])
        for (first, height, failures), numbers in zip(
            more["trees"], trees.reshape(-1, ends[-1]), strict=True
        ):
            split = numbers[: ends[0]], numbers[ends[0] : ends[1]], numbers[ends[1] :]
            tree_sums = _core.BLOCK << height, *split, list(map(tuple, failures))
            piece.trees.append((first, height, tree_sums))
        piece.causes, piece.refused = more["causes"], frozenset(more["always_python"])
        piece.errors = [Box(Stored.at(folder, one, False)) for one in more["errors"]]
        piece.order = outcome.order if more["order_is_final"] else None
        piece.log = Log(interpreted=Counter(more["python_reps"]))
        for function, kind, text, count, rep in more["log"]:
            piece.log.add(function, kind, text, rep, count)
    numbers = details["numbers"] and [(first, count) for first, count in details["numbers"]]
    entry = Entry(scenario, outcome, piece, more is not None, numbers, own_id)
    _check_agreement(entry)
    return entry


def _check_agreement(entry: Entry) -> None:
    outcome, record = entry.outcome, entry.outcome.record
    kept = sum(stretch.size for stretch in entry.stretches)
    truths = (outcome.fixed_truths | outcome.truth_mcse).items()
    parts = {
        "names": None not in (entry.id, entry.scenario),
        "failures": outcome.failed.keys() == record.status.keys()
        and max(outcome.failed.values(), default=0) <= outcome.reps + 1e-9,
        "replications": not outcome.done or sum(map(len, outcome.done)) == outcome.reps,
        "records": kept <= outcome.reps
        and all(len(stretch.box.columns) == record.width for stretch in entry.stretches)
        and (not entry.numbers or sum(count for _, count in entry.numbers) == kept),
        "estimands": all(
            name in record.truths and value.size == prod(record.truths[name].shape)
            for name, value in truths
        ),
    }
    if wrong := [part for part, agrees in parts.items() if not agrees]:
        raise ValueError(f"an entry's {wrong[0]} do not agree with the rest of it")
