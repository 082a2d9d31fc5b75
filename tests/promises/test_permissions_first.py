"""A hit is always readable by the caller, and taking access away waits for nothing."""

import pytest

from kappadex.projections.vectors.chroma import ChromaCollection
from kappadex.schema.errors import Outage
from tests.promises.helpers import accepted, prose, visible
from tests.support.driver import eventually


def test_a_new_reader_never_sees_the_text_that_was_taken_out_for_him(remote, endpoint):
    secret, public = prose("intro", "secret"), prose("intro", "redacted")
    remote.put("a", secret, version=1, acl=["ann", "cy"])
    remote.sync()
    endpoint.chunks = "down"
    remote.put("a", public, version=2, acl=["ann", "bob"])
    accepted(remote)
    assert [visible(remote, who) for who in ("ann", "bob", "cy")] == [{"a": secret}, {}, {}]
    remote.write({"entity_id": "a", "op": "acl", "version": 3, "acl": ["*"]})
    accepted(remote)
    assert [visible(remote, who) for who in ("ann", "bob", "dee")] == [{"a": secret}, {}, {}]
    endpoint.chunks = "ok"
    remote.sync()
    assert visible(remote, "bob") == visible(remote) == {"a": public}


def test_deletes_and_revocations_pass_while_chroma_refuses_writes(embedded, monkeypatch):
    refused = []

    def refuse(collection, rows):
        refused.append(rows)
        raise Outage("Chroma is read-only.")

    embedded.write(*({"entity_id": name, "text": prose(name), "acl": ["ann", "bob"]} for name in "abc"))
    embedded.sync()
    monkeypatch.setattr(ChromaCollection, "write", refuse)
    monkeypatch.setattr(ChromaCollection, "remove", refuse)
    embedded.write(*({"entity_id": name, "text": prose("edited")} for name in "abc"))
    eventually(lambda: refused)
    embedded.write({"entity_id": "a", "op": "delete"}, {"entity_id": "b", "op": "acl", "acl": ["ann"]})
    accepted(embedded)
    assert visible(embedded, "ann") == {"b": prose("b"), "c": prose("c")}
    assert visible(embedded, "bob") == {"c": prose("c")}


def test_tenants_and_reader_lists_decide_who_finds_what(embedded):
    embedded.configure(sources={"strict": {"type": "api", "require_readers": True}})
    fields = {
        "never-listed": {},
        "everyone": {"acl": ["*"]},
        "nobody": {"acl": []},
        "team": {"acl": ["ann", "组:财务"]},
        "strict": {"source": "strict"},
        "elsewhere": {"tenant": "other", "acl": ["*"]},
        "returned": {"acl": ["ann"]},
    }
    embedded.write(*({"entity_id": name, "text": prose("same"), **more} for name, more in fields.items()))
    embedded.delete("returned")
    embedded.put("returned", prose("same"))  # a list that is left out stays, also across a delete
    embedded.sync()
    public = {"never-listed", "everyone"}
    assert visible(embedded).keys() == visible(embedded, "bob").keys() == public
    assert {hit.entity_id for hit in embedded.search("few").hits} == public  # an admin key is no reader
    assert visible(embedded, "*").keys() == public
    assert visible(embedded, "bob", "组:财务").keys() == public | {"team"}
    assert visible(embedded, "ann").keys() == public | {"team", "returned"}
    assert visible(embedded, "ann", tenant="other").keys() == {"elsewhere"}


@pytest.mark.timeout(600)
def test_a_caller_who_may_read_three_documents_of_ten_thousand_gets_those_three(embedded):
    mine = {"17", "5000", "9999"}
    embedded.write(
        *(
            {"entity_id": name, "text": "zebra", "acl": ["bob"], "metadata": {"rare": True}}
            if name in mine
            else {"entity_id": name, "text": f"report {name}", "acl": ["ann"]}
            for name in map(str, range(10_000))
        )
    )
    embedded.sync()
    assert embedded.status().documents == 10_000
    assert {hit.entity_id for hit in embedded.search("report", principals=["bob"]).hits} == mine
    rare = embedded.search("report", principals=["ann", "bob"], where={"rare": True}).hits
    assert {hit.entity_id for hit in rare} == mine
    others = {hit.entity_id for hit in embedded.search("zebra", principals=["ann"]).hits}
    assert len(others) == 10
    assert not others & mine
