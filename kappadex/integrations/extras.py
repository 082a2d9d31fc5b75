"""Says which extra a missing library belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager

from kappadex.schema.errors import KappadexError


class MissingExtra(KappadexError, ImportError):
    """An integration's library is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtra(
            f"Cannot import {error.name}.", hint=f"Install the extra: pip install 'kappadex[{extra}]'"
        ) from error
