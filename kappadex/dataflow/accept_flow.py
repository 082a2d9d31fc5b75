"""The accept flow: log ► decode ► coalesce ► catalog.

The catalog's position is its only checkpoint, so Bytewax's recovery is not used.
"""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

import bytewax.operators as op
from bytewax.dataflow import Dataflow
from bytewax.operators import StatefulBatchLogic

from kappadex.dataflow.wiring import CallSink, PollSource
from kappadex.projections.accept.batches import Batch, Delivery, coalesce, decode
from kappadex.projections.accept.commit import Gap
from kappadex.projections.accept.following import Follower
from kappadex.projections.backoff import Backoff
from kappadex.projections.catalog.due import Share
from kappadex.projections.catalog.leases import Fenced
from kappadex.projections.garbage import pace_collector
from kappadex.projections.index import Index

T = TypeVar("T")

_OVERLAP_EVENTS = 5000
_IDLE_SECONDS = 0.05, 0.3
"""Before a lull, and in one."""
_LULL_SECONDS = 3
_CLUSTER_IDLE_SECONDS = 0.04


def accept_flow(
    index: Index,
    share: Share,
    commit: Callable[[list[Batch]], None],
    ended: Callable[[], bool],
    fail: Callable[[Exception], None],
) -> Dataflow:
    """Ends when `ended` says so. What cannot be mended by trying again goes to `fail`."""
    window_seconds = index.settings.index.coalesce_seconds
    follower, read_at = Follower(index, share), time.monotonic()
    committer = ThreadPoolExecutor(1, "accept")
    committed = committer.submit(list[None])
    troubled = {"log", "decode", "accept"}

    def persist(part: str, step: Callable[[], list[T]]) -> list[T]:
        """Repeating a step holds the flow up, which keeps the order."""
        backoff = Backoff()
        while True:
            try:
                result = step()
            except (Fenced, Gap) as error:
                fail(error)
                return []
            except Exception as error:
                troubled.add(part)
                index.report(part, error)
                backoff.fail(error)
                if index.stop.wait(backoff.seconds_left) or ended():
                    return []
                continue
            if part in troubled:
                troubled.remove(part)
                index.report(part, None)
            return result

    def poll() -> list[Delivery]:
        nonlocal read_at
        # A blocked source holds up the timers of the step behind it, and what other processes send to it.
        quiet_seconds = time.monotonic() - read_at
        idle_seconds = (
            _IDLE_SECONDS[quiet_seconds > _LULL_SECONDS] if share.slots == 1 else _CLUSTER_IDLE_SECONDS
        )
        timeout_seconds = 0.005 if quiet_seconds < 2 * window_seconds else idle_seconds
        deliveries = persist("log", lambda: follower.poll(timeout_seconds))
        pace_collector(rush=sum(len(each.page.records) for each in deliveries) >= _OVERLAP_EVENTS)
        read_at = time.monotonic() if deliveries else read_at
        return deliveries

    def read(delivery: Delivery) -> list[Batch]:
        follower.learn(batch := decode(delivery))
        return [batch]

    def store(batches: list[Batch]) -> list[None]:
        commit(batches)
        return []

    def hand_over(items: list[tuple[str, Batch]]) -> None:
        """SQLite works without the GIL, so a long commit overlaps with the decoding of the next."""
        nonlocal committed
        batches = [batch for _, batch in items]
        committed.result()
        committed = committer.submit(persist, "accept", lambda: store(batches))
        if sum(batch.end - batch.start for batch in batches) < _OVERLAP_EVENTS:
            committed.result()

    flow = Dataflow("accept")
    pages = op.input("log", flow, PollSource(poll, ended, follower.close))
    batches = op.flat_map("decode", pages, lambda delivery: persist("decode", partial(read, delivery)))
    keyed = op.key_on("partition", batches, lambda batch: str(batch.stream.partition))
    coalesced = op.stateful_batch("coalesce", keyed, lambda _: _Coalescer(timedelta(seconds=window_seconds)))
    op.output("catalog", coalesced, CallSink(hand_over, committer.shutdown))
    return flow


class _Coalescer(StatefulBatchLogic[Batch, Batch, None]):
    """Holds a partition's upserts by entity for one window after a commit. The first after a lull never waits."""

    def __init__(self, window: timedelta) -> None:
        self._window = window
        self._waiting: list[Batch] = []
        self._next_flush = datetime.now(UTC)

    def on_batch(self, values: list[Batch]) -> tuple[Iterable[Batch], bool]:
        for batch in values:
            coalesce(self._waiting, batch)
        left = self._next_flush - datetime.now(UTC)
        if not timedelta(0) < left <= self._window or any(batch.urgent for batch in self._waiting):
            return self.on_notify()
        return (), self.RETAIN

    def on_notify(self) -> tuple[Iterable[Batch], bool]:
        flushed, self._waiting = self._waiting, []
        if flushed:
            self._next_flush = datetime.now(UTC) + self._window
        return flushed, self.RETAIN

    def on_eof(self) -> tuple[Iterable[Batch], bool]:
        return self.on_notify()

    def notify_at(self) -> datetime | None:
        return self._next_flush if self._waiting else None

    def snapshot(self) -> None:
        """The catalog holds the state."""
