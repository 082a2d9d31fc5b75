import asyncio
import importlib
import sys

import pytest
from langchain_core.runnables import RunnableLambda
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from mcp import Client, StdioServerParameters
from pydantic import ValidationError

from kappadex.client import KappadexError
from kappadex.integrations import langchain, llamaindex
from tests.support.driver import Driver


@pytest.fixture(scope="module")
def bobs_key(service):
    service.admin.put("app", "手册/退款.md", "退款需要三天", metadata={"lang": "zh", "entity_id": "posing"})
    service.admin.put("app", "bob", "bob's refund", acl=["bob"], metadata={"lang": "en"})
    service.admin.put("app", "carol", "carol's refund", acl=["carol"], metadata={"lang": "en"})
    service.settle()
    return service.key("read", principals=["bob"])


def test_the_langchain_retriever_works_in_a_chain_under_its_key(service, bobs_key):
    client = service.client(bobs_key)
    retriever = langchain.KappadexRetriever(client=client, search_kwargs={"k": 1})
    [document] = retriever.invoke("退款")
    assert (document.page_content, document.metadata["entity_id"]) == ("退款需要三天", "手册/退款.md")
    assert client.check_citations([document.metadata]).current
    chain = retriever.bind(k=10) | RunnableLambda(
        lambda found: {each.metadata["entity_id"] for each in found}
    )
    assert chain.invoke("refund") == asyncio.run(chain.ainvoke("refund")) == {"手册/退款.md", "bob"}
    with pytest.raises(ValidationError, match="principals"):
        langchain.KappadexRetriever(client=client, principals=[])


def test_the_llamaindex_retriever_feeds_a_query_engine_under_its_key(service, bobs_key):
    client = service.client(bobs_key)
    retriever = llamaindex.KappadexRetriever(client, where={"lang": "en"})
    [found] = retriever.retrieve("refund")
    [hit] = client.search("refund", where={"lang": "en"}).hits
    assert (found.text, found.score) == ("bob's refund", hit.score)
    assert [each.node_id for each in asyncio.run(retriever.aretrieve("refund"))] == [found.node_id]
    prompt = str(RetrieverQueryEngine.from_args(retriever, llm=MockLLM()).query("refund"))
    assert "bob's refund" in prompt
    assert "carol" not in prompt
    assert "chunk_id" not in prompt


def test_the_mcp_server_searches_and_fetches_under_its_key(service, bobs_key):
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "kappadex", "mcp"],
        env={"KAPPADEX_API_KEY": bobs_key},
        cwd=service.driver.folder,
    )

    async def use():
        async with Client(server) as client:
            assert {tool.name for tool in (await client.list_tools()).tools} == {"search", "fetch"}
            found = await client.call_tool("search", {"query": "refund"})
            assert {hit["entity_id"] for hit in found.structured_content["hits"]} == {"手册/退款.md", "bob"}
            fetched = await client.call_tool("fetch", {"source": "app", "entity_id": "手册/退款.md"})
            assert fetched.structured_content["chunks"][0]["text"] == "退款需要三天"
            hidden = await client.call_tool("fetch", {"source": "app", "entity_id": "carol"})
            assert hidden.is_error
            assert "There is no document carol" in hidden.content[0].text

    asyncio.run(use())


def test_the_mcp_server_does_not_fall_back_on_the_admin_key(tmp_path):
    driver = Driver(tmp_path)
    driver.environment = {"KAPPADEX_API_KEY": ""}
    assert "Set KAPPADEX_API_KEY" in driver.cli("mcp", code=1).stderr


@pytest.mark.parametrize(
    ("extra", "library"),
    [
        ("langchain", "langchain_core.documents"),
        ("llamaindex", "llama_index.core.schema"),
        ("mcp", "mcp.server"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, extra, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"kappadex.integrations.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf"kappadex\[{extra}\]") as raised:
        importlib.import_module(f"kappadex.integrations.{extra}")
    assert isinstance(raised.value, KappadexError)
