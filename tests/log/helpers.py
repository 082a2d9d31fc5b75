import time
from contextlib import closing
from datetime import UTC, datetime

from kappadex.log.event_log import Record
from kappadex.schema.errors import Outage
from kappadex.schema.events import Event, encode_event

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def events(count, first=0, **fields):
    return [
        Event(source="docs", entity_id=f"文档/{n}", op="delete", version=n + 1, occurred_at=NOW, **fields)
        for n in range(first, first + count)
    ]


def append(log, batch, expected=None):
    """Append, and return `expected` with what each stream should now hold."""
    expected = {} if expected is None else expected
    for event, position in zip(batch, log.append(batch), strict=True):
        expected.setdefault(position.stream, []).append(Record(position.offset, encode_event(event)))
    return expected


def zeros(ends):
    return dict.fromkeys(ends, 0)


def drain(reader, offsets, until, limit=100):
    """Read up to `until` and close, checking that the pages join."""
    offsets, found = dict(offsets), {}
    deadline = time.monotonic() + 60
    with closing(reader):
        while any(at < until[stream] for stream, at in offsets.items()):
            assert time.monotonic() < deadline
            pages = reader.read(limit, 0.1)
            assert sum(len(page.records) for page in pages) <= limit
            for page in pages:
                assert offsets[page.stream] == page.start < page.end
                assert all(page.start <= record.offset < page.end for record in page.records)
                offsets[page.stream] = page.end
                if page.records:
                    found.setdefault(page.stream, []).extend(page.records)
    return found


def once_back(call):
    deadline = time.monotonic() + 90
    while True:
        try:
            return call()
        except Outage:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def segment_keys(store, prefix="mirror/"):
    return [listed.key for listed in store.list(prefix) if listed.key.endswith(".gz")]
