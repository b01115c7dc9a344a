"""`estimand summarize`: the measures of estimates that were made elsewhere."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    latex = "latex"


def _column_or_number(text: str | None) -> str | float | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def summarize(
    table: Annotated[
        Path,
        Argument(exists=True, dir_okay=False, help="A CSV, Parquet, Feather or Stata file."),
    ],
    value: Annotated[str | None, Option(help="The column of estimates.")] = None,
    truth: Annotated[str | None, Option(help="The true value: a number or a column.")] = None,
    se: Annotated[str | None, Option(help="The column of standard errors.")] = None,
    df: Annotated[str | None, Option(help="Degrees of freedom: a number or a column.")] = None,
    lower: Annotated[str | None, Option(help="The column of lower bounds.")] = None,
    upper: Annotated[str | None, Option(help="The column of upper bounds.")] = None,
    pvalue: Annotated[str | None, Option(help="The column of p-values.")] = None,
    estimator: Annotated[str | None, Option(help="The column that names the method.")] = None,
    rep: Annotated[str | None, Option(help="The column that identifies the data set.")] = None,
    by: Annotated[
        list[str] | None, Option(help="A column that defines the scenarios. May be repeated.")
    ] = None,
    level: Annotated[float, Option(help="The level of the intervals and tests.")] = 0.95,
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is in doubt.")] = None,
    encoding: Annotated[str, Option(help="The encoding of a text file.")] = "utf-8",
    measure: Annotated[
        list[str] | None, Option(help="A measure to print. May be repeated.")
    ] = None,
    format: Annotated[Format, Option(help="How to print the table.")] = Format.text,
    report: Annotated[Path | None, Option(help="Also write an HTML report here.")] = None,
    save: Annotated[Path | None, Option(help="Also save the result in this folder.")] = None,
) -> None:
    """Summarize a table of estimates from R, Stata or anywhere else."""
    from estimand import outside
    from estimand.report.tables import to_latex, to_markdown
    from estimand.report.text import render

    if report is not None and report.exists() and report.samefile(table):
        raise ValueError(f"the report would overwrite the table {table}")
    result = outside.summarize(
        table,
        value=value,
        truth=_column_or_number(truth),
        se=se,
        df=_column_or_number(df),
        lower=lower,
        upper=upper,
        pvalue=pvalue,
        estimator=estimator,
        rep=rep,
        by=by or (),
        level=level,
        decimal=decimal,
        encoding=encoding,
    )
    writers = {Format.latex: to_latex, Format.markdown: to_markdown}
    if format in writers:
        print(writers[format](result, measure), end="")
    else:
        print(render(result, measure, whole=True))
    if report is not None:
        result.report(report, title=table.stem)
    if save is not None:
        result.save(save)
