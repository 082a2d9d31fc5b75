"""A LangChain retriever."""

from typing import Any

from pydantic import ConfigDict, Field

from kappadex.client import Client
from kappadex.integrations.extras import needs_extra
from kappadex.integrations.passages import passages

with needs_extra("langchain"):
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import run_in_executor


class KappadexRetriever(BaseRetriever):
    """`search_kwargs` are the options of `Client.search`. Those given to `invoke` override them."""

    model_config = ConfigDict(extra="forbid")  # a misplaced `principals` must not be ignored

    client: Client = Field(default_factory=Client)
    search_kwargs: dict[str, Any] = Field(default_factory=dict)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        found = passages(self.client.search(query, **self.search_kwargs | options))
        return [Document(each.text, id=each.id, metadata=each.metadata) for each in found]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return await run_in_executor(
            None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )
