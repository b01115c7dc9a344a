"""A table that is printed with all its columns, and the sentences that say what it shows."""

from collections.abc import Iterable
from html import escape
from typing import Any

import pandas as pd


class Findings(pd.DataFrame):
    """The sentences are in `.attrs["notes"]`. A table made from this one is a plain DataFrame."""

    @classmethod
    def of(cls, table: pd.DataFrame, notes: Iterable[str] = ()) -> "Findings":
        findings = cls(table)
        findings.attrs["notes"] = list(notes)
        return findings

    def __repr__(self) -> str:
        notes = self.attrs.get("notes", ())
        with pd.option_context("display.max_columns", None, "display.width", 100):
            return "\n".join([super().__repr__(), *([""] if notes else []), *notes])

    def _repr_html_(self) -> str:
        notes = (f"<p>{escape(note)}</p>" for note in self.attrs.get("notes", ()))
        plain: Any = pd.DataFrame(self)
        return "".join([plain._repr_html_() or "", *notes])
