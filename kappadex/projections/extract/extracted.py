"""What every extractor gives, and the limits on it."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kappadex.schema import limits
from kappadex.schema.errors import BadDocument

TEXT_CHARACTERS = limits.DOCUMENT_BYTES
HEADINGS = 200_000
TITLE_CHARACTERS = 256
CELL_SEPARATOR = " | "


class Heading(NamedTuple):
    """A heading and its span in the text, markup included. Lower levels are further out.

    One without a title only ends the sections before it.
    """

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


def encrypted() -> BadDocument:
    return BadDocument("The file is encrypted.", hint="Save a copy without the password.")


def image_only() -> BadDocument:
    return BadDocument("The file is image-only: it holds no text.", hint="Run OCR on it first.")


class Builder:
    """Joins a parser's blocks into one text, and stops it as soon as that is too large."""

    def __init__(self) -> None:
        self._text = io.StringIO()
        self._headings: list[Heading] = []
        self._pages: list[int] = []

    @property
    def is_empty(self) -> bool:
        return not self._text.tell()

    @property
    def _next(self) -> int:
        """Where the next paragraph will start."""
        return 0 if self.is_empty else self._text.tell() + 2

    def page(self) -> None:
        self._pages.append(self._next)

    def paragraph(self, text: str, *, continues: bool = False) -> None:
        if text := normalise_line_ends(text).rstrip().lstrip("\n"):
            gap = "" if self.is_empty else "\n" if continues else "\n\n"
            check_size(self._text.tell() + len(gap) + len(text), len(self._headings))
            self._text.write(gap + text)

    def heading(self, text: str, level: int) -> None:
        if text := " ".join(text.split()):
            self._headings.append(Heading(self._next, self._next + len(text), level, tidy_title(text)))
            self.paragraph(text)

    def leave_headings(self) -> None:
        """What follows is under no heading."""
        if self._headings and self._headings[-1].title:
            self._headings.append(Heading(self._next, self._next, 1, ""))

    def build(self, title: object = None) -> Extracted:
        headings = self._headings
        return Extracted(
            self._text.getvalue(), title_from(title, headings), headings=headings, pages=self._pages
        )
