"""What the clients did and saw. Times are of one monotonic clock.

A document's writes are numbered by `step`, and the workload sees to it that this is also the order in which they
count, whenever they arrive.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

AUDITOR = "auditor"
"""Is on every reader list."""
CHUNKS = 5


def topic_of(name: str) -> str:
    """Words that all of the document's chunks have, and no other's."""
    return " ".join(f"{name}{letter}" for letter in "abcdefg")


def chunks_of(name: str, step: int) -> list[str]:
    """Two are the version's own. One never changes, one changes seldom, and one keeps coming back."""
    marks = f"head{step}", "always", f"third{step // 3}", f"parity{step % 2}", f"tail{step}"
    return [f"{topic_of(name)} {name}{mark} 文。" for mark in marks]


@dataclass
class Write:
    name: str
    step: int
    op: str
    readers: list[str] | None
    sent: float
    acknowledged: float = math.inf
    """A write without an answer may take effect at any later time, or never."""


class Hit(NamedTuple):
    name: str
    step: int
    text: str


@dataclass
class Search:
    """Asks for one document's topic, with room for all of its chunks."""

    name: str
    principal: str
    sent: float
    answered: float
    hits: list[Hit]
    booted: float = 0
    """When the process that answered was started, or earlier."""
    after: int | None = None
    """The step whose token it carried, if the answer says that the write was accepted."""
    complete: bool = False
    """Whether the answer lists nothing as pending, failed or stale."""


class Document(NamedTuple):
    step: int
    readers: list[str] | None
    chunks: list[str]


@dataclass
class History:
    writes: list[Write] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    # The rest is read after settling.
    logged: dict[str, list[int]] = field(default_factory=dict)
    """The steps that each document's history lists."""
    documents: dict[str, Document] = field(default_factory=dict)
    rows: list[tuple[str, str]] = field(default_factory=list)
    """The document and the text of each row in Chroma."""
