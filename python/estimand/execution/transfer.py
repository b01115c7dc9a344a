"""Carries data sets between the engines, where the model and an estimator use different ones."""

from collections.abc import Sequence
from itertools import compress
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand import _core
from estimand.data import DataSet, DataSets, column_of
from estimand.trace.functions import INPUT_INTEGERS, TracedData
from estimand.trace.graph import Graph, Ref
from estimand.trace.path import Refusal
from estimand.trace.values import ARRAY, INT, SCALAR


def size_of(data: TracedData) -> int:
    return sum(prod(ref.shape) for item in data.items for ref in (item.ref, item.mask) if ref)


def pack(data: TracedData, sets: Sequence[DataSet]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The engine's inputs, and which data sets are like the one that was traced."""
    inputs, fits, start = np.zeros((len(sets), size_of(data))), np.ones(len(sets), bool), 0
    for index, item in enumerate(data.items):
        values = column_of(sets, index)
        if item.ref is None:
            if not isinstance(item.known, Refusal):
                fits &= [
                    type(value) is type(item.known) and value == item.known for value in values
                ]
            continue
        shape, dtype = item.ref.shape, item.dtype
        if item.kind == ARRAY:
            alike = [
                type(value) is np.ndarray and value.shape == shape and value.dtype == dtype
                for value in values
            ]
        else:
            kind = dtype.type if item.kind == SCALAR else type(dtype.type().item())
            alike = [type(value) is kind for value in values]
        block = inputs[:, start : start + prod(shape)]
        if any(alike):
            block[alike] = np.array(list(compress(values, alike)), float).reshape(-1, prod(shape))
        fits &= alike
        if dtype == INT:
            fits &= np.abs(block).max(axis=1) <= INPUT_INTEGERS
        start += prod(shape)
    return inputs, fits


def data_outputs(graph: Graph, data: TracedData, status: Ref | None) -> list[tuple[int, Ref]]:
    """Outputs that give the model's status, then its data in the order that `unpack` reads."""
    outputs, column = [(0, status or graph.number(0.0))], 1
    for ref in (ref for item in data.items for ref in (item.ref, item.mask) if ref):
        outputs.append((column, graph.flat(ref)))
        column += prod(ref.shape)
    return outputs


def unpack(data: TracedData, plan: _core.Plan, first: int, count: int) -> Sequence[DataSet | None]:
    """Data sets drawn by the engine; None where the model must run as Python."""
    drawn = np.empty((count, 1 + size_of(data)))
    plan.evaluate(first, drawn)
    good = drawn[:, 0] == 0
    drawn[~good] = 0
    columns: list[Any] = []
    start = 1
    for item in data.items:
        if item.ref is None:
            columns.append([item.known] * count)
            continue
        shape = item.ref.shape
        values = (
            drawn[:, start : start + prod(shape)]
            .reshape(count, *shape)
            .astype(item.dtype, copy=False)
        )
        start += prod(shape)
        if item.mask is not None:
            masks = drawn[:, start : start + item.mask.shape[0]] != 0
            start += item.mask.shape[0]
            columns.append(
                [np.compress(mask, one, item.axis) for mask, one in zip(masks, values, strict=True)]
            )
        elif item.kind == ARRAY and not shape:
            columns.append(list(map(np.array, values)))
        else:
            columns.append(values if item.kind in (ARRAY, SCALAR) else values.tolist())
    sets = DataSets(data.form, columns)
    return sets if good.all() else [one if ok else None for one, ok in zip(sets, good, strict=True)]
