"""Wrong usage, and the kinds of value that options take. A wrong value is refused before anything opens."""

import argparse
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

from kappadex.schema import limits
from kappadex.schema.errors import BadInput


class Usage(BadInput):
    """The command line is wrong."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # or a later option would break scripts

    def error(self, message: str) -> NoReturn:
        raise Usage(f"{message.removeprefix('argument ')}.", hint=f"See: {self.prog} --help")


def number(least: int, most: int, kind: type[int] | type[float] = int) -> Callable[[str], float]:
    def convert(given: str) -> float:
        try:
            if least <= (value := kind(given)) <= most:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(
            f"must be a {'whole ' * (kind is int)}number from {least} to {most:,}"
        )

    return convert


def text(most: int, forbidden: str = "\0") -> Callable[[str], str]:
    """`forbidden` is the inside of a character class."""

    def convert(given: str) -> str:
        if not 0 < len(given) <= most:
            raise argparse.ArgumentTypeError(f"must have 1 to {most:,} characters")
        if re.search("[\ud800-\udfff]", given):
            raise argparse.ArgumentTypeError("is not text in this locale's encoding; check LANG and LC_ALL")
        if found := re.search(f"[{forbidden}]", given):
            raise argparse.ArgumentTypeError(f"may not hold {found[0]!r}")
        return given

    return convert


K = number(1, limits.K)
LIMIT = number(1, limits.BATCH_CHANGES)
GENERATION = number(1, 2**31 - 1)
WAIT = number(0, limits.WAIT_SECONDS, float)
QUERY = text(limits.QUERY_CHARACTERS)
NAME = text(limits.NAME_CHARACTERS, "\0-\x1f")
SOURCE = text(limits.NAME_CHARACTERS, "\0-\x1f/")
ENTITY_ID = text(limits.ENTITY_ID_CHARACTERS)
REASON = text(limits.REASON_CHARACTERS)


def token(given: str) -> str:
    from kappadex.schema.positions import decode_token

    try:
        decode_token(given)
    except BadInput:
        raise argparse.ArgumentTypeError("must be a token that a write returned") from None
    return given


def time_or_token(given: str) -> str:
    if given.startswith("k"):
        return token(given)
    try:
        # The time zone is this shell's, also when a process in another does the work.
        return datetime.fromisoformat(given).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError("must be a token, or a time such as 2027-01-31T18:00") from None


def condition(given: str) -> tuple[str, str, str]:
    if match := re.fullmatch(r"([^$].*?)(!=|<=|>=|=|<|>)(.*)", text(limits.METADATA_BYTES)(given), re.DOTALL):
        return match[1], match[2], match[3]
    raise argparse.ArgumentTypeError("must be KEY=VALUE")
