"""Log records as lines. An unexpected error shows its type and its stack, never its message, which may quote text."""

import json
import logging
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from types import TracebackType
from typing import Any

from kappadex.schema.errors import KappadexError

_FIELDS = ("part", "done", "left")
"""What a record's `extra` may add to its line."""


class Lines(logging.Handler):
    def __init__(self, render: Callable[[logging.LogRecord], str], level: int) -> None:
        super().__init__(level)
        self._render = render

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self._render(record) + "\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


def json_line(record: logging.LogRecord) -> str:
    line: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": record.getMessage().strip(),
        "pid": record.process,
    }
    line |= {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}
    if stack := stack_of(record):
        line["stack"] = stack
    return json.dumps(line)


def stack_of(record: logging.LogRecord) -> list[str]:
    return list(_stack(record.exc_info[1], set())) if record.exc_info else []


def _stack(error: BaseException | None, seen: set[int]) -> Iterator[str]:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    yield type(error).__name__ + (f": {error}" if isinstance(error, KappadexError) else "")
    for frame, line in traceback.walk_tb(error.__traceback__):
        yield f"  {frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (*members, error.__cause__ or error.__context__):
        yield from _stack(cause, seen)


def log_the_uncaught() -> None:
    """Python would print these beside the log, with their messages."""
    logger = logging.getLogger("kappadex")

    def crashed(_: type[BaseException], error: BaseException | None, __: TracebackType | None) -> None:
        logger.critical("Thread %s has crashed.", threading.current_thread().name, exc_info=error)

    def warned(message: object, category: type[Warning], filename: str, lineno: int, *_: object) -> None:
        logger.warning("%s at %s:%d.", category.__name__, filename, lineno)

    sys.excepthook = crashed
    threading.excepthook = lambda hook: crashed(hook.exc_type, hook.exc_value, None)
    warnings.showwarning = warned  # type: ignore[assignment]
