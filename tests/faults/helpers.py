"""Small indexes, and what a plain Chroma client finds in them."""

import shutil
import tempfile

import chromadb

SMALL_CHUNKS = {"max_tokens": 32}


def prose(*names):
    """A chunk for each name."""
    return "\n\n".join(f"{name} " + "is one of the few in it " * 3 + "so far." for name in names)


def chroma_rows(driver, generation=1):
    """The identity, text and vector of each row of a stopped embedded index."""
    (folder,) = (driver.settings.data_dir / "chroma").glob(f"g{generation}-*")
    # Of a copy, since the client goes on using its files for a moment after it is closed.
    copy = shutil.copytree(folder, tempfile.mkdtemp(dir=driver.folder), dirs_exist_ok=True)
    with chromadb.PersistentClient(copy, chromadb.Settings(anonymized_telemetry=False)) as client:
        found = client.get_collection("kappadex").get(include=["metadatas", "documents", "embeddings"])
    parts = zip(found["metadatas"], found["documents"], found["embeddings"], strict=True)
    return sorted(
        (sorted(metadata.items()), text, vector.round(4).tolist()) for metadata, text, vector in parts
    )
