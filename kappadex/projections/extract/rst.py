"""reStructuredText. Parsed but not transformed, so no substitution can grow, or bring in today's date."""

import re

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser

from kappadex.projections.extract.extracted import CELL_SEPARATOR, TEXT_CHARACTERS, Builder, Extracted

_SETTINGS = {
    "file_insertion_enabled": False,
    "raw_enabled": False,
    "syntax_highlight": "none",
    "line_length_limit": TEXT_CHARACTERS,
    "report_level": 5,
    "halt_level": 5,
}
_ROLE = re.compile(r":[\w:.+-]+:`(.*)`", re.DOTALL)


def extract_rst(text: str) -> Extracted:
    settings = frontend.get_default_settings(Parser)
    vars(settings).update(_SETTINGS)
    document = utils.new_document("document", settings)
    Parser().parse(text, document)
    for unknown in list(document.findall(nodes.problematic)):
        if role := _ROLE.fullmatch(unknown.astext()):  # such as Sphinx's
            unknown[:] = [nodes.Text(role[1])]
    builder = Builder()
    _add(builder, document, 0)
    return builder.build(document.get("title"))


def _add(builder: Builder, parent: nodes.Element, depth: int) -> None:
    for node in parent.children:
        if isinstance(node, nodes.Invisible):
            continue
        if isinstance(node, nodes.system_message):
            # It quotes what docutils could not parse, such as a Sphinx directive with prose inside.
            for source in node.findall(nodes.literal_block):
                builder.paragraph(source.astext())
        elif isinstance(node, nodes.title) and isinstance(parent, nodes.section):
            builder.heading(node.astext(), depth)
        elif isinstance(node, nodes.row):
            builder.paragraph(CELL_SEPARATOR.join(filter(None, map(_flat, node.children))))
        elif isinstance(node, nodes.field):
            builder.paragraph(": ".join(map(_flat, node.children)))
        elif isinstance(node, nodes.Element) and not isinstance(node, nodes.TextElement | nodes.image):
            _add(builder, node, depth + isinstance(node, nodes.section))
        else:
            builder.paragraph(node.astext())


def _flat(node: nodes.Node) -> str:
    inner = Builder()
    if isinstance(node, nodes.Element) and not isinstance(node, nodes.TextElement):
        _add(inner, node, 0)
    else:
        inner.paragraph(node.astext())
    return " ".join(inner.build().text.split())
