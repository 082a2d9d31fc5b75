"""LangChain: index(cleanup="full") + SQLRecordManager + CacheBackedEmbeddings + Chroma."""

from benchmarks.peers import harness  # isort: skip

from pathlib import Path

from langchain_chroma import Chroma
from langchain_classic.embeddings import CacheBackedEmbeddings
from langchain_classic.indexes import SQLRecordManager
from langchain_classic.storage import LocalFileStore
from langchain_community.document_loaders import DirectoryLoader, TextLoader
from langchain_core.embeddings import Embeddings
from langchain_core.indexing import index
from langchain_text_splitters import RecursiveCharacterTextSplitter


class NullEmbeddings(Embeddings):
    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return harness.NullModel().encode(texts).tolist()

    def embed_query(self, text: str) -> list[float]:
        return harness.null_vector(text).tolist()


def build(work: Path, real: bool) -> harness.Peer:
    model: Embeddings = NullEmbeddings()
    if real:
        from langchain_huggingface import HuggingFaceEmbeddings

        model = HuggingFaceEmbeddings(model_name=harness.MODEL)
        harness.meter(model._client)
    cached = CacheBackedEmbeddings.from_bytes_store(
        model, LocalFileStore(work / "cache"), namespace="minilm", key_encoder="sha256"
    )
    store = Chroma("docs", cached, client=harness.chroma_client(work))
    records = SQLRecordManager("chroma/docs", db_url=f"sqlite:///{work}/records.sqlite")
    records.create_schema()
    splitter = RecursiveCharacterTextSplitter(chunk_size=harness.CHUNK_CHARACTERS, chunk_overlap=0)
    loader = DirectoryLoader(
        str(work / "docs"), "**/*", loader_cls=TextLoader, loader_kwargs={"encoding": "utf-8"}
    )

    def sync() -> object:
        # "full" is the only cleanup mode that notices deleted files; its docs advise big batches.
        return index(
            splitter.split_documents(loader.load()), records, store,
            cleanup="full", source_id_key="source", key_encoder="sha256", batch_size=1000,
        )  # fmt: skip

    return harness.Peer(sync, store._collection.count)


if __name__ == "__main__":
    harness.main(build)
