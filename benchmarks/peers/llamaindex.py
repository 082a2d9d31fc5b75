"""LlamaIndex: IngestionPipeline (UPSERTS_AND_DELETE) + pipeline cache + embeddings cache + Chroma."""

from benchmarks.peers import harness  # isort: skip

from pathlib import Path

from llama_index.core import SimpleDirectoryReader
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.ingestion import DocstoreStrategy, IngestionPipeline
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.storage.docstore import SimpleDocumentStore
from llama_index.core.storage.kvstore import SimpleKVStore
from llama_index.vector_stores.chroma import ChromaVectorStore
from llama_index.vector_stores.chroma import base as chroma_base

chroma_base.MAX_CHUNK_SIZE = 5000  # ships as 41665, but Chroma rejects batches over 5461


class NullEmbedding(BaseEmbedding):
    def _get_text_embeddings(self, texts: list[str]) -> list[list[float]]:
        return harness.NullModel().encode(texts).tolist()

    def _get_text_embedding(self, text: str) -> list[float]:
        return self._get_text_embeddings([text])[0]

    def _get_query_embedding(self, query: str) -> list[float]:
        return harness.null_vector(query).tolist()

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return self._get_query_embedding(query)


def build(work: Path, real: bool) -> harness.Peer:
    model: BaseEmbedding = NullEmbedding(embed_batch_size=32)
    if real:
        from llama_index.embeddings.huggingface import HuggingFaceEmbedding

        model = HuggingFaceEmbedding(harness.MODEL, embed_batch_size=32)
        harness.meter(model._model)
    state, vectors = work / "state", str(work / "state" / "vectors.json")
    cache = SimpleKVStore()
    model.embeddings_cache = cache  # per chunk; the pipeline's own cache is per whole run
    collection = harness.chroma_client(work).get_or_create_collection("docs", embedding_function=None)
    splitter = SentenceSplitter(  # tokenizer=list makes chunk_size count characters
        chunk_size=harness.CHUNK_CHARACTERS, chunk_overlap=0, tokenizer=list, paragraph_separator="\n\n"
    )
    splitter.split_text("Warm up. " * 200)  # loads NLTK during "start"
    pipeline = IngestionPipeline(
        transformations=[splitter, model],
        vector_store=ChromaVectorStore(chroma_collection=collection),
        docstore=SimpleDocumentStore(),
        docstore_strategy=DocstoreStrategy.UPSERTS_AND_DELETE,
    )
    dirty = False

    def sync() -> None:
        nonlocal dirty
        docs = SimpleDirectoryReader(
            work / "docs", recursive=True, exclude_hidden=False, filename_as_id=True,
            file_metadata=lambda path: {"source": path},  # no dates in the hash
        ).load_data()  # fmt: skip
        for doc in docs:  # embed the text only, as the other peers do
            doc.excluded_embed_metadata_keys = doc.excluded_llm_metadata_keys = ["source"]
        dirty |= bool(pipeline.run(documents=docs))
        pipeline.docstore.persist(str(state / "docstore.json"))  # needed for correctness

    def flush() -> None:  # the caches are whole-file JSON dumps: save once per phase
        nonlocal dirty
        if dirty:
            pipeline.persist(str(state))
            cache.persist(vectors)
        dirty = False

    return harness.Peer(sync, collection.count, flush)


if __name__ == "__main__":
    harness.main(build)
