"""Copies the log into the store as segments."""

import threading
from collections.abc import Iterator
from contextlib import closing

from kappadex.log.epochs import epoch_key, read_epochs
from kappadex.log.event_log import EventLog, Page, Record
from kappadex.log.notes import Note, fetch_note
from kappadex.log.segments import encode_segment, epoch_prefix, list_segments
from kappadex.log.store import Store
from kappadex.schema.errors import Damaged, Outage, Refused
from kappadex.schema.limits import MIB
from kappadex.schema.positions import Offsets, Stream

_SEGMENT_RECORDS = 10_000
_SEGMENT_BYTES = 4 * MIB
_HELD_BYTES = 32 * MIB
_READ_RECORDS = 500
_STALL_SECONDS = 30


class _Progress(Note):
    """Written after the segments that it covers. It spares listing them, and shows when the last is lost."""

    ends: dict[str, int]


class Mirror:
    """Safe for several threads, and beside other processes that mirror the same log."""

    def __init__(self, log: EventLog, store: Store) -> None:
        self._log = log
        self._store = store
        self._lock = threading.Lock()
        self._known: dict[Stream, int] = {}

    def flush(self) -> int:
        """Copy all that the log holds now, and return how many events that was."""
        with self._lock:
            if self._log.ends() == self._known:
                return 0
            epoch = self._log.epoch
            if self._store.get(epoch_key(epoch + 1)) is not None:
                raise Refused(
                    f"A restore has ended epoch {epoch}, which this process still writes to.",
                    hint="Restart it with the new log's configuration.",
                )
            done = epoch_ends(self._store, epoch, self._log.partitions)
            starts, ends = self._log.starts(), self._log.ends()
            # A stream that has lost events stays where it is, and does not hold up the others.
            whole = {stream: at for stream, at in done.items() if starts[stream] <= at <= ends[stream]}
            copied = copy_range(self._log, self._store, whole, ends)
            done |= {stream: ends[stream] for stream in whole}
            if any(end > self._known.get(stream, 0) for stream, end in done.items()):
                progress = _Progress(ends={str(stream.partition): end for stream, end in done.items()})
                self._store.put({_progress_key(epoch): progress.encode()})
            self._known = done
            if stream := min(done.keys() - whole.keys(), default=None):
                raise Damaged(
                    f"The mirror of stream {stream} ends at offset {done[stream]}, but the log now holds"
                    f" only {starts[stream]} to {ends[stream]}: it has lost events.",
                    hint="Point [log] url at a new log, then run `kappadex restore`.",
                )
            return copied

    def ends(self) -> dict[Stream, int]:
        """How far the mirror reaches in every stream of every epoch, whoever wrote it."""
        return mirrored_ends(self._store)


def mirrored_ends(store: Store) -> dict[Stream, int]:
    """Every stream of every epoch, empty ones included."""
    ends: dict[Stream, int] = {}
    for epoch in read_epochs(store):
        ends |= epoch_ends(store, epoch.epoch, epoch.partitions)
    return ends


def epoch_ends(store: Store, epoch: int, partitions: int) -> dict[Stream, int]:
    noted = noted_ends(store, epoch)
    ends = {}
    for stream in (Stream(epoch, partition) for partition in range(partitions)):
        end = noted.get(stream, 0)
        ends[stream] = max((segment.end for segment in list_segments(store, stream, end)), default=end)
    return ends


def noted_ends(store: Store, epoch: int) -> dict[Stream, int]:
    """The mirror has reached at least this far."""
    progress = fetch_note(_Progress, store, _progress_key(epoch))
    return {Stream(epoch, int(number)): end for number, end in progress.ends.items()} if progress else {}


def _progress_key(epoch: int) -> str:
    return f"{epoch_prefix(epoch)}progress.json"


def copy_range(log: EventLog, store: Store, offsets: Offsets, until: Offsets) -> int:
    copied = 0
    for pages in _gather(log, offsets, until):
        store.put(dict(map(encode_segment, pages)))
        copied += sum(len(page.records) for page in pages)
    return copied


def read_range(log: EventLog, offsets: Offsets, until: Offsets) -> Iterator[Page]:
    """Pages of the log that reach exactly to `until`, which it already holds."""
    due = {stream: at for stream, at in offsets.items() if at < until[stream]}
    if not due:
        return
    with closing(log.reader(due)) as reader:
        while due:
            pages = reader.read(_READ_RECORDS, _STALL_SECONDS)
            if not pages:
                raise Outage(f"The log gave none of the events that it holds in stream {min(due)}.")
            for stream, start, end, records in pages:
                if stream not in due:
                    continue
                if end >= until[stream]:
                    del due[stream]
                    end = until[stream]
                    records = [record for record in records if record.offset < end]
                yield Page(stream, start, end, records)


def _gather(log: EventLog, offsets: Offsets, until: Offsets) -> Iterator[list[Page]]:
    """Regroup the log's pages into segments, each stream's in order and one at a time."""
    starts = dict(offsets)
    ends = dict(offsets)
    held: dict[Stream, list[Record]] = {}
    sizes: dict[Stream, int] = {}

    def cut(stream: Stream) -> Page:
        page = Page(stream, starts[stream], ends[stream], held.pop(stream))
        starts[stream] = page.end
        del sizes[stream]
        return page

    for stream, _, end, records in read_range(log, offsets, until):
        for record in records:
            held.setdefault(stream, []).append(record)
            sizes[stream] = size = sizes.get(stream, 0) + len(record.value)
            if size >= _SEGMENT_BYTES or len(held[stream]) >= _SEGMENT_RECORDS:
                ends[stream] = record.offset + 1
                yield [cut(stream)]
        ends[stream] = end
        if end > starts[stream]:
            held.setdefault(stream, [])
            sizes.setdefault(stream, 0)
        if sum(sizes.values()) >= _HELD_BYTES:
            yield [cut(stream) for stream in list(held)]
    if held:
        yield [cut(stream) for stream in list(held)]
