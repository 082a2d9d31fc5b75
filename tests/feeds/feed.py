"""Databases and topics for the tests to write to, and ways to run a source."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from devtools.services.process import wait_until


class Database:
    def __init__(self, url, connect, serial):
        self.url, self.connect, self.serial = url, connect, serial
        self._connection = connect()

    def __call__(self, *statements):
        for statement in statements:
            cursor = self._connection.execute(statement)
        return cursor

    def close(self):
        self._connection.close()


class Topic:
    def __init__(self, url, admin, producer):
        self.url, self.admin, self._producer = url, admin, producer
        self.name = url.rpartition("/")[2]
        self.create()

    def create(self):
        self.admin.create_topics({self.name: {"num_partitions": 2, "replication_factor": 1}})

    def send(self, value, key=None, partition=0, headers=None, timestamp=None):
        wait_until(lambda: partition in self._producer.partitions_for(self.name), "the partition")
        self._producer.send(
            self.name,
            key=_encode(key),
            value=_encode(value),
            partition=partition,
            headers=[(name, _encode(header)) for name, header in (headers or {}).items()],
            timestamp_ms=timestamp,
        ).get(60)


def _encode(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def sync(source, capture):
    source.sync(capture, Event())
    return capture.texts()


@contextmanager
def following(source, capture):
    """Yields a function that waits for a condition, and fails as soon as the source does."""
    stop = Event()
    source.sync(capture, stop)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(source.follow, capture, stop)
        try:
            yield lambda condition: wait_until(lambda: running.done() or condition(), "the source")
        finally:
            stop.set()
            running.result()


def readers(capture):
    return {entity.entity_id: state.readers for entity, state in capture.live().items()}


def tenants(capture):
    return sorted((entity.tenant, entity.entity_id) for entity in capture.live())


def restore(capture, state):
    """What a source finds after the log was restored."""
    capture.epoch += 1
    capture.state = json.loads(json.dumps(state))
