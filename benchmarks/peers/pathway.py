"""Pathway DocumentStore: streaming folder reader + its in-memory USearch index (not Chroma).

Pathway has no "sync now". sync() waits until the engine has seen the folder's current state and
has then answered a query, so its times include its polling delay. Its Chroma sink needs a licence key.
"""

from benchmarks.peers import harness  # isort: skip

import os
import queue
import threading
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import Any

import pathway as pw
from pathway.stdlib.indexing import UsearchKnnFactory
from pathway.xpacks.llm.document_store import DocumentStore
from pathway.xpacks.llm.embedders import BaseEmbedder, SentenceTransformerEmbedder
from pathway.xpacks.llm.splitters import RecursiveSplitter

TIMEOUT = 1800
PING = "."
questions: queue.Queue[tuple[str, int]] = queue.Queue()
answers: queue.Queue[list[dict[str, Any]]] = queue.Queue()


class NullEmbedder(SentenceTransformerEmbedder):
    def __init__(self) -> None:
        BaseEmbedder.__init__(self, max_batch_size=1024)
        self.model, self.kwargs = harness.NullModel(), {}


class Queries(pw.io.python.ConnectorSubject):
    def run(self) -> None:
        while True:
            text, k = questions.get()
            self.next(query=text, k=k, metadata_filter=None, filepath_globpattern=None)
            self.commit()


def ask(k: int) -> list[dict[str, Any]]:
    questions.put((PING, k))
    answer = answers.get(timeout=TIMEOUT)
    harness.METER["chunks_embedded"] -= 1  # the query is not a chunk
    harness.METER["characters_embedded"] -= len(PING)
    return answer


def run_engine(**options: Any) -> None:
    try:
        pw.run(**options)
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # or the driver would wait for answers that cannot come


def build(work: Path, real: bool) -> harness.Peer:
    if real:  # the default forward pass of 1024 texts is meant for GPUs
        embedder = SentenceTransformerEmbedder(harness.MODEL, call_kwargs={"batch_size": 32})
        harness.meter(embedder.model)
    else:
        embedder = NullEmbedder()
    files = pw.io.fs.read(
        work / "docs", format="binary", with_metadata=True,
        autocommit_duration_ms=50, name="docs",
    )  # fmt: skip
    splitter = RecursiveSplitter(harness.CHUNK_CHARACTERS, 0, separators=["\n\n", "\n", " ", ""])
    store = DocumentStore(files, UsearchKnnFactory(embedder=embedder), splitter=splitter)
    queries = pw.io.python.read(
        Queries(), schema=DocumentStore.RetrieveQuerySchema, autocommit_duration_ms=50
    )
    seen: Counter[tuple[str, int, int]] = Counter()
    chunks: Counter[str] = Counter()

    def on_file(key: Any, row: dict[str, Any], time: int, is_addition: bool) -> None:
        meta = row["_metadata"].as_dict()
        seen[meta["path"], meta["modified_at"], meta["size"]] += 1 if is_addition else -1

    def on_chunk(key: Any, row: dict[str, Any], time: int, is_addition: bool) -> None:
        chunks["n"] += 1 if is_addition else -1

    def on_answer(key: Any, row: dict[str, Any], time: int, is_addition: bool) -> None:
        if is_addition:
            answers.put(row["result"].value)

    pw.io.subscribe(files, on_file)
    pw.io.subscribe(store.chunked_docs, on_chunk)
    pw.io.subscribe(store.retrieve_query(queries), on_answer)
    options = {"monitoring_level": pw.MonitoringLevel.NONE, "default_logging": False}
    threading.Thread(target=run_engine, kwargs=options, daemon=True).start()
    ask(1)  # engine start-up belongs to "start"

    def sync() -> None:
        stats = {str(p): p.stat() for p in (work / "docs").rglob("*") if p.is_file()}
        wanted = {(path, int(s.st_mtime), s.st_size) for path, s in stats.items()}
        deadline = time.monotonic() + TIMEOUT
        while {key for key, n in list(seen.items()) if n > 0} != wanted:
            if time.monotonic() > deadline:
                raise RuntimeError("Pathway did not catch up with the folder")
            time.sleep(0.01)
        ask(1)

    return harness.Peer(sync, lambda: chunks["n"])


if __name__ == "__main__":
    harness.main(build)
    os._exit(0)  # a streaming pw.run() has no stop call
