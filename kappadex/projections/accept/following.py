"""Reads the log for every generation that follows it.

One reader follows the tail for the live generation. Another generation reads by itself until it is level, and
from then on shares the live one's pages. So none is ever ahead of the live one, and those that have caught up
commit together with it, which is what a switch and a drill compare.
"""

import math
import time
from dataclasses import dataclass
from itertools import islice

from kappadex.log.event_log import Page, Reader
from kappadex.log.replay_reader import open_replay
from kappadex.projections.accept.batches import Batch, Delivery
from kappadex.projections.catalog.due import Share
from kappadex.projections.catalog.generations import (
    Generation,
    accepted_offsets,
    list_generations,
    live_of,
)
from kappadex.projections.foreground import REPLAYING
from kappadex.projections.index import Index
from kappadex.schema.errors import Damaged
from kappadex.schema.positions import Offsets, Stream, lag, load_offsets

_LIVE_EVENTS = 500
_BUSY_REPLAY_EVENTS = 2000
_REPLAY_EVENTS, _REPLAY_ENTITIES = 32_000, 6000
"""A commit costs by the entity, so a replay takes long stretches of one stream while no live write is coming."""
_QUIET_SECONDS = 5
_LOOK_SECONDS = 0.5
_UNCOMMITTED_EVENTS = 3 * _REPLAY_EVENTS


@dataclass
class _Open:
    reader: Reader
    offsets: dict[Stream, int]


@dataclass
class _Seen:
    count: int
    at: float
    known: dict[int, Generation]
    accepted: dict[int, dict[Stream, int]]


class Follower:
    def __init__(self, index: Index, share: Share) -> None:
        self._index = index
        self._share = share
        self._ends: Offsets | None = None
        self._read: dict[int, dict[Stream, int]] = {}
        self._readers: dict[int, _Open] = {}
        self._seen: _Seen | None = None
        self._stretch = _REPLAY_ENTITIES
        self._behind = False
        self._written_at = self._replay_at = -math.inf

    def poll(self, timeout_seconds: float) -> list[Delivery]:
        """After an error, call it again: nothing is lost."""
        known, accepted = self._look()
        following = [known[number] for number in accepted]
        live = live_of(known)
        self._ends = self._ends or self._check_ends(accepted[live.number])
        self._read = {number: self._read.get(number) or dict(offsets) for number, offsets in accepted.items()}
        for number in self._readers.keys() - accepted.keys():
            self._close(number)
        if any(lag(accepted[number], read) > _UNCOMMITTED_EVENTS for number, read in self._read.items()):
            self._index.stop.wait(0.005)  # another process is still committing what this one read
            self._seen = None
            return []

        streams = {number: self._streams(offsets) for number, offsets in accepted.items()}
        read = {number: dict(offsets) for number, offsets in self._read.items()}
        tail = {stream: read[live.number].get(stream, 0) for stream in streams[live.number]}
        backlog = _longest(tail, self._ends)  # from before the start, so no search is answered yet
        tail, limit = (backlog, self._stretch) if backlog else (tail, _LIVE_EVENTS)
        sharing = [each.number for each in following if each.record.until is None]
        deliveries = []
        for page in self._pages(live.number, tail, limit, 0 if self._behind else timeout_seconds):
            level = [
                n for n in sharing if page.stream in streams[n] and read[n].get(page.stream, 0) == page.start
            ]
            deliveries.append(Delivery(tuple(level), page))
            self._written_at = time.monotonic()
            for number in level:
                read[number][page.stream] = page.end

        self._behind = False
        for generation in following:
            if not generation.live:
                own = read[generation.number]
                for page in self._catch_up(generation, streams[generation.number], own, read[live.number]):
                    deliveries.append(Delivery((generation.number,), page))
                    own[page.stream], self._behind = page.end, True
        self._read = read
        return deliveries

    def learn(self, batch: Batch) -> None:
        """Keep a stretch to so many entities: a long commit holds up deletes, and the lease's renewal."""
        if (events := batch.end - batch.start) > _BUSY_REPLAY_EVENTS:
            self._stretch = min(_REPLAY_EVENTS, _REPLAY_ENTITIES * events // max(1, len(batch.events)))

    def close(self) -> None:
        for number in list(self._readers):
            self._close(number)

    def _look(self) -> tuple[dict[int, Generation], dict[int, dict[Stream, int]]]:
        """The generations, and what those that follow have accepted. Only other processes change them unannounced."""
        count, now = self._index.pulse.count, time.monotonic()
        if self._seen is None or self._seen.count != count or now - self._seen.at > _LOOK_SECONDS:
            with self._index.catalog.read() as connection:
                known = list_generations(connection)
                accepted = {
                    n: accepted_offsets(connection, n) for n, g in known.items() if g.record.following
                }
            self._seen = _Seen(count, now, known, accepted)
        return self._seen.known, self._seen.accepted

    def _check_ends(self, accepted: Offsets) -> Offsets:
        ends = self._index.ends()
        if lag(ends, accepted):
            raise Damaged(
                "The catalog has accepted events that the log does not hold.",
                hint="Check that [log], [store] and [catalog] belong together, or see: kappadex restore",
            )
        return ends

    def _streams(self, accepted: Offsets) -> list[Stream]:
        """This process's streams of the first epoch that is not accepted whole."""
        ends, epoch = self._ends or {}, self._index.log.epoch
        epoch = min((s.epoch for s, end in ends.items() if accepted.get(s, 0) < end), default=epoch)
        slot, slots = self._share
        return [stream for stream in ends if stream.epoch == epoch and stream.partition % slots == slot]

    def _catch_up(
        self, generation: Generation, streams: list[Stream], own: Offsets, live: Offsets
    ) -> list[Page]:
        until = live if generation.record.until is None else load_offsets(generation.record.until)
        caps = {stream: min(live.get(stream, 0), until.get(stream, 0)) for stream in streams}
        behind = {stream: own.get(stream, 0) for stream, cap in caps.items() if own.get(stream, 0) < cap}
        if not behind:
            self._close(generation.number)
            return []
        behind = _longest(behind, caps) or behind
        limit = self._stretch if time.monotonic() - self._written_at > _QUIET_SECONDS else _BUSY_REPLAY_EVENTS
        if self._index.foreground.busy:
            if time.monotonic() < self._replay_at:
                return []
            limit, self._replay_at = REPLAYING.size, time.monotonic() + REPLAYING.pause_seconds
        try:
            pages = self._pages(generation.number, behind, limit, 0.01)
        except Damaged as error:
            self._index.change_generation(generation.number, error=str(error), following=False)
            return []
        return [_cut(page, caps[page.stream]) for page in pages if page.start < caps[page.stream]]

    def _pages(
        self, number: int, offsets: dict[Stream, int], limit: int, timeout_seconds: float
    ) -> list[Page]:
        if not offsets:
            self._index.stop.wait(timeout_seconds)
            return []
        if number not in self._readers or self._readers[number].offsets != offsets:
            self._close(number)
            self._readers[number] = _Open(open_replay(self._index.log, self._index.store, offsets), offsets)
        opened = self._readers[number]
        try:
            pages = more = opened.reader.read(limit, timeout_seconds)
            while (
                more
                and limit > _BUSY_REPLAY_EVENTS
                and (room := limit - sum(len(p.records) for p in pages)) > 0
            ):
                more = opened.reader.read(room, 0)
                pages = pages + more
        except BaseException:
            self._close(number)
            raise
        opened.offsets = offsets | {page.stream: page.end for page in pages}
        if len(offsets) == 1 and len(pages) > 1:  # the mirror gives a page a segment
            return [pages[0]._replace(end=pages[-1].end, records=[r for page in pages for r in page.records])]
        return pages

    def _close(self, number: int) -> None:
        if opened := self._readers.pop(number, None):
            opened.reader.close()


def _longest(offsets: Offsets, ends: Offsets) -> dict[Stream, int]:
    """The first stream that is far from its end, if there is one."""
    far = (stream for stream, offset in offsets.items() if ends[stream] - offset > _BUSY_REPLAY_EVENTS)
    return {stream: offsets[stream] for stream in islice(far, 1)}


def _cut(page: Page, end: int) -> Page:
    if page.end <= end:
        return page
    return page._replace(end=end, records=[record for record in page.records if record.offset < end])
