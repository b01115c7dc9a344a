"""Makes a scenario's tally from stored records, when the list of estimators has changed.

The sums pair each estimator's loss with every other's, so they need the records themselves.
"""

from typing import Any

import numpy as np

from estimand.design import Design
from estimand.execution.log import Log
from estimand.execution.options import KEPT_BYTES
from estimand.kept import sliced
from estimand.outcome import Outcome
from estimand.record import Record
from estimand.store.entries import Entry
from estimand.store.layout import column_names
from estimand.trace.path import LOGGED

# The records must all be in memory at once.
_MOST_BYTES = 4 * KEPT_BYTES


def donor(entries: list[Entry], design: Design, wanted: range) -> tuple[Entry | None, range]:
    """The entry whose records save the most work, and the replications that they give."""

    def given(entry: Entry) -> range:
        outcome = entry.outcome
        if len(outcome.done) != 1 or outcome.done[0].start != wanted.start:
            return range(0)
        span = range(wanted.start, min(outcome.done[0].stop, wanted.stop))
        # Messages are counted over all that was run, and cannot be cut short.
        is_usable = (span == outcome.done[0] or not outcome.messages) and (
            entry.first_unkept() >= span.stop
            and 8 * outcome.record.width * len(span) <= _MOST_BYTES
        )
        return span if is_usable else range(0)

    def saving(entry: Entry) -> int:
        return len(given(entry)) * len(design.estimators.keys() & entry.estimators)

    found = max(entries, key=saving, default=None)
    return (found, given(found)) if found and saving(found) else (None, range(0))


def spliced(
    record: Record, parts: list[Outcome], span: range
) -> tuple[tuple[int, int, list[Any]], Log]:
    """Each column from the first part that has it. Every failure moves into the log."""
    columns: dict[Any, Any] = {}
    log = Log()
    for index, part in enumerate(parts):
        own = zip(column_names(part.record), sliced(part.kept_columns, 0, len(span)), strict=True)
        columns = dict(own) | columns

        def counts(function: str, part: Outcome = part, is_first: bool = not index) -> bool:
            return function in record.status if function in part.record.status else is_first

        for message in part.messages:
            if counts(message.function):
                log.add(
                    message.function, message.kind, message.text, message.rep, int(message.count)
                )
        log.interpreted.update(dict.fromkeys(filter(counts, part.interpreted), len(span)))
    joined = [columns[name] for name in column_names(record)]
    for status in record.status.values():
        joined[status] = np.where(
            np.broadcast_to(joined[status], len(span)) != 0, float(LOGGED), 0.0
        )
    return (span.start, len(span), joined), log
