"""Segments: a range of one stream as an immutable gzip file of JSON Lines, named by its range and hash."""

import base64
import gzip
import hashlib
import re
import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import orjson

from kappadex.log.event_log import Null, Page, Record
from kappadex.log.notes import Note, decode_note
from kappadex.log.store import Store
from kappadex.schema.errors import Damaged
from kappadex.schema.positions import Stream

REPAIR = "Run `kappadex verify --repair` if the log still holds that range, or put it back from a backup."

_NAME = re.compile(r"/(\d{19})-(\d{19})-([0-9a-f]{64})\.jsonl\.gz$")
_OFFSET = len(b'{"offset":')
_EVENT = b',"event":'


class Segment(NamedTuple):
    key: str
    stream: Stream
    start: int
    end: int
    sha256: str


class _Header(Note):
    epoch: int
    partition: int
    start: int
    end: int


def epoch_prefix(epoch: int) -> str:
    return f"mirror/{epoch:06d}/"


def stream_prefix(stream: Stream) -> str:
    return f"{epoch_prefix(stream.epoch)}{stream.partition:04d}/"


def _key_stem(stream: Stream, end: int) -> str:
    """Keys sort by end, so a listing can start at any offset. A folder spans 10,000 offsets."""
    return f"{stream_prefix(stream)}{end // 10_000:015d}/{end:019d}"


def list_segments(store: Store, stream: Stream, offset: int) -> Iterator[Segment]:
    """Those that end beyond `offset`, by end. Two writers' segments may overlap."""
    for listed in store.list(stream_prefix(stream), after=_key_stem(stream, offset + 1)):
        if name := _NAME.search(listed.key):
            yield Segment(listed.key, stream, int(name[2]), int(name[1]), name[3])


def encode_segment(page: Page) -> tuple[str, bytes]:
    """Return the key and the bytes."""
    lines = b"".join([_header(page.stream, page.start, page.end).encode(), *map(_line, page.records)])
    encoded = gzip.compress(lines, compresslevel=3, mtime=0)
    sha256 = hashlib.sha256(encoded).hexdigest()
    return f"{_key_stem(page.stream, page.end)}-{page.start:019d}-{sha256}.jsonl.gz", encoded


def fetch_segment(store: Store, segment: Segment) -> list[Record]:
    encoded = store.get(segment.key)
    if encoded is None:
        raise Damaged(f"The mirror's segment {segment.key} is missing.", hint=REPAIR)
    if hashlib.sha256(encoded).hexdigest() != segment.sha256:
        raise Damaged(f"The mirror's segment {segment.key} does not match its hash.", hint=REPAIR)
    try:
        header, *lines, rest = gzip.decompress(encoded).split(b"\n")
        if decode_note(_Header, header, segment.key) != _header(segment.stream, segment.start, segment.end):
            raise Damaged(f"The mirror's segment {segment.key} belongs under another name.", hint=REPAIR)
        records = [_record(line) for line in lines]
        offsets = [segment.start - 1, *(record.offset for record in records), segment.end]
        if rest or not all(type(a) is int and a < b for a, b in pairwise(offsets)):
            raise ValueError("cut short, or out of order")
    except (OSError, EOFError, zlib.error, ValueError, TypeError, AttributeError) as error:
        raise Damaged(f"The mirror's segment {segment.key} is malformed.", hint=REPAIR) from error
    return records


def _header(stream: Stream, start: int, end: int) -> _Header:
    return _Header(epoch=stream.epoch, partition=stream.partition, start=start, end=end)


def _line(record: Record) -> bytes:
    if _fits_in_a_line(record.value):
        return b'{"offset":%d,"event":%b}\n' % record
    encoded = None if isinstance(record.value, Null) else base64.b64encode(record.value).decode()
    return orjson.dumps({"offset": record.offset, "base64": encoded}, option=orjson.OPT_APPEND_NEWLINE)


def _fits_in_a_line(value: bytes) -> bool:
    try:
        return b"\n" not in value and b"\r" not in value and isinstance(orjson.loads(value), dict)
    except orjson.JSONDecodeError:
        return False


def _record(line: bytes) -> Record:
    """Cut out, not parsed: the value keeps its exact bytes."""
    comma = line.index(b",")
    if line.startswith(_EVENT, comma):
        return Record(int(line[_OFFSET:comma]), line[comma + len(_EVENT) : -1])
    offset, encoded = orjson.loads(line).values()
    return Record(offset, Null() if encoded is None else base64.b64decode(encoded))
