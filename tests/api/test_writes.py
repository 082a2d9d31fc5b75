import asyncio
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import httpx
import pytest

from kappadex.client import AsyncClient, BadInput, Client, Forbidden, NotFound, Outage, Refused, Unauthorized
from tests.api.service import ids

ODD_IDS = [
    "a/b",
    "..",
    "../a",
    "/a//b/",
    "100%",
    "%2F",
    "a?b=c#d",
    "合同/第一章.md",
    " a+b ",
    "a",
    "a\n",
    "a\nb",
]


def texts(document):
    return [chunk.text for chunk in document.chunks]


def logged(service):
    return service.admin.status().log_position


def test_any_entity_id_works_through_the_client_and_in_a_path(service):
    tenant, client = service.tenant()
    for number, entity_id in enumerate(ODD_IDS):
        client.put("app", entity_id, f"text {number}")
    service.settle()
    for number, entity_id in enumerate(ODD_IDS):
        assert texts(client.get("app", entity_id)) == [f"text {number}"]
        assert client.history("app", entity_id).entity_id == entity_id
        path = "/v1/documents/app/" + quote(entity_id, safe="").replace(".", "%2E")
        assert service.http.get(path, params={"tenant": tenant}).json()["entity_id"] == entity_id
    for entity_id in ODD_IDS:
        client.wait(client.delete("app", entity_id).token)
        with pytest.raises(NotFound):
            client.get("app", entity_id)


def test_the_async_client_makes_the_same_calls(service):
    key = service.key("read", "write", tenant=service.tenant()[0], principals=["bob"])

    async def use():
        async with AsyncClient(service.url, key) as client:
            pages = client.follow()
            assert [notice.kind for notice in (await anext(pages)).notices] == ["reset"]
            written = await client.put(
                "app", "a", "退款政策".encode(), media_type="text/plain", metadata={"n": 1}
            )
            assert not (await client.wait(written.token)).pending
            assert [notice.kind for notice in (await anext(pages)).notices] == ["publish"]
            hits = (await client.search("退款", where={"n": {"$gte": 1}})).hits
            assert [hit.text for hit in hits] == ["退款政策"]
            await client.wait((await client.set_readers("app", "a", ["carol"])).token)
            assert (await client.check_citations(hits)).states == ["gone"]
            with pytest.raises(Forbidden):
                await client.status()

    asyncio.run(use())


def test_importing_the_client_loads_nothing_of_the_indexer():
    code = "import sys, kappadex.client; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "httpx" in loaded
    assert not {"chromadb", "bytewax", "sqlalchemy", "numpy", "fastapi"} & set(loaded)


def test_the_client_explains_a_missing_key_and_wrong_input(service, monkeypatch):
    monkeypatch.delenv("KAPPADEX_API_KEY", raising=False)
    with pytest.raises(Unauthorized, match="KAPPADEX_API_KEY"):
        Client(service.url)
    with pytest.raises(BadInput, match="acl"):
        service.admin.set_readers("app", "a", "bob")
    with pytest.raises(BadInput, match="principal: unknown key"):
        service.admin.search("a", principal=["bob"])
    with pytest.raises(BadInput, match="not a token"):
        service.admin.wait("nonsense")


def test_a_write_whose_answer_is_lost_is_sent_again_and_undoes_no_later_write(service, monkeypatch):
    tenant, other = service.tenant()
    deliver, lost = httpx.HTTPTransport.handle_request, []

    def lose_the_first_answer(transport, request):
        response = deliver(transport, request)
        if not lost:
            lost.append(response.read())
            other.put("app", "a", "later")
            raise httpx.ReadError("lost", request=request)
        return response

    key = service.key("write", tenant=tenant)
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lose_the_first_answer)
    with Client(service.url, key) as client:
        client.put("app", "a", "earlier")
    service.settle()
    assert texts(other.get("app", "a")) == ["later"]
    assert sorted(e.outcome for e in other.history("app", "a").events) == [
        "dropped",
        "published",
        "superseded",
    ]
    lost.clear()
    with pytest.raises(Outage, match="No answer"):
        service.client(key).put("app", "b", "with no retries")


def test_a_repeated_event_id_has_no_second_effect_on_any_route(service):
    tenant, client = service.tenant()
    http, entity = service.raw(service.key("write", tenant=tenant)), {"source": "app", "entity_id": "a"}
    requests = [
        lambda: http.put("/v1/documents/app/a", json={"text": "put", "event_id": "1"}),
        lambda: http.delete("/v1/documents/app/a", params={"event_id": "2"}),
        lambda: http.post("/v1/changes", json=[entity | {"op": "delete", "event_id": "3"}]),
        lambda: http.post("/v1/delete", json={"source": "app", "entity_ids": ["a"], "event_id": "4"}),
        lambda: http.post("/v1/revert", json=entity | {"event_id": "5"}),
    ]
    for number, request in enumerate(requests):
        request().raise_for_status()
        client.put("app", "a", f"later {number}")
        request().raise_for_status()
        service.settle()
        assert texts(client.get("app", "a")) == [f"later {number}"]


def test_a_batch_is_checked_whole(service):
    http = service.raw(service.key("write", tenant=service.tenant()[0]))
    good, before = [{"source": "app", "entity_id": str(n), "text": "a"} for n in range(300)], logged(service)
    for bad, status in (
        ({"text": None}, 422),
        ({"tenant": "other"}, 403),
        ({"op": "erase", "text": None}, 403),
    ):
        assert http.post("/v1/changes", json=[*good, good[0] | bad]).status_code == status
    assert logged(service) == before
    assert "300.source" in http.post("/v1/changes", json=[*good, {}]).json()["message"]


def test_reconcile_finds_what_lost_webhooks_left_behind(service):
    tenant, client = service.tenant()
    client.write(
        {"source": "crm", "entity_id": e, "text": e, "version": 2} for e in ("same", "old", "extra", "gone")
    )
    client.delete("crm", "gone", version=3)
    listed_at = datetime.now(UTC)
    client.put("crm", "written-meanwhile", "a")
    listing = {"same": 2, "old": 3, "new": 1, "gone": 2}
    found = client.reconcile("crm", listing, listed_at=listed_at)
    assert (found.missing, found.behind, found.deleted, found.extra) == (
        ["new"],
        ["old"],
        ["gone"],
        ["extra"],
    )
    service.settle()
    assert "extra" in ids(client.search("a"))
    token = client.reconcile("crm", listing, listed_at=listed_at, delete_extras=True).token
    assert ids(client.search("a", after=token)) == {"same", "old", "written-meanwhile"}
    with pytest.raises(BadInput, match="future"):
        client.reconcile("crm", listing, listed_at=listed_at + timedelta(hours=8))
    with pytest.raises(Forbidden, match="impersonate"):
        service.client(service.key("write", tenant=tenant)).reconcile("crm", {}, listed_at=listed_at)


def test_a_mass_delete_by_reconcile_waits_for_a_confirmation_for_that_tenant(service):
    (tenant, client), (_, neighbour) = service.tenant(), service.tenant()

    def empty_list(producer):
        return producer.reconcile("shop", {}, listed_at=datetime.now(UTC), delete_extras=True)

    for producer in client, neighbour:
        producer.write({"source": "shop", "entity_id": str(n), "text": "a"} for n in range(5))
    before = logged(service)
    with pytest.raises(Refused, match=f"confirm-deletes shop/{tenant}"):
        empty_list(client)
    service.http.post("/v1/confirm-deletes", json={"source": f"shop/{tenant}"}).raise_for_status()
    with pytest.raises(Refused, match="5 of its 5"):
        empty_list(neighbour)
    assert logged(service) == before
    assert not client.search("a", after=empty_list(client).token).hits
    client.put("shop", "again", "a")
    with pytest.raises(Refused):
        empty_list(client)
