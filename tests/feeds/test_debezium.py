"""Real Debezium, reading real PostgreSQL and MySQL."""

from contextlib import closing, suppress

from devtools.services.mysql import MySQL
from devtools.services.process import wait_until
from kappadex.schema.errors import Outage
from kappadex.schema.settings.feeds import DebeziumSettings, TableSettings
from kappadex.sources.debezium import DebeziumSource
from kappadex.sources.table import TableSource
from tests.feeds.feed import readers, sync, tenants
from tests.services import running
from tests.sources.memory_capture import MemoryCapture

LONG = "正文" * 2000
FLAT = {
    "transforms": "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.flat.delete.tombstone.handling.mode": "rewrite",
    "transforms.flat.add.fields": "op,lsn,snapshot,source.ts_us",
}


def reaches(url, capture, texts, **options):
    source = DebeziumSource(DebeziumSettings(type="debezium", url=url, **options))

    def caught_up():
        with suppress(Outage):  # The topic appears with its first record.
            return sync(source, capture) == texts

    wait_until(caught_up, f"the documents {list(texts)}")
    assert capture.problems == {}


def test_flattened_records_with_toasted_columns_of_every_kind(debezium, postgres, pg, capture):
    pg(
        "CREATE TABLE docs (id int PRIMARY KEY, title text, body text, acl text[], info jsonb, "
        "numbers int[], ids uuid[], raw bytea)",
        *(
            f"ALTER TABLE docs ALTER {c} SET STORAGE EXTERNAL"
            for c in ("body", "acl", "info", "numbers", "ids", "raw")
        ),
        f"INSERT INTO docs SELECT 1, 'old', '{LONG}', array_agg('user' || n), jsonb_agg(n), array_agg(n), "
        "array_agg(gen_random_uuid()), repeat('x', 4000)::bytea FROM generate_series(1, 600) n",
        "INSERT INTO docs (id, body) VALUES (2, 'two')",
    )
    url = debezium.connect(pg.url, postgres.password, "docs", FLAT)
    options = {
        "text_columns": ["title", "body"],
        "readers_column": "acl",
        "metadata_columns": ["info", "numbers", "ids", "raw"],
    }
    reaches(url, capture, {"1": f"old\n\n{LONG}", "2": "two"}, **options)
    before = next(payload for entity, payload in capture.documents().items() if entity.entity_id == "1")
    pg("UPDATE docs SET title = 'new'", "DELETE FROM docs WHERE id = 2", "UPDATE docs SET id = 4")
    reaches(url, capture, {"4": f"new\n\n{LONG}"}, **options)
    assert [payload.metadata for payload in capture.documents().values()] == [before.metadata]
    assert len(readers(capture)["4"]) == 600


def test_mysql(debezium, capture, tmp_path):
    with running(MySQL()) as mysql, mysql.connect(database := mysql.new_database_url()) as connection:
        sql = connection.query
        sql("CREATE TABLE docs (org varchar(9), n int, body text, acl json, gone bit, PRIMARY KEY (org, n))")
        sql("""INSERT INTO docs VALUES ('a', 1, '一', '["bob"]', 0), ('a', 2, 'two', NULL, 0)""")
        url = debezium.connect(database, mysql.password, "docs")
        options = {
            "text_columns": ["body"],
            "tenant_column": "org",
            "readers_column": "acl",
            "deleted_column": "gone",
        }
        reaches(url, capture, {"a/1": "一", "a/2": "two"}, **options)

        sql("SET binlog_transaction_compression = ON")  # All of a transaction then has one position.
        sql("BEGIN")
        sql("UPDATE docs SET body = concat(body, '!')")
        sql("UPDATE docs SET body = 'TWO' WHERE n = 2")
        sql("UPDATE docs SET body = 'two!' WHERE n = 2")
        sql("UPDATE docs SET body = 'TWO' WHERE n = 2")
        sql("COMMIT")
        sql("SET binlog_transaction_compression = OFF")
        sql("FLUSH BINARY LOGS")
        sql("UPDATE docs SET org = 'b' WHERE n = 1")
        sql("INSERT INTO docs VALUES ('a', 3, 'three', NULL, 0), ('a', 4, 'four', NULL, 0)")
        sql("UPDATE docs SET gone = 1 WHERE n = 3")
        sql("DELETE FROM docs WHERE n = 4")
        texts = {"b/1": "一!", "a/2": "TWO"}
        reaches(url, capture, texts, **options)
        assert tenants(capture) == [("a", "a/2"), ("b", "b/1")]
        assert readers(capture) == {"b/1": ("bob",), "a/2": ()}

        with closing(MemoryCapture(tmp_path / "polled")) as polled:
            login = {"url": database, "password_env": "MYSQL_PWD", "table": "docs", "page_size": 2}
            assert sync(TableSource(TableSettings(type="table", **login, **options)), polled) == texts
            assert readers(polled) == readers(capture)

        sql("TRUNCATE docs")
        sql("INSERT INTO docs VALUES ('a', 2, 'again', NULL, 0)")
        reaches(url, capture, {"a/2": "again"}, **options)
