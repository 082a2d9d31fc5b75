"""Reads a file of JSON Lines."""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from pydantic import ValidationError

from kappadex.schema import limits
from kappadex.schema.errors import BadInput, TooLarge
from kappadex.schema.validation import M, explain


@contextmanager
def open_lines(name: str) -> Iterator[TextIO]:
    """A private copy, so that a pipe can be read twice and a file cannot change between the two readings."""
    with ExitStack() as stack:
        copy = stack.enter_context(tempfile.TemporaryFile())
        shutil.copyfileobj(sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb")), copy)
        yield io.TextIOWrapper(copy, encoding="utf-8-sig", errors="surrogateescape")


def read_lines(file: TextIO, name: str, model: type[M]) -> Iterator[M]:
    """From the start. Raises BadInput with the line's number."""
    file.seek(0)
    name = "Standard input" if name == "-" else name
    for number, line in enumerate(iter(lambda: file.readline(limits.BODY_BYTES + 1), ""), 1):
        if len(line) > limits.BODY_BYTES:
            raise TooLarge(
                f"{name}, line {number}: it is over the limit of {limits.BODY_BYTES:,} characters."
            )
        if not line.strip():
            continue
        try:
            yield model.model_validate_json(line.encode())
        except UnicodeEncodeError as error:
            raise BadInput(
                f"{name}, line {number}: it is not UTF-8.", hint="Save the file as UTF-8."
            ) from error
        except ValidationError as error:
            raise BadInput(
                f"{name}, line {number}: {explain(error).replace('at line 1 column', 'at column')}."
            ) from error
