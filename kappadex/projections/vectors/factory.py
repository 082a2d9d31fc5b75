"""Chooses between embedded and served Chroma."""

from kappadex.projections.vectors.collection import Vectors
from kappadex.schema.settings import Settings


def open_vectors(settings: Settings, index_id: str) -> Vectors:
    """Starts nothing and connects to nothing. `index_id` keeps apart the indexes that share a server."""
    if settings.vectors.url:
        from kappadex.projections.vectors.served import ServedVectors

        return ServedVectors(settings.vectors.url, index_id)
    from kappadex.projections.vectors.embedded import EmbeddedVectors

    return EmbeddedVectors(settings.data_dir / "chroma")
