import json

import pytest

from kappadex.schema.errors import Refused
from kappadex.schema.settings.feeds import TableSettings
from kappadex.sources.table import TableSource
from tests.feeds.feed import following, readers, restore, sync, tenants
from tests.sources.memory_capture import Crash

NOON = "2026-01-01 12:00:00"


def table(db, **options):
    db(
        "CREATE TABLE IF NOT EXISTS docs (id int PRIMARY KEY, body text, tag text, org text, acl text, "
        f"gone boolean, at timestamp DEFAULT '{NOON}')"
    )
    defaults = {
        "url": db.url,
        "table": "docs",
        "text_columns": ["body"],
        "page_size": 2,
        "poll_seconds": 0.02,
    }
    return TableSource(TableSettings(type="table", **defaults | options))


def add(*ids):
    return "INSERT INTO docs (id, body) VALUES " + ", ".join(f"({n}, 'row {n}')" for n in ids)


def test_rows_that_share_a_time_are_each_captured_once(db, capture):
    source = table(db, updated_column="at", reconcile_seconds=3600)
    db(add(9))
    with following(source, capture) as until:
        db(add(1, 2, 3, 4, 5))
        until(lambda: len(capture.texts()) == 6)
        db("UPDATE docs SET body = 'again' WHERE id = 1")
        until(lambda: capture.texts()["1"] == "again")
    sync(source, capture)
    assert sorted(event.entity_id for event in capture.events) == list("1123459")


def test_polling_finds_a_commit_that_is_a_little_late(pg, capture):
    source = table(pg, updated_column="at", reconcile_seconds=3600)
    pg(add(1), "ALTER TABLE docs ALTER at SET DEFAULT now()")
    with pg.connect() as slow, following(source, capture) as until:
        slow.execute("BEGIN")
        slow.execute(add(2))
        pg(add(3))
        until(lambda: "3" in capture.texts())
        slow.execute("COMMIT")
        until(lambda: "2" in capture.texts())
    assert [event.entity_id for event in capture.events] == ["1", "3", "2"]


def test_the_scan_finds_hard_deletes_and_commits_however_late(db, capture):
    source = table(db, updated_column="at", reconcile_seconds=0.05)
    db(add(1, 2, 3))
    with following(source, capture) as until:
        db("DELETE FROM docs WHERE id = 2", "INSERT INTO docs (id, body, at) VALUES (4, 'old', '2001-01-01')")
        until(lambda: capture.texts().keys() == {"1", "3", "4"})
        db(add(2))
        until(lambda: "2" in capture.texts())
    assert len(capture.events) == 6


def test_a_mass_delete_is_held_while_updates_go_on(db, capture):
    source = table(db)
    db(add(1, 2, 3, 4, 5))
    sync(source, capture)
    db("DELETE FROM docs WHERE id > 1", "UPDATE docs SET body = 'new'")
    with pytest.raises(Refused, match="confirm-deletes"):
        sync(source, capture)
    assert len(capture.texts()) == 5
    assert capture.texts()["1"] == "new"
    assert "4 of its 5" in capture.problems["held deletes"]
    capture.confirmation = True
    assert sync(source, capture) == {"1": "new"}
    assert capture.problems == {}


def test_columns_give_the_tenant_the_readers_and_the_soft_delete(db, capture):
    source = table(
        db, tenant_column="org", readers_column="acl", deleted_column="gone", metadata_columns=["at"]
    )
    db(add(1, 2, 3, 4), """UPDATE docs SET org = 'acme', acl = '["*"]'""")
    sync(source, capture)
    assert [payload.metadata for payload in capture.documents().values()] == [{"at": NOON}] * 4
    changes = ["org = 'other', acl = NULL", "org = NULL", "gone = true", "acl = '[bob'"]
    db(*(f"UPDATE docs SET {change} WHERE id = {n}" for n, change in enumerate(changes, 1)))
    sync(source, capture)
    assert tenants(capture) == [("acme", "4"), ("other", "1")]
    assert readers(capture) == {"1": (), "4": ()}
    assert capture.problems.keys() == {"2", "4"}
    db("UPDATE docs SET org = 'acme', acl = 'bob', gone = false")
    sync(source, capture)
    assert tenants(capture) == [("acme", n) for n in "1234"]
    assert capture.problems == {}


def test_a_parked_row_keeps_its_text_loses_readers_and_shows_after_a_restart(db, capture):
    options = {"readers_column": "acl", "metadata_columns": ["tag"]}
    source = table(db, **options)
    db(add(1, 2), """UPDATE docs SET acl = '["ann", "bob"]'""")
    sync(source, capture)
    db("""UPDATE docs SET body = 'new', acl = '["ann", "eve"]'""")
    db(f"UPDATE docs SET tag = '{'x' * 70_000}' WHERE id = 1")
    sync(source, capture)
    capture.problems = {}
    assert sync(table(db, **options), capture) == {"1": "row 1", "2": "new"}
    assert readers(capture) == {"1": ("ann",), "2": ("ann", "eve")}
    assert "limit" in capture.problems["1"]
    assert "row 1" not in json.dumps(capture.state)
    db("DELETE FROM docs WHERE id = 1")
    assert sync(source, capture) == {"2": "new"}
    assert capture.problems == {}


@pytest.mark.parametrize("bodies", ["ABA", "ABAB", "ABB"])
def test_a_row_that_returns_to_an_old_value_during_a_crash(sqlite, capture, bodies):
    source = table(sqlite)
    sqlite(f"INSERT INTO docs (id, body) VALUES (1, '{bodies[0]}')")
    sync(source, capture)
    for body in bodies[1:-1]:
        sqlite(f"UPDATE docs SET body = '{body}'")
        capture.crash_after = 0
        with pytest.raises(Crash):
            sync(source, capture)
    sqlite(f"UPDATE docs SET body = '{bodies[-1]}'")
    assert sync(source, capture) == {"1": bodies[-1]}
    assert len({event.event_id for event in capture.events}) == (2 if bodies == "ABB" else len(bodies))


@pytest.mark.parametrize("empty", [False, True])
def test_a_restore_reconciles_with_the_log(db, capture, empty):
    source = table(db)
    db(add(1, 2, 3))
    sync(source, capture)
    older = {} if empty else dict(capture.state)
    db("UPDATE docs SET body = 'B' WHERE id = 1", "DELETE FROM docs WHERE id = 2", add(4))
    sync(source, capture)
    db("UPDATE docs SET body = 'row 1' WHERE id = 1", add(2), "DELETE FROM docs WHERE id = 4")
    restore(capture, older)
    assert sync(source, capture) == {n: f"row {n}" for n in "123"}


def test_odd_names_composite_keys_and_changed_settings(db, capture):
    name = 'My "文档"; --'
    db('CREATE TABLE "My ""文档""; --" ("order" text, "a b" int, "正文" text, "Title" text)')
    rows = "('a/b', 1, 'x', 'T'), ('a', 1, 'y', NULL), ('a', 2, NULL, NULL), (NULL, 1, 'z', NULL)"
    db(f'INSERT INTO "My ""文档""; --" VALUES {rows}')
    options = {"table": name, "id_columns": ["order", "a b"]}
    assert sync(table(db, text_columns=["正文"], **options), capture) == {
        "a%2Fb/1": "x",
        "a/1": "y",
        "a/2": "",
    }
    assert "1 rows" in capture.problems["keys"]
    assert sync(table(db, text_columns=["Title", "正文"], **options), capture)["a%2Fb/1"] == "T\n\nx"


def test_postgres_types(pg, capture):
    pg(
        "CREATE TABLE files (id uuid PRIMARY KEY, body bytea, acl text[], info jsonb, price numeric, "
        "ratio float, until timestamptz)",
        "INSERT INTO files SELECT gen_random_uuid(), '<p>hi</p>', '{bob}', '{\"a\": [1]}', 1.10, 'NaN', "
        "'infinity' FROM generate_series(1, 3)",
    )
    columns = ["info", "price", "ratio", "until"]
    source = table(pg, table="files", media_type="text/html", readers_column="acl", metadata_columns=columns)
    sync(source, capture)
    metadata = {"info": {"a": [1]}, "price": "1.10", "ratio": "nan", "until": "infinity"}
    assert list(capture.documents().values()) == [(b"<p>hi</p>", "text/html", metadata)] * 3
    assert set(readers(capture).values()) == {("bob",)}


def test_text_that_is_not_utf8_parks_only_its_row(sqlite, capture):
    source = table(sqlite)
    sqlite(add(1, 2), "UPDATE docs SET body = CAST(x'ff' AS text) WHERE id = 1")
    assert sync(source, capture) == {"2": "row 2"}
    assert capture.problems.keys() == {"1"}
