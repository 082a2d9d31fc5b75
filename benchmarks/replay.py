"""How fast the log replays, and how close a warm rebuild comes to Chroma alone."""

import hashlib
import resource
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.measuring import (
    MODEL,
    apart,
    append,
    arguments,
    chroma_alone,
    cluster,
    command,
    scratch,
    show,
    texts,
)
from kappadex.log.writer import write_changes
from kappadex.projections.index import Index
from kappadex.replay.catching_up import await_accepted
from kappadex.schema.changes import Change
from kappadex.schema.events import Event, decode_event
from kappadex.schema.settings import Settings
from kappadex.service.indexer import Indexer
from tests.support.driver import Driver

ENTITIES = 10_000


def fill_log(driver: Driver, history: Path, events: int) -> None:
    """Only each entity's last version has a payload, so a replay that fetched any other would fail."""
    rounds, now = events // ENTITIES, datetime.now(UTC)
    with Index(driver.settings) as index:
        for version in range(1, rounds):
            ref = hashlib.sha256(str(version).encode()).hexdigest()
            fields = {
                "source": "app",
                "op": "upsert",
                "version": version,
                "occurred_at": now,
                "logged_at": now,
            }
            index.log.append(
                [Event(entity_id=str(n), payload_ref=ref, bulk=True, **fields) for n in range(ENTITIES)]
            )
        last = enumerate(texts(history, ENTITIES, 2))
        changes = [Change(source="app", entity_id=str(n), text=text, version=rounds) for n, text in last]
        write_changes(index.log, index.store, changes, bulk=True)


def fold(settings: Settings) -> tuple[float, float]:
    """Seconds for the accept flow to fold the whole log into an empty catalog, and the peak megabytes."""
    started = time.perf_counter()
    with Indexer.open(settings, ["accept"]) as indexer:
        await_accepted(indexer.index, None, indexer.index.ends())
        seconds = time.perf_counter() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def bare_loop(settings: Settings, events: int) -> float:
    """Seconds to decode the events and keep each entity's last in SQLite, with no history and no fold."""
    with closing(sqlite3.connect(settings.data_dir / "log.db")) as log, closing(sqlite3.connect("")) as table:
        table.execute("CREATE TABLE last (entity_id TEXT PRIMARY KEY, version INT, payload_ref TEXT)")
        started, values = time.perf_counter(), log.execute("SELECT value FROM events LIMIT ?", [events])
        rows = ((e.entity_id, e.version, e.payload_ref) for e in (decode_event(value) for (value,) in values))
        table.executemany("INSERT OR REPLACE INTO last VALUES (?, ?, ?)", rows)
        return time.perf_counter() - started


def show_fold(name: str, driver: Driver, events: int) -> None:
    seconds, megabytes = apart(fold, driver.settings)
    show(name, f"{events / seconds:,.0f} events/s, {megabytes:.0f} MB")


def mirror(driver: Driver) -> None:
    with Index(driver.settings) as index:
        index.mirror.flush()


def measure_fold(history: Path, events: int) -> None:
    for size in events // 5, events:
        with scratch() as driver:
            fill_log(driver, history, size)
            show_fold(f"fold {size:,} events from the log", driver, size)
            if size < events:
                show(
                    "a bare loop from pydantic to SQLite",
                    f"{size / bare_loop(driver.settings, size):,.0f} events/s",
                )
                continue
            mirror(driver)
            driver.configure(catalog={"url": "sqlite:///second.db"})
            show_fold(f"fold {size:,} events from the mirror", driver, size)
            show("history, as a whole command", f"{command(driver, 'history', 'app', '7').seconds:.2f} s")


def measure_cluster(history: Path, events: int) -> None:
    with cluster() as config, scratch(**config) as driver:
        fill_log(driver, history, events)
        mirror(driver)
        show_fold(f"fold {events:,} events from S3 into PostgreSQL", driver, events)


def cached_vectors(driver: Driver) -> int:
    with closing(sqlite3.connect(driver.settings.data_dir / "catalog.db")) as catalog:
        return catalog.execute("SELECT count(*) FROM cache").fetchone()[0]


def measure_rebuild(history: Path, documents: int, embedder: str) -> None:
    with scratch(embedder=MODEL if embedder == "onnx" else {}) as driver:
        append(
            driver,
            ({"entity_id": str(n), "text": text} for n, text in enumerate(texts(history, documents, 24))),
        )
        first = command(driver, "run", "--once").seconds
        rows, cached = driver.json("status")["chunks"], cached_vectors(driver)
        show(f"first index of {rows:,} chunks ({embedder})", f"{rows / first:,.0f} a second")
        for _ in range(3):
            rebuild, alone = command(driver, "rebuild").seconds, apart(chroma_alone, driver.settings)
            rates = f"{rows / rebuild:,.0f} a second, {alone / rebuild:.0%} of {rows / alone:,.0f}"
            show("warm rebuild, as a whole command, against Chroma alone", rates)
        show("vectors that the rebuild added to the cache", str(cached_vectors(driver) - cached))


def main() -> None:
    parser = arguments(__doc__, ("fold", "rebuild", "cluster"))
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--documents", type=int, default=6000, help="for the rebuild; about 3 chunks each")
    parser.add_argument("--embedder", choices=("onnx", "hash"), default="onnx")
    options = parser.parse_args()
    if "fold" in options.only:
        measure_fold(options.history, options.events)
    if "rebuild" in options.only:
        measure_rebuild(options.history, options.documents, options.embedder)
    if "cluster" in options.only:
        measure_cluster(options.history, options.events // 5)


if __name__ == "__main__":
    main()
