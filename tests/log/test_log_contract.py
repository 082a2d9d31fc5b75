"""What both logs promise."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from kappadex.schema import limits
from kappadex.schema.errors import Damaged, Refused
from kappadex.schema.positions import Stream
from tests.log.helpers import append, drain, events, zeros


@pytest.fixture
def log(opened, log_url):
    return opened(log={"url": log_url})[0]


def test_a_new_log_is_empty(log):
    assert log.append([]) == []
    assert log.starts() == log.ends() == {Stream(0, partition): 0 for partition in range(4)}
    with closing(log.reader(log.ends())) as reader:
        assert reader.read(10, 0.05) == []


def test_events_are_read_back_at_their_positions_after_reopening(log, opened, log_url):
    expected = append(log, events(2500))
    log.close()
    log, _ = opened(log={"url": log_url})
    ends = log.ends()
    assert ends == {stream: len(records) for stream, records in expected.items()}
    assert drain(log.reader(zeros(ends)), zeros(ends), ends) == expected


def test_an_entity_keeps_its_partition_and_order(log):
    first, second = log.append(events(20)), log.append(events(20))
    assert all(a.stream == b.stream and a.offset < b.offset for a, b in zip(first, second, strict=True))


def test_a_reader_gives_only_its_streams_from_their_offsets(log):
    expected = append(log, events(100))
    offsets = {Stream(0, 1): 5, Stream(0, 3): 0}
    found = drain(log.reader(offsets), offsets, log.ends(), limit=1)
    assert found == {stream: expected[stream][at:] for stream, at in offsets.items()}


@pytest.mark.parametrize("same_object", [True, False])
def test_a_waiting_reader_gets_a_new_event(log, opened, log_url, same_object):
    writer = log if same_object else opened(log={"url": log_url})[0]
    with closing(log.reader(log.ends())) as reader, ThreadPoolExecutor() as pool:
        waiting = pool.submit(reader.read, 10, 60)
        expected = append(writer, events(1))
        assert {page.stream: page.records for page in waiting.result()} == expected


def test_writers_that_start_together_lose_and_repeat_nothing(opened, log_url):
    def write(number):
        log, _ = opened(log={"url": log_url})
        with ThreadPoolExecutor(2) as threads:
            return list(threads.map(lambda n: append(log, events(10, number * 100 + n * 10)), range(10)))

    with ThreadPoolExecutor(3) as pool:
        written = [batch for batches in pool.map(write, range(3)) for batch in batches]
    log, _ = opened(log={"url": log_url})
    ends = log.ends()
    assert sum(ends.values()) == 300
    assert drain(log.reader(zeros(ends)), zeros(ends), ends) == {
        stream: sorted(record for batch in written for record in batch.get(stream, [])) for stream in ends
    }


def test_the_largest_event_fits(log):
    acl = [f"{n:04}" + "𠀀" * (limits.NAME_CHARACTERS - 4) for n in range(limits.READERS)]
    expected = append(log, events(2, acl=acl, reason="𠀀" * limits.REASON_CHARACTERS))
    ends = log.ends()
    assert drain(log.reader(zeros(ends)), zeros(ends), ends) == expected


def test_an_offset_beyond_the_end_is_damage(log):
    with closing(log.reader({Stream(0, 0): 7})) as reader, pytest.raises(Damaged, match="0/0"):
        reader.read(10, 60)


def test_a_stream_of_another_epoch_is_refused(log):
    with pytest.raises(Refused, match="no stream 1/0"):
        log.reader({Stream(1, 0): 0})


def test_a_changed_partition_setting_is_refused(log, opened, log_url):
    with pytest.raises(Refused, match="has 4 partitions, not 8"):
        opened(log={"url": log_url, "partitions": 8})
