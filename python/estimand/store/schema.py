"""The types of what a store holds as JSON, so that a file that is wrong is named as it is read."""

from typing import Annotated, Any, TypedDict

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Shapes = list[tuple[str | None, list[Annotated[int, msgspec.Meta(ge=0, le=2**32)]]]]


class Layout(TypedDict):
    truths: Shapes
    estimators: list[tuple[str, Shapes]]
    loss: bool
    weighted: bool


class Reference(TypedDict):
    file: str
    bytes: Count
    group: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
    row: Count
    rows: Count


class Records(Reference):
    first: Count
    count: Count


Height = Annotated[int, msgspec.Meta(ge=0, le=53)]
Messages = list[tuple[str, str, str, float, Count]]


class Open(TypedDict):
    trees: list[tuple[Count, Height, list[tuple[Count, Count, float, Count]]]]
    causes: list[str | None]
    errors: list[Reference]
    order_is_final: bool
    log: Messages
    python_reps: dict[str, Count]
    always_python: list[str]


class Details(TypedDict):
    parameters: dict[str, Any]
    layout: Layout
    reps: Count
    done: list[tuple[Count, Count]]
    failed: dict[str, Annotated[float, msgspec.Meta(ge=0)]]
    messages: Messages
    python: list[str]
    fixed_truths: dict[str, Any]
    truth_mcse: dict[str, Any]
    keep: int
    kept: list[Records]
    waiting: list[Records]
    numbers: list[tuple[int, Count]] | None
    open: Open | None


class Versions(TypedDict):
    streams: str
    python: str


class Origin(TypedDict):
    extent: dict[str, Any]
    engine: str
    scenarios: list[str]
    estimators: list[str]
    fingerprints: dict[str, list[dict[str, str]]]


class Fixed(TypedDict):
    scenarios: list[str]
    complete: bool
    exact: bool
    notes: list[str]


class Manifest(TypedDict):
    versions: Versions
    earlier_versions: list[Versions]
    seed: int | None
    level: Annotated[float, msgspec.Meta(gt=0, lt=1)]
    common_random_numbers: bool
    sources: dict[str, str]
    ledger: dict[str, Any] | None
    origin: Origin | None


def check(content: Any, kind: type) -> None:
    """Raises a ValueError that says where the content is not of that kind."""
    msgspec.convert(content, kind)
