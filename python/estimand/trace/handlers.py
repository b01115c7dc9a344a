"""Keeps users' `except` clauses from catching an exception that only tracing would raise."""

import dis
import sys
from types import FrameType
from typing import Any

from estimand.source import is_user_file
from estimand.trace.path import CURRENT, Refusal

# The interpreter's own signals.
_ROUTINE = (StopIteration,)


def origin(error: BaseException, step: Any = None) -> tuple[str, bool]:
    """The user's line that an exception came through, and whether that line is a `raise`."""
    place, deliberate, step = "", False, step or error.__traceback__
    while step is not None:
        code = step.tb_frame.f_code
        deliberate = is_user_file(code.co_filename)
        if deliberate:
            place = f"{code.co_filename}, line {step.tb_lineno}"
            deliberate = dis.opname[code.co_code[step.tb_lasti]] == "RAISE_VARARGS"
        step = step.tb_next
    return place, deliberate and error.__context__ is None


def accident(error: BaseException, place: str) -> Refusal:
    return Refusal(f"it raises {type(error).__name__} when traced", place)


def watch_exceptions() -> None:
    """From here to the end of the path, any exception but the user's own `raise` voids it."""
    if CURRENT.get(None) is not None:
        sys.settrace(_on_call)


def _on_call(frame: FrameType, *_: Any) -> Any:
    if not is_user_file(frame.f_code.co_filename):
        return None
    frame.f_trace_lines = False
    return _on_event


def _on_event(_: FrameType, event: str, details: Any) -> Any:
    if event == "exception" and isinstance(details[1], Exception):
        place, deliberate = origin(*details[1:])
        if not deliberate and not isinstance(details[1], _ROUTINE):
            CURRENT.get().void(accident(details[1], place))
    return _on_event
