"""A chunk, and its place in the document's outline."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from kappadex.projections.extract.extracted import Extracted, Heading

Span = tuple[int, int, int]
"""Its start and its end, in characters, and its count of tokens."""


class Chunk(NamedTuple):
    text: str
    start: int
    end: int
    headings: tuple[str, ...]
    page: int | None
    tokens: int


def make_chunks(document: Extracted, spans: Iterable[Span]) -> list[Chunk]:
    """Spans come in order. Each gets the headings over its first text that is not itself a heading."""
    text, headings = document.text, iter(document.headings)
    upcoming = next(headings, None)
    path: list[Heading] = []
    titles: tuple[str, ...] = ()
    chunks = []
    for start, end, tokens in spans:
        reached = max(start, path[-1].end if path else 0)
        if upcoming and upcoming.start - start < (end - start) // 8:
            reached = max(reached, upcoming.start)  # past an anchor or a page number
        while upcoming and upcoming.start < end and not text[reached : upcoming.start].strip():
            path = [*(outer for outer in path if outer.level < upcoming.level), upcoming]
            titles = tuple(heading.title for heading in path if heading.title)
            reached = max(reached, upcoming.end)
            upcoming = next(headings, None)
        page = bisect_right(document.pages, start) or None
        chunks.append(Chunk(text[start:end], start, end, titles, page, tokens))
    return chunks
