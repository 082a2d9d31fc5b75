"""Latency over HTTP with the real model: writes, deletes and searches, idle and under load."""

import itertools
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.measuring import (
    MODEL,
    append,
    arguments,
    cluster,
    command,
    scratch,
    show,
    show_latency,
    texts,
)
from kappadex.projections.catalog.cache import load_vector
from kappadex.projections.index import Index
from kappadex.replay.collections import rows_query
from tests.embed.endpoint import FakeEndpoint
from tests.support.driver import Driver, eventually

SHARES = {"all": 1, "tenth": 10, "few": 1000}
"""A principal may read every nth document."""
WRITES, QUERIES = 200, 200
_seeds = itertools.count(1)


def documents(history: Path, count: int) -> Iterator[dict[str, object]]:
    for number, text in enumerate(texts(history, count, 2)):
        yield {
            "entity_id": str(number),
            "text": text,
            "acl": [name for name, nth in SHARES.items() if number % nth == 0],
        }


def post(client: httpx.Client, path: str, body: object) -> dict:
    return client.post(f"/v1/{path}", json=body).raise_for_status().json()


def paced(per_second: float, calls: list[Callable[[], object]]) -> list[float]:
    """Each call starts on time, whether or not those before it are done, and counts from when it was due."""
    started = time.perf_counter()

    def timed(call: Callable[[], object], due: float) -> float:
        call()
        return time.perf_counter() - due

    with ThreadPoolExecutor(64) as pool:
        futures = []
        for number, call in enumerate(calls):
            due = started + number / per_second
            time.sleep(max(0.0, due - time.perf_counter()))
            futures.append(pool.submit(timed, call, due))
        return [future.result() for future in futures]


def writes(client: httpx.Client, history: Path, per_second: float = 10, count: int = WRITES) -> list[float]:
    """From the start of a write until a search has returned it."""
    seed = next(_seeds)

    def write(name: str, text: str) -> None:
        token = post(
            client, "changes", [{"source": "live", "entity_id": name, "text": text, "acl": ["all"]}]
        )["token"]
        answer = post(
            client, "search", {"query": text, "principals": ["all"], "after": token, "wait_seconds": 60}
        )
        if answer["pending"] or name not in [hit["entity_id"] for hit in answer["hits"]]:
            raise SystemExit(f"A search missed the write that it waited for: {answer['pending']}")

    made = enumerate(texts(history, count, 2, seed))
    return paced(per_second, [lambda n=n, text=text: write(f"{seed}-{n}", text) for n, text in made])


def removals(client: httpx.Client, ids: list[str]) -> list[float]:
    """From the start of a delete or a revocation until a reader's key no longer gets the document."""
    key = post(client, "keys", {"name": f"reader-{next(_seeds)}", "scopes": ["read"], "principals": ["all"]})[
        "key"
    ]

    def readable(entity_id: str) -> bool:
        return client.get(
            f"/v1/documents/app/{entity_id}", headers={"Authorization": f"Bearer {key}"}
        ).is_success

    def remove(entity_id: str, change: dict[str, object]) -> None:
        post(client, "changes", [{"source": "app", "entity_id": entity_id, **change}])
        while readable(entity_id):
            time.sleep(0.002)

    if not all(map(readable, ids)):
        raise SystemExit("A document to remove was not readable to begin with.")
    kinds = itertools.cycle([{"op": "delete"}, {"op": "acl", "acl": []}])
    return paced(
        10, [lambda each=each, kind=kind: remove(each, kind) for each, kind in zip(ids, kinds, strict=False)]
    )


def searches(client: httpx.Client, queries: list[str], principal: str) -> tuple[list[float], list[set[str]]]:
    seconds, found = [], []
    for query in queries:
        started = time.perf_counter()
        hits = post(client, "search", {"query": query, "principals": [principal]})["hits"]
        seconds.append(time.perf_counter() - started)
        found.append({hit["chunk_id"] for hit in hits})
    return seconds, found


def exact_hits(driver: Driver, queries: list[str]) -> dict[str, list[set[str]]]:
    with Index(driver.settings) as index, index.catalog.read() as connection:
        generation = index.generation()
        rows = connection.execute(rows_query(generation.tables)).all()
        asked = np.array([index.embedder(generation.record.spec).embed_query(query) for query in queries])
    exact = {}
    for principal, nth in SHARES.items():
        own = [row for row in rows if int(row.entity_id) % nth == 0]
        scores = asked @ np.array([load_vector(row.vector) for row in own]).T
        exact[principal] = [{own[at].chunk_id for at in np.argsort(-line)[:10]} for line in scores]
    return exact


@contextmanager
def importing(client: httpx.Client, history: Path) -> Iterator[None]:
    """Batches of 500 documents, as fast as the API takes them, for as long as the block runs."""
    done, seed = threading.Event(), next(_seeds)

    def send() -> int:
        made = enumerate(texts(history, 10**7, 2, seed))
        for batches in itertools.count():
            if done.is_set():
                return batches
            batch = [
                {"source": "bulk", "entity_id": f"{seed}-{n}", "text": text}
                for n, text in itertools.islice(made, 500)
            ]
            post(client, "changes", [change | {"acl": ["importer"]} for change in batch])
        raise AssertionError

    with ThreadPoolExecutor(1) as pool:
        sending, started = pool.submit(send), time.perf_counter()
        time.sleep(2)
        try:
            yield
        finally:
            done.set()
        show(
            "  the import ran at",
            f"{sending.result() * 500 / (time.perf_counter() - started):,.0f} documents/s",
        )


def show_sizes(driver: Driver, pid: int, size: int) -> None:
    for part in "log.db", "store/payloads", "store/mirror", "catalog.db", "chroma":
        path = driver.settings.data_dir / part
        total = sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())
        show(f"bytes a document in {part}", f"{total / size:,.0f}")
    process = psutil.Process(pid)
    own, chroma = process.memory_info().rss, sum(child.memory_info().rss for child in process.children())
    show("memory of `run`, and of Chroma's process", f"{own / 1e6:.0f} MB, {chroma / 1e6:.0f} MB")


def measure_index(history: Path, size: int, keep: Path | None) -> None:
    with scratch(embedder=MODEL) as driver:
        if keep and keep.exists():
            shutil.copytree(keep, driver.settings.data_dir)
        else:
            append(driver, documents(history, size))
            show(f"index {size:,} short documents", f"{command(driver, 'run', '--once').seconds:.0f} s")
            if keep:
                shutil.copytree(driver.settings.data_dir, keep)
        queries = [text.rpartition(" (")[0] for text in texts(history, QUERIES, 1, seed=-1)]
        exact, started = exact_hits(driver, queries), time.perf_counter()
        process, client = driver.serve()
        searches(client, queries[:1], "all")
        show("from the start of `run` to its first answer", f"{time.perf_counter() - started:.1f} s")
        for principal, nth in SHARES.items():
            seconds, found = searches(client, queries, principal)
            recall = np.mean([len(a & b) / len(b) for a, b in zip(found, exact[principal], strict=True)])
            show_latency(f"search as a reader of {1 / nth:.1%}: recall@10 {recall:.3f}", seconds)
        show_sizes(driver, process.pid, size)
        for words in ["status"], ["search", "ownership", "--as", "all"]:
            show(
                f"`{words[0]}` as a whole command",
                f"{min(command(driver, *words).seconds for _ in range(3)):.2f} s",
            )
        show_latency("write to searchable, 10 a second", writes(client, history))

        rebuild = driver.spawn("rebuild", "--no-switch")
        eventually(lambda: len(client.get("/v1/generations").json()["generations"]) > 1)
        show_latency("write to searchable, during a rebuild", writes(client, history))
        show("  the rebuild was still under way", str(rebuild.poll() is None))
        post(client, "generations/drop", {"generation": 2})

        with importing(client, history):
            show_latency("write to searchable, during an import", writes(client, history))
            show_latency(
                "delete or revocation, during an import",
                removals(client, [str(n * 10 + 1) for n in range(WRITES)]),
            )
            for principal, nth in SHARES.items():
                show_latency(
                    f"search as a reader of {1 / nth:.1%}, during an import",
                    searches(client, queries, principal)[0],
                )


def measure_outage(history: Path, size: int) -> None:
    with (
        FakeEndpoint() as endpoint,
        scratch(embedder={"type": "openai", "model": "fake", "url": endpoint.url}) as driver,
    ):
        append(driver, documents(history, WRITES))
        command(driver, "run", "--once")
        endpoint.mode = "down"
        append(
            driver,
            (
                {"entity_id": f"pending-{n}", "text": text}
                for n, text in enumerate(texts(history, size, 2, 1))
            ),
        )
        _, client = driver.serve()
        seconds = removals(client, [str(number) for number in range(WRITES)])
        show_latency(
            f"delete or revocation, embedder down, {client.get('/v1/status').json()['pending']:,} pending",
            seconds,
        )


def measure_cluster(history: Path) -> None:
    with cluster() as config:
        own_topic = {"log": {"url": config["log"]["url"] + "-alone"}}
        for name, parts, rates in (
            ("Kafka", own_topic, [10]),
            ("Kafka, S3, PostgreSQL and Chroma", config, [4, 10]),
        ):
            with scratch(embedder=MODEL, **parts) as driver:
                append(driver, documents(history, 1000))
                command(driver, "run", "--once")
                _, client = driver.serve()
                writes(client, history, count=1)  # connects the producer, and loads the model
                for rate in rates:
                    show_latency(
                        f"{rate} writes a second through {name}", writes(client, history, rate, 20 * rate)
                    )


def main() -> None:
    parser = arguments(__doc__, ("index", "outage", "cluster"))
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="a folder that saves building the index again next time")
    options = parser.parse_args()
    if "index" in options.only:
        measure_index(options.history, options.documents, options.keep)
    if "outage" in options.only:
        measure_outage(options.history, options.documents)
    if "cluster" in options.only:
        measure_cluster(options.history)


if __name__ == "__main__":
    main()
