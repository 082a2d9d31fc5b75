"""A LlamaIndex retriever."""

import asyncio
from typing import Unpack

from kappadex.client import Client
from kappadex.client.calls import SearchOptions
from kappadex.integrations.extras import needs_extra
from kappadex.integrations.passages import Passage, passages

with needs_extra("llamaindex"):
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode

_FOR_THE_MODEL = {"entity_id", "title", "headings", "page"}


class KappadexRetriever(BaseRetriever):
    """Takes the options of `Client.search`."""

    def __init__(self, client: Client | None = None, **options: Unpack[SearchOptions]) -> None:
        super().__init__()
        self._client = client or Client()
        self._options = options

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(map(_node, passages(self._client.search(query_bundle.query_str, **self._options))))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


def _node(passage: Passage) -> NodeWithScore:
    hidden = [name for name, value in passage.metadata.items() if name not in _FOR_THE_MODEL or not value]
    node = TextNode(
        id_=passage.id,
        text=passage.text,
        metadata=passage.metadata,
        excluded_llm_metadata_keys=hidden,
        excluded_embed_metadata_keys=hidden,
    )
    return NodeWithScore(node=node, score=passage.score)
