"""PDF. Headings come from the bookmarks."""

import re
import unicodedata
from collections import defaultdict
from contextlib import closing
from dataclasses import replace

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from kappadex.projections.extract.extracted import (
    Builder,
    Extracted,
    encrypted,
    image_only,
    normalise_line_ends,
    tidy_title,
)

# Fonts often give ligatures and radicals in place of the letters and characters that a query has.
_LOOK_ALIKES = re.compile("[\u2f00-\u2fd5\ufb00-\ufb06]")
# PDFium marks a hyphen at a line's end with one of these, and has joined the lines.
_MARKS = re.compile("[\x00\x02\ufffe]")


def extract_pdf(content: bytes) -> Extracted:
    try:
        document = pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise encrypted() from error
        raise
    builder = Builder()
    has_text = has_drawing = False
    with document:
        bookmarks = _bookmarks(document)
        for number, page in enumerate(document):
            with closing(page), closing(page.get_textpage()) as text_page:
                text = _clean(text_page.get_text_range())
                has_drawing = has_drawing or pdfium.raw.FPDFPage_CountObjects(page) > 0
            has_text = has_text or bool(text.strip())
            _add_page(builder, text, bookmarks[number])
        if has_drawing and not has_text:
            raise image_only()
        # The first bookmark is a chapter's title, not the document's.
        return replace(builder.build(), title=tidy_title(document.get_metadata_value("Title")) or None)


def _clean(text: str) -> str:
    text = _MARKS.sub("", normalise_line_ends(text))
    return _LOOK_ALIKES.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


def _bookmarks(document: pdfium.PdfDocument) -> dict[int, list[tuple[str, int]]]:
    by_page = defaultdict(list)
    for bookmark in document.get_toc():
        if (destination := bookmark.get_dest()) and (title := tidy_title(bookmark.get_title())):
            by_page[destination.get_index()].append((title, bookmark.level + 1))
    return by_page


def _add_page(builder: Builder, text: str, bookmarks: list[tuple[str, int]]) -> None:
    """A bookmark stands at the line that spells it, perhaps after a number, or else as early as it can."""
    builder.page()
    position = 0
    for title, level in bookmarks:
        spelt = r"\s*".join(map(re.escape, title.replace(" ", "")))
        line = re.compile(rf"^[\d. ]{{0,16}}{spelt} *$", re.MULTILINE | re.IGNORECASE).search(text, position)
        if line:
            builder.paragraph(text[position : line.start()])
            position = line.end()
        builder.heading(line[0] if line else title, level)
    builder.paragraph(text[position:])
