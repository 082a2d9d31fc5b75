"""Makes Bytewax sources, sinks and steps out of plain functions."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from bytewax.dataflow import Dataflow
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.run import cli_main

T = TypeVar("T")

_AT_ONCE = datetime(2000, 1, 1, tzinfo=UTC)


def run_flow(
    make: Callable[[Callable[[], bool], Callable[[Exception], None]], Dataflow],
    ended: Callable[[], bool],
    **cluster: Any,
) -> None:
    """Run `make(ended, fail)` to its end. An error given to `fail` ends it cleanly, and is then raised."""
    errors: list[Exception] = []
    cli_main(make(lambda: bool(errors) or ended(), errors.append), **cluster)  # type: ignore[no-untyped-call]
    if errors:
        raise errors[0]


class PollSource(DynamicSource[T], StatelessSourcePartition[T]):
    """`poll` blocks for a moment when it has nothing, so an idle flow sleeps and still wakes at once."""

    def __init__(
        self, poll: Callable[[], list[T]], ended: Callable[[], bool], close: Callable[[], None]
    ) -> None:
        self._poll = poll
        self._ended = ended
        self._close = close

    def build(self, step_id: str, worker_index: int, worker_count: int) -> StatelessSourcePartition[T]:
        return self

    def next_batch(self) -> list[T]:
        if self._ended():
            raise StopIteration
        return self._poll()

    def next_awake(self) -> datetime:
        return _AT_ONCE

    def close(self) -> None:
        self._close()


class CallSink(DynamicSink[T], StatelessSinkPartition[T]):
    def __init__(self, write: Callable[[list[T]], object], close: Callable[[], object] = list) -> None:
        self._write = write
        self._close = close

    def build(self, step_id: str, worker_index: int, worker_count: int) -> StatelessSinkPartition[T]:
        return self

    def write_batch(self, items: list[T]) -> None:
        if items:
            self._write(items)

    def close(self) -> None:
        self._close()


class Overlap(Generic[T]):
    """A step that works in other threads, so that the steps around it go on meanwhile.

    Each item that passes, and each tick (None), takes along the items that are done by then.
    """

    def __init__(self, work: Callable[[T], T], slow: Callable[[T], bool], wake: Callable[[], None]) -> None:
        self._work = work
        self._slow = slow
        self._wake = wake
        self._threads = ThreadPoolExecutor(16, "build")
        self._running: list[Future[T]] = []

    @property
    def has_done(self) -> bool:
        return any(future.done() for future in self._running)

    def push(self, item: T | None) -> list[T | None]:
        passed: list[T | None] = []
        if item is None:
            passed.append(None)
        elif self._slow(item):
            self._running.append(self._threads.submit(self._work, item))
            self._running[-1].add_done_callback(lambda _: self._wake())
        else:
            passed.append(self._work(item))
        for future in [future for future in self._running if future.done()]:
            self._running.remove(future)
            passed.append(future.result())
        return passed

    def close(self) -> None:
        self._threads.shutdown()
