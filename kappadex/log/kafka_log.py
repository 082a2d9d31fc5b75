"""An event log in a Kafka topic."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors  # type: ignore[import-untyped]
from kafka.partitioner import murmur2  # type: ignore[import-untyped]

from kappadex.log.event_log import Null, Page, Record, check_streams
from kappadex.log.kafka_client import TIMEOUT_MS, kafka_connect, kafka_errors
from kappadex.log.kafka_topic import RECORD_BYTES, Topic
from kappadex.schema.errors import Damaged, Refused
from kappadex.schema.events import Event, encode_event
from kappadex.schema.limits import MIB
from kappadex.schema.positions import Offsets, Position, Stream
from kappadex.schema.settings.storage import LogSettings

_DELIVERY_SECONDS = TIMEOUT_MS // 1000 + 2
_SENDS_IN_FLIGHT = 2000  # The producer has no bound of its own.
_FETCH_WAIT_MS = 100
_IDLE_CHECK_SECONDS = 2


class KafkaLog:
    def __init__(self, settings: LogSettings, *, create: bool) -> None:
        self._topic = Topic(settings, create=create)
        self.name = self._topic.url
        self.identity = self._topic.identity
        self.partitions = self._topic.partitions
        self.epoch = 0
        self._lock = threading.Lock()
        self._producer: Any = None

    def append(self, events: Sequence[Event]) -> list[Position]:
        if not events:
            return []
        self._topic.check()
        positions = []
        with kafka_errors(self._topic.servers):
            producer = self._connected_producer()
            try:
                for first in range(0, len(events), _SENDS_IN_FLIGHT):
                    sends = [
                        self._send(producer, event) for event in events[first : first + _SENDS_IN_FLIGHT]
                    ]
                    for send in sends:
                        stored = send.get(_DELIVERY_SECONDS + 1)
                        positions.append(Position(self.epoch, stored.partition, stored.offset))
            except errors.KafkaError as error:
                self._retire(producer)
                if isinstance(error, errors.MessageSizeTooLargeError):
                    raise Refused(
                        f"The topic {self.name} does not take records of this size.",
                        hint=f"Raise its max.message.bytes to {RECORD_BYTES}.",
                    ) from error
                raise
        return positions

    def starts(self) -> dict[Stream, int]:
        return self._by_stream(self._topic.offsets(ends=False))

    def ends(self) -> dict[Stream, int]:
        return self._by_stream(self._topic.offsets(ends=True))

    def reader(self, offsets: Offsets) -> "_Reader":
        check_streams(self, offsets)
        return _Reader(self._topic, offsets)

    def close(self) -> None:
        if self._producer:
            _close(self._producer)
        self._topic.close()

    def _by_stream(self, offsets: list[int]) -> dict[Stream, int]:
        return {Stream(self.epoch, partition): offset for partition, offset in enumerate(offsets)}

    def _connected_producer(self) -> Any:
        with self._lock:
            self._producer = self._producer or kafka_connect(
                KafkaProducer,
                **self._topic.options,
                acks="all",
                enable_idempotence=True,
                delivery_timeout_ms=_DELIVERY_SECONDS * 1000,
                max_block_ms=TIMEOUT_MS,
                max_request_size=RECORD_BYTES,
                batch_size=MIB // 4,
                metrics_enabled=False,
            )
            return self._producer

    def _send(self, producer: Any, event: Event) -> Any:
        key = event.entity.partition_key
        # Java's partitioner, but over the epoch's count of partitions, whatever the topic has by now.
        partition = (murmur2(key) & 0x7FFFFFFF) % self.partitions
        return producer.send(self._topic.name, value=encode_event(event), key=key, partition=partition)

    def _retire(self, producer: Any) -> None:
        """An idempotent producer that has failed may never send again."""
        with self._lock:
            if self._producer is producer:
                self._producer = None
                threading.Thread(target=_close, args=[producer], name="kafka-close", daemon=True).start()


def _close(producer: Any) -> None:
    with suppress(errors.KafkaError):
        producer.close(_DELIVERY_SECONDS + 1)


class _Reader:
    def __init__(self, topic: Topic, offsets: Offsets) -> None:
        self._topic = topic
        self._offsets = dict(offsets)
        self._partitions = {stream: TopicPartition(topic.name, stream.partition) for stream in offsets}
        self._check()
        with kafka_errors(topic.servers):
            self._consumer = kafka_connect(
                KafkaConsumer,
                **topic.options,
                auto_offset_reset="none",  # Any other choice skips a missing range in silence.
                isolation_level="read_committed",
                enable_auto_commit=False,
                # A fetch returns as soon as there is a record, but a partition that it leaves out must wait.
                fetch_max_wait_ms=_FETCH_WAIT_MS,
                fetch_max_bytes=8 * MIB,
                max_partition_fetch_bytes=MIB // 4,
                metrics_enabled=False,
            )
            self._consumer.assign(list(self._partitions.values()))
            for stream, partition in self._partitions.items():
                self._consumer.seek(partition, offsets[stream])

    def read(self, limit: int, timeout_seconds: float) -> list[Page]:
        deadline = time.monotonic() + timeout_seconds
        while True:
            # In slices, since a poll does not return for a gap alone, nor for an outage.
            wait_ms = min(_FETCH_WAIT_MS, max(0.0, deadline - time.monotonic()) * 1000)
            pages = self._poll(limit, wait_ms)
            if pages or time.monotonic() > self._check_due:
                self._check()
            if pages or time.monotonic() >= deadline:
                self._offsets |= {page.stream: page.end for page in pages}
                return pages

    def close(self) -> None:
        self._consumer.close(autocommit=False)

    def _check(self) -> None:
        self._topic.check()
        self._check_due = time.monotonic() + _IDLE_CHECK_SECONDS

    def _poll(self, limit: int, wait_ms: float) -> list[Page]:
        pages = []
        with kafka_errors(self._topic.servers):
            try:
                polled = self._consumer.poll(wait_ms, limit)
                for stream, partition in self._partitions.items():
                    # The position also passes transaction markers and aborted records.
                    end = self._consumer.position(partition, TIMEOUT_MS)
                    if end > self._offsets[stream]:
                        records = [
                            Record(r.offset, Null() if r.value is None else r.value)
                            for r in polled.get(partition, ())
                        ]
                        pages.append(Page(stream, self._offsets[stream], end, records))
            except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
                raise self._lost() from error
            except errors.UnsupportedCodecError as error:
                raise Refused(
                    f"The topic {self._topic.url} holds records that cannot be decompressed: {error}.",
                    hint="Install kafka-python's extra of that name: lz4, snappy or zstd.",
                ) from error
        return pages

    def _lost(self) -> Damaged:
        starts, ends = self._topic.offsets(ends=False), self._topic.offsets(ends=True)
        gone = [
            f"offset {at} of stream {stream} (it has {starts[stream.partition]} to {ends[stream.partition]})"
            for stream, at in self._offsets.items()
            if not starts[stream.partition] <= at <= ends[stream.partition]
        ]
        what = gone[0] if gone else "records that were read from it"
        return Damaged(f"The topic {self._topic.url} no longer holds {what}.")
