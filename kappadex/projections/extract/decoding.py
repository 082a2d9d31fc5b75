"""Bytes to text."""

import codecs

from turbohtml.detect import Detection, detect

from kappadex.projections.extract.extracted import normalise_line_ends
from kappadex.schema.errors import BadDocument

# Chinese settles what a short file leaves open. ISO-2022-JP is left out because it is also valid UTF-8.
_DETECTION = Detection(language="Chinese", excluded=frozenset({"iso-2022-jp"}), threshold=0.01)
# Codecs of Python's that take quadratic time or give lone surrogates.
_REFUSED = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7"}


def decode(content: bytes, charset: str | None) -> str:
    """The text, without a byte-order mark and with Unix line ends."""
    # Tags are hidden, or a <meta charset> that is stale or only quoted would overrule the bytes.
    codec = charset or detect(content.replace(b"<", b" "), _DETECTION).codec or "utf-8"
    try:
        if codecs.lookup(codec).name in _REFUSED:
            raise LookupError(codec)
        text = content.decode(codec)
    except UnicodeDecodeError as error:
        raise _not_text(f"byte {error.start:,} is not {codec}") from error
    except (LookupError, ValueError) as error:
        raise BadDocument(f"The charset {codec!r} is not supported.", hint="Send UTF-8.") from error
    if not charset and text.count("\0") > 4 + len(text) // 8:
        raise _not_text("it is full of zero bytes")
    return normalise_line_ends(text.removeprefix("\ufeff"))


def _not_text(cause: str) -> BadDocument:
    return BadDocument(f"The file is corrupt or not text: {cause}.", hint="Save it as UTF-8.")
