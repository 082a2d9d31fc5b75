"""What a source is given, and what it promises."""

from collections.abc import Iterator, Mapping, Sequence
from threading import Event
from typing import Any, Protocol

from kappadex.log.payloads import Payload
from kappadex.log.writer import Logged
from kappadex.schema.changes import Change
from kappadex.schema.entities import Entity


class Capture(Protocol):
    """One source's way into the log, and its memory."""

    name: str
    epoch: int
    """Changes when the log is restored or moved, or the catalog is lost. The saved state may then be older than
    the log, or empty, and the source has to reconcile."""

    def commit(self, changes: Sequence[Change], state: Mapping[str, Any] | None = None) -> list[Logged]:
        """Append the changes, then save the state entries in one step; an entry of None is removed.

        A crash between the two leaves the older state. Fills in the source's configured tenant, readers and
        metadata. Slows down while the accept flow lags. State is JSON and must hold no document text.
        """

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        """The saved state entries that exist."""

    def items(self, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """The saved state entries whose keys start with `prefix`."""

    def entities(self) -> Iterator[Entity]:
        """The source's entities that are not deleted, as of all that the log holds now."""

    def payload(self, entity: Entity, payload_ref: str) -> Payload:
        """Read back what an upsert stored. Raises Damaged if it was erased or lost."""

    def report(self, *, problems: Mapping[str, str], skipped: Mapping[str, int]) -> None:
        """Replace what `status` shows: causes by item that could not be captured, counts by file type."""

    def confirmed(self) -> bool:
        """Whether an operator allowed one mass delete. Asking uses the permission up."""


class Source(Protocol):
    """Raises a KappadexError when it cannot go on. `status` shows the error, and it is called again later."""

    def sync(self, capture: Capture, stop: Event) -> None:
        """Capture all that has changed up to now, then return. Returns early once `stop` is set."""

    def follow(self, capture: Capture, stop: Event) -> None:
        """Capture changes as they happen until `stop` is set. Misses nothing since the last `sync`."""
