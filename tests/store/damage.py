"""Alters a store as a faulty program might, leaving each file readable. Run, it is a fuzzer."""

import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

STORES = sorted(Path(__file__).with_name("format_1").iterdir())
ODD = [None, True, -1, 0, 1, 2, 1025, 2**40, 2**70, 0.5, "", "x", "../x", [], [1], [[0, 2**40]], {}]


def altered(value, below):
    """`below(n)` chooses a number under n."""
    if isinstance(value, dict | list) and value and below(8):
        key = [*(value if isinstance(value, dict) else range(len(value)))][below(len(value))]
        if below(8):
            value[key] = altered(value[key], below)
        else:
            del value[key]
        return value
    return ODD[below(len(ODD))]


def alter_table(path, below):
    table = pq.read_table(path)
    rows = table.to_pylist()
    row = rows[below(len(rows))]
    column = "details" if "details" in row and below(4) else [*row][below(len(row))]
    if column == "details":
        row[column] = json.dumps(altered(json.loads(row[column]), below))
    else:
        row[column] = altered(row[column], below)
    try:
        table = pa.Table.from_pylist(rows, table.schema)
    except (pa.ArrowException, OverflowError):
        table = table.drop_columns(column)
    pq.write_table(table, path)


def opens_or_is_refused(below):
    """Whether it opened. Anything but that or a StoreError is raised."""
    import estimand as es

    with tempfile.TemporaryDirectory() as room, warnings.catch_warnings(action="ignore"):
        folder = Path(shutil.copytree(STORES[below(len(STORES))], Path(room, "store")))
        if below(3):
            (path,) = folder.glob("state-*" if below(6) else "records-*")
            alter_table(path, below)
        else:
            text = json.dumps(altered(json.loads((folder / "manifest.json").read_text()), below))
            for path in folder.glob("manifest*"):
                path.write_text(text)
        try:
            result = es.load(folder)
            result.summary(), result.failures(), result.replicates(), repr(result)
        except es.StoreError:
            return False
        return True


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["estimand"]):
        import estimand.store.results  # noqa: F401

    def one_input(data):
        provider = atheris.FuzzedDataProvider(data)
        opens_or_is_refused(lambda end: provider.ConsumeIntInRange(0, end - 1))

    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
