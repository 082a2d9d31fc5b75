"""Markdown and plain text, kept as written so that spans index the user's own text.

Only headings are wanted, so one scan finds them: a full parser would cost more than the chunking itself.
"""

import re
from collections.abc import Iterator

from kappadex.projections.extract.extracted import Extracted, Heading, check_size, tidy_title, title_from
from kappadex.projections.extract.front_matter import read_front_matter

_BLOCK = re.compile(
    r"""^(?:
        [ \t]*+(?:(?:[-*+]|\d{1,9}[.)])[ ]++)?(?P<fence>`{3,}+(?=[^`\n]*+$)|~{3,}+)
      | [ ]{0,3}(?P<comment><!--)
      | [ ]{0,3}(?P<hashes>\#{1,6})[ \t\u3000]++(?P<atx>.++)
      | [ ]{0,3}(?P<underline>=++|--++)[ \t]*+$
    )""",
    re.MULTILINE | re.VERBOSE,
)
_FENCE_END = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)[ \t]*+$", re.MULTILINE)
_NOT_A_PARAGRAPH = re.compile(r"[ ]{4}|\t|[ ]*+(?:[>|<]|(?:[-*+]|\d{1,9}[.)])[ ]|$)")
_CLOSING = re.compile(r"(?:^| )(?:#+|\{#[^ }]+\})$")


def extract_text(text: str) -> Extracted:
    return Extracted(text)


def extract_markdown(text: str) -> Extracted:
    metadata, body_start = read_front_matter(text)
    headings = []
    for heading in _find_headings(text, body_start):
        if heading.title:
            headings.append(heading)
            check_size(0, len(headings))
    return Extracted(text, title_from(metadata.get("title"), headings), metadata, body_start, headings)


def _find_headings(text: str, position: int) -> Iterator[Heading]:
    last_comment_end = text.rfind("-->")
    while block := _BLOCK.search(text, position):
        floor, position = position, block.end()
        if fence := block["fence"]:
            ends = (end.end() for end in _FENCE_END.finditer(text, position) if end[1].startswith(fence))
            position = next(ends, len(text))
        elif block["comment"]:
            if position <= last_comment_end:
                position = text.index("-->", position)
        elif hashes := block["hashes"]:
            yield Heading(block.start(), position, len(hashes), _CLOSING.sub("", tidy_title(block["atx"])))
        elif (start := _underlined(text, floor, block.start())) is not None:
            level = 1 if block["underline"][0] == "=" else 2
            yield Heading(start, position, level, tidy_title(text[start : block.start()]))


def _underlined(text: str, floor: int, underline: int) -> int | None:
    """Where the paragraph that ends just above `underline` starts, if there is one after `floor`."""
    if floor and text[floor - 1] != "\n":
        floor = text.index("\n", floor) + 1
    start = underline
    while start > floor:
        above = max(floor, text.rfind("\n", floor, start - 1) + 1)
        if text[above:start].isspace():
            break
        if _NOT_A_PARAGRAPH.match(text, above, start - 1):
            return None
        start = above
    return start if start < underline else None
