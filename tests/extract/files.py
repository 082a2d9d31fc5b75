"""Small files, written by real writers."""

import io
import zipfile

from PIL import Image

from kappadex.projections.extract.factory import open_extractor, resolve_extractor
from kappadex.schema.settings.chunking import ExtractorSettings


def extractor_with(**values):
    settings = ExtractorSettings(**values)
    return open_extractor(resolve_extractor(settings), settings)


def saved(document, **options):
    file = io.BytesIO()
    document.save(file, **options)
    return file.getvalue()


def picture(kind="PNG"):
    return io.BytesIO(saved(Image.new("RGB", (8, 8)), format=kind))


def repacked(content, name, change):
    """The archive with one member changed."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return file.getvalue()


def outline(extracted):
    headings = [heading for heading in extracted.headings if heading.title]
    assert all(
        heading.title in " ".join(extracted.text[heading.start : heading.end].split()) for heading in headings
    )
    return [(heading.level, heading.title) for heading in headings]


def pages(extracted):
    ends = [*extracted.pages[1:], None]
    return [extracted.text[start:end].strip() for start, end in zip(extracted.pages, ends, strict=True)]
