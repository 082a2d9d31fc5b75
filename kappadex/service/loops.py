"""Background work that outlasts any outage."""

import threading
from collections.abc import Callable

from kappadex.projections.backoff import Backoff
from kappadex.projections.index import Index


def start(name: str, work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


def repeat(
    index: Index, part: str, step: Callable[[], object], pause_seconds: float | None, ended: threading.Event
) -> None:
    """Run the step until `ended`, or, without a pause, until it succeeds once. Its errors show in `status`."""
    backoff, troubled = Backoff(), True
    while not ended.is_set():
        try:
            step()
        except Exception as error:
            if not ended.is_set():
                index.report(part, error)
            backoff.fail(error)
            troubled = True
            ended.wait(backoff.seconds_left)
            continue
        backoff.succeed()
        if troubled:
            index.report(part, None)
            troubled = False
        if pause_seconds is None:
            return
        ended.wait(pause_seconds)
