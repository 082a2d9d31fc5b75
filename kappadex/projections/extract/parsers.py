"""Which parser reads which media type. Each is imported when it is first needed."""

import pkgutil
from email.message import Message
from functools import cache, lru_cache
from typing import Any, NamedTuple

from kappadex.projections.extract.extracted import Extracted
from kappadex.schema import media_types


class Parser(NamedTuple):
    name: str
    function: str
    takes_text: bool = True
    quick: bool = False


PARSERS = {
    media_types.MARKDOWN: Parser("Markdown", "markdown:extract_markdown", quick=True),
    media_types.TEXT: Parser("text", "markdown:extract_text", quick=True),
    media_types.RST: Parser("reStructuredText", "rst:extract_rst"),
    media_types.HTML: Parser("HTML", "html:extract_html"),
    media_types.CSV: Parser("CSV", "tables:extract_csv"),
    media_types.TSV: Parser("TSV", "tables:extract_csv"),
    media_types.JSON: Parser("JSON", "json:extract_json"),
    media_types.PDF: Parser("PDF", "pdf:extract_pdf", takes_text=False),
    media_types.DOCX: Parser("DOCX", "word:extract_docx", takes_text=False),
    media_types.PPTX: Parser("PPTX", "slides:extract_pptx", takes_text=False),
    media_types.XLSX: Parser("XLSX", "tables:extract_xlsx", takes_text=False),
}
_ALIASES = {"text/x-markdown": media_types.MARKDOWN, "application/xhtml+xml": media_types.HTML}


@lru_cache(256)
def split_media_type(media_type: str) -> tuple[str, str | None]:
    """The bare type in lower case, and the charset if one is named."""
    header = Message()
    header["Content-Type"] = media_type
    bare = media_type.partition(";")[0].strip().lower()
    return _ALIASES.get(bare, bare), header.get_content_charset()


def parse(content: bytes, bare_type: str, charset: str | None) -> Extracted:
    from kappadex.projections.extract.decoding import decode

    parser = PARSERS[bare_type]
    function = _load(parser.function)
    extracted: Extracted = function(decode(content, charset) if parser.takes_text else content)
    return extracted


@cache
def _load(function: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{function}")
