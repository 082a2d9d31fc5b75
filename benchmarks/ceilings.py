"""How close a first index comes to what the model alone, and Chroma alone, can do with the same chunks."""

import statistics
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from benchmarks.measuring import MODEL, apart, arguments, chroma_alone, scratch, show
from benchmarks.workload import apply_step, read_history
from kappadex.projections.embed.factory import open_embedder
from kappadex.projections.index import Index
from kappadex.replay.collections import rows_query
from kappadex.schema.settings import Settings
from kappadex.service.indexer import Indexer
from tests.support.driver import eventually


def first_index(settings: Settings) -> float:
    """Seconds, once the model is loaded and Chroma has started, as they are for the two alone."""
    with Indexer.open(settings) as indexer:
        eventually(lambda: (record := indexer.index.generation().record).spec and record.collection)
        spec = indexer.index.generation().record.spec
        indexer.index.chunker(spec)(indexer.index.extractor(spec).extract(b"Warm up.", "text/markdown"))
        started = time.perf_counter()
        indexer.sync()
        return time.perf_counter() - started


def model_alone(settings: Settings) -> float:
    with Index(settings) as index, index.catalog.read() as connection:
        generation = index.generation()
        texts = list({row.text.decode() for row in connection.execute(rows_query(generation.tables))})
    with closing(open_embedder(generation.record.spec.embedder, settings.embedder)) as embedder:
        started = time.perf_counter()
        embedder.embed_passages(texts)
        return time.perf_counter() - started


def measure(
    name: str, history: Path, embedder: dict, alone: Callable[[Settings], float], rounds: int
) -> None:
    pairs = []
    for _ in range(rounds):
        with scratch(embedder=embedder, sources={"docs": {"type": "folder", "path": "docs"}}) as driver:
            apply_step(driver.folder / "docs", read_history(history, 0)[0])
            pairs.append((apart(first_index, driver.settings), apart(alone, driver.settings)))
    each = ", ".join(f"{ours:.1f} s against {theirs:.1f} s" for ours, theirs in pairs)
    show(name, f"{statistics.median(theirs / ours for ours, theirs in pairs):.0%} ({each})")


def main() -> None:
    parser = arguments(__doc__, ("model", "chroma"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if "model" in options.only:
        measure("share of the model's rate", options.history, MODEL, model_alone, options.rounds)
    if "chroma" in options.only:
        measure("with no model, share of Chroma's rate", options.history, {}, chroma_alone, options.rounds)


if __name__ == "__main__":
    main()
