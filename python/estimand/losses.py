"""Losses for `Study(loss=...)`. Each takes whole arrays and returns one number."""

from typing import Any

import numpy as np


def squared(estimate: Any, truth: Any) -> Any:
    return np.sum((estimate - truth) ** 2)
