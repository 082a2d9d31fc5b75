import json

import pytest

from kappadex.schema.errors import BadInput, Outage, Refused
from kappadex.schema.settings.feeds import OutboxSettings
from kappadex.sources.outbox import OutboxSource
from tests.feeds.feed import following, readers, restore, sync
from tests.sources.memory_capture import Crash


def outbox(db, **options):
    columns = f"id {db.serial}, entity_id text, op text, body text, acl text, v int"
    db(f"CREATE TABLE IF NOT EXISTS box ({columns})")
    defaults = {"url": db.url, "table": "box", "text_columns": ["body"], "page_size": 2, "poll_seconds": 0.02}
    return OutboxSource(OutboxSettings(type="outbox", **defaults | options))


def add(entity_id, body="", op="upsert", **more):
    row = {"entity_id": entity_id, "op": op, "body": body, **more}
    values = ", ".join(f"'{value}'" for value in row.values())
    return f"INSERT INTO box ({', '.join(row)}) VALUES ({values})"


def test_every_operation_is_captured_once(db, capture):
    source = outbox(db, readers_column="acl")
    db(add("a", "一", acl="bob"), add("b", "two", "INSERT"), add("c", "three"), add("d", "four"))
    db(add("b", op="delete"), add("a", op="acl", acl="eve"), add("c", op="erase"))
    for _ in range(2):
        assert sync(source, capture) == {"a": "一", "d": "four"}
    assert [event.version for event in capture.events] == [1, 2, 3, 4, 5, 6, 7]
    assert readers(capture) == {"a": ("eve",), "d": ()}


def test_a_late_commit_and_a_rollback_lose_nothing_and_stall_nothing(pg, capture):
    source = outbox(pg)
    with pg.connect() as slow, following(source, capture) as until:
        pg(add("a", "1"), "BEGIN", add("never", "2"), "ROLLBACK")
        slow.execute("BEGIN")
        slow.execute(add("late", "3"))
        pg(add("b", "4"))
        until(lambda: "b" in capture.texts())
        slow.execute("COMMIT")
        until(lambda: "late" in capture.texts())
    assert [event.version for event in capture.events] == [1, 4, 3]


def test_a_commit_is_found_behind_many_gaps_and_after_pruning(db, capture):
    source = outbox(db, page_size=500)
    db(
        "INSERT INTO box (id, entity_id, op) VALUES "
        + ",".join(f"({n}, 'a', 'delete')" for n in range(4, 999, 4))
    )
    db(add("a", "newest", id=1000))
    sync(source, capture)
    db("DELETE FROM box")
    sync(source, capture)
    db(add("first", "1", id=1), add("late", "6", id=6), add("a", "older", id=7))
    for _ in range(2):
        assert sync(outbox(db), capture) == {"a": "newest", "first": "1", "late": "6"}
    assert len(capture.events) == 253


def test_the_version_may_come_from_a_column(db, capture):
    source = outbox(db, version_column="v")
    db(add("a", "new", v=9), add("a", "old", v=8), add("b", "no version"))
    assert sync(source, capture) == {"a": "new"}
    assert "v is NULL" in capture.problems["default/b"]


def test_a_bad_row_blocks_nothing_and_shows_until_it_is_put_right(db, capture):
    source = outbox(db)
    db(add("a", "1", "frobnicate"), add("", "2"), add("b", "3", "frobnicate"), add("c", "4"))
    sync(source, capture)
    capture.problems = {}
    assert sync(outbox(db), capture) == {"c": "4"}
    assert capture.problems.keys() == {"default/a", "row 2", "default/b"}
    db("UPDATE box SET op = 'upsert' WHERE id = 1", "DELETE FROM box WHERE id = 2", add("b", "5"))
    assert sync(source, capture) == {"a": "1", "b": "5", "c": "4"}
    assert capture.problems == {}


def test_a_parked_row_revokes_but_does_not_grant(db, capture):
    source = outbox(db, readers_column="acl", metadata_columns=["body"])
    db(add("a", "secret", acl='["ann", "bob"]'), add("a", "x" * 70_000, acl='["ann", "eve"]'))
    assert sync(source, capture) == {"a": "secret"}
    assert readers(capture) == {"a": ("ann",)}
    assert "secret" not in json.dumps(capture.state)
    db("UPDATE box SET body = 'public' WHERE id = 2")
    assert sync(source, capture) == {"a": "public"}
    assert readers(capture) == {"a": ("ann", "eve")}


@pytest.mark.parametrize("count", [1, 3, 4])
def test_numbers_that_are_used_again_are_refused(sqlite, capture, count):
    source = outbox(sqlite)
    sqlite(*(add("a", n) for n in range(3)))
    sync(source, capture)
    sqlite("DELETE FROM box", *(add("a", "again") for _ in range(count)))
    with pytest.raises(Refused, match="above 3"):
        sync(source, capture)
    sqlite("UPDATE box SET id = id + 10")
    assert sync(source, capture) == {"a": "again"}


def test_numbers_that_start_again_below_all_that_was_seen_are_reported(db, capture):
    source = outbox(db)
    db(add("a", "old", id=5000))
    sync(source, capture)
    db("DELETE FROM box", add("a", "new", id=1))
    sync(source, capture)
    assert "above 5000" in capture.problems["default/a"]
    db("UPDATE box SET id = 5001")
    assert sync(source, capture) == {"a": "new"}
    assert capture.problems == {}


def test_a_crash_or_a_restore_loses_and_revives_nothing(db, capture):
    source = outbox(db)
    db(add("a", "A"), add("b", "B"))
    sync(source, capture)
    older = dict(capture.state)
    db(add("a", "B"), add("b", op="delete"), add("a", "A"))
    capture.crash_after = 0
    with pytest.raises(Crash):
        sync(source, capture)
    assert sync(source, capture) == {"a": "A"}
    for state in (older, {}):
        restore(capture, state)
        assert sync(source, capture) == {"a": "A"}
    capture.commits.clear()
    restore(capture, capture.state)
    assert sync(source, capture) == {"a": "A"}


def test_the_password_comes_from_the_environment_and_is_in_no_error(pg, postgres, capture, monkeypatch):
    monkeypatch.delenv("PGPASSWORD")
    source = outbox(pg, password_env="APP_PASSWORD")
    pg(add("a", "1"))
    with pytest.raises(BadInput, match="password_env"):
        sync(source, capture)
    for login in ("kappadex:hunter2@", "kappadex:x@hunter2@"):
        with pytest.raises((Outage, BadInput)) as error:
            sync(outbox(pg, url=pg.url.replace("kappadex@", login)), capture)
        assert "hunter2" not in str(error.value)
    monkeypatch.setenv("APP_PASSWORD", postgres.password)
    assert sync(source, capture) == {"a": "1"}


def test_a_wrong_name_is_explained(sqlite, capture, tmp_path):
    with pytest.raises(BadInput, match="no column text"):
        sync(outbox(sqlite, text_columns=["text"]), capture)
    with pytest.raises(BadInput, match="no table other"):
        sync(outbox(sqlite, table="other"), capture)
    with pytest.raises(Outage, match="no SQLite database"):
        sync(outbox(sqlite, url=f"sqlite:///{tmp_path}/typo.db"), capture)
    assert not (tmp_path / "typo.db").exists()
