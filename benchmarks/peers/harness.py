"""Plays a history through one indexer and prints a JSON line for each phase. A driver imports this first.

python -m benchmarks.peers.DRIVER HISTORY EMPTY_FOLDER [--embedder null]
"""

import argparse
import hashlib
import json
import os
import resource
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.workload import Change, apply_step, stream_history

os.environ.update(
    ANONYMIZED_TELEMETRY="False",  # Chroma
    COCOINDEX_DISABLE_USAGE_TRACKING="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING="false",
    LANGSMITH_TRACING_V2="false",
    LANGCHAIN_TRACING_V2="false",
    HF_HUB_DISABLE_PROGRESS_BARS="1",
    CUDA_VISIBLE_DEVICES="",  # all run on the same processors
)
for _name in ("PATHWAY_LICENSE_KEY", "PATHWAY_MONITORING_SERVER"):  # no key, no telemetry
    os.environ.pop(_name, None)

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CHUNK_CHARACTERS = 1000
METER = {"chunks_embedded": 0, "characters_embedded": 0}
FACTS = {"model": "none"}


@dataclass
class Peer:
    sync: Callable[[], object]
    """Returns once the folder's present state is searchable."""
    count: Callable[[], int]
    flush: Callable[[], object] = lambda: None
    """Called once a phase, and timed."""
    close: Callable[[], object] = lambda: None


def count_embedded(texts: Sequence[str]) -> None:
    METER["chunks_embedded"] += len(texts)
    METER["characters_embedded"] += sum(map(len, texts))


def null_vector(text: str) -> Any:
    seed = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big")
    vector = np.random.default_rng(seed).standard_normal(384, dtype=np.float32)
    return vector / np.linalg.norm(vector)


class NullModel:
    """Stands in for a SentenceTransformer."""

    def encode(self, texts: Sequence[str], **_: Any) -> Any:
        count_embedded(texts)
        return np.stack([null_vector(text) for text in texts])


def meter(model: Any) -> None:
    """Warm a SentenceTransformer up, then count what reaches it, below every cache."""
    encode = model.encode
    encode(["warm up"], show_progress_bar=False)

    def counted(texts: Sequence[str], *args: Any, **kwargs: Any) -> Any:
        count_embedded(texts)
        return encode(texts, *args, **kwargs)

    model.encode = counted
    FACTS["model"] = f"{MODEL} on torch {version('torch')}"


def chroma_client(work: Path) -> Any:
    import chromadb

    settings = chromadb.Settings(anonymized_telemetry=False)
    return chromadb.PersistentClient(str(work / "chroma"), settings=settings)


def peak_bytes() -> int:
    """The sum of the peaks of this process and its living children, which is at least their joint peak."""
    me = psutil.Process()
    if sys.platform != "linux":  # macOS counts in bytes, and tells only a child's present size
        children = sum(child.memory_info().rss for child in me.children(recursive=True))
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + children
    statuses = (Path(f"/proc/{process.pid}/status") for process in (me, *me.children(recursive=True)))
    lines = (line for status in statuses for line in status.read_text().splitlines())
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))


def main(build: Callable[..., Peer], *options: str) -> None:
    """`build` takes the work folder, whether to use the real model, and the named `options`."""
    parser = argparse.ArgumentParser()
    parser.add_argument("history", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--embedder", choices=["real", "null"], default="real")
    parser.add_argument("--launched", type=float, default=time.time(), help="when this process was started")
    parser.add_argument("--config", type=Path, help="kappadex's settings")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    if work.exists() and any(work.iterdir()):
        parser.error(f"{work} is not empty, so the first index would not be the first")
    (work / "docs").mkdir(parents=True)
    long_ago = int(time.time()) - 10**6

    def report(phase: str, seconds: float, chunks: int) -> None:
        row = {"phase": phase, "seconds": seconds, **METER, "chunks": chunks, "peak_bytes": peak_bytes()}
        print(json.dumps(row | FACTS), flush=True)
        METER.update(dict.fromkeys(METER, 0))

    def timed(action: Callable[[], object]) -> float:
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    def play(phase: str, steps: Iterable[tuple[int, list[Change]]]) -> None:
        seconds = 0.0
        for step, changes in steps:
            # Writing is timed too, since an indexer that watches the folder is already at work.
            seconds += timed(partial(apply_step, work / "docs", changes, long_ago + 2 * step))
            seconds += timed(peer.sync)
        report(phase, seconds + timed(peer.flush), peer.count())

    peer = build(work, arguments.embedder == "real", *(getattr(arguments, name) for name in options))
    try:
        report("start", time.time() - arguments.launched, 0)
        steps = stream_history(arguments.history)
        play("first", islice(steps, 1))
        play("edits", steps)
    finally:
        peer.close()
