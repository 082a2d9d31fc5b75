"""What the benchmarks of kappadex alone share: inputs, a scratch index, and figures."""

import argparse
import json
import multiprocessing
import random
import re
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.workload import read_history
from kappadex.projections.embed.language import ENGLISH
from kappadex.projections.index import Index
from kappadex.projections.vectors.chroma import CONFIGURATION
from kappadex.replay.collections import chroma_row, rows_query
from kappadex.schema.settings import Settings
from tests.support.driver import Driver

MODEL = {"type": "onnx", "model": ENGLISH["onnx"]}


def arguments(description: str | None, parts: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("history", type=Path, help="documents are made of this history's sentences")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    return parser


def texts(history: Path, count: int, sentences: int, seed: int = 0) -> Iterator[str]:
    """Distinct documents, each a few of the history's sentences that stand near one another."""
    whole = " ".join(change["text"] or "" for change in read_history(history, 0)[0])
    pool = [
        each
        for each in re.split(r"(?<=[.!?]) |(?<=[。！？])", " ".join(whole.split()))
        if 20 < len(each) < 200
    ]
    chance = random.Random(seed)
    for number in range(count):
        near = chance.randrange(len(pool) - 40)
        yield f"{' '.join(chance.sample(pool[near : near + 40], sentences))} ({seed}.{number})"


@contextmanager
def scratch(**config: Any) -> Iterator[Driver]:
    with (
        tempfile.TemporaryDirectory(prefix="kappadex-") as folder,
        closing(Driver(Path(folder), **config)) as driver,
    ):
        yield driver


@contextmanager
def cluster() -> Iterator[dict[str, Any]]:
    """The configuration of real Kafka, S3, PostgreSQL and Chroma, started on this machine."""
    from devtools.services.chroma import Chroma
    from devtools.services.kafka import Kafka
    from devtools.services.postgres import Postgres
    from devtools.services.s3 import s3_server
    from tests.services import running

    with ExitStack() as stack:
        kafka, s3, postgres, chroma = (
            stack.enter_context(running(each())) for each in (Kafka, s3_server, Postgres, Chroma)
        )
        yield {
            "log": {"url": kafka.new_topic_url()},
            "store": {"url": s3.new_bucket_url()},
            "catalog": {"url": postgres.new_database_url()},
            "vectors": {"url": chroma.url},
        }


def write_changes(driver: Driver, changes: Iterator[dict[str, Any]]) -> Path:
    path = driver.folder / "changes.jsonl"
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"source": "app"} | change) + "\n" for change in changes)
    return path


def append(driver: Driver, changes: Iterator[dict[str, Any]]) -> None:
    """Through the command."""
    command(driver, "append", path := write_changes(driver, changes))
    path.unlink()


class Cost:
    """Of a process itself, and its children together. Memory is the peak."""

    seconds = cpu = child_cpu = megabytes = child_megabytes = 0.0


@contextmanager
def watching(pid: int) -> Iterator[Cost]:
    cost, started = Cost(), time.perf_counter()
    watched, child_cpu, ended = psutil.Process(pid), {}, threading.Event()

    def sample() -> None:
        while not ended.wait(0.2):
            with suppress(psutil.Error):
                cost.cpu = sum(watched.cpu_times()[:2])
                cost.megabytes = max(cost.megabytes, watched.memory_info().rss / 1e6)
                if time.perf_counter() - started > 1:
                    children = watched.children()
                    child_cpu.update({child.pid: sum(child.cpu_times()[:2]) for child in children})
                    megabytes = sum(child.memory_info().rss for child in children) / 1e6
                    cost.child_megabytes = max(cost.child_megabytes, megabytes)

    threading.Thread(target=sample, daemon=True).start()
    yield cost
    ended.set()
    cost.seconds, cost.child_cpu = time.perf_counter() - started, sum(child_cpu.values())


def command(driver: Driver, *words: object) -> Cost:
    process = driver.spawn(*words)
    with watching(process.pid) as cost:
        process.wait()
    if process.returncode:
        raise SystemExit(f"kappadex {words} failed:\n{process.output.read_text()}")
    return cost


def apart(function, *values):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *values).result()


def chroma_alone(settings: Settings) -> float:
    """Seconds for embedded Chroma to take the live generation's rows, in its largest batches."""
    import chromadb

    with Index(settings) as index, index.catalog.read() as connection:
        rows = [chroma_row(row) for row in connection.execute(rows_query(index.generation().tables))]
    with tempfile.TemporaryDirectory() as folder:
        client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
        collection = client.create_collection(
            "alone", configuration={"hnsw": CONFIGURATION["hnsw"]}, embedding_function=None
        )
        started = time.perf_counter()
        for start in range(0, len(rows), 5000):
            ids, documents, metadatas, vectors = map(list, zip(*rows[start : start + 5000], strict=True))
            collection.add(ids, vectors, metadatas, documents)
        return time.perf_counter() - started


def show(name: str, value: str) -> None:
    print(f"{name:<62} {value}", flush=True)


def show_latency(name: str, seconds: Sequence[float]) -> None:
    p50, p99 = np.percentile(seconds, [50, 99]) * 1000
    show(name, f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, worst {max(seconds) * 1000:.0f} ms (n = {len(seconds)})")
