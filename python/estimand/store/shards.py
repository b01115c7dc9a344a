"""Joins the folders of a job array into one result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from estimand import _core
from estimand.errors import warn
from estimand.execution.collector import Collector
from estimand.execution.extent import Extent
from estimand.execution.options import KEPT_BYTES
from estimand.grid import in_words
from estimand.kept import Stretch, gaps, united
from estimand.measures import warn_of_noisy_truths
from estimand.outcome import Outcome
from estimand.provenance import Origin
from estimand.result import Result
from estimand.store.entries import Entry
from estimand.store.files import StoreError
from estimand.store.folder import Contents, Folder, path_of
from estimand.store.layout import layout_of
from estimand.store.manifest import NAME, Manifest
from estimand.store.results import answers, best

_MOST_NAMED = 5


def merge(folders: Iterable[Folder] | Folder) -> Result:
    """The whole study, from the folders of all its shards in any order, or from their parent.

    It has the same bits as a run that was never split. Shards that are missing, repeated,
    unfinished or of another study raise `StoreError`, which names them.
    """
    manifest, paths, doubts = _survey(_listed(folders))
    origin = manifest.origin
    assert origin is not None
    merger = _Merger(manifest.level, origin, paths, doubts)
    outcomes = merger.outcomes()
    if doubts:
        warn(
            f"the shards differ in {' and in '.join(doubts)}, so the last bits of the result may "
            "differ from those of a run on one machine"
        )
    warn_of_noisy_truths(list(outcomes.values()))
    whole = replace(origin, extent=Extent(origin.extent.reps))
    return replace(manifest, origin=whole).result(outcomes)


def _listed(folders: Iterable[Folder] | Folder) -> list[Path]:
    paths = list(map(path_of, [folders] if isinstance(folders, str | PathLike) else folders))
    if len(paths) == 1 and not (paths[0] / NAME).exists():
        paths = sorted(path.parent for path in paths[0].glob(f"*/{NAME}")) or paths
    if not paths:
        raise StoreError("there are no folders to merge")
    return paths


def _some(items: Iterable[object]) -> str:
    texts = list(map(str, items))
    more = f" and {len(texts) - _MOST_NAMED:,} more" * (len(texts) > _MOST_NAMED)
    return ", ".join(texts[:_MOST_NAMED]) + more


def _numbers(spans: Iterable[range]) -> str:
    """As Slurm's --array takes them."""
    return ",".join(f"{one[0]}-{one[-1]}" if len(one) > 1 else str(one[0]) for one in united(spans))


def _foreign(one: Manifest, other: Manifest) -> list[str]:
    assert one.origin and one.origin.extent.shard and other.origin and other.origin.extent.shard
    calls = [
        {
            "reps": origin.extent.reps,
            "the number of shards": origin.extent.shard and origin.extent.shard[1],
            "the list of estimators": origin.estimators,
        }
        for origin in (one.origin, other.origin)
    ]
    return [
        *one.differences(other, one.origin.estimators, roughly=True),
        *(f"{k} was {v} and is now {calls[1][k]}" for k, v in calls[0].items() if v != calls[1][k]),
        *["the grid has changed"] * (set(one.scenarios) != set(other.scenarios)),
    ]


def _survey(paths: list[Path]) -> tuple[Manifest, list[Path], dict[str, None]]:
    """The study, its folders in order, and what may have changed its rounding."""
    studies: list[tuple[Manifest, defaultdict[int, list[Path]]]] = []
    doubts: dict[str, None] = {}
    problems = []
    for path in paths:
        try:
            manifest = Manifest.read(path)
            if manifest.origin is None or manifest.origin.extent.shard is None:
                raise StoreError(f"{path} is foreign: it was not run with shard=")
        except StoreError as error:
            problems.append(str(error))
            continue
        study = next((study for study in studies if not _foreign(study[0], manifest)), None)
        if study is None and len(studies) > _MOST_NAMED:
            problems.append(f"{path} is foreign")
            continue
        if study is None:
            studies.append((manifest, defaultdict(list)))
            study = studies[-1]
        study[1][manifest.origin.extent.shard[0]].append(path)
        if study[0].differences(manifest, manifest.origin.estimators):
            doubts["the last digits of a value that the functions read"] = None
        if study[0].versions != manifest.versions:
            doubts["the versions of Python or its packages"] = None
    if not studies:
        raise StoreError(f"cannot merge: {_some(problems)}")
    problems = [_some(problems)] * bool(problems)
    studies.sort(key=lambda study: -len(study[1]))
    manifest, folders = studies[0]
    assert manifest.origin and manifest.origin.extent.shard
    for other, its in studies[1:]:
        names = _some(path for own in its.values() for path in own)
        problems.append(f"{names}: foreign, since {', and '.join(_foreign(manifest, other))}")
    shards = manifest.origin.extent.shard[1]
    if missing := gaps(range(shards), (range(index, index + 1) for index in folders)):
        problems.append(f"of {shards:,} shards, these are missing: {_numbers(missing)}")
    repeated = [f"shard {i} is repeated ({_some(own)})" for i, own in folders.items() if own[1:]]
    if problems := problems + [_some(repeated)] * bool(repeated):
        raise StoreError(f"cannot merge: {'; '.join(problems)}")
    return manifest, [folders[index][0] for index in range(shards)], doubts


class _Merger:
    def __init__(
        self, level: float, origin: Origin, paths: list[Path], doubts: dict[str, None]
    ) -> None:
        self.level, self.origin, self.paths, self.doubts = level, origin, paths, doubts
        self._lazily = False

    def _entries(self, index: int, scenarios: list[str]) -> list[Entry] | None:
        """None if the shard is unfinished."""
        extent = replace(self.origin.extent, shard=(index, len(self.paths)))
        if not extent.span:
            return []
        origin, contents = (
            replace(self.origin, extent=extent),
            Contents(self.paths[index], {*scenarios}),
        )
        found = [
            best([one for one in contents.of(name) if one.is_open], origin) for name in scenarios
        ]
        whole = [
            one
            for one in found
            if one and answers(one, origin) and one.outcome.done == [extent.span]
        ]
        return whole if len(whole) == len(scenarios) else None

    def _unfinished(self) -> StoreError:
        late = [
            i for i in range(len(self.paths)) if self._entries(i, self.origin.scenarios) is None
        ]
        return StoreError(
            f"cannot merge: these shards are unfinished: {_numbers(range(i, i + 1) for i in late)} "
            f"({_some(self.paths[index] for index in late)}). Run them again to resume them."
        )

    def _groups(self) -> Iterator[list[str]]:
        """As many scenarios at a time as can hold their errors for the medians at once."""
        reps = self.origin.extent.reps
        # The last shard is never empty.
        if (entries := self._entries(len(self.paths) - 1, self.origin.scenarios)) is None:
            raise self._unfinished()
        kept = sum(8 * one.outcome.record.width * min(one.outcome.keep, reps) for one in entries)
        self._lazily = kept > KEPT_BYTES
        group, size = [], 0
        for entry in entries:
            group.append(entry.scenario)
            size += 8 * len(entry.outcome.sums) * min(reps, _core.HEAD)
            if size > KEPT_BYTES or entry is entries[-1]:
                yield group
                group, size = [], 0

    def outcomes(self) -> dict[str, Outcome]:
        outcomes = {}
        for group in self._groups():
            collectors: dict[str, Collector] = {}
            for index in range(len(self.paths)):
                if (entries := self._entries(index, group)) is None:
                    raise self._unfinished()
                for entry in entries:
                    self._add(collectors, entry, index)
            merged = Collector.outcomes(list(collectors.values()), _core.usable_cores())
            for (name, collector), outcome in zip(collectors.items(), merged, strict=True):
                collector.hand_over_kept(outcome, self._lazily)
                collector.hand_over_piece(outcome, len(self.origin.scenarios))
                outcomes[name] = outcome
        return outcomes

    def _add(self, collectors: dict[str, Collector], entry: Entry, index: int) -> None:
        own, piece = entry.outcome, entry.piece
        if entry.scenario not in collectors:
            collectors[entry.scenario] = Collector(
                own.parameters,
                own.record,
                self.level,
                own.keep,
                fixed_truths=own.fixed_truths,
                truth_mcse=own.truth_mcse,
            )
        collector = collectors[entry.scenario]
        if layout_of(own.record) != layout_of(collector.record):
            raise StoreError(
                f"cannot merge: {self.paths[index]} is foreign, since its results have other "
                f"shapes at {in_words(own.parameters)}"
            )
        truths = collector.fixed_truths.items()
        if not all(np.array_equal(truth, own.fixed_truths.get(name, ())) for name, truth in truths):
            self.doubts["the value of an estimand"] = None
        if not self._lazily:
            # Now, while the file is at hand.
            piece = replace(piece, kept=[Stretch.of(*stretch.raw()) for stretch in piece.kept])
        collector.add(piece)
