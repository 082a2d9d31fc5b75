"""Bytes to text."""

import chardet

from kappadex.projections.extract.extracted import normalise_line_ends
from kappadex.schema.errors import BadDocument

# Few candidates, because a short file gives too little evidence to choose among many.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "cp1252")


def decode(content: bytes, charset: str | None) -> str:
    """The text, without a byte-order mark and with Unix line ends."""
    encoding = (
        charset
        or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    try:
        return normalise_line_ends(content.decode(encoding or "utf-8").removeprefix("\ufeff"))
    except (UnicodeError, LookupError) as error:
        raise BadDocument("The file is not text in a known encoding.", hint="Save it as UTF-8.") from error
