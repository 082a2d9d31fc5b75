"""Orders and faults that a real connector makes only by chance, written to a real topic record by record."""

import json
import random
import time

import pytest
from kafka import TopicPartition

from kappadex.schema.changes import Change
from kappadex.schema.errors import Refused
from kappadex.schema.settings.feeds import DebeziumSettings
from kappadex.sources.debezium import DebeziumSource
from tests.feeds.feed import readers, restore, sync, tenants
from tests.sources.memory_capture import Crash

TOAST = "__debezium_unavailable_value"


def debezium(topic, **options):
    return DebeziumSource(
        DebeziumSettings(type="debezium", url=topic.url, **{"text_columns": ["body"]} | options)
    )


def envelope(op, lsn, table="a", snapshot="false", ms=None, **row):
    source = {"table": table, "lsn": lsn, "ts_ms": 10**12 + (ms or lsn), "snapshot": snapshot}
    return {"op": op, "before": None, "after": row or None, "source": source}


def send(topic, op, key, lsn, partition=None, headers=None, timestamp=None, **more):
    partition = (key or 0) % 2 if partition is None else partition
    topic.send(envelope(op, lsn, **more), key and {"id": key}, partition, headers, timestamp)
    if op == "d":
        topic.send(None, {"id": key}, partition, headers, timestamp)


@pytest.mark.parametrize("one_batch", [True, False])
def test_a_placeholder_takes_the_last_value_and_is_never_indexed(topic, capture, one_batch):
    source = debezium(topic, text_columns=["title", "body"], metadata_columns=["info"], readers_column="acl")
    send(topic, "c", 1, 10, title="旧标题", body="T1", info="one", acl=["bob"])
    send(topic, "u", 1, 20, title="旧标题", body="T2 正文", info="two", acl=["ann"])
    if not one_batch:
        sync(source, capture)
    for key in (1, 2):
        send(topic, "u", key, 30, title="New", body=TOAST, info=TOAST, acl=[TOAST])
    assert sync(source, capture) == {"1": "New\n\nT2 正文"}
    assert [payload.metadata for payload in capture.documents().values()] == [{"info": "two"}]
    assert readers(capture) == {"1": ("ann",)}
    assert "T2" not in json.dumps(capture.state)
    capture.problems = {}
    sync(source, capture)
    assert "REPLICA IDENTITY FULL" in capture.problems["2"]
    send(topic, "u", 2, 40, title="", body="whole", info=None, acl=None)
    assert sync(source, capture)["2"] == "whole"
    assert capture.problems == {}


def test_a_placeholder_never_stands_for_a_body_that_was_since_replaced_or_erased(topic, capture):
    source = debezium(topic, metadata_columns=["tag"], readers_column="acl", deleted_column="gone")
    row = {"body": "T1", "tag": "", "acl": ["ann", "bob"], "gone": False}
    for key in (1, 2, 3):
        send(topic, "c", key, 10, **row)
    send(topic, "u", 1, 20, **row | {"body": "T2", "tag": "x" * 70_000})
    send(topic, "u", 3, 20, **row | {"body": TOAST, "gone": True})
    assert sync(source, capture) == {"1": "T1", "2": "T1"}
    capture.commit([Change(source="docs", entity_id="2", op="erase")])
    erased = next(event for event in capture.events if event.entity_id == "2")
    capture.store.remove(
        [item.key for item in capture.store.list("payloads/") if erased.entity.key in item.key]
    )
    for key in (1, 2, 3):
        send(topic, "u", key, 30, **row | {"body": TOAST, "acl": ["ann", "eve"]})
    assert sync(source, capture) == {"1": "T1", "3": "T1"}
    assert readers(capture) == {"1": ("ann",), "3": ("ann", "eve")}
    assert capture.problems.keys() == {"1", "2"}


def test_a_key_change_waits_for_the_old_key_in_another_partition(topic, capture):
    early = int(time.time() * 1000) - 1000
    send(topic, "c", 2, 30, headers={"__debezium.oldkey": {"id": 1}}, timestamp=early, body=TOAST)
    send(topic, "c", 1, 10, body="T1")
    send(topic, "u", 1, 20, body="T2")
    send(topic, "d", 1, 30, headers={"__debezium.newkey": {"id": 2}})
    send(topic, "c", 1, 40, body="another")
    send(topic, "c", 4, 50, headers={"__debezium.oldkey": {"id": 9}}, body=TOAST)
    send(topic, "c", 6, 60, body="behind it")
    assert sync(debezium(topic), capture) == {"1": "another", "2": "T2", "6": "behind it"}
    assert capture.problems.keys() == {"4"}


def test_a_key_change_that_is_streamed_after_a_snapshot_that_holds_it(topic, capture):
    send(topic, "c", 2, 10, body="first")
    send(topic, "r", 2, 100, body="second")
    send(topic, "r", 4, 100, body="first", snapshot="last")
    send(topic, "c", 4, 15, body="brief")
    send(topic, "d", 4, 16)
    send(topic, "d", 2, 20, headers={"__debezium.newkey": {"id": 4}})
    send(topic, "c", 4, 20, headers={"__debezium.oldkey": {"id": 2}}, body=TOAST)
    send(topic, "c", 2, 30, body="second")
    assert sync(debezium(topic), capture) == {"2": "second", "4": "first"}


def test_a_snapshot_that_is_ahead_of_its_position_never_gives_a_key_the_wrong_text(topic, capture):
    def move(old, new, lsn):
        send(topic, "d", old, lsn, headers={"__debezium.newkey": {"id": new}})
        send(topic, "c", new, lsn, headers={"__debezium.oldkey": {"id": old}}, body=TOAST)

    send(topic, "c", 2, 10, body="replaced while the connector was down")
    for key in (4, 6, 8):
        send(topic, "r", key, 100, body=f"snapshot {key}")
    move(2, 4, 110)
    send(topic, "d", 8, 120)
    move(6, 8, 130)
    assert sync(debezium(topic), capture) == {"4": "snapshot 4"}
    assert capture.problems.keys() == {"8"}


def test_a_truncate_takes_only_the_earlier_rows_of_its_table(topic, capture):
    source = debezium(topic)
    send(topic, "r", 1, 5, body="old")
    send(topic, "c", 2, 10, body="old")
    send(topic, "c", 3, 11, table="b", body="b")
    send(topic, "c", 5, 30, body="new")
    send(topic, "t", None, 20)
    assert sync(source, capture) == {"3": "b", "5": "new"}
    send(topic, "c", 2, 10, body="old")
    send(topic, "c", 7, 12, body="old, and never seen")
    send(topic, "t", None, 20, partition=1)
    assert sync(source, capture) == {"3": "b", "5": "new"}


def test_changes_that_are_delivered_again_are_not_even_logged(topic, capture):
    history = [("c", 1, 10), ("u", 1, 20), ("c", 2, 30), ("d", 2, 40), ("d", 1, 50), ("c", 1, 60)]
    for op, key, lsn in history + history[:-1]:
        send(topic, op, key, lsn, body=str(lsn))
    assert sync(debezium(topic), capture) == {"1": "60"}
    assert len(capture.events) == len(history)


def test_mysql_changes_that_are_delivered_again_are_dropped(topic, capture):
    places = [("log.999999", 900, 0), ("log.1000000", 4, 1), ("log.1000000", 4, 0), ("log.1000000", 4, 0)]
    for n in [0, 1, 2, 3, 0, 1, 2]:
        source = dict(zip(("file", "pos", "row"), places[n], strict=True))
        topic.send({"op": "u", "before": {"body": n}, "after": {"body": n + 1}, "source": source}, {"id": 1})
    assert sync(debezium(topic), capture) == {"1": "4"}
    assert len(capture.events) == 4


def test_a_lower_position_is_news_after_a_snapshot_a_wait_or_a_reset(topic, capture):
    send(topic, "r", 1, 100, body="snapshot")
    send(topic, "u", 1, 90, body="overlaps the snapshot")
    send(topic, "c", 2, 90, ms=101, body="overlaps the snapshot")
    send(topic, "d", 3, 200)
    send(topic, "c", 3, 195, ms=201, body="waited for the delete")
    send(topic, "t", None, 80)
    send(topic, "c", 4, 300, body="before the upgrade")
    send(topic, "u", 4, 7, ms=10**7, body="after the upgrade")
    assert sync(debezium(topic), capture) == {
        "1": "overlaps the snapshot",
        "2": "overlaps the snapshot",
        "3": "waited for the delete",
        "4": "after the upgrade",
    }


def test_a_finished_snapshot_sweeps_the_rows_that_it_lacks(topic, capture):
    source = debezium(topic)
    for key in range(1, 6):
        send(topic, "c", key, key, body="old")
    send(topic, "r", 1, 100, snapshot="first", body="old")
    assert len(sync(source, capture)) == 5
    send(topic, "r", 2, 100, snapshot="last", body="changed")
    with pytest.raises(Refused, match="confirm-deletes"):
        sync(source, capture)
    assert len(capture.texts()) == 5
    assert "3 of its 5" in capture.problems["sweep of a"]
    send(topic, "c", 7, 99, ms=101, body="overlaps the snapshot")
    assert sync(source, capture) == {"1": "old", "2": "changed", "7": "overlaps the snapshot"}
    assert capture.problems == {}
    send(topic, "c", 3, 3, body="old")
    send(topic, "r", 1, 200, snapshot="last", body="filtered")
    assert sync(debezium(topic, sweep=False), capture).keys() == {"1", "2", "7"}


def test_flattened_wrapped_and_composite_records(topic, capture):
    def flat(key, value, lsn=None):
        value = value and {**value, "__lsn": lsn}
        topic.send({"schema": {}, "payload": value}, {"schema": {}, "payload": {"book": "a/b", "page": key}})

    for key in range(1, 6):
        flat(key, {"body": "text", "__deleted": "false"}, 10)
    flat(1, {"body": None, "__deleted": "true"}, 20)
    flat(2, {"body": None, "__deleted": True}, 20)
    flat(3, None)
    flat(3, {"body": "text"}, 10)
    for _ in range(2):
        flat(4, None)
        flat(4, {"body": "again"}, 30)
    flat(5, {"body": "without a position"})
    assert sync(debezium(topic), capture) == {"a%2Fb/4": "again", "a%2Fb/5": "without a position"}


def test_a_malformed_record_blocks_nothing(topic, capture):
    topic.send(b"\0avro", {"id": 1})
    topic.send(envelope("c", 1, body="no key"))
    topic.send({"op": "m", "source": {}, "message": {}})
    topic.send(envelope("c", 1, body="x") | {"source": {"lsn": "x"}}, {"id": 4})
    send(topic, "c", 2, 10, text="wrong column")
    send(topic, "c", 3, 10, body="good")
    assert sync(debezium(topic), capture) == {"3": "good"}
    assert capture.problems.keys() == {"1", "2", "4", "partition 0 offset 1"}


def test_a_restore_without_state_still_finds_the_tenant_of_a_row(topic, capture):
    source = debezium(topic, tenant_column="org")
    for key in (2, 4, 6):
        send(topic, "c", key, key, body="x", org="acme")
    sync(source, capture)
    topic.admin.delete_records({TopicPartition(topic.name, 0): 3})
    send(topic, "d", 2, 10)
    send(topic, "u", 4, 11, body="x", org="other")
    restore(capture, {})
    sync(source, capture)
    assert tenants(capture) == [("acme", "6"), ("other", "4")]
    send(topic, "d", 6, 12)
    assert sync(source, capture) == {"4": "x"}


@pytest.mark.parametrize("seed", [2])
def test_a_random_history_with_repeats_crashes_and_restores(topic, capture, seed):
    rng, table, history, states = random.Random(seed), {}, [], [{}]
    source = debezium(topic, tenant_column="org")
    for lsn in range(1, 121):
        key, roll = rng.randrange(1, 7), rng.random()
        row = {"body": rng.choice("AB"), "org": rng.choice(["acme", "other"])}
        if roll < 0.04:
            table.clear()
            history.append(("t", None, lsn, {}))
        elif key not in table:
            table[key] = row
            history.append(("c", key, lsn, row))
        elif roll < 0.3:
            del table[key]
            history.append(("d", key, lsn, {}))
        else:
            toasted = roll < 0.6
            table[key] = row | {"body": table[key]["body"]} if toasted else row
            history.append(("u", key, lsn, row | {"body": TOAST} if toasted else row))
        for op, key, position, row in history[-rng.choice([1] * 12 + [8]) :]:
            send(topic, op, key, position, **row)
        if lsn % 30 == 0:
            capture.crash_after = 0
            with pytest.raises(Crash):
                sync(source, capture)
            if lsn % 60 == 0:
                restore(capture, rng.choice(states))
            sync(source, capture)
            states.append(dict(capture.state))
            found = {(e.tenant, e.entity_id, p.content.decode()) for e, p in capture.documents().items()}
            assert found == {(row["org"], str(key), row["body"]) for key, row in table.items()}
            assert capture.problems == {}
