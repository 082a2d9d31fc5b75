"""What DOCX, PPTX and XLSX share: the archive, and the shape of their paragraphs and tables."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

from kappadex.projections.extract.extracted import CELL_SEPARATOR, encrypted
from kappadex.schema.errors import BadDocument
from kappadex.schema.limits import MIB

UNPACKED_BYTES = 256 * MIB
MEMBERS = 20_000

Element = Any
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Settings, a second copy for old readers, tracked removals, and pronunciation guides.
_SKIPPED = {"pPr", "rPr", "Fallback", "del", "moveFrom", "rt"}


def open_archive(content: bytes) -> io.BytesIO:
    """The content as a file, once it is known to be neither encrypted nor a bomb."""
    if content.startswith(_OLE_SIGNATURE):
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise encrypted()
        raise BadDocument("The file is in an old Office format.", hint="Save it as DOCX, PPTX or XLSX.")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise encrypted()
    if len(members) > MEMBERS or sum(member.file_size for member in members) > UNPACKED_BYTES:
        raise BadDocument(
            f"The file unpacks past the limit of {UNPACKED_BYTES // MIB} MiB or {MEMBERS:,} parts.",
            hint="Split the document.",
        )
    return io.BytesIO(content)


def has_pictures(element: Element) -> bool:
    return next(element.iter("{*}blip", "{*}imagedata"), None) is not None


def blocks(element: Element) -> Iterator[tuple[Element, str]]:
    """Each paragraph or table row with its text.

    The libraries' own `text` leaves out tracked insertions, content controls and text boxes.
    """
    for name, child in _children(element):
        if name == "p":
            yield child, "".join(_runs(child))
        elif name == "tr":
            cells = (" ".join(text for _, text in blocks(cell)).strip() for _, cell in _children(child))
            yield child, CELL_SEPARATOR.join(filter(None, cells))
        else:
            yield from blocks(child)


def _runs(element: Element) -> Iterator[str]:
    for name, child in _children(element):
        if name == "t":
            yield child.text or ""
        elif name == "p":  # of a text box
            yield from ("\n", *_runs(child), "\n")
        elif name in _CHARACTERS:
            yield _CHARACTERS[name]
        elif child.get("type") != "slidenum":  # or moving a slide would change its text
            yield from _runs(child)


def _children(element: Element) -> Iterator[tuple[str, Element]]:
    for child in element.iterchildren("{*}*"):
        if (name := child.tag.rpartition("}")[2]) not in _SKIPPED:
            yield name, child
