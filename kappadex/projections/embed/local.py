"""An embedder made from a function that runs in this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kappadex.projections.embed.calls import Encode, call, isolate
from kappadex.projections.embed.embedder import Tokenizer, Vector
from kappadex.projections.embed.tokens import cut_query
from kappadex.schema.errors import BadDocument, BadInput
from kappadex.schema.specs import EmbedderSpec


@dataclass
class LocalEmbedder:
    spec: EmbedderSpec
    tokenizer: Tokenizer
    encode_passages: Encode
    encode_queries: Encode
    release: Callable[[], None] | None = None

    def embed_passages(self, texts: Sequence[str]) -> list[Vector | BadDocument]:
        return isolate(
            lambda batch: call(self.encode_passages, batch, self.spec.dimension),
            [self.spec.passage_prefix + text for text in texts],
        )

    def embed_query(self, text: str) -> Vector:
        query = cut_query(self.spec, self.tokenizer, text)
        try:
            return call(self.encode_queries, [query], self.spec.dimension)[0]
        except BadDocument as error:
            raise BadInput(f"The query cannot be embedded. {error}") from error

    def close(self) -> None:
        if self.release:
            self.release()
