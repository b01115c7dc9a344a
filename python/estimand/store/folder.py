"""A store's folder. Files are only added, and a state file's arrival is what makes a save count."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from estimand.errors import warn
from estimand.store import entries, manifest, records
from estimand.store.entries import Entry
from estimand.store.files import PARTIAL, StoreError, damaged, writing
from estimand.store.manifest import Manifest

SUMMARY, LOCK = "summary.parquet", ".lock"
# An entry's state before last stays too, so that a damaged file costs only one save's work.
_GENERATIONS = 2

Folder = str | PathLike[str]


def path_of(folder: Folder) -> Path:
    if not isinstance(folder, str | PathLike) or folder == "":
        raise TypeError(f"a store must be the path of a folder, but is {folder!r}")
    return Path(folder).expanduser().absolute()


def states_in(path: Path) -> list[Path]:
    return sorted(path.glob(entries.PATTERN))


class Contents:
    """The latest state of each entry, by scenario. Reading takes no lock."""

    def __init__(self, path: Path, scenarios: Collection[str] | None = None) -> None:
        self.path = path
        states = states_in(path)
        self.number = int(states[-1].stem.partition("-")[2]) if states else 0
        if lost := self._read(states, scenarios):
            if states != states_in(path):
                raise StoreError(f"a run is writing to {path}")
            warn(f"{min(lost)} is missing, so the replications that rest on it count as not run")

    def _read(self, states: list[Path], scenarios: Collection[str] | None) -> set[Path]:
        self.entries: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        # For each entry, the files that each of its states needs.
        self.history: defaultdict[str, list[set[Path]]] = defaultdict(list)
        lost: dict[str, set[Path]] = {}
        sizes: dict[Path, int | None] = {}
        for state in states:
            for entry in entries.read(state, scenarios):
                files = entry.files
                for path in files.keys() - sizes.keys():
                    sizes[path] = size = _size(path)
                    if size not in (None, files[path]):
                        raise damaged(path, f"it has {size:,} bytes of {files[path]:,}")
                lost[entry.id] = {path for path in files if sizes[path] is None}
                if not lost[entry.id]:
                    self.note(entry, state)
        return set().union(*lost.values())

    def note(self, entry: Entry, state: Path) -> None:
        of_scenario = self.entries[entry.scenario]
        of_scenario.pop(entry.id, None)
        of_scenario[entry.id] = entry
        self.history[entry.id].append({state, *entry.files})

    def of(self, scenario: str) -> list[Entry]:
        """The latest first."""
        return list(reversed(self.entries.get(scenario, {}).values()))

    @property
    def estimators(self) -> set[str]:
        every = (entry for of_one in self.entries.values() for entry in of_one.values())
        return {name for entry in every for name in entry.estimators}


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return None


class Store:
    """A folder that this process alone may write to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stored = Manifest.read(path) if (path / manifest.NAME).exists() else None
        if self.stored is None and (stray := [*self._data_files(), *path.glob(SUMMARY)]):
            raise StoreError(
                f"{path} has {stray[0].name} but no {manifest.NAME}. If it is a store, copy "
                f"{manifest.COPY} to that name; otherwise choose another folder."
            )
        self.contents = Contents(path)
        self._uses = Counter(
            file for states in self.contents.history.values() for files in states for file in files
        )
        self._pending: dict[str, Entry] = {}
        self._manifest: Manifest | None = None
        self._is_swept = False

    @classmethod
    @contextmanager
    def locked(cls, folder: Folder) -> Iterator["Store"]:
        path = path_of(folder)
        lock = FileLock(path / LOCK, timeout=0)
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise StoreError(
                    f"another run is writing to {path}. Wait for it, or give each run or shard "
                    "a folder of its own."
                ) from None
        try:
            yield cls(path)
        finally:
            lock.release()

    def _data_files(self) -> list[Path]:
        return [*self.path.glob(entries.PATTERN), *self.path.glob(records.PATTERN)]

    def accept(self, new: Manifest) -> None:
        """Takes on a call, unless it is of another study. It is written with the first save."""
        if self.stored is not None and self.contents.entries:
            found = self.stored.differences(new, self.contents.estimators)
            old, now = (one.origin and one.origin.extent.shard for one in (self.stored, new))
            found += [f"shard was {old} and is now {now}"] * (old != now)
            if found:
                raise StoreError(
                    f"{self.path} holds another study: {'; '.join(found)}. Nothing was changed. "
                    "Undo that, or use a new folder."
                )
            new = new.after(self.stored)
        self._manifest = new

    def amend(self, new: Manifest) -> None:
        assert self._manifest is not None
        self._manifest = new.after(self._manifest)

    def add(self, entry: Entry) -> None:
        """It is on disk after the next `flush`."""
        self._pending[entry.id] = entry

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def flush(self) -> None:
        assert self._manifest is not None
        if not self._is_swept:
            self._sweep()
        if self._pending or self._manifest != self.stored:
            self._remove(self.path / SUMMARY)
        if self._manifest != self.stored:
            self._manifest.write(self.path)
            self.stored = self._manifest
        if not self._pending:
            return
        state = self.path / f"state-{self.contents.number + 1:09}.parquet"
        entries.write(state, list(self._pending.values()), records.Writer(self.path))
        self.contents.number += 1
        saved, self._pending = self._pending, {}
        for entry in saved.values():
            self.contents.note(entry, state)
            self._uses.update(self.contents.history[entry.id][-1])
        for entry in saved.values():
            self._retire(self.contents.history[entry.id])

    def _retire(self, states: list[set[Path]]) -> None:
        while len(states) > _GENERATIONS:
            files = states.pop(0)
            self._uses.subtract(files)
            # The state goes first, so that no state is ever without its records.
            for file in sorted(files, reverse=True):
                if not self._uses[file]:
                    del self._uses[file]
                    self._remove(file)

    def _sweep(self) -> None:
        """Removes what a killed run left half done."""
        names = (entries.PATTERN, records.PATTERN, manifest.NAME, manifest.COPY, SUMMARY)
        partial = [path for name in names for path in self.path.glob(name + PARTIAL)]
        for path in [*partial, *self._data_files()]:
            if path not in self._uses:
                self._remove(path)
        self._is_swept = True

    def _remove(self, path: Path) -> None:
        with writing(self.path):
            path.unlink(missing_ok=True)
