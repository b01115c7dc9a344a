"""The compact table for a paper, a README or a notebook. Names and messages stay text in each."""

import html
import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from estimand.report.display import MOST_ROWS, compact, ledger_of, notes, title
from estimand.report.latex import latex

if TYPE_CHECKING:
    import jinja2

    from estimand.result import Result

# An underscore inside a word is no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]|$~^]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_MARKUP = re.compile(r"^(\d+(?=[.)] )|(?=[-+#]))")


def to_latex(
    result: "Result",
    measures: Sequence[str] | None = None,
    caption: str | None = None,
    label: str | None = None,
) -> str:
    beneath = [title(result), *notes(result, messages=False)]
    return latex(compact(result, measures), beneath, caption, label)


def _markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", html.escape(text, quote=False))


def to_markdown(result: "Result", measures: Sequence[str] | None = None) -> str:
    table = compact(result, measures)
    rows = [list(map(_markdown, row)) for row in (table.header_words, *table.rows)]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    sides = ["<" if column < table.names else ">" for column in range(len(widths))]
    rows.insert(1, [f"{':':-{side}{width}}" for side, width in zip(sides, widths, strict=True)])
    lines = ["| " + " | ".join(map("{:{}{}}".format, row, sides, widths)) + " |" for row in rows]
    beneath = (
        _BLOCK_MARKUP.sub(r"\1\\", _markdown(note).strip())
        for note in (title(result), *notes(result, messages=False))
    )
    return "\n\n".join(["\n".join(lines), *beneath]) + "\n"


@cache
def templates() -> "jinja2.Environment":
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader("estimand.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def to_html(result: "Result") -> str:
    statements, explanation = ledger_of(result)
    return (
        templates()
        .get_template("notebook.html")
        .render(
            title=title(result),
            table=compact(result, most=MOST_ROWS),
            notes=notes(result),
            statements=statements,
            explanation=explanation,
        )
    )
