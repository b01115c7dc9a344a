"""Writes files whole or not at all, and says which one is at fault when reading fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

PARTIAL = ".partial"


class StoreError(ValueError):
    """A stored result cannot be read, written, extended or merged. The folder is left as it was."""

    __module__ = "estimand"


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"cannot write to {folder}: {error.strerror or error}. What it holds is intact, and "
            "the same call goes on from there."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(path.name + PARTIAL)
    with writing(path.parent):
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_tables(path: Path, tables: list[pa.Table]) -> None:
    """Each table is a row group. Plain encoding keeps every bit of a NaN."""
    with (
        replacing(path) as file,
        pq.ParquetWriter(
            file,
            tables[0].schema,
            compression="none",
            use_dictionary=[field.name for field in tables[0].schema if field.type == pa.string()],
            write_statistics=False,
            write_page_checksum=True,
        ) as writer,
    ):
        for table in tables:
            writer.write_table(table, row_group_size=max(1, len(table)))


def read_table(path: Path, group: int = 0, columns: list[str] | None = None) -> pa.Table:
    with path.open("rb") as file:
        parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        return parquet.read_row_group(group, columns, use_threads=False)


def damaged(path: Path, cause: object) -> StoreError:
    return StoreError(
        f"{path} is damaged ({cause}). Restore it from a copy; or delete it and run the study "
        "again, which keeps the other files and repeats only the work that rested on this one."
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from error
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
        raise damaged(path, error) from error
