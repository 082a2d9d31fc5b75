import gzip
import hashlib
import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kappadex.log.event_log import Null, Page, Record
from kappadex.log.folder_store import FolderStore
from kappadex.log.mirror import Mirror, copy_range, mirrored_ends
from kappadex.log.mirror_repair import repair_mirror
from kappadex.log.replay_reader import compare_with_mirror, log_ends, open_replay
from kappadex.log.segments import encode_segment, fetch_segment, list_segments
from kappadex.schema.errors import Damaged, Outage, Refused
from kappadex.schema.positions import Run, Stream
from tests.log.helpers import append, drain, events, segment_keys, zeros

ONLY = Stream(0, 0)


@pytest.fixture
def history(opened):
    """One stream of 30 events, mirrored ten to a segment."""
    log, store = opened(log={"partitions": 1})
    expected = {}
    for first in (0, 10, 20):
        append(log, events(10, first), expected)
        assert Mirror(log, store).flush() == 10
    return log, store, expected


def replay(log, store, offsets=None, **options):
    ends = log_ends(log, store)
    offsets = offsets or zeros(ends)
    return drain(open_replay(log, store, offsets, **options), offsets, ends, limit=7)


def alter_log(log, statement):
    with closing(sqlite3.connect(log.name, isolation_level=None)) as db:
        db.execute(statement)


class Watched:
    """A store that notes its calls, and fails once it has had `puts` puts."""

    def __init__(self, store, puts=1000):
        self.store, self.puts, self.seen = store, puts, []

    def put(self, objects):
        if not self.puts:
            raise Outage("Down.")
        self.puts -= 1
        self.store.put(objects)

    def get(self, key):
        self.seen.append(key)
        return self.store.get(key)

    def list(self, prefix, **options):
        for listed in self.store.list(prefix, **options):
            self.seen.append(listed.key)
            yield listed


def test_replay_joins_the_mirror_and_the_tail(opened, log_url):
    log, store = opened(log={"url": log_url})
    expected = append(log, events(100))
    assert Mirror(log, store).flush() == 100
    mirrored = log.ends()
    assert mirrored_ends(store) == mirrored
    append(log, events(50, 100), expected)
    assert replay(log, store) == expected
    assert drain(open_replay(None, store, zeros(mirrored), mirror_only=True), zeros(mirrored), mirrored) == {
        stream: records[: mirrored[stream]] for stream, records in expected.items()
    }
    assert compare_with_mirror(log, store, mirrored) == []


def test_replay_starts_at_any_offset(history):
    log, store, expected = history
    append(log, events(3, 30), expected)
    for offset in range(33):
        assert replay(log, store, {ONLY: offset}) == {ONLY: expected[ONLY][offset:]}


def test_standard_tools_read_a_segment(history):
    _, store, _ = history
    key = segment_keys(store)[1]
    assert key.endswith(f"-{hashlib.sha256(store.get(key)).hexdigest()}.jsonl.gz")
    header, *lines = map(json.loads, gzip.decompress(store.get(key)).splitlines())
    assert header == {"format": 1, "epoch": 0, "partition": 0, "start": 10, "end": 20}
    assert [(line["offset"], line["event"]["entity_id"]) for line in lines] == [
        (n, f"文档/{n}") for n in range(10, 20)
    ]


VALUES = st.binary() | st.sampled_from([Null(), b"null", b' {"a": 1.50} ', b"{\n}", b'{"a":"\xff"}', b"{}{}"])


@settings(max_examples=40)
@given(st.dictionaries(st.integers(0, 50), VALUES))
def test_a_segment_keeps_any_records_exactly(tmp_path_factory, values):
    store = FolderStore(tmp_path_factory.mktemp("store"))
    records = [Record(*item) for item in sorted(values.items())]
    key, encoded = encode_segment(Page(ONLY, 0, 60, records))
    store.put({key: encoded})
    fetched = fetch_segment(store, *list_segments(store, ONLY, 0))
    assert [(*r, type(r.value)) for r in fetched] == [(*r, type(r.value)) for r in records]
    assert len([json.loads(line) for line in gzip.decompress(encoded).splitlines()]) == 1 + len(records)


def test_segments_are_bounded_and_a_cut_short_flush_resumes(opened):
    log, store = opened(log={"partitions": 2})
    expected = append(log, events(24, acl=[f"{n}" + "读" * 250 for n in range(1000)]))
    with pytest.raises(Outage):
        Mirror(log, Watched(store, puts=1)).flush()
    done = sum(mirrored_ends(store).values())
    assert 0 < done < 24
    assert Mirror(log, store).flush() == 24 - done
    assert max(len(gzip.decompress(store.get(key))) for key in segment_keys(store)) < 5 << 20
    assert replay(log, store, mirror_only=True) == expected


def test_two_writers_segments_may_overlap(history):
    log, store, expected = history
    copy_range(log, store, {ONLY: 0}, {ONLY: 25})
    copy_range(log, store, {ONLY: 25}, {ONLY: 30})
    assert replay(log, store, mirror_only=True) == expected
    store.remove(segment_keys(store)[:1])
    assert replay(log, store, mirror_only=True) == expected


def test_a_mirror_goes_on_from_where_another_stopped(history):
    log, store, _ = history
    mirror = Mirror(log, store)
    assert mirror.flush() == 0
    log.append(events(5))
    Mirror(log, store).flush()
    log.append(events(2))
    assert (mirror.flush(), mirror.ends()) == (2, {ONLY: 37})


def test_work_at_the_tail_leaves_old_segments_alone(history):
    log, store, _ = history
    old = set(segment_keys(store))
    watched = Watched(store)
    mirror = Mirror(log, watched)
    log.append(events(1))
    assert len(replay(log, watched, {ONLY: 30})[ONLY]) == 1
    assert (mirror.flush(), mirror.ends()) == (1, {ONLY: 31})
    assert not old & set(watched.seen)
    watched.seen.clear()
    assert (mirror.flush(), watched.seen) == (0, [])


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_missing_segment_is_named_and_can_be_repaired(history, lost):
    log, store, expected = history
    store.remove([segment_keys(store)[lost]])
    with pytest.raises(Damaged, match=f"offsets {lost * 10} to {lost * 10 + 9} under mirror/000000/0000/"):
        replay(log, store)
    assert repair_mirror(log, store) == [Run(0, 0, lost * 10, lost * 10 + 10)]
    assert replay(log, store, mirror_only=True) == expected


@pytest.mark.parametrize("count", [1, 2])
def test_a_damaged_segment_is_named_and_can_be_repaired(history, count):
    log, store, expected = history
    keys = segment_keys(store)[:count]
    store.put({key: store.get(key)[:-1] for key in keys})
    with pytest.raises(Damaged, match=keys[0]):
        replay(log, store)
    assert repair_mirror(log, store) == [Run(0, 0, 0, count * 10)]
    assert replay(log, store, mirror_only=True) == expected
    assert repair_mirror(log, store) == []


def test_a_segment_of_a_later_format_is_refused(history):
    log, store, _ = history
    key = segment_keys(store)[0]
    encoded = gzip.compress(b'{"format":2}\n')
    store.remove([key])
    store.put({f"{key.rpartition('-')[0]}-{hashlib.sha256(encoded).hexdigest()}.jsonl.gz": encoded})
    with pytest.raises(Refused, match="format 2"):
        replay(log, store)


def test_replay_returns_to_the_mirror_when_the_log_drops_a_range(history):
    log, store, _ = history
    reader = open_replay(log, store, {ONLY: 30})
    assert reader.read(10, 0) == []
    expected = append(log, events(10))
    Mirror(log, store).flush()
    alter_log(log, "DELETE FROM events")
    append(log, events(5), expected)
    assert drain(reader, {ONLY: 30}, log.ends()) == expected


def test_a_range_that_neither_holds_is_never_skipped_and_other_streams_are_mirrored(opened):
    log, store = opened()
    log.append(events(40))
    alter_log(log, "DELETE FROM events WHERE partition = 0 AND offset < 2")
    with pytest.raises(Damaged, match="0/0"):
        replay(log, store)
    mirror = Mirror(log, store)
    for _ in range(2):
        with pytest.raises(Damaged, match="stream 0/0 ends at offset 0"):
            mirror.flush()
    assert mirrored_ends(store) == log.ends() | {ONLY: 0}


def test_the_log_is_followed_while_the_store_is_down(history, tmp_path):
    log, store, expected = history
    (tmp_path / ".kappadex/store").rename(tmp_path / "away")
    assert replay(log, store) == expected
    with pytest.raises(Outage):
        replay(log, store, mirror_only=True)


def test_comparison_names_what_differs(history):
    log, store, _ = history
    log.append(events(1))
    alter_log(log, "UPDATE events SET value = x'00ff' WHERE offset IN (2, 12)")
    alter_log(log, "DELETE FROM events WHERE offset < 5")
    assert compare_with_mirror(log, store, {ONLY: 12}) == []
    assert compare_with_mirror(log, store, log.ends()) == [
        "Event 0/0/12 differs between the log and the mirror.",
        "Event 0/0/30 is only in the log.",
    ]
    log.append(events(200))
    assert compare_with_mirror(log, store, log.ends())[100:] == ["102 more events differ."]
