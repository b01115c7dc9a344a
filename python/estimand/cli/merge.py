"""`estimand merge`: one result from the shards of a job array."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def merge(
    folders: Annotated[
        list[Path], Argument(help="The folders of all the shards, or the folder that holds them.")
    ],
    output: Annotated[
        Path | None, Option("--output", "--store", "-o", help="Save the result in this folder.")
    ] = None,
) -> None:
    """Join shards, and print the result."""
    from estimand import store

    result = store.merge(folders)
    if output is not None:
        result.save(output)
    print(result)
