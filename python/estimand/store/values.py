"""Grid values and other small values as strict JSON."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimand.grid import label
from estimand.keys import describe, digest


@dataclass(frozen=True, order=True, repr=False)
class Placeholder:
    """Stands for a value that is not plain data, such as a function: a store holds no code."""

    text: str
    # Tells apart values with the same text.
    digest: str

    def __repr__(self) -> str:
        return self.text


def encode(value: Any) -> Any:
    """Every JSON object is a tagged value."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if type(value) is float and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return list(map(encode, value))
    if type(value) is tuple:
        return {"tuple": encode(list(value))}
    if type(value) is dict:
        return {"dict": [encode(list(pair)) for pair in value.items()]}
    if type(value) is np.ndarray and value.dtype.kind in "biufU":
        items = encode(value.reshape(-1).tolist())
        return {"array": items, "dtype": value.dtype.str, "shape": list(value.shape)}
    if not isinstance(value, Placeholder):
        value = Placeholder(label(value), digest(describe(value)))
    return {"label": value.text, "digest": value.digest}


def decode(value: Any) -> Any:
    match value:
        case list():
            return list(map(decode, value))
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": pairs}:
            return dict(decode(pairs))
        case {"array": items, "dtype": dtype, "shape": shape}:
            return np.array(decode(items), dtype).reshape(shape)
        case {"label": text, "digest": own}:
            return Placeholder(text, own)
    return value
