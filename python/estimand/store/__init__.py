"""Results on disk: a folder of Parquet files and a JSON manifest. See `docs/store-format.md`."""

from estimand.store.files import StoreError
from estimand.store.results import load, save
from estimand.store.shards import merge

__all__ = ["StoreError", "load", "merge", "save"]
