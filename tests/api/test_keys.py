import pytest

from kappadex.client import Forbidden, Unauthorized
from kappadex.service.keys import KEY_VARIABLE, admin_secret
from kappadex.service.operations import OPERATIONS
from tests.api.service import fresh, ids
from tests.support.driver import eventually


def test_every_route_under_v1_needs_a_right_key(service):
    paths = service.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths if path.startswith("/v1") for method in paths[path]]
    assert len(routes) > len(OPERATIONS)
    for client in service.raw(None), service.raw("kdx_wrong"), service.raw(service.admin_key[:-1]):
        assert {client.request(method, path).status_code for method, path in routes} == {401}


def test_a_key_reaches_only_the_routes_of_its_scopes(service):
    entity = {"source": "app", "entity_id": "a"}
    bodies = {
        "search": {"query": "a"},
        "wait": {"after": "x"},
        "citations": {"citations": []},
        "delete": {"source": "app", "entity_ids": ["a"]},
        "erase": {"source": "app", "entity_ids": ["a"]},
        "reconcile": {"source": "app", "documents": {}, "listed_at": "2020-01-01T00:00:00Z"},
        "confirm-deletes": {"source": "app"},
        "eval": {"queries": [{"query": "a", "contains": "a"}]},
        "keys create": {"name": "mine", "scopes": ["admin"]},
        "keys revoke": {"name": "mine"},
    }
    bodies |= dict.fromkeys(("document", "history", "revert"), entity)
    bodies |= {name: {"generation": 1} for name in ("generations switch", "generations drop")}
    for scope in "read", "write":
        client = service.raw(service.key(scope, "impersonate"))
        for name, operation in OPERATIONS.items():
            if operation.scope != scope:
                fields = {"params" if operation.method == "GET" else "json": bodies.get(name, {})}
                assert client.request(operation.method, operation.path, **fields).status_code == 403, name
        assert client.get("/v1/export").status_code == 403
        assert client.post("/v1/changes", json=[entity | {"op": "erase"}]).status_code == 403
        assert client.get("/v1/documents/app/a").status_code == (404 if scope == "read" else 403)
        writes = (
            client.put("/v1/documents/app/a", json={"text": "a"}),
            client.delete("/v1/documents/app/a"),
            client.post("/v1/changes", json=[entity | {"op": "delete"}]),
        )
        assert {each.status_code for each in writes} == {202 if scope == "write" else 403}


def test_a_key_is_stored_hashed_and_stops_working_once_revoked(service):
    name = fresh("app")
    key = service.http.post("/v1/keys", json={"name": name, "scopes": ["read"]}).json()["key"]
    client = service.client(key)
    client.search("a")
    listed = service.http.get("/v1/keys").text
    assert name in listed
    assert key not in listed
    stored = [path.read_bytes() for path in service.driver.settings.data_dir.glob("catalog.db*")]
    assert any(name.encode() in content for content in stored)
    assert not any(key.encode() in content for content in stored)
    assert service.http.post("/v1/keys", json={"name": name, "scopes": ["read"]}).status_code == 409
    service.http.post("/v1/keys/revoke", json={"name": name}).raise_for_status()
    with pytest.raises(Unauthorized):
        client.search("a")


def test_a_request_can_narrow_its_key_and_never_widen_it(service):
    (tenant, writer), (other, _) = service.tenant(), service.tenant()
    for reader in "bob", "staff", "carol":
        token = writer.put("app", reader, "salaries", acl=[reader]).token
    service.settle()
    bob = service.client(service.key("read", "write", tenant=tenant, principals=["bob", "staff"]))
    assert ids(bob.search("salaries")) == {"bob", "staff"}
    assert ids(bob.search("salaries", principals=["staff"])) == {"staff"}
    assert ids(bob.search("salaries", principals=[])) == set()
    assert ids(writer.search("salaries", principals=["carol"])) == {"carol"}
    assert ids(writer.search("salaries")) == ids(service.admin.search("salaries", tenant=tenant)) == set()
    reads = (
        lambda **wider: bob.search("salaries", **wider),
        lambda **wider: bob.wait(token, **wider),
        lambda **wider: bob.feed(**wider),
        lambda **wider: bob.check_citations([], **wider),
    )
    for read in reads:
        for wider in {"principals": ["bob", "carol"]}, {"principals": ["*"]}, {"tenant": other}:
            with pytest.raises(Forbidden):
                read(**wider)
    for call in bob.get, bob.history, bob.delete, bob.revert, writer.get:
        with pytest.raises(Forbidden):
            call("app", "bob", tenant=other)


def test_a_clients_key_in_the_servers_environment_does_not_become_admin(service, monkeypatch):
    key = service.key("read")
    monkeypatch.setenv(KEY_VARIABLE, key)
    assert admin_secret(service.driver.settings) != key
    monkeypatch.setenv(KEY_VARIABLE, "chosen by the operator")
    assert admin_secret(service.driver.settings) == "chosen by the operator"


def test_a_document_that_may_not_be_read_is_answered_as_one_that_does_not_exist(service):
    """The same requests go to a tenant that has the hidden documents, and to one that has none."""

    def probe(tenant, token, cursor):
        bob = service.raw(service.key("read", "write", tenant=tenant, principals=["bob"]))
        responses = [
            bob.post("/v1/search", json={"query": "merger", "after": token}),
            bob.post("/v1/search", json={"query": "merger", "where": {"deal": "x"}, "generation": 1}),
            bob.post("/v1/wait", json={"after": token}),
            bob.post("/v1/feed", json={"cursor": cursor}),
        ]
        for entity_id in "plan", "revoked", "broken", "deleted":
            entity = {"source": "app", "entity_id": entity_id}
            responses += [
                bob.get(f"/v1/documents/app/{entity_id}"),
                bob.get("/v1/document", params=entity),
                bob.get("/v1/history", params=entity),
                bob.post("/v1/revert", json=entity),
                bob.post("/v1/revert", json=entity | {"to": "5"}),
                bob.post("/v1/citations", json={"citations": [entity | {"revision": "5"}]}),
            ]
        return [(each.status_code, each.json() | {"cursor": None}) for each in responses]

    (tenant, writer), (empty, _) = service.tenant(), service.tenant()
    writer.put("app", "revoked", "merger", version=5, acl=["bob"])
    writer.set_readers("app", "revoked", ["carol"])
    service.settle()
    cursors = [service.admin.feed(tenant=each, principals=["bob"]).cursor for each in (tenant, empty)]
    hidden = {"source": "app", "acl": ["carol"], "version": 5, "metadata": {"deal": "x"}}
    token = writer.write(
        [
            hidden | {"entity_id": "plan", "text": "merger"},
            hidden | {"entity_id": "plan", "text": "late merger", "version": 4},
            hidden | {"entity_id": "broken", "content_base64": "AAAA", "media_type": "application/x-unknown"},
            hidden | {"entity_id": "deleted", "text": "merger"},
            {"source": "app", "entity_id": "deleted", "op": "delete"},
        ]
    ).token
    service.settle()
    carol = writer.search("merger", principals=["carol"], after=token)
    assert (ids(carol), len(carol.failed), len(carol.stale)) == ({"plan", "revoked"}, 1, 1)
    eventually(lambda: not service.admin.status().pending)
    assert probe(tenant, token, cursors[0]) == probe(empty, token, cursors[1])


def test_a_new_reader_cannot_revert_to_text_that_it_never_could_read(service):
    tenant, writer = service.tenant()
    writer.put("app", "a", "with the secret", acl=["carol"])
    writer.put("app", "a", "without", acl=["carol", "bob"])
    bob, carol = (service.raw(service.key("write", tenant=tenant, principals=[p])) for p in ("bob", "carol"))
    assert bob.post("/v1/revert", json={"source": "app", "entity_id": "a"}).status_code == 404
    assert carol.post("/v1/revert", json={"source": "app", "entity_id": "a"}).status_code == 202
