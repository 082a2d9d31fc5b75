"""What every object store promises. Adapters raise Outage, never a vendor's exception."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol


class Listed(NamedTuple):
    key: str
    modified_at: float


class Store(Protocol):
    """Holds payloads, mirror segments and specs under keys with forward slashes. Safe for several threads."""

    def put(self, objects: Mapping[str, bytes]) -> None:
        """Return once all are durable. Each appears whole or not at all."""

    def get(self, key: str) -> bytes | None:
        """None if there is no such object."""

    def list(self, prefix: str, *, after: str = "") -> Iterator[Listed]:
        """Keys that start with `prefix` and sort after `after`, in order."""

    def remove(self, keys: Iterable[str]) -> None:
        """Remove the objects for good, older versions included. A missing one is no error."""
