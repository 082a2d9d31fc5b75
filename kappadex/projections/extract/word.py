"""DOCX."""

import re

import docx
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml

from kappadex.projections.extract.extracted import Builder, Extracted, image_only
from kappadex.projections.extract.office import Element, blocks, has_pictures, open_archive

_BODY_LEVEL = 10


def extract_docx(content: bytes) -> Extracted:
    document = docx.Document(open_archive(content))
    styles = {style.get(qn("w:styleId")): style for style in document.styles.element}
    levels = {name: _style_level(name, styles) for name in styles if name}
    builder = Builder()
    for block, text in blocks(document.element.body):
        level = _outline_level(block) or levels.get(_setting(block, "pPr", "pStyle"), _BODY_LEVEL)
        if level < _BODY_LEVEL:
            builder.heading(text, level)
        else:
            builder.paragraph(text)
    builder.leave_headings()
    for relation in document.part.rels.values():
        if not relation.is_external and relation.reltype.endswith(
            ("/footnotes", "/endnotes", "/diagramData")
        ):
            for _, text in blocks(parse_xml(relation.target_part.blob)):
                builder.paragraph(text.strip())
    if builder.is_empty and has_pictures(document.element):
        raise image_only()
    # python-docx makes up a title for a file that has no properties.
    declared = document.core_properties.title
    return builder.build(None if declared == "Word Document" else declared)


def _setting(element: Element, *path: str) -> str:
    found = element.find("/".join(qn(f"w:{name}") for name in path))
    return "" if found is None else str(found.get(qn("w:val"), ""))


def _outline_level(element: Element) -> int | None:
    level = _setting(element, "pPr", "outlineLvl")
    return int(level) + 1 if level.isdecimal() else None


def _style_level(style_id: str, styles: dict[str, Element]) -> int:
    """Ids are translated, names are not. A style inherits its level, and a loop of styles has none."""
    for _ in range(20):
        if (style := styles.get(style_id)) is None:
            break
        if named := re.fullmatch(r"title|heading ([1-9])", _setting(style, "name").lower()):
            return int(named[1] or 0)
        if level := _outline_level(style):
            return level
        style_id = _setting(style, "basedOn")
    return _BODY_LEVEL
