"""Progress and log lines, on standard error."""

import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kappadex.cli.text import duration, plain
from kappadex.projections.catalog.generations import accepted_offsets, list_generations
from kappadex.projections.catalog.statements import count_rows
from kappadex.projections.index import Index
from kappadex.schema.errors import BadInput, KappadexError
from kappadex.schema.positions import lag, load_offsets
from kappadex.service.loops import start
from kappadex.telemetry.logs import Lines, json_line, log_the_uncaught, stack_of

logger = logging.getLogger("kappadex")

_CLEAR = "\r\x1b[K"
_RATE_SECONDS = 30
_FORMAT = "KAPPADEX_LOG_FORMAT"


def log_to_stderr(*, standing: bool = False) -> None:
    """The first call chooses the format: JSON lines for a standing process whose output no terminal shows."""
    if logger.handlers:
        return
    style = os.environ.get(_FORMAT) or ("json" if standing and not sys.stderr.isatty() else "text")
    if style not in ("json", "text"):
        raise BadInput(f"{_FORMAT} is neither json nor text.")
    render = json_line if style == "json" else _text_line
    logger.addHandler(Lines(render, logging.INFO))
    logger.setLevel(logging.INFO)
    logger.propagate = False
    # Not on the root: the clients that log each retry stay quiet, and their outage is reported once.
    logging.lastResort = Lines(render, logging.WARNING)
    if style == "json":
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if standing:
        log_the_uncaught()


def _text_line(record: logging.LogRecord) -> str:
    lines = record.getMessage().strip(), *stack_of(record)
    return _CLEAR * sys.stderr.isatty() + "\n".join(map(plain, lines))


class Meter:
    """A terminal gets one line that is rewritten, and anything else a line now and then. Short work shows nothing."""

    def __init__(self) -> None:
        log_to_stderr()
        self._terminal = sys.stderr.isatty() and os.environ.get(_FORMAT) != "json"
        self._label = ""
        self._samples: deque[tuple[float, int]] = deque()
        self._shown_at = 0.0
        self._logged: tuple[str, int, int] | None = None

    def update(self, label: str, unit: str, done: int, left: int) -> None:
        now = time.monotonic()
        if label != self._label:
            self._label, self._samples, self._shown_at = label, deque(), now
        self._samples.append((now, done))
        while len(self._samples) > 2 and now - self._samples[0][0] > _RATE_SECONDS:
            self._samples.popleft()
        since, before = self._samples[0]
        if now - self._shown_at < (0.4 if self._terminal else 5):
            return
        rate = (done - before) / (now - since)
        pace = (
            f", {rate:,.{0 if rate >= 10 else 1}f} a second, {duration(left / rate)} left" if rate > 0 else ""
        )
        line = f"{label}: {done:,} of {done + left:,} {unit}{pace}"
        if self._terminal:
            print(_CLEAR + line, end="", file=sys.stderr, flush=True)
        elif (label, done, left) != self._logged:  # an outage is logged once, not for as long as it lasts
            logger.info("%s", line, extra={"done": done, "left": left})
            self._logged = label, done, left
        self._shown_at = now

    @property
    def active(self) -> bool:
        return bool(self._label)

    def clear(self) -> None:
        if self._terminal and self._label:
            print(_CLEAR, end="", file=sys.stderr, flush=True)
        self._label = ""


@contextmanager
def showing_progress(index: Index) -> Iterator[None]:
    """Follows the newest generation that has work."""
    ended, meter = threading.Event(), Meter()

    def follow() -> None:
        took = 0.0
        # Counting a large backlog takes a while.
        while not ended.wait(min(5, max(0.5 if meter.active else 1.5, 100 * took))):
            started = time.monotonic()
            with suppress(KappadexError):
                _update(index, meter)
            took = time.monotonic() - started
        meter.clear()

    thread = start("progress", follow)
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _update(index: Index, meter: Meter) -> None:
    with index.catalog.read() as connection:
        for generation in reversed(list_generations(connection).values()):
            if not generation.record.following:
                continue
            name = "" if generation.live else f" generation {generation.number}"
            accepted = accepted_offsets(connection, generation.number)
            if events := lag(accepted, load_offsets(generation.record.target)):
                return meter.update(f"Replaying{name}", "events", sum(accepted.values()), events)
            if pending := count_rows(connection, generation.tables.due):
                return meter.update(f"Indexing{name}", "documents", generation.documents, pending)
    return meter.clear()
