"""A payload to its pieces, by one spec."""

import hashlib
from collections import Counter
from typing import NamedTuple

import orjson

from kappadex.log.payloads import Payload
from kappadex.projections.build.work import Piece
from kappadex.projections.catalog.cache import digest_of
from kappadex.projections.catalog.documents import dump_place
from kappadex.projections.chunking.factory import Chunker
from kappadex.projections.embed.language import check_readable
from kappadex.projections.extract.factory import Extractor
from kappadex.projections.index import Index
from kappadex.schema.errors import BadDocument, KappadexError
from kappadex.schema.specs import Spec

_QUICK_BYTES = 256 * 1024


class Cut(NamedTuple):
    title: bytes
    metadata: bytes
    pieces: list[Piece]


class Cutter:
    """Loads its tools with the first document, since settling a delete must need none."""

    def __init__(self, index: Index, spec: Spec) -> None:
        self._index = index
        self._spec = spec
        self._fingerprint = spec.embedder.fingerprint
        self._loaded: tuple[Extractor, Chunker] | None = None

    @property
    def _tools(self) -> tuple[Extractor, Chunker]:
        self._loaded = self._loaded or (self._index.extractor(self._spec), self._index.chunker(self._spec))
        return self._loaded

    def is_quick(self, payload: Payload) -> bool:
        return len(payload.content) <= _QUICK_BYTES and self._tools[0].is_quick(payload.media_type)

    def cut(self, key: str, payload: Payload) -> Cut:
        """Raises BadDocument with the reason."""
        extractor, chunker = self._tools
        try:
            extracted = extractor.extract(payload.content, payload.media_type)
            check_readable(self._spec.embedder, extracted.text)
            chunks = chunker(extracted)
            title, metadata = (
                orjson.dumps(extracted.title),
                orjson.dumps(extracted.metadata | payload.metadata),
            )
        except KappadexError:
            raise
        except Exception as error:  # a fault that one document sets off must not stop the others
            raise BadDocument(f"Extraction or chunking raised {type(error).__name__}.") from error
        seen, pieces = Counter[bytes](), []
        for chunk in chunks:
            text = chunk.text.encode()
            digest = digest_of(self._fingerprint, text)
            seen[digest] += 1
            chunk_id = hashlib.sha256(f"{key}{seen[digest]}:".encode() + text).hexdigest()[:24]
            place = dump_place(chunk.headings, chunk.page)
            pieces.append(Piece(chunk_id, digest, chunk.start, chunk.end, place, text, chunk.tokens))
        return Cut(title, metadata, pieces)
