"""Reads the whole history: the mirror, then the log's tail."""

import logging
import time
from bisect import bisect_left
from collections.abc import Iterator
from heapq import merge
from itertools import groupby
from operator import attrgetter

from kappadex.log.epochs import read_epochs
from kappadex.log.event_log import EventLog, Page, Reader, Record
from kappadex.log.mirror import epoch_ends, noted_ends, read_range
from kappadex.log.segments import REPAIR, fetch_segment, list_segments, stream_prefix
from kappadex.log.store import Store
from kappadex.schema.errors import Damaged, Outage
from kappadex.schema.positions import Offsets, Stream

logger = logging.getLogger(__name__)

_DIFFERENCES_NAMED = 100
_offset = attrgetter("offset")


def log_ends(log: EventLog, store: Store) -> dict[Stream, int]:
    """Every stream of every epoch: closed epochs from the mirror, the current one from the log."""
    ends: dict[Stream, int] = {}
    for epoch in read_epochs(store)[: log.epoch] if log.epoch else ():
        ends |= epoch_ends(store, epoch.epoch, epoch.partitions)
    return ends | log.ends()


def open_replay(log: EventLog, store: Store, offsets: Offsets, *, mirror_only: bool = False) -> Reader:
    """Read exactly the given streams, of any epoch. With `mirror_only`, the log is not touched."""
    return _Replay(None if mirror_only else log, store, offsets)


def check_mirror(store: Store) -> None:
    """Read every segment. Raises Damaged with the first that is missing or fails its hash."""
    for epoch in read_epochs(store):
        for stream, end in epoch_ends(store, epoch.epoch, epoch.partitions).items():
            for _ in _mirrored_pages(store, stream, 0, end):
                pass


def compare_with_mirror(log: EventLog, store: Store, until: Offsets) -> list[str]:
    """Describe where the mirror and what the log still holds disagree, below `until`."""
    named: list[str] = []
    total = 0
    ends = log.ends()
    for stream, start in log.starts().items():
        for difference in _differences(log, store, stream, start, min(ends[stream], until.get(stream, 0))):
            total += 1
            if total <= _DIFFERENCES_NAMED:
                named.append(difference)
    return named + [f"{total - len(named)} more events differ."] * (total > len(named))


def _differences(log: EventLog, store: Store, stream: Stream, start: int, end: int) -> Iterator[str]:
    if start >= end:
        return
    logged = (
        (r.offset, "log", r.value) for p in read_range(log, {stream: start}, {stream: end}) for r in p.records
    )
    mirrored = ((r.offset, "mirror", r.value) for r in _mirrored_records(store, stream, start, end))
    for offset, copies in groupby(merge(logged, mirrored), lambda copy: copy[0]):
        values = {place: value for _, place, value in copies}
        if len(values) == 1:
            yield f"Event {stream}/{offset} is only in the {next(iter(values))}."
        elif values["log"] != values["mirror"]:
            yield f"Event {stream}/{offset} differs between the log and the mirror."


def _mirrored_records(store: Store, stream: Stream, start: int, end: int) -> Iterator[Record]:
    for page in _mirrored_pages(store, stream, start, 0):
        yield from page.records[: bisect_left(page.records, end, key=_offset)]
        if page.end >= end:
            return


def _mirrored_pages(store: Store, stream: Stream, offset: int, noted_end: int) -> Iterator[Page]:
    """A page a segment, each starting where the last one ended."""
    beyond = None
    for segment in list_segments(store, stream, offset):
        if segment.start > offset:
            # Another writer's longer segment may yet cover the gap.
            beyond = min(segment.start, beyond or segment.start)
        elif segment.end > offset:
            records = fetch_segment(store, segment)
            yield Page(stream, offset, segment.end, records[bisect_left(records, offset, key=_offset) :])
            offset, beyond = segment.end, None
    if beyond or offset < noted_end:
        raise Damaged(
            f"The mirror has lost the segment for offsets {offset} to {(beyond or noted_end) - 1}"
            f" under {stream_prefix(stream)}.",
            hint=REPAIR,
        )


class _Replay:
    def __init__(self, log: EventLog | None, store: Store, offsets: Offsets) -> None:
        self._log = log
        self._store = store
        self._offsets = dict(offsets)
        self._live = [stream for stream in offsets if log and stream.epoch == log.epoch]
        self._mirrored: dict[Stream, Iterator[Page]] | None = None
        self._held: dict[Stream, Page] = {}
        self._tail: Reader | None = None

    def read(self, limit: int, timeout_seconds: float) -> list[Page]:
        pages = self._read(limit, timeout_seconds)
        self._offsets |= {page.stream: page.end for page in pages}
        return pages

    def close(self) -> None:
        if self._tail:
            self._tail.close()
        self._tail = self._mirrored = None
        self._held.clear()

    def _read(self, limit: int, timeout_seconds: float) -> list[Page]:
        if self._tail is None:
            try:
                if pages := self._read_mirror(limit):
                    return pages
            except Outage as outage:
                if len(self._live) < len(self._offsets):
                    raise
                # Deletes and revocations need no store, so they do not wait for it.
                logger.warning("Reading the log instead of the mirror. %s", outage)
            self.close()
            if not self._log or not self._live:
                time.sleep(timeout_seconds)
                return []
            self._tail = self._log.reader({stream: self._offsets[stream] for stream in self._live})
        try:
            return self._tail.read(limit, timeout_seconds)
        except Damaged:
            # The log may have dropped a range that has been mirrored since the mirror was last listed.
            self.close()
            if pages := self._read_mirror(limit):
                return pages
            raise

    def _read_mirror(self, limit: int) -> list[Page]:
        if self._mirrored is None:
            noted: dict[Stream, int] = {}
            for epoch in {stream.epoch for stream in self._offsets}:
                noted |= noted_ends(self._store, epoch)
            self._mirrored = {
                stream: _mirrored_pages(self._store, stream, offset, noted.get(stream, 0))
                for stream, offset in self._offsets.items()
            }
        for stream, segments in list(self._mirrored.items()):
            if stream not in self._held:
                if page := next(segments, None):
                    self._held[stream] = page
                else:
                    del self._mirrored[stream]
        due = list(self._held)[:limit]
        return [self._take(stream, limit // len(due)) for stream in due]

    def _take(self, stream: Stream, limit: int) -> Page:
        page = self._held.pop(stream)
        if len(page.records) <= limit:
            return page
        cut = page.records[limit].offset
        self._held[stream] = Page(stream, cut, page.end, page.records[limit:])
        return Page(stream, page.start, cut, page.records[:limit])
