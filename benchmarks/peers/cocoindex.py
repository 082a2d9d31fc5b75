"""CocoIndex 1.x: memoized files and embeddings, with a custom Chroma target (none is built in)."""

from benchmarks.peers import harness  # isort: skip

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cocoindex as coco
from cocoindex.connectorkits.fingerprint import fingerprint_object
from cocoindex.connectors import localfs
from cocoindex.ops.sentence_transformers import SentenceTransformerEmbedder
from cocoindex.ops.text import RecursiveSplitter
from cocoindex.resources.chunk import Chunk
from cocoindex.resources.file import FileLike
from cocoindex.resources.id import IdGenerator

CHROMA = coco.ContextKey[Any]("chroma")
EMBEDDER = coco.ContextKey[SentenceTransformerEmbedder]("embedder", detect_change=True)
SPLITTER = RecursiveSplitter()


class Row(NamedTuple):
    text: str
    metadata: dict[str, str]
    vector: Any


Action = tuple[str, Row | None]  # None = delete


def write(context: coco.ContextProvider, actions: Sequence[Action]) -> None:
    collection = context.get(CHROMA)
    for start in range(0, len(actions), 5000):  # Chroma's batch limit is 5461
        batch = actions[start : start + 5000]
        if rows := {key: row for key, row in batch if row is not None}:
            texts, metadatas, vectors = map(list, zip(*rows.values(), strict=True))
            collection.upsert(list(rows), vectors, metadatas, texts)
        if gone := [key for key, row in batch if row is None]:
            collection.delete(gone)


SINK = coco.TargetActionSink.from_fn(write)


class ChromaHandler(coco.TargetHandler[Row, bytes]):
    def reconcile(
        self, key: coco.StableKey, row: Row | coco.NonExistenceType,
        previous: Collection[bytes], may_be_missing: bool, /,
    ) -> coco.TargetReconcileOutput[Action, bytes] | None:  # fmt: skip
        if coco.is_non_existence(row):
            return coco.TargetReconcileOutput((str(key), None), SINK, coco.NON_EXISTENCE)
        fingerprint = fingerprint_object((row.text, row.metadata, row.vector.tobytes()))
        if not may_be_missing and all(p == fingerprint for p in previous):
            return None
        return coco.TargetReconcileOutput((str(key), row), SINK, fingerprint)


ROWS = coco.register_root_target_states_provider("peers/chroma/row", ChromaHandler())


@coco.fn
async def process_chunk(chunk: Chunk, metadata: dict[str, str], ids: IdGenerator) -> None:
    vector = await coco.use_context(EMBEDDER).embed(chunk.text)  # memoized and auto-batched
    key = await ids.next_id(chunk.text)
    coco.declare_target_state(ROWS.target_state(key, Row(chunk.text, metadata, vector)))


@coco.fn(memo=True)
async def process_file(file: FileLike, size: int) -> None:
    chunks = SPLITTER.split(await file.read_text(), size, chunk_overlap=0, language="markdown")
    metadata = {"source": str(file.file_path.path)}
    await coco.map(process_chunk, chunks, metadata, IdGenerator())


@coco.fn
async def app_main(docs: Path, size: int) -> None:
    files = localfs.walk_dir(docs, recursive=True)
    await coco.mount_each(process_file, files.items(), size)


def build(work: Path, real: bool) -> harness.Peer:
    embedder = SentenceTransformerEmbedder(harness.MODEL)
    if real:
        harness.meter(embedder._get_model())
    else:
        embedder._model = harness.NullModel()  # keeps CocoIndex's memoizing and batching
    collection = harness.chroma_client(work).get_or_create_collection("docs", embedding_function=None)

    @coco.lifespan
    def lifespan(builder: coco.EnvironmentBuilder) -> Iterator[None]:
        builder.settings.db_path = work / "cocoindex.db"
        builder.provide(CHROMA, collection)
        builder.provide(EMBEDDER, embedder)
        yield

    app = coco.App(coco.AppConfig(name="docs"), app_main, work / "docs", harness.CHUNK_CHARACTERS)
    coco.start_blocking()
    return harness.Peer(app.update_blocking, collection.count)


if __name__ == "__main__":
    harness.main(build)
