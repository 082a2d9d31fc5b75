import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.api.service import serving
from tests.support.driver import eventually

CONSUMER = """
import pathlib, sys
from kappadex.client import Client

folder = pathlib.Path(sys.argv[3])
saved = folder / "cursor"
for page in Client(sys.argv[1], sys.argv[2]).follow(saved.read_text()):
    for notice in page.notices:
        assert notice.kind == "delete"
        (folder / f"{notice.entity_id}.summary").unlink(missing_ok=True)
        print(notice.entity_id, flush=True)
        sys.stdin.readline()
    (folder / "draft").write_text(page.cursor)
    (folder / "draft").replace(saved)
"""


def told(page):
    return [(notice.kind, notice.entity_id) for notice in page.notices]


def test_the_feed_tells_of_each_change_in_order_and_in_pages(service):
    tenant, client = service.tenant()
    start = client.feed()
    assert told(start) == [("reset", None)]
    client.wait(client.put("app", "a", "one", version=7).token)
    client.wait(client.set_readers("app", "a", ["bob"]).token)
    client.wait(client.delete("app", "a").token)
    service.driver.do("erase", tenant=tenant, source="app", entity_ids=["a"])
    service.driver.do("rebuild")
    first = client.feed(start.cursor, limit=2)
    assert (told(first), first.notices[0].revision, first.more) == (
        [("publish", "a"), ("readers", "a")],
        "7",
        True,
    )
    rest = client.feed(first.cursor)
    assert (told(rest), rest.more) == ([("delete", "a"), ("erase", "a"), ("switch", None)], False)
    assert client.feed(start.cursor).notices == first.notices + rest.notices
    assert client.feed(rest.cursor).notices == []


def test_a_revoked_caller_is_told_to_drop_its_copy_and_then_hears_no_more(service):
    tenant, writer = service.tenant()
    readers = {
        p: service.client(service.key("read", tenant=tenant, principals=[p])) for p in ("bob", "carol", "eve")
    }
    writer.put("app", "a", "one", acl=["bob", "carol"])
    writer.put("app", "open", "one")
    service.settle()
    cursors = {name: client.feed().cursor for name, client in readers.items()}
    # Two lists in one commit: bob is on neither.
    writer.write({"source": "app", "entity_id": "a", "op": "acl", "acl": [p]} for p in ("dave", "carol"))
    service.settle()
    writer.set_readers("app", "a", ["carol", "dave"])
    writer.put("app", "a", "two")
    service.settle()
    writer.wait(writer.set_readers("app", "open", ["carol"]).token)
    heard = {name: told(client.feed(cursors[name])) for name, client in readers.items()}
    assert heard["bob"] == [("delete", "a"), ("delete", "open")]
    assert heard["eve"] == [("delete", "open")]
    assert heard["carol"] == [("readers", "a"), ("readers", "a"), ("publish", "a"), ("readers", "open")]
    # A cursor is void for another caller, and cannot be turned back.
    for cursor in cursors["carol"], "0." + cursors["bob"].partition(".")[2], "9" * 200, "文":
        assert told(readers["bob"].feed(cursor)) == [("reset", None)]


def test_a_long_poll_is_ended_only_by_a_notice_for_its_caller(service):
    tenant, writer = service.tenant()
    bob = service.client(service.key("read", tenant=tenant, principals=["bob"]))
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(bob.feed, bob.feed().cursor, wait_seconds=60)
        writer.put("app", "hidden", "a", acl=["carol"])
        service.settle()
        writer.put("app", "shown", "a")
        assert told(poll.result()) == [("publish", "shown")]


def test_a_consumer_that_is_killed_and_restarted_misses_no_delete(service, tmp_path):
    tenant, writer = service.tenant()
    names = [str(number) for number in range(12)]
    writer.wait(writer.write({"source": "app", "entity_id": name, "text": name} for name in names).token)
    for name in names:
        (tmp_path / f"{name}.summary").touch()
    key = service.key("read", tenant=tenant)
    (tmp_path / "cursor").write_text(service.client(key).feed().cursor)
    command = [sys.executable, "-c", CONSUMER, service.url, key, tmp_path]

    def delete(some):
        writer.wait(writer.write({"source": "app", "entity_id": name, "op": "delete"} for name in some).token)

    delete(names[:6])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as consumer:
        assert consumer.stdout.readline()  # it now stands in the middle of a page
        consumer.kill()
    assert len(list(tmp_path.glob("*.summary"))) == 11
    delete(names[6:9])
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as consumer:
        try:
            delete(names[9:11])
            eventually(lambda: [path.stem for path in tmp_path.glob("*.summary")] == ["11"])
        finally:
            consumer.kill()


def test_a_cursor_from_another_catalog_or_another_past_is_told_to_start_over(embedded):
    def feed(cursor=None):
        return embedded.do("feed", cursor=cursor)

    def put(*names):
        for name in names:
            embedded.put(name, name)
            embedded.sync()

    data, backup = embedded.settings.data_dir, embedded.folder / "backup"
    put("a")
    shared = feed().cursor
    embedded.stop()
    shutil.copytree(data, backup)
    put("b")
    assert told(feed(shared)) == [("publish", "b")]
    cursor = feed(shared).cursor
    embedded.stop()
    shutil.rmtree(data)
    backup.rename(data)
    assert told(feed(cursor)) == [("reset", None)]
    put("c", "d")  # the cursor's number is in use again
    assert told(feed(cursor)) == [("reset", None)]
    assert told(feed(shared)) == [("publish", "c"), ("publish", "d")]
    embedded.stop()
    for path in data.glob("catalog.db*"):
        path.unlink()
    embedded.sync()
    assert told(feed(shared)) == [("reset", None)]
    cursor = feed().cursor
    embedded.configure(sources={"app": {"type": "api", "require_readers": True}}).restart()
    assert told(feed(cursor)) == [("reset", None)]


def test_citations_are_current_until_their_document_changes_or_is_hidden(service):
    _, client = service.tenant()
    names = ["kept", "edited", "deleted", "revoked", "shared"]
    client.write(
        {"source": "app", "entity_id": name, "text": name, "version": 1, "acl": ["bob"]} for name in names
    )
    service.settle()
    hits = sorted(client.search("a", principals=["bob"]).hits, key=lambda hit: names.index(hit.entity_id))
    assert client.check_citations(hits, principals=["bob"]).current
    client.put("app", "edited", "still version 1, in another revision")
    client.delete("app", "deleted")
    client.set_readers("app", "revoked", ["carol"])
    client.set_readers("app", "shared", ["bob", "carol"])
    service.settle()
    checked = client.check_citations([hit.model_dump() for hit in hits], principals=["bob"])
    assert (checked.current, checked.states) == (False, ["current", "changed", "gone", "gone", "current"])


def test_the_query_log_is_off_by_default(service):
    service.admin.search("a")
    assert service.http.get("/v1/queries").json() == {"queries": []}


def test_the_query_log_keeps_versions_and_scores_and_no_text(tmp_path):
    with serving(tmp_path, query_log={"enabled": True}) as service:
        bob = service.client(service.key("read", principals=["bob"]))
        token = service.admin.put("app", "a", "zebracorn", version=3, metadata={"about": "zebracorn"}).token
        [hit] = bob.search("zebracorn", after=token, wait_seconds=60).hits
        service.driver.do("erase", source="app", entity_ids=["a"])
        service.admin.search("zebracorn")
        newer, older = service.http.get("/v1/queries").json()["queries"]
        assert (newer["key"], newer["hits"]) == ("admin", [])
        assert (older["principals"], older["generation"], older["spec"]["embedder"]["type"]) == (
            ["bob"],
            1,
            "hash",
        )
        assert older["hits"] == [
            hit.model_dump(include={"source", "entity_id", "revision", "chunk_id", "score"})
        ]
        assert service.http.get("/v1/queries", params={"before": newer["number"]}).json()["queries"] == [
            older
        ]
        data = service.driver.settings.data_dir
    assert not any(b"zebracorn" in path.read_bytes() for path in data.glob("catalog.db*"))

    with closing(service.driver.configure(query_log={"keep_days": 1e-8})) as driver:
        driver.search("a")
    with closing(sqlite3.connect(data / "catalog.db")) as catalog:
        assert catalog.execute("SELECT number FROM queries").fetchall() == [(3,)]


def test_the_feed_and_the_query_log_work_on_postgresql(embedded, postgres):
    embedded.configure(catalog={"url": postgres.new_database_url()}, query_log={"enabled": True})
    embedded.put("a", "one", acl=["bob"])
    embedded.sync()
    cursor = embedded.do("feed", principals=["bob"]).cursor
    assert embedded.search("one", principals=["bob"]).hits
    embedded.write({"entity_id": "a", "op": "acl", "acl": []})
    embedded.sync()
    assert told(embedded.do("feed", cursor=cursor, principals=["bob"])) == [("delete", "a")]
    assert [query.hits[0].entity_id for query in embedded.do("queries").queries] == ["a"]


def test_a_running_count_is_not_taken_for_the_version_of_that_number(embedded):
    def state(revision):
        embedded.sync()
        return embedded.do(
            "citations", citations=[{"source": "app", "entity_id": "a", "revision": revision}]
        ).states

    embedded.put("a", "Without a version.")
    assert state("1") == ["current"]
    embedded.put("a", "The producer's first.", version=1)
    assert state("1") == ["changed"]
    embedded.put("a", "Its second.", version=2)
    assert state("2") == ["current"]
