"""PPTX. A slide is a page, and its title is a heading."""

import pptx
from pptx.oxml import parse_xml

from kappadex.projections.extract.extracted import Builder, Extracted, image_only
from kappadex.projections.extract.office import blocks, has_pictures, open_archive


def extract_pptx(content: bytes) -> Extracted:
    deck = pptx.Presentation(open_archive(content))
    builder = Builder()
    for slide in deck.slides:
        builder.page()
        builder.leave_headings()
        if (title := slide.shapes.title) is not None:
            builder.heading(" ".join(text for _, text in blocks(title.element)), 1)
            title.element.getparent().remove(title.element)
        parts = [slide.element]
        for relation in slide.part.rels.values():
            if not relation.is_external and relation.reltype.endswith(("/diagramData", "/notesSlide")):
                parts.append(parse_xml(relation.target_part.blob))
        for part in parts:
            for _, text in blocks(part):
                builder.paragraph(text)
    if builder.is_empty and any(has_pictures(slide.element) for slide in deck.slides):
        raise image_only()
    # The title that PowerPoint gives to every new file.
    declared = deck.core_properties.title
    return builder.build(None if declared in ("PowerPoint Presentation", "PowerPoint 演示文稿") else declared)
