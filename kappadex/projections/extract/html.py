"""HTML: what a reader sees, without scripts and navigation."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from kappadex.projections.extract.extracted import CELL_SEPARATOR, Builder, Extracted

_SKIPPED = {"script", "style", "noscript", "template", "nav", "iframe", "svg", "select", "button", "rt", "rp"}
_SKIPPED_ROLES = {"navigation", "search", "menu", "menubar", "contentinfo"}
_LEVELS = {f"h{level}": level for level in range(1, 7)}
_SECTIONS = {"article", "main", "section", "blockquote", "figure"}
_BLOCKS = {
    *_SECTIONS,
    *_LEVELS,
    *("address", "aside", "body", "caption", "center", "dd", "details", "div", "dl", "dt", "fieldset"),
    *("figcaption", "footer", "form", "header", "hr", "legend", "li", "ol", "p", "pre", "summary"),
    *("table", "tr", "ul"),
}
_WHITESPACE = re.compile(r"[ \t\n\f\r]+")
_PADDING = re.compile(r" ?\n ?")


def extract_html(text: str) -> Extracted:
    tree = LexborHTMLParser(text)
    builder = Builder()
    pieces: list[str] = []
    preformatted = heading_level = 0
    for node, entering in _walk(tree.body):
        tag = node.tag or ""
        if tag in _BLOCKS and (not heading_level or tag in _LEVELS):
            block = "".join(pieces)
            pieces.clear()
            if heading_level:
                builder.heading(block, heading_level)
            elif preformatted:
                builder.paragraph(block)
            else:
                builder.paragraph(_PADDING.sub("\n", re.sub("  +", " ", block)).strip())
            heading_level = _LEVELS.get(tag, 0) if entering else 0
        if tag == "pre":
            preformatted += 1 if entering else -1
        elif entering:
            piece = _inline(node, bool(preformatted), bool(pieces))
            if piece and (pieces or preformatted or piece != " "):
                pieces.append(piece)
    title = tree.css_first("head > title")
    return builder.build(title.text() if title else None)


def _inline(node: LexborNode, preformatted: bool, follows_text: bool) -> str:
    if node.is_text_node:
        text = node.text_content or ""
        return text if preformatted else _WHITESPACE.sub(" ", text)
    if node.tag == "img":
        return f" {alt} " if (alt := node.attributes.get("alt")) else ""
    if node.tag in ("td", "th") and follows_text:
        return CELL_SEPARATOR
    return "\n" if node.tag == "br" else ""


def _walk(root: LexborNode | None) -> Iterator[tuple[LexborNode, bool]]:
    """Each node of the content, on the way in and on the way out. No recursion: pages can be deep."""
    stack = [(root, True, False)] if root else []
    while stack:
        node, entering, in_section = stack.pop()
        yield node, entering
        if entering and node.is_element_node:
            stack.append((node, False, in_section))
            in_section = in_section or node.tag in _SECTIONS
            child = node.last_child
            while child is not None:
                if child.is_text_node or (child.is_element_node and not _is_furniture(child, in_section)):
                    stack.append((child, True, in_section))
                child = child.prev


def _is_furniture(node: LexborNode, in_section: bool) -> bool:
    attributes = node.attributes
    return (
        node.tag in _SKIPPED
        or (node.tag == "footer" and not in_section)
        or attributes.get("role") in _SKIPPED_ROLES
        or attributes.get("hidden", "until-found") != "until-found"
        or attributes.get("class") == "headerlink"  # the ¶ that site generators put in headings
    )
