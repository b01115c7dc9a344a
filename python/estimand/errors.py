"""The exceptions and warnings that users can catch."""

import os
import sys
import warnings
from typing import Any

from estimand._core import TooLargeError

__all__ = [
    "EstimandWarning",
    "EstimationError",
    "FallbackWarning",
    "NotNativeError",
    "TooLargeError",
    "warn",
]


class EstimationError(Exception):
    """These data have no estimate. A study counts it as a failure and goes on."""


class NotNativeError(Exception):
    """`engine="native"` was asked for, but a function can only run as Python."""


class EstimandWarning(UserWarning):
    """A result may not be what was meant."""


class FallbackWarning(EstimandWarning):
    """A function runs as ordinary Python: with the same meaning, but more slowly."""


def warn(message: str, category: type[Warning] = EstimandWarning) -> None:
    """Warns at the line that called into this package."""
    frame: Any = sys._getframe()
    level, package = 1, os.path.dirname(__file__) + os.sep
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
