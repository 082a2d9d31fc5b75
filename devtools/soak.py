"""Steady churn over a bounded set of documents. Fails unless all but the log levels off.

The log is what grows by design with each event: the event log, payloads, the mirror, and the catalog's history
and feed. Everything else must be no higher in the last third of the run than in the middle third.
"""

import argparse
import json
import os
import random
import signal
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil  # type: ignore[import-untyped]

from devtools.chaos.node import Node

DOCUMENTS, FILES, PARAGRAPHS = 300, 30, 5
CHANGES_PER_SECOND = 6
SAMPLE_SECONDS = 5
TOLERANCE = 0.05
MIB = 1 << 20
SLACK = {"bytes": MIB, "count": 3}
LOG = "log: "

Sample = dict[str, int]

CONFIG = {
    "sources": {"files": {"type": "folder", "path": "files"}},
    "embedder": {"type": "hash"},
    "chunker": {"max_tokens": 48},
    # A minute stands for the day between verifications and for the month that an unused vector is kept.
    "index": {"verify_hours": 1 / 60, "cache_days": 1 / 1440},
}


class Churn:
    def __init__(self, node: Node, files: Path) -> None:
        self._node, self._files, self._random = node, files, random.Random(0)
        self._texts: dict[int, list[str]] = {}
        self.errors = 0

    def fill(self) -> None:
        for number in range(DOCUMENTS):
            self._change(number, 1)

    def step(self) -> None:
        token = self._change(self._random.randrange(DOCUMENTS), self._random.random())
        if self._random.random() < 0.5:
            search = {"query": self._paragraph(), "principals": self._readers(), "wait_seconds": 0.05}
            self.errors += self._node.ask("POST", "search", search | {"after": token}) is None

    def _change(self, number: int, draw: float) -> str | None:
        paragraphs = self._texts.setdefault(number, [self._paragraph() for _ in range(PARAGRAPHS)])
        for place in self._random.sample(range(PARAGRAPHS), 3):
            paragraphs[place] = self._paragraph()
        text = "\n\n".join(paragraphs)
        if number < FILES:
            file = self._files / f"{number}.md"
            file.unlink(missing_ok=True) if draw < 0.1 else file.write_text(text, encoding="utf-8")
            return None
        readers = {"acl": self._readers()}
        what = {"op": "delete"} if draw < 0.1 else {"op": "acl"} | readers if draw < 0.2 else {"text": text}
        answer = self._node.ask("POST", "changes", [{"source": "app", "entity_id": str(number), **what}])
        self.errors += answer is None
        return answer and answer["token"]  # type: ignore[no-any-return]

    def _readers(self) -> list[str]:
        return self._random.sample(["*", "ops", "sales", "legal"], 2)

    def _paragraph(self) -> str:
        return " ".join(f"w{self._random.randrange(5000)}" for _ in range(30)) + " 文档。"


def take_sample(node: Node, data: Path) -> Sample:
    sample = Counter[str]()
    for place, process in enumerate(node.family()):
        with suppress(psutil.NoSuchProcess):
            sample["memory of children (bytes)" if place else "memory (bytes)"] += process.memory_info().rss
            sample["open files"] += process.num_fds()
            sample["threads"] += process.num_threads()
            sample["processes"] += 1
    for folder, _, names in os.walk(data):
        for file in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):
                sample[_part_of(file.relative_to(data).parts)] += file.stat().st_size
    del sample["catalog.db"]  # counted by table
    with closing(sqlite3.connect(f"file:{data / 'catalog.db'}?mode=ro", uri=True)) as catalog:
        sizes = "SELECT tbl_name, pgsize FROM dbstat JOIN sqlite_schema USING (name) WHERE aggregate = TRUE"
        for table, size in catalog.execute(sizes):
            sample[_part_of_table(table)] += size
        free = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        sample["embedding cache and free pages (bytes)"] += catalog.execute(free).fetchone()[0]
    status = node.http.get("/v1/status").raise_for_status().json()
    return {**sample, "events": sum(status["log_position"].values()), "chunks": status["chunks"]}


def _part_of(path: tuple[str, ...]) -> str:
    if path == ("catalog.db",):
        return path[0]
    if path == ("log.db",):
        return f"{LOG}events"
    if path[0] == "store" and path[1] in ("payloads", "mirror"):
        return LOG + path[1]
    if path[0].endswith(("-wal", "-shm")):
        return "write-ahead files (bytes)"
    return "Chroma (bytes)" if path[0] == "chroma" else "other files (bytes)"


def _part_of_table(table: str) -> str:
    if (name := table.rpartition("_")[2]) in ("history", "feed"):
        return f"{LOG}catalog {name}"
    return "embedding cache and free pages (bytes)" if name == "cache" else "rest of the catalog (bytes)"


def levels(samples: list[Sample], name: str) -> list[int]:
    """Of each third. Compaction and pruning make saw teeth, so it is the level of their upper part."""
    third = len(samples) // 3
    thirds = samples[:third], samples[third : 2 * third], samples[2 * third :]
    return [sorted(sample.get(name, 0) for sample in part)[len(part) * 4 // 5] for part in thirds]


def growing(samples: list[Sample]) -> list[str]:
    found = []
    for name in _bounded(samples):
        _, middle, last = levels(samples, name)
        if last > middle * (1 + TOLERANCE) + SLACK["bytes" if "bytes" in name else "count"]:
            found.append(name)
    return found


def _bounded(samples: list[Sample]) -> list[str]:
    return sorted({name for sample in samples for name in sample if not name.startswith((LOG, "events"))})


def report(samples: list[Sample]) -> None:
    first, last, grown = samples[0], samples[-1], growing(samples)
    print(f"{'':44}{'first third':>14}{'middle':>14}{'last':>14}")
    for name in _bounded(samples):
        figures = "".join(f"{level:14,}" for level in levels(samples, name))
        print(f"{name:44}{figures}{'  GROWS' * (name in grown)}")
    events = last["events"] - first["events"]
    print(f"\nBytes for each of {events:,} events:")
    for name in sorted(name for name in last if name.startswith(LOG)):
        print(f"{name.removeprefix(LOG):44}{(last[name] - first.get(name, 0)) / events:14,.0f}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m devtools.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="below 10, little has time to level off")
    parser.add_argument("--samples", type=Path, help="also write the samples here, as JSON Lines")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="kappadex-soak-") as name,
        closing(Node(folder := Path(name), CONFIG)) as node,
        open(options.samples or os.devnull, "w", buffering=1) as record,
    ):
        (folder / "files").mkdir()
        end = time.monotonic() + options.minutes * 60
        node.start()
        node.await_serving()
        churn, samples, due = Churn(node, folder / "files"), [], 0.0
        churn.fill()
        while (now := time.monotonic()) < end:
            churn.step()
            if now >= due:
                samples.append(take_sample(node, folder / ".kappadex"))
                print(json.dumps(samples[-1]), file=record)
                due = now + SAMPLE_SECONDS
            time.sleep(max(0.0, now + 1 / CHANGES_PER_SECOND - time.monotonic()))
        verification = node.ask("POST", "verify")
    report(samples)
    verified = bool(verification and verification["passed"])
    print(f"\n{churn.errors} requests failed. Verification {'passed' if verified else 'FAILED'}.")
    return int(bool(growing(samples) or churn.errors or not verified))


if __name__ == "__main__":
    sys.exit(main())
