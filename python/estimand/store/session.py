"""A run that saves as it goes, and starts from whatever its folder already holds."""

import time
from dataclasses import replace

from estimand.design import Design
from estimand.execution.job import Job
from estimand.execution.options import KEPT_BYTES, Options
from estimand.execution.runner import Runner
from estimand.grid import in_words
from estimand.outcome import Outcome
from estimand.provenance import Origin
from estimand.result import Result
from estimand.store import splicing
from estimand.store.entries import Entry, new_id
from estimand.store.files import StoreError
from estimand.store.folder import Store
from estimand.store.layout import layout_of
from estimand.store.manifest import Manifest
from estimand.store.results import write_summary

# A save comes after this long, or sooner if kept replications are piling up.
SAVE_SECONDS, SAVE_BYTES = 2.0, 1 << 28


class StoredRunner(Runner):
    def __init__(self, design: Design, options: Options, store: Store) -> None:
        super().__init__(design, options)
        self.store = store
        self._manifest = Manifest.of(self.result())
        store.accept(self._manifest)
        # The jobs that have work to save, and how many replications of each are saved.
        self._saved: dict[Job, int] = {}
        self._saved_at, self._saved_reps = time.monotonic(), 0
        self._closed_bytes = 0

    def _deliver(self, result: Result) -> None:
        self.store.flush()
        write_summary(result, self.store.path)

    def _is_untouched(self, name: str) -> bool:
        return not self.store.contents.of(name)

    def _keep(self, width: int) -> int:
        return self.options.kept(len(self.design.scenarios), width)

    def _streams(self, keep: int, outcome: Outcome) -> bool:
        """Whether the kept replications are too many to hold in memory."""
        count = min(keep, outcome.reps)
        return 8 * outcome.record.width * count * len(self.design.scenarios) > KEPT_BYTES

    def _usable(
        self, name: str, estimators: list[str], span: range, keep: int | None
    ) -> list[Entry]:
        """The entries to go on from, the longest first. `keep` is a count to insist on."""
        found = [
            entry
            for entry in self.store.contents.of(name)
            if entry.estimators == estimators
            and entry.lies_in(span)
            and entry.first_unkept() >= (keep or 0)
        ]
        return sorted(found, key=lambda entry: -entry.outcome.reps)

    def _admit(self, name: str) -> None:
        insisted = None if self.options.keep == "auto" else self._keep(1)
        usable = self._usable(name, list(self.design.estimators), self.extent.span, insisted)
        if usable and self._is_finished(usable[0]):
            entry, width = usable[0], usable[0].outcome.record.width
            keep = self._keep(width)
            self.outcomes[name] = outcome = entry.opened(keep, self._streams(keep, entry.outcome))
            outcome.parameters = self.design.scenarios[name]
            self.progress.expect(-len(self._first_span))
            return
        start = next((entry for entry in usable if entry.is_open), None)
        donor, span = splicing.donor(self.store.contents.of(name), self.design, self.extent.span)
        if donor and len(span) > (start.outcome.reps if start else 0):
            job = self._spliced(name, donor, span)
        else:
            job = self._resumed(name, self.design, start, None)
        self._start(job, range(job.span.start, self.extent.goal(_end_of(job))))

    def _is_finished(self, entry: Entry) -> bool:
        outcome = entry.outcome
        start = self.extent.span.start
        return (
            outcome.done == [range(start, start + outcome.reps)]
            and not (self.options.engine == "native" and outcome.interpreted)
            and self.extent.finished([outcome])[0]
        )

    def _resumed(self, name: str, design: Design, entry: Entry | None, keep: int | None) -> Job:
        if entry is not None and keep is None:
            keep = int(min(self._keep(entry.outcome.record.width), entry.first_unkept()))
        job = self._prepare(name, design, keep)
        job.entry, self._saved[job] = (entry.id, entry.outcome.reps) if entry else (new_id(), 0)
        if entry is not None:
            if layout_of(entry.outcome.record) != layout_of(job.scenario.record):
                raise self._other_shapes(name)
            job.collector.add(entry.piece)
        return job

    def _other_shapes(self, name: str) -> StoreError:
        return StoreError(
            f"{self.store.path} holds another study: the results at "
            f"{in_words(self.design.scenarios[name])} had other shapes. Use a new folder."
        )

    def _start(self, job: Job, span: range) -> None:
        self._set_span(job, span)
        self.progress.expect(-sum(map(len, job.collector.done)))
        self._open.add(job)

    def _spliced(self, name: str, donor: Entry, span: range) -> Job:
        """Only the estimators that the donor lacks are run; the others' records are its own."""
        parts = [donor.opened(span.stop, lazily=False)]
        if new := {k: f for k, f in self.design.estimators.items() if k not in donor.estimators}:
            parts.append(self._run_alone(name, replace(self.design, estimators=new), span))
        job = self._resumed(name, self.design, None, None)
        try:
            stretch, log = splicing.spliced(job.scenario.record, parts, span)
        except KeyError:
            raise self._other_shapes(name) from None
        job.collector.tally.add_columns(stretch)
        job.collector.log = log
        return job

    def _run_alone(self, name: str, design: Design, span: range) -> Outcome:
        """It is saved like any other job, and is no part of the result."""
        usable = self._usable(name, list(design.estimators), span, span.stop)
        start = next((entry for entry in usable if entry.is_open), None)
        job = self._resumed(name, design, start, span.stop)
        job.span = span
        self.progress.expect(len(span) - self._saved[job])
        self._fill([job])
        with self.interrupts.held():
            (outcome,) = self._outcomes_of([job])
            self._note(job, outcome)
            del self._saved[job]
        job.collector.hand_over_kept(outcome)
        return outcome

    def _note(self, job: Job, outcome: Outcome) -> Entry:
        assert job.entry is not None
        entry = Entry(job.name, replace(outcome), job.collector.piece(), id=job.entry)
        self.store.add(entry)
        self._saved[job] = outcome.reps
        return entry

    def _closed(self, job: Job, outcome: Outcome) -> Outcome:
        entry, keep = self._note(job, outcome), job.collector.keep
        del self._saved[job]
        self._closed_bytes += sum(
            getattr(column, "nbytes", 0)
            for box in entry.boxes
            if isinstance(box.columns, list)
            for column in box.columns
        )
        return entry.opened(keep, self._streams(keep, outcome))

    def _wants_pause(self) -> bool:
        return (
            time.monotonic() - self._saved_at > SAVE_SECONDS
            or self._closed_bytes + self._open_kept_bytes() > SAVE_BYTES
        )

    def _open_kept_bytes(self) -> int:
        """A bound on those that are unsaved. With "auto", the budget for keeping is one."""
        if self.options.keep == "auto":
            return 0
        start, unsaved = self.extent.span.start, self.progress.done - self._saved_reps
        room = (
            (job.scenario.record.width, min(unsaved, job.collector.keep - start - saved))
            for job, saved in self._saved.items()
        )
        return max([0, *(8 * width * count for width, count in room)])

    def _pause(self) -> None:
        if self._wants_pause():
            with self.interrupts.held():
                self._save()
        super()._pause()

    def _save(self) -> None:
        jobs = [
            job for job, saved in self._saved.items() if sum(map(len, job.collector.done)) > saved
        ]
        for job, outcome in zip(jobs, self._outcomes_of(jobs), strict=True):
            self._note(job, outcome)
        if self.store.has_pending:
            self.store.flush()
        self._saved_at, self._saved_reps = time.monotonic(), self.progress.done
        self._closed_bytes = 0

    def _end(self) -> None:
        super()._end()
        assert self._manifest.origin is not None
        now = Origin.of(self.design, self.options).fingerprints
        both = {
            role: [*prints, *(one for one in now.get(role, ()) if one not in prints)]
            for role, prints in self._manifest.origin.fingerprints.items()
        }
        origin = replace(self._manifest.origin, fingerprints=both)
        self.store.amend(replace(self._manifest, origin=origin))
        self._save()


def _end_of(job: Job) -> int:
    return max([0, *(span.stop for span in job.collector.done)])
