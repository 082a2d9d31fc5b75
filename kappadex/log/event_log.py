"""What every event log promises. Adapters raise Outage, Damaged or Refused, never a vendor's exception."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from kappadex.schema.errors import Refused
from kappadex.schema.events import Event
from kappadex.schema.positions import Offsets, Position, Stream


class Null(bytes):
    """Kafka's null value. It reads as no bytes, and only the mirror tells them apart."""


class Record(NamedTuple):
    """`value` may be anything that another program wrote."""

    offset: int
    value: bytes


class Page(NamedTuple):
    """Every record of a stream from `start` up to `end`. Offsets have gaps, so there may be none."""

    stream: Stream
    start: int
    end: int
    records: list[Record]


class Reader(Protocol):
    """Follows some streams in order. For one thread."""

    def read(self, limit: int, timeout_seconds: float) -> list[Page]:
        """Return about `limit` records at most, sharing them fairly among streams.

        Waits up to the timeout only if there are none. A page starts where the stream's last one ended:
        a range that is gone raises Damaged and is never skipped. After an error, open a new reader.
        """

    def close(self) -> None: ...


class EventLog(Protocol):
    """Partitioned by entity, permanent, and safe for several threads and processes."""

    epoch: int
    partitions: int

    def append(self, events: Sequence[Event]) -> list[Position]:
        """Return each event's position once all are durable. A failed call may still have stored some."""

    def starts(self) -> dict[Stream, int]:
        """The first offset that every stream still holds. Only the mirror has what came before."""

    def ends(self) -> dict[Stream, int]:
        """The next offset of every stream of this epoch, empty ones included."""

    def reader(self, offsets: Offsets) -> Reader:
        """Read exactly the given streams, from the given offsets."""

    def close(self) -> None: ...


def check_streams(log: EventLog, offsets: Offsets) -> None:
    for stream in offsets:
        if stream.epoch != log.epoch or not 0 <= stream.partition < log.partitions:
            raise Refused(f"The log of epoch {log.epoch} has no stream {stream}.")
