"""From a column's cells to numbers, or to the levels of a factor."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from estimand.outside.source import Source, is_text

# As R, Stata, SAS, Python and spreadsheets write a missing number.
MISSING = (
    "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", ".",
    *(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"),
)  # fmt: skip
_NUMBER = r"(?i)^[+-]?((\d+{0}?\d*|{0}\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_THOUSANDS = r"^[+-]?[1-9]\d{{0,2}}({0}\d\d\d)+$"


def _first(column: Any, where: Any) -> tuple[int, Any] | None:
    row = pc.index(where, True).as_py()
    return None if row < 0 else (row, column[row].as_py())


def decimal_mark(source: Source, names: Sequence[str]) -> str:
    """The file's usual mark, unless its numbers show that it has the other."""
    usual = source.usual_decimal
    other = "," if usual == "." else "."
    texts = {name: source.columns[name] for name in names if is_text(source.columns[name])}

    def marked(column: Any, mark: str) -> Any:
        return pc.match_substring_regex(column, re.escape(mark) + r"\d")

    doubt = None
    for name, column in texts.items():
        # A plain search is much quicker than a pattern, and usually finds nothing.
        if not pc.any(pc.match_substring(column, other)).as_py():
            continue
        where = marked(column, other)
        if (found := _first(column, where)) is None:
            continue
        if any(pc.any(marked(text, usual)).as_py() for text in texts.values()):
            # The cell with the other mark is then reported as no number.
            return usual
        thousands = _THOUSANDS.format(re.escape(other))
        if not pc.all(pc.match_substring_regex(column.filter(where), thousands)).as_py():
            return other
        doubt = name, *found
    if doubt:
        raise ValueError(
            f"column {doubt[0]!r} has {doubt[2]!r} in {source.place(doubt[1])}, where {other!r} "
            f"could mark decimals or thousands. For decimals, give decimal={other!r}; otherwise "
            "save the numbers without separators."
        )
    return usual if texts else "."


def numbers(source: Source, name: str, decimal: str) -> NDArray[Any]:
    column = source.columns[name]
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not is_text(column):
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
        if not any(is_kind(column.type) for is_kind in kinds):
            raise ValueError(f"column {name!r} must hold numbers, but holds {column.type}")
        return np.asarray(column.cast(pa.float64(), safe=False))
    text = pc.if_else(pc.is_in(column, pa.array(MISSING)), None, column)
    try:
        if decimal == ".":
            return np.asarray(text.cast(pa.float64()))
        if not pc.any(pc.match_substring(text, ".")).as_py():
            return np.asarray(pc.replace_substring(text, ",", ".").cast(pa.float64()))
    except pa.ArrowInvalid:
        pass
    # Slower, and only for cells that Arrow refused.
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
    sound = pc.match_substring_regex(text, _NUMBER.format(re.escape(decimal)))
    if stray := _first(column, pc.invert(sound)):
        other = "," if decimal == "." else "."
        mark = f" with {decimal!r} for decimals" if other in stray[1] else ""
        raise ValueError(
            f"column {name!r} has {stray[1]!r:.60} in {source.place(stray[0])}, which is not a "
            f"number{mark}. Correct it, or write NA if it is missing."
        )
    return np.asarray(pc.replace_substring(text, decimal, ".").cast(pa.float64()))


@dataclass
class Factor:
    """The levels are sorted, so nothing depends on the order of the rows."""

    # For each row, its level, or -1 where it is missing.
    codes: NDArray[Any]
    levels: NDArray[Any]

    @property
    def are_counts(self) -> bool:
        return self.levels.dtype.kind == "i" and bool((self.levels >= 0).all())


def factor(source: Source, name: str, decimal: str | None) -> Factor:
    """Text whose cells are all numbers becomes numbers, unless there is no `decimal`."""
    column = source.columns[name]
    ordered = pa.types.is_dictionary(column.type)
    encoded = (column if ordered else column.dictionary_encode()).combine_chunks()
    distinct = encoded.dictionary
    if is_text(distinct) and len(distinct):
        distinct = _from_text(distinct, decimal)
    elif distinct.type == pa.float32():
        # Stata's 0.1 must not become 0.10000000149.
        distinct = distinct.cast(pa.string()).cast(pa.float64())
    known = ~np.asarray(distinct.is_null(nan_is_null=True))
    values = distinct.filter(known).to_numpy(zero_copy_only=False)
    if values.dtype.kind == "u" or (
        values.dtype.kind == "f" and ((abs(values) < 2**53) & (values == np.round(values))).all()
    ):
        values = values.astype(np.int64) if (values < 2**63).all() else values
    levels, ranks = np.unique(values, return_inverse=True)
    if ordered and values.dtype == object and len(levels) == len(values):
        levels, ranks = values, np.arange(len(values))
    recode = np.full(len(distinct) + 1, -1, np.int32)
    recode[:-1][known] = ranks
    return Factor(recode[np.asarray(encoded.indices.cast(pa.int32()).fill_null(-1))], levels)


def _from_text(distinct: Any, decimal: str | None) -> Any:
    if not pc.all(pc.string_is_ascii(distinct)).as_py():
        # An accented letter has two spellings that look the same.
        distinct = pa.array([unicodedata.normalize("NFC", cell) for cell in distinct.to_pylist()])
    distinct = pc.if_else(pc.equal(distinct, ""), None, distinct)
    if decimal is None:
        return distinct
    text = pc.if_else(pc.is_in(distinct, pa.array(MISSING)), None, distinct)
    if decimal == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return distinct
        text = pc.replace_substring(text, ",", ".")
    if text.null_count == len(text):
        return distinct
    # Seeds and other long identifiers would collide as floats.
    is_whole = pc.all(pc.match_substring_regex(text, r"^-?\d+$")).as_py()
    try:
        return text.cast(pa.int64() if is_whole else pa.float64())
    except pa.ArrowInvalid:
        return distinct
