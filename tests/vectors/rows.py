"""Rows to write, and short ways to open and fill a collection."""

import numpy as np

from kappadex.projections.vectors.collection import Row
from kappadex.projections.vectors.factory import open_vectors
from kappadex.schema.settings import Settings


def make_rows(count, prefix="r", dimension=16):
    vectors = np.random.default_rng(list(prefix.encode())).standard_normal((count, dimension), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return [Row(f"{prefix}{n}", f"第 {n} 段", {"entity_id": f"doc-{n}"}, v) for n, v in enumerate(vectors)]


def ids_of(rows):
    return [row.id for row in rows]


def nearest(collection, row):
    return collection.query(row.vector, 1)[0][0]


def open_embedded(folder):
    return open_vectors(Settings(data_dir=folder), "index")


def open_served(url, index_id):
    return open_vectors(Settings.model_validate({"vectors": {"url": url}}), index_id)


def filled(vectors, rows, name="g1-0"):
    vectors.create(name, {})
    collection = vectors.collection(name)
    collection.write(rows)
    return collection
