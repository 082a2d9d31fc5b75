"""Appends changes without letting an import get ahead of a revocation."""

import time
from collections.abc import Iterable, Iterator

from kappadex.log.writer import Logged, write_changes
from kappadex.projections.catalog.generations import accepted_offsets, get_generation
from kappadex.projections.catalog.leases import indexing
from kappadex.projections.foreground import APPENDING
from kappadex.projections.index import Index
from kappadex.schema.changes import Change
from kappadex.schema.errors import Outage
from kappadex.schema.limits import MIB
from kappadex.schema.positions import Offsets, Stream, lag
from kappadex.schema.settings import Settings
from kappadex.telemetry.instruments import trace_append

BULK_CHANGES = 16
_SLICE_CHANGES = 200
_SLICE_CHARACTERS = 4 * MIB
_LAG_EVENTS = 200
_SLOWDOWN_SECONDS = 0.5


def with_defaults(settings: Settings, change: Change, *, readers: bool = False) -> Change:
    """Fill in the tenant and metadata of the change's source and, for a source that is captured, its readers."""
    source = settings.sources.get(change.source)
    if source is None:
        return change
    update: dict[str, object] = {} if "tenant" in change.model_fields_set else {"tenant": source.tenant}
    if change.op == "upsert":
        update["metadata"] = source.metadata | change.metadata
        update["acl"] = source.acl if readers and change.acl is None else change.acl
    return change.model_copy(update=update)


def append(index: Index, changes: Iterable[Change], *, bulk: bool) -> Iterator[Logged]:
    """Yields each change once it is durable. The accept flow reads in order, so an import goes in small slices."""
    written: dict[Stream, int] = {}
    for piece in _slices(index, changes):
        if written:
            _slow_down(index, written)
        with trace_append(piece[0].source, len(piece)) as traceparent:
            logged = write_changes(index.log, index.store, piece, bulk=bulk, traceparent=traceparent)
        written |= {position.stream: position.offset + 1 for _, position in logged}
        yield from logged
    if bulk:
        _slow_down(index, written)


def _slices(index: Index, changes: Iterable[Change]) -> Iterator[list[Change]]:
    piece, size = list[Change](), 0
    for change in changes:
        piece.append(change)
        size += len(change.text or change.content_base64 or "")
        if (
            len(piece) >= (APPENDING.size if index.foreground.busy else _SLICE_CHANGES)
            or size >= _SLICE_CHARACTERS
        ):
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def _slow_down(index: Index, written: Offsets) -> None:
    """Slows, and never stops: the log takes writes whatever the state of the rest."""
    if index.foreground.busy:
        index.stop.wait(APPENDING.pause_seconds)
    deadline = time.monotonic() + _SLOWDOWN_SECONDS
    while time.monotonic() < deadline and not index.stop.is_set():
        seen = index.pulse.count
        try:
            with index.catalog.read() as connection:
                accepted = accepted_offsets(connection, get_generation(connection).number)
                if lag(accepted, written) <= _LAG_EVENTS or not indexing(connection):
                    return
        except Outage:
            return
        index.pulse.wait(seen, 0.005)
