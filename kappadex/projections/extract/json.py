"""JSON, as a `path: value` line for each value. Paths hold no list index, so an insertion moves nothing."""

import json
from collections.abc import Iterator
from typing import Any

from kappadex.projections.extract.extracted import Builder, Extracted
from kappadex.schema.errors import BadDocument


def extract_json(text: str) -> Extracted:
    try:
        # Numbers stay as written, and objects become tuples, which keep repeated keys.
        root = json.loads(
            text if text.strip() else "null",
            object_pairs_hook=tuple,
            parse_float=str,
            parse_int=str,
            parse_constant=str,
            strict=False,
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise BadDocument(
            f"The JSON is corrupt at {place}: {error.msg}.", hint="Correct the file."
        ) from error
    builder = Builder()
    in_record = False
    for line in _lines(root, ""):
        if line:
            builder.paragraph(line, continues=in_record)
        in_record = bool(line)
    return builder.build(dict(root).get("title") if isinstance(root, tuple) else None)


def _lines(value: Any, path: str) -> Iterator[str]:
    """An empty line stands around each object of a list."""
    if isinstance(value, tuple):
        for key, item in value:
            yield from _lines(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            gap = [""] if isinstance(item, tuple) else []
            yield from gap
            yield from _lines(item, path)
            yield from gap
    elif value is not None:
        shown = json.dumps(value) if isinstance(value, bool) else value
        yield f"{path}: {shown}" if path else shown
