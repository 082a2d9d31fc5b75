"""Plain text for a terminal. Users' text never reaches it as control codes."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SHARE = re.compile(r"\d+%")


def plain(text: object) -> str:
    """On one line, with each other control character spelt out."""
    return _CONTROL.sub(lambda found: " " if found[0] in "\t\n\r" else ascii(found[0])[1:-1], str(text))


def json_line(value: object) -> str:
    """JSON itself escapes only the control characters below the space."""
    line = json.dumps(value, ensure_ascii=False)
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, list):
        return ", ".join(map(cell, value)) or "-"
    return f"{value:,}" if isinstance(value, int) else plain(value)


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Under a header, columns of numbers are set to the right."""
    columns = []
    for place, values in enumerate(zip(*rows, strict=True)):
        cells = [*header[place : place + 1], *map(cell, values)]
        right = header and all(isinstance(value, int) or _SHARE.fullmatch(str(value)) for value in values)
        room = max(map(width, cells))
        gaps = (" " * (room - width(text)) for text in cells)
        columns.append([gap + text if right else text + gap for text, gap in zip(cells, gaps, strict=True)])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def wrap(text: str, room: int) -> list[str]:
    """Lines break at spaces and, as Chinese has none, after any wide character."""
    lines = [""]
    for word in re.findall(r" ?(?:[^ \u2e80-\U0010ffff]+|.)[，。、；：！？）」”]*", text):
        if lines[-1] and width(lines[-1] + word) > room:
            lines.append(word.lstrip())
        else:
            lines[-1] += word
    return lines


def width(text: str) -> int:
    """In a terminal's cells."""
    shown = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in shown)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def when(moment: str | None) -> str:
    """In the local time zone."""
    try:
        return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}" if moment else "-"
    except (ValueError, OverflowError):
        return plain(moment)


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
