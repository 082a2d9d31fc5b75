"""Reads a file of JSON Lines."""

import io
import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from pydantic import ValidationError
from turbohtml.detect import Detection, detect

from kappadex.schema import limits
from kappadex.schema.errors import BadInput, TooLarge
from kappadex.schema.validation import M, explain

# JSON is Unicode, and a wrong guess at an older encoding would stay in the log for good.
_UNICODE = Detection(allowed=frozenset({"utf-8", "utf-16le", "utf-16be"}))


@contextmanager
def open_lines(name: str) -> Iterator[TextIO]:
    """A private copy, so that a pipe can be read twice and a file cannot change between the two readings."""
    with ExitStack() as stack:
        copy = stack.enter_context(tempfile.TemporaryFile())
        shutil.copyfileobj(sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb")), copy)
        copy.seek(0)
        codec = detect(copy.read(4096), _UNICODE).encoding or "utf-8"
        yield io.TextIOWrapper(copy, encoding=codec, errors="surrogateescape")


def read_lines(file: TextIO, name: str, model: type[M]) -> Iterator[M]:
    """From the start. Raises BadInput with the line's number."""
    file.seek(0)
    name = "Standard input" if name == "-" else name
    for number in itertools.count(1):
        place = f"{name}, line {number}"
        try:
            if not (line := file.readline(limits.BODY_BYTES + 1)):
                return
            if len(line) > limits.BODY_BYTES:
                raise TooLarge(f"{place}: it is over the limit of {limits.BODY_BYTES:,} characters.")
            if line := line.removeprefix("\ufeff").rstrip():  # joined files have a mark at each joint
                yield model.model_validate_json(line.encode())
        except UnicodeError as error:
            raise BadInput(f"{place}: it is not UTF-8.", hint="Save the file as UTF-8.") from error
        except ValidationError as error:
            cause = explain(error).replace("at line 1 column", "at column")
            shapeless = cause.startswith(("Invalid JSON", "it must be an object"))
            hint = "Each line must be one whole JSON object." if shapeless else None
            raise BadInput(f"{place}: {cause}.", hint=hint) from error
