"""kappadex, in this process, with its log, payload store, mirror and embedding cache all empty at first."""

from benchmarks.peers import harness  # isort: skip

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.workload import stream_history
from kappadex.projections.embed import factory
from kappadex.schema.settings import Settings, load_settings
from kappadex.service.indexer import Indexer


def warm_imports(folder: Path) -> None:
    (folder / "docs").mkdir(parents=True)
    (folder / "docs" / "warm.md").write_text("Warm up.")
    fields = {"sources": {"docs": {"type": "folder", "path": "docs"}}, "embedder": {"type": "hash"}}
    with Indexer.open(Settings.model_validate(fields, context={"folder": folder})) as indexer:
        indexer.sync()


def meter(settings: Settings, history: Path) -> None:
    """Load the model and warm it up, as the peers do, then count what reaches it, below the cache."""
    _, first = next(stream_history(history))
    spec = factory.resolve_embedder(settings.embedder, (change["text"] or "" for change in first))
    embedder = factory.open_embedder(spec, settings.embedder)
    embed = embedder.embed_passages
    embed(["warm up"])

    def counted(texts: Sequence[str]) -> Any:
        harness.count_embedded(texts)
        return embed(texts)

    def loaded(wanted: Any, _: Any) -> Any:
        if wanted != spec:
            raise SystemExit(f"kappadex chose {wanted.model}, but {spec.model} was loaded. Pass --model.")
        return embedder

    embedder.embed_passages, factory.open_embedder = counted, loaded
    harness.FACTS["model"] = spec.model


def build(work: Path, real: bool, config: Path, history: Path) -> harness.Peer:
    warm_imports(work / "warm")
    settings = load_settings(Path(shutil.copy(config, work)))
    meter(settings, history)
    stack = ExitStack()
    indexer = stack.enter_context(Indexer.open(settings))
    return harness.Peer(indexer.sync, lambda: indexer.status().chunks, close=stack.close)


if __name__ == "__main__":
    harness.main(build, "config", "history")
