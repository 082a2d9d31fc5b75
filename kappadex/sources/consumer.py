"""Reads every partition of one topic. Its offsets are capture state, saved once the changes are logged."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event
from typing import Any, NamedTuple

from kafka import KafkaConsumer, TopicPartition  # type: ignore[import-untyped]
from kafka.errors import OffsetOutOfRangeError  # type: ignore[import-untyped]

from kappadex.log.kafka_client import TIMEOUT_MS, kafka_errors, kafka_options
from kappadex.schema.errors import Outage
from kappadex.schema.settings.feeds import KafkaFeedSettings
from kappadex.sources.problems import Problems
from kappadex.sources.source import Capture

_POLL_MS = 100
_CHECK_SECONDS = 5
_PATIENCE_SECONDS = 2
"""Partitions are written independently, so a record can appear a little before one that was sent earlier."""


class Record(NamedTuple):
    timestamp: int
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: dict[str, bytes | None]
    id: str
    """The same at each reading, and different in a topic that was created again."""

    @property
    def name(self) -> str:
        return f"partition {self.partition} offset {self.offset}"


class Handler(ABC):
    """Turns records into changes."""

    def __init__(self, capture: Capture, problems: Problems) -> None:
        self.capture, self.problems = capture, problems

    @abstractmethod
    def load(self, records: Sequence[Record]) -> None:
        """Get ready for these records."""

    @abstractmethod
    def take(self, record: Record, *, may_wait: bool) -> bool:
        """Handle a record. False asks to wait for one in another partition that comes before it."""

    @abstractmethod
    def commit(self, state: dict[str, Any]) -> None:
        """Log the changes so far, then save the handler's own state and this."""

    def full(self) -> bool:
        """Whether to commit before the next record."""
        return False

    def deferred(self) -> list[Callable[[], None]]:
        """Work to do once every partition is read up to where it now ends."""
        return []


class KafkaSource(ABC):
    _settings: KafkaFeedSettings

    @abstractmethod
    def _handler(self, capture: Capture, problems: Problems) -> Handler: ...

    def sync(self, capture: Capture, stop: Event) -> None:
        with self._open(capture, stop) as reader:
            reader.catch_up()
        reader.problems.raise_held()

    def follow(self, capture: Capture, stop: Event) -> None:
        with self._open(capture, stop) as reader:
            while not stop.is_set():
                reader.catch_up()
                reader.read_for(_CHECK_SECONDS)

    @contextmanager
    def _open(self, capture: Capture, stop: Event) -> Iterator["_Reader"]:
        servers, _, topic = self._settings.url.removeprefix("kafka://").partition("/")
        handler = self._handler(capture, Problems(capture, self._settings.dismiss))
        with (
            kafka_errors(servers),
            KafkaConsumer(
                **kafka_options(servers, self._settings),
                enable_auto_commit=False,
                auto_offset_reset="none",
                allow_auto_create_topics=False,
                isolation_level="read_committed",
                fetch_max_wait_ms=_POLL_MS,
                metadata_max_age_ms=1000 * _CHECK_SECONDS,
            ) as consumer,
        ):
            yield _Reader(consumer, topic, handler, stop)


class _Reader:
    def __init__(self, consumer: KafkaConsumer, topic: str, handler: Handler, stop: Event) -> None:
        self._consumer, self._topic, self._handler, self._stop = consumer, topic, handler, stop
        self.problems = handler.problems
        self._saved = handler.capture.get(["cursor"]).get("cursor") or {"topic": None, "offsets": {}}
        self._topic_id = self._saved["topic"]
        self._offsets: dict[int, int] = {int(key): value for key, value in self._saved["offsets"].items()}
        self._queues: dict[int, deque[Record]] = {}

    def catch_up(self) -> None:
        """Read all that the topic holds now, and do the work that waited for that."""
        for _ in range(2):  # What the first round defers, the second does.
            work = self._handler.deferred()
            self._read_to(self._check())
            while (waiting := self._waiting()) and not self._stop.wait(_PATIENCE_SECONDS):
                self._read_to(self._check())
                while overdue := [record for record in self._waiting() if record in waiting]:
                    self._take_queued(forced=min(overdue))
            for task in work:
                if not self._stop.is_set():
                    task()
            if not self._handler.deferred():
                break
        self.problems.report()

    def read_for(self, seconds: float) -> None:
        """Return early if there is new deferred work."""
        deadline, known = time.monotonic() + seconds, len(self._handler.deferred())
        while time.monotonic() < deadline and len(self._handler.deferred()) <= known:
            if self._stop.is_set():
                return
            self._poll()

    def _read_to(self, ends: dict[int, int]) -> None:
        checked = time.monotonic()
        while any(self._offsets[p] < ends.get(p, 0) and not queue for p, queue in self._queues.items()):
            if self._stop.is_set():
                return
            self._poll()
            if time.monotonic() > checked + _CHECK_SECONDS:  # A poll never says that the brokers are gone.
                ends = {p: min(end, ends.get(p, 0)) for p, end in self._check().items()}
                checked = time.monotonic()

    def _check(self) -> dict[int, int]:
        """Take on new partitions, report any range that is lost, and return where each partition ends."""
        numbers = self._consumer.partitions_for_topic(self._topic)
        if not numbers:
            raise Outage(f"Kafka has no topic {self._topic}.", hint="Check the source's `url`, or create it.")
        topic_id = str(self._consumer._cluster.topic_id(self._topic) or self._topic)
        if self._topic_id not in (None, topic_id):
            cause = f"{self._topic} is not the topic that was read before. What was unread there is lost."
            self.problems.note(f"topic {self._topic_id}", cause)
            self._offsets, self._queues = {}, {}
        self._topic_id = topic_id
        parts = [TopicPartition(self._topic, number) for number in sorted(numbers)]
        if numbers != self._queues.keys():
            self._consumer.assign(parts)
            self._queues = {}
        starts, ends = self._consumer.beginning_offsets(parts), self._consumer.end_offsets(parts)
        for part in parts:
            number, start = part.partition, starts[part]
            offset = self._offsets.setdefault(number, 0)
            if offset < start:
                cause = f"These records left {self._topic} before they were read. Their changes are missing."
                self.problems.note(f"partition {number} offsets {offset}-{start - 1}", cause)
                self._restart(number, start)
            elif offset > ends[part]:
                cause = f"{self._topic} lost records that were read already, so it is read from its start."
                self.problems.note(f"partition {number} offsets {ends[part]}-{offset - 1}", cause)
                self._restart(number, start)
            elif number not in self._queues:
                self._restart(number, offset)
        self._commit()
        return {part.partition: end for part, end in ends.items()}

    def _restart(self, number: int, offset: int) -> None:
        part = TopicPartition(self._topic, number)
        self._offsets[number], self._queues[number] = offset, deque()
        self._consumer.seek(part, offset)
        self._consumer.resume(part)

    def _poll(self) -> None:
        try:
            batches = self._consumer.poll(timeout_ms=_POLL_MS)
        except OffsetOutOfRangeError:
            self._queues = {}
            self._check()
            return
        for part, batch in batches.items():
            self._queues[part.partition].extend(map(self._record, batch))
        if batches:
            self._take_queued()
        else:
            self._advance()

    def _record(self, raw: Any) -> Record:
        where = (raw.timestamp, raw.partition, raw.offset)
        name = "{}-{}-{}-{}".format(self._topic_id[-64:], *where)
        return Record(*where, raw.key, raw.value, dict(raw.headers), name)

    def _waiting(self) -> list[Record]:
        return [queue[0] for queue in self._queues.values() if queue]

    def _take_queued(self, forced: Record | None = None) -> None:
        """Oldest first across partitions, which is nearly always the order of sending."""
        self._handler.load([record for queue in self._queues.values() for record in queue])
        progress = True
        while progress:
            progress = False
            for record in sorted(self._waiting()):
                if progress := self._handler.take(record, may_wait=record is not forced):
                    self._queues[record.partition].popleft()
                    self._offsets[record.partition] = record.offset + 1
                    if self._handler.full():
                        self._commit()
                    break
        self._advance()

    def _advance(self) -> None:
        for number, queue in self._queues.items():
            part = TopicPartition(self._topic, number)
            if queue:
                self._consumer.pause(part)
            else:
                self._consumer.resume(part)
                # The position also passes transaction markers and what compaction removed.
                position = self._consumer.position(part, TIMEOUT_MS)
                self._offsets[number] = self._offsets[number] if position is None else position
        self._commit()

    def _commit(self) -> None:
        cursor = {
            "topic": self._topic_id,
            "offsets": {str(key): value for key, value in self._offsets.items()},
        }
        if cursor != self._saved:
            self._handler.commit({"cursor": cursor})
            self._saved = cursor
        self.problems.report()
