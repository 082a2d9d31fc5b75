"""What embedded and served Chroma both promise.

Calls raise Outage where trying again can help, and Damaged where the collection is missing or unreadable.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from kappadex.projections.embed.embedder import Vector


class Row(NamedTuple):
    id: str
    text: str
    metadata: dict[str, str]
    vector: Vector


class Collection(Protocol):
    """Safe for several threads. Any number of rows or ids may be passed, none included."""

    def write(self, rows: Sequence[Row]) -> None:
        """Upsert, then check that Chroma holds every id. Queries go first, between slices of the write."""

    def remove(self, ids: Sequence[str]) -> None: ...

    def query(self, vector: Vector, n: int, *, search: bool = True) -> list[tuple[str, float]]:
        """The nearest ids with their cosine similarity, best first. Writes make room for a `search`."""

    def get(self, ids: Sequence[str]) -> list[Row]:
        """The rows that exist, in any order."""

    def ids(self) -> Iterator[str]:
        """All that stay meanwhile. Beside a removal, one may come twice."""

    def count(self) -> int: ...


class Vectors(Protocol):
    """The collections of one index, by name."""

    def create(self, name: str, labels: dict[str, str]) -> None:
        """Make an empty cosine collection in place of any of that name."""

    def collection(self, name: str) -> Collection:
        """Never creates one."""

    def labels(self, name: str) -> dict[str, str]: ...

    def names(self) -> list[str]: ...

    def release(self, name: str) -> None:
        """Free the collection's memory until its next use."""

    def drop(self, name: str) -> None:
        """Remove the collection and, as far as Chroma allows, its files. A missing one is no error."""

    def close(self) -> None: ...
