"""PostgreSQL, Debezium, Kafka and the kappadex command together."""

import json
import random
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from devtools.services.process import Process, wait_until
from tests.embed.endpoint import FakeEndpoint

pytestmark = pytest.mark.timeout(900)  # Each starts several servers and many commands.

CONFIG = """
[embedder]
type = "openai"
model = "fake"
url = "{embedder}"
[api]
port = 0
"""
SOURCE = """
[sources.{name}]
type = "debezium"
url = "{url}"
text_columns = ["body"]
metadata_columns = ["title"]
readers_column = "acl"
"""


class Stack:
    def __init__(self, folder, pg, endpoint):
        self.folder, self.pg, self.endpoint = folder, pg, endpoint
        self.command = [sys.executable, "-m", "kappadex"]
        self.topics, self.server = {}, None

    def configure(self):
        sources = "".join(SOURCE.format(name=name, url=url) for name, url in self.topics.items())
        (self.folder / "kappadex.toml").write_text(CONFIG.format(embedder=self.endpoint.url) + sources)

    def start(self):
        self.server = Process([*self.command, "run"], self.folder / "run.log", {})

    def kill(self):
        if self.server:
            self.server.kill()
            self.server = None

    def __call__(self, *arguments):
        done = subprocess.run([*self.command, *arguments], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def index(self):
        return {
            (line["source"], int(line["entity_id"])): (line["metadata"]["title"], line["chunks"], line["acl"])
            for line in map(json.loads, self("export").splitlines())
        }

    def tables(self):
        return {
            (name, key): (title, [body], acl or [])
            for name in self.topics
            for key, title, body, acl in self.pg(f"SELECT id, title, body, acl FROM {name}")
        }

    def settle(self):
        def equal():
            assert self.server.running, (self.folder / "run.log").read_text()
            return (self.folder / ".kappadex").exists() and self.index() == self.tables()

        try:
            wait_until(equal, "the index to equal the tables")
        except TimeoutError:
            assert self.index() == self.tables()

    def check_rebuild(self):
        before, embedded = json.loads(self("status", "--json")), len(self.endpoint.embedded)
        assert [source["problems"] for source in before["sources"]] == [{}] * len(self.topics)
        self("rebuild")
        assert json.loads(self("status", "--json"))["generation"] > before["generation"]
        assert self.index() == self.tables()
        assert len(self.endpoint.embedded) == embedded


@pytest.fixture
def stack(tmp_path, pg):
    with FakeEndpoint() as endpoint, ExitStack() as cleanup:
        stack = Stack(tmp_path, pg, endpoint)
        cleanup.callback(stack.kill)
        yield stack


def create(pg, name):
    """A wide row, so that PostgreSQL moves even a body of one chunk out of line."""
    pg(
        f"CREATE TABLE {name} (id int PRIMARY KEY, title text, body text, acl text[], "
        "padding char(2100) DEFAULT '')",
        f"ALTER TABLE {name} ALTER body SET STORAGE EXTERNAL, ALTER padding SET STORAGE PLAIN",
        f"INSERT INTO {name} SELECT n, 'first', '{name} ' || n || '{' filler' * 20}', '{{*}}' "
        "FROM generate_series(1, 6) n",
    )


def edit(pg, rng, steps):
    for _ in range(steps):
        key, other, word = rng.randrange(30), rng.randrange(30), rng.choice(["退货", "refund", "发票", "VAT"])
        body = f"{word} {rng.randrange(5)}{' filler' * 20}"
        acl = rng.choice(["'{*}'", "'{ann,bob}'", "'{bob}'", "NULL"])
        statements = [
            f"INSERT INTO a VALUES ({key}, '{word}', '{body}', {acl}) ON CONFLICT DO NOTHING",
            f"UPDATE a SET body = '{body}' WHERE id = {key}",
            f"UPDATE a SET title = '{word}', acl = {acl} WHERE id = {key}",
            f"UPDATE a SET id = {other} WHERE id = {key} AND NOT EXISTS (SELECT FROM a WHERE id = {other})",
            f"DELETE FROM a WHERE id = {key}",
        ]
        pg(*rng.choices(statements, [4, 2, 2, 2, 1]))


def test_the_index_equals_the_table_after_random_edits_and_two_kills(stack, pg, postgres, debezium):
    rng = random.Random(6)
    create(pg, "a")
    stack.topics["a"] = debezium.connect(pg.url, postgres.password, "a")
    stack.configure()
    stack.start()
    stack.settle()
    time.sleep(1)  # A key change within a second of a snapshot can be in doubt.
    edit(pg, rng, 150)
    stack.kill()
    edit(pg, rng, 100)
    stack.start()
    wait_until(lambda: debezium.has_saved_offsets(stack.topics["a"]), "the connector to save its offsets")
    edit(pg, rng, 100)
    debezium.kill()
    edit(pg, rng, 100)
    debezium.start()
    edit(pg, rng, 150)
    pg("INSERT INTO a VALUES (100, 'last', 'the last edit', NULL)")
    stack.settle()
    stack.check_rebuild()


def test_toast_a_key_change_a_second_snapshot_and_a_truncate_live_and_on_replay(
    stack, pg, postgres, debezium
):
    bare = {"value.converter": "org.apache.kafka.connect.json.JsonConverter"}
    bare |= {"value.converter.schemas.enable": "false"}
    for name in "ab":
        create(pg, name)
        stack.topics[name] = debezium.connect(pg.url, postgres.password, name, bare)
    stack.configure()
    stack.start()
    stack.settle()
    pg(
        "BEGIN",
        *(f"UPDATE b SET body = '{text}{' filler' * 20}' WHERE id = 1" for text in ("T1", "T2")),
        "UPDATE b SET title = 'new' WHERE id = 1",
        "COMMIT",
        "TRUNCATE a",
        "INSERT INTO a VALUES (2, 'after', 'the truncate', '{*}')",
    )
    stack.settle()

    embedded = list(stack.endpoint.embedded)
    pg("UPDATE b SET id = 10 WHERE id = 1")
    stack.settle()
    debezium.kill()
    pg("DELETE FROM b WHERE id = 3")
    # Without its slot, the connector can learn of that delete only from the snapshot.
    slot = stack.topics["b"].rpartition("/")[2].partition(".")[0]
    active = f"SELECT active FROM pg_replication_slots WHERE slot_name = '{slot}'"
    wait_until(lambda: not pg(active).fetchone()[0], "the slot to be free")
    pg(f"SELECT pg_drop_replication_slot('{slot}')")
    debezium.reconfigure(stack.topics["b"], {"snapshot.mode": "when_needed"})
    debezium.start()
    stack.settle()
    assert stack.endpoint.embedded == embedded
    assert not any("debezium" in text for text in embedded)
    stack.check_rebuild()
