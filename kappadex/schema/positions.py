"""Places in the log."""

import base64
from collections.abc import Iterable, Mapping
from typing import Annotated, NamedTuple

import orjson
from pydantic import Field, TypeAdapter

from kappadex.schema.errors import BadInput
from kappadex.schema.formats import FORMAT, check_format


class Stream(NamedTuple):
    """One partition of one epoch. Order holds inside a stream, and from one epoch to the next."""

    epoch: int
    partition: int

    def __str__(self) -> str:
        return f"{self.epoch}/{self.partition}"


class Position(NamedTuple):
    """Where one event stands."""

    epoch: int
    partition: int
    offset: int

    @property
    def stream(self) -> Stream:
        return Stream(self.epoch, self.partition)

    def __str__(self) -> str:
        return f"{self.epoch}/{self.partition}/{self.offset}"


Offsets = Mapping[Stream, int]
"""A cut through the log: each stream's next offset. A stream that is left out stands at 0."""


def lag(offsets: Offsets, target: Offsets) -> int:
    """How many offsets of `target` lie beyond `offsets`."""
    return sum(max(0, end - offsets.get(stream, 0)) for stream, end in target.items())


def dump_offsets(offsets: Offsets) -> dict[str, int]:
    return {str(stream): offset for stream, offset in sorted(offsets.items())}


def load_offsets(dumped: Mapping[str, int]) -> dict[Stream, int]:
    return {Stream(*map(int, stream.split("/"))): offset for stream, offset in dumped.items()}


class Run(NamedTuple):
    """Consecutive offsets of one stream, from `start` up to but not including `end`."""

    epoch: Annotated[int, Field(ge=0, lt=2**31)]
    partition: Annotated[int, Field(ge=0, lt=2**31)]
    start: Annotated[int, Field(ge=0, lt=2**63)]
    end: Annotated[int, Field(ge=0, lt=2**63)]

    @property
    def stream(self) -> Stream:
        return Stream(self.epoch, self.partition)


def encode_token(positions: Iterable[Position]) -> str:
    """A token names exactly these writes."""
    runs: list[list[int]] = []
    last: dict[tuple[int, int], list[int]] = {}
    for epoch, partition, offset in positions:
        run = last.get((epoch, partition))
        if run and run[3] == offset:
            run[3] += 1
        else:
            last[epoch, partition] = [epoch, partition, offset, offset + 1]
            runs.append(last[epoch, partition])
    return f"k{FORMAT}." + base64.urlsafe_b64encode(orjson.dumps(runs)).decode().rstrip("=")


def decode_token(token: str) -> list[Run]:
    head, _, body = token.partition(".")
    try:
        check_format(int(head.removeprefix("k")), "The token")
        runs = _RUNS.validate_json(base64.urlsafe_b64decode(body + "=="))
        if any(run.end <= run.start for run in runs):
            raise ValueError("a run holds no write")
        return runs
    except ValueError as error:
        raise BadInput("This is not a token that a write returned.") from error


_RUNS = TypeAdapter(list[Run], config={"defer_build": True})
