"""`estimand report`: one HTML file from a stored result."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    folder: Annotated[Path, Argument(exists=True, file_okay=False, help="A stored result.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write; FOLDER.html by default.")
    ] = None,
    title: Annotated[str | None, Option(help="The report's heading.")] = None,
    aims: Annotated[str | None, Option(help="What the study is for.")] = None,
) -> None:
    """Write a stored result as one HTML file that opens offline."""
    from estimand.store import load

    result = load(folder)
    folder = folder.resolve()
    output = output or folder.with_name(f"{folder.name}.html")
    result.report(output, title=title or folder.name, aims=aims)
    print(output)
