"""A booktabs table that fits the page, with no other package."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from estimand.report.display import Table, one_line

_SPECIAL = {
    **{char: "\\" + char for char in "&%$#_{}"},
    # After a line break, LaTeX would read these as its options.
    **{char: f"{{{char}}}" for char in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    **{
        char: rf"\ensuremath{{{name}}}"
        for char, name in {
            "×": r"\times", "−": "-", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx",
            "∞": r"\infty", "√": r"\surd", "∑": r"\Sigma", "\u223c": r"\sim", "∈": r"\in",
            "⊥": r"\perp", "ς": r"\varsigma", "ϵ": r"\epsilon", "ϕ": r"\phi", "\u2113": r"\ell",
        }.items()
    },
}  # fmt: skip
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (\w+)")
# The other capitals look like Latin letters, and have no command.
_GREEK_CAPITALS = "ΓΔΘΛΞΠΣΥΦΨΩ"

# In points, at \footnotesize in the narrowest standard class.
_TEXT_WIDTH, _CHARACTER, _NARROW, _PADDING = 345, 4.4, 2.9, 8
_LINES_ON_A_PAGE = 48
# The rules and heading of a tabular take about this many lines.
_HEADING_LINES = 4


def _character(char: str) -> str:
    if char.isascii() or char in _SPECIAL:
        return _SPECIAL.get(char, char)
    if greek := _GREEK.fullmatch(unicodedata.name(char, "")):
        name = greek[2].lower().replace("lamda", "lambda")
        if name == "omicron" or (greek[1] == "CAPITAL" and char not in _GREEK_CAPITALS):
            letter = {"eta": "h", "rho": "p", "chi": "x"}.get(name, name[0])
            return letter.upper() if greek[1] == "CAPITAL" else letter
        return rf"\ensuremath{{\{name.title() if greek[1] == 'CAPITAL' else name}}}"
    kind = unicodedata.decomposition(char).partition(" ")[0]
    if kind in ("<sub>", "<super>"):
        return rf"\text{kind[1:-1]}script{{{escape(unicodedata.normalize('NFKC', char))}}}"
    return char


def escape(text: str) -> str:
    """Greek letters and common symbols become commands, which pdfLaTeX needs."""
    parts: list[str] = []
    for char in unicodedata.normalize("NFC", one_line(text)):
        if char in _ACCENTS and parts:
            parts[-1] = rf"\ensuremath{{\{_ACCENTS[char]}{{{parts[-1]}}}}}"
        else:
            parts.append(_character(char))
    return re.sub(r"-(?=-)", "-{}", "".join(parts))


def _number(text: str) -> str:
    text = re.sub(r"e([+-]\d+)", lambda power: rf"${{\times}}10^{{{int(power[1])}}}$", text)
    return re.sub("^-", "$-$", text).replace("inf", r"$\infty$")


def _width(text: str) -> float:
    extra = 2 * len(re.findall(r"[A-Zmw%&-]|e[+-]\d", text))
    return extra + sum(_NARROW if char in " .,()il" else _CHARACTER for char in text)


def _tabular(table: Table, columns: list[int], rows: range) -> Iterator[str]:
    yield rf"\begin{{tabular}}{{{'l' * table.names}{'r' * (len(columns) - table.names)}}}"
    yield r"\toprule"
    header = table.header_words
    yield " & ".join(escape(header[column]) for column in columns) + r" \\"
    yield r"\midrule"
    for index in rows:
        if index > rows.start and _is_spaced(table, index):
            yield r"\addlinespace"
        cells = (
            (escape if column < table.names else _number)(table.rows[index][column])
            for column in columns
        )
        yield " & ".join(cells) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _is_spaced(table: Table, index: int) -> bool:
    """Scenarios are set apart where they have several rows."""
    return table.starts_scenario(index) and not table.starts_scenario(max(index - 1, 1))


def _row_groups(table: Table) -> Iterator[tuple[range, float]]:
    """Runs of rows that fit a page, and end with a scenario if they can; with their heights."""
    start = 0
    while True:
        end, height, best = start, float(_HEADING_LINES), None
        while end < len(table.rows) and height < _LINES_ON_A_PAGE:
            height += 1.5 if _is_spaced(table, end) else 1
            end += 1
            if end == len(table.rows) or table.starts_scenario(end):
                best = end, height
        end, height = best or (end, height)
        yield range(start, end), height
        if (start := end) == len(table.rows):
            return


def latex(table: Table, notes: Sequence[str], caption: str | None, label: str | None) -> str:
    """A wide table continues beneath itself, and a long one on further pages."""
    if label is not None and re.search(r"[\\{}%#~\s]", label.replace(" ", "")):
        raise ValueError(f"a LaTeX label cannot hold any of \\ {{ }} % # ~, but is {label!r}")
    every = zip(table.header_words, *table.rows, strict=True)
    groups = table.column_groups(
        [max(map(_width, cells)) + _PADDING for cells in every], _TEXT_WIDTH
    )
    pages: list[list[str]] = [[]]
    used = 0.0
    for rows, height in _row_groups(table):
        for columns in groups:
            if used and used + height > _LINES_ON_A_PAGE:
                pages.append([])
                used = 0
            pages[-1] += [*_tabular(table, columns, rows), r"\par\medskip"]
            used += height
    lines = [r"% Needs \usepackage{booktabs}"]
    for number, page in enumerate(pages):
        lines.append(rf"\begin{{table}}[{'htbp' if len(pages) == 1 else 'p'}]")
        # Parts that lie beneath one another keep their names in line.
        lines.append(r"\centering" if len(groups) == 1 else r"\raggedright")
        if number == 0 and (caption is not None or label is not None):
            lines.append(rf"\caption{{{escape(caption or '')}}}")
            lines += [rf"\label{{{label}}}"] * (label is not None)
            lines.append(r"\smallskip")
        elif number:
            lines.append(r"\textit{Continued}\par\smallskip")
        lines += [r"\footnotesize\setlength{\tabcolsep}{4pt}", *page]
        if number == len(pages) - 1:
            lines += [rf"{escape(note)}\par" for note in notes]
        lines.append(r"\end{table}")
        # LaTeX can hold back only so many floats.
        lines += [r"\clearpage"] * (len(pages) > 1)
    return "\n".join(lines) + "\n"
