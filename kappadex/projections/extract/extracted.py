"""What every extractor gives, and the limits on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kappadex.schema import limits
from kappadex.schema.errors import BadDocument

TEXT_CHARACTERS = limits.DOCUMENT_BYTES
HEADINGS = 200_000
TITLE_CHARACTERS = 256


class Heading(NamedTuple):
    """A heading and its span in the text, markup included. Level 1 is the outermost."""

    start: int
    end: int
    level: int
    title: str


@dataclass(frozen=True)
class Extracted:
    text: str
    title: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    body_start: int = 0
    """What comes before is front matter, which is not chunked."""
    headings: Sequence[Heading] = ()
    pages: Sequence[int] = ()
    """Where each page starts, from page 1 on. Empty for a format without pages."""


def normalise_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def tidy_title(title: str) -> str:
    """One short line, since every chunk under a heading repeats it."""
    return " ".join(title[: 4 * TITLE_CHARACTERS].replace("\0", "").split())[:TITLE_CHARACTERS]


def title_from(declared: object, headings: Sequence[Heading]) -> str | None:
    """The title that the document declares, or else its first heading."""
    title = tidy_title(declared) if isinstance(declared, str) else ""
    return title or (headings[0].title if headings else None)


def check_size(characters: int, headings: int) -> None:
    hint = "Split the document."
    if characters > TEXT_CHARACTERS:
        raise BadDocument(f"The text is over the limit of {TEXT_CHARACTERS:,} characters.", hint=hint)
    if headings > HEADINGS:
        raise BadDocument(f"The document is over the limit of {HEADINGS:,} headings.", hint=hint)


class Builder:
    """Joins a parser's blocks into one text, and stops it as soon as that is too large."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._length = 0
        self._headings: list[Heading] = []
        self._pages: list[int] = []

    def page(self) -> None:
        self._pages.append(self._length)

    def paragraph(self, text: str) -> None:
        if text := normalise_line_ends(text).rstrip().lstrip("\n"):
            self._parts.append(text)
            self._length += len(text) + 2
            check_size(self._length, len(self._headings))

    def heading(self, text: str, level: int) -> None:
        if text := " ".join(text.split()):
            self._headings.append(Heading(self._length, self._length + len(text), level, tidy_title(text)))
            self.paragraph(text)

    def build(self, title: str | None = None) -> Extracted:
        text = "\n\n".join(self._parts)
        return Extracted(text, title_from(title, self._headings), headings=self._headings, pages=self._pages)
