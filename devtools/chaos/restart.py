"""How soon a large embedded index answers a search again after kill -9 in the middle of writes."""

import argparse
import random
import statistics
import sys
import time
from contextlib import closing, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from devtools.chaos.node import Node

GOAL_SECONDS = 5
KILLS = 5
_BATCH = 1000


def _write(node: Node, numbers: range) -> None:
    texts = (" ".join(f"w{word}" for word in random.sample(range(20_000), 40)) for _ in numbers)
    changes = [{"source": "app", "entity_id": str(n), "text": t} for n, t in zip(numbers, texts, strict=True)]
    node.http.post("/v1/changes", json=changes, timeout=None).raise_for_status()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m devtools.chaos.restart", description=__doc__)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--folder", help="keeps the index, which saves making it again next time")
    options, seconds = parser.parse_args(), []
    documents = options.documents
    with (
        nullcontext(options.folder)
        if options.folder
        else TemporaryDirectory(prefix="kappadex-restart-") as folder,
        closing(Node(Path(folder), {"embedder": {"type": "hash"}})) as node,
    ):
        node.start()
        node.await_serving()
        logged = sum(node.ask("GET", "status")["log_position"].values())
        for start in range(logged, documents, _BATCH):
            _write(node, range(start, min(start + _BATCH, documents)))
        while node.http.get("/v1/status").raise_for_status().json()["documents"] < documents:
            time.sleep(1)
        for _ in range(KILLS):
            _write(node, range(min(_BATCH, documents)))
            time.sleep(random.uniform(0, 0.5))
            node.kill()
            node.start()
            node.await_serving()
            seconds.append(time.monotonic() - node.started_at)
        refills = node.log.read_text().count("collection again")
    print("Seconds:", *(f"{each:.1f}" for each in seconds))
    print(
        f"At {documents:,} documents, served again after {statistics.median(seconds):.1f} s, at worst"
        f" {max(seconds):.1f} s ({KILLS} kills; Chroma's files had to be filled again {refills} times)."
    )
    return int(max(seconds) > GOAL_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
