"""Plain text for a terminal. Users' text never reaches it as control codes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    return _CONTROL.sub(" ", str(text))


def cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, list):
        return ", ".join(map(cell, value)) or "-"
    return f"{value:,}" if isinstance(value, int) else plain(value)


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    cells = [[cell(value) for value in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(text + " " * (room - width(text)) for text, room in zip(row, widths, strict=True))
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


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
