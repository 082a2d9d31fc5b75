"""Bytes to text."""

import codecs

import chardet

from kappadex.projections.extract.extracted import normalise_line_ends
from kappadex.schema.errors import BadDocument

# Few candidates, because a short file gives too little evidence to choose among many.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CANDIDATES = (*_UNICODE, "gb18030", "big5", "cp932", "cp949", "cp1252")
# Codecs of Python's that take quadratic time or give lone surrogates.
_REFUSED = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7"}


def decode(content: bytes, charset: str | None) -> str:
    """The text, without a byte-order mark and with Unix line ends."""
    if not charset:
        whole = len(content) + 1
        found = chardet.detect(
            content, max_bytes=whole, include_encodings=_CANDIDATES, no_match_encoding=None
        )
        charset = found["encoding"] or "utf-8"
    try:
        if codecs.lookup(charset).name in _REFUSED:
            raise LookupError(charset)
        return normalise_line_ends(content.decode(charset).removeprefix("\ufeff"))
    except UnicodeDecodeError as error:
        raise BadDocument(
            f"The file is corrupt or not text: byte {error.start:,} is not {charset}.",
            hint="Save it as UTF-8.",
        ) from error
    except (LookupError, ValueError) as error:
        raise BadDocument(f"The charset {charset!r} is not supported.", hint="Send UTF-8.") from error
