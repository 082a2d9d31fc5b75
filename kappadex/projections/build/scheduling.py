"""Decides what the build flow takes next. Pulling bounded batches is the backpressure."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from sqlalchemy import Connection

from kappadex.projections.backoff import Backoff
from kappadex.projections.build.embedding import Embedding, problem_name
from kappadex.projections.build.work import USUAL_PIECES, Batch
from kappadex.projections.catalog.due import Due, Lane, Priority, Share, has_backlog, oldest_due, queues
from kappadex.projections.catalog.erasures import unfinished_erasures
from kappadex.projections.catalog.facts import PROBLEM, get_fact, set_fact
from kappadex.projections.catalog.generations import Generation, accepted_offsets, list_generations
from kappadex.projections.foreground import BUILDING
from kappadex.projections.index import Index
from kappadex.schema.positions import Offsets, lag, load_offsets

_AT_ONCE = {"fresh": 2, "bulk": 3, "slow": 2}
_ENTITIES = {"fresh": 64, "bulk": 1024, "slow": 1}
_MOST_PIECES = 960
_RISING_PIECES = 48, 144, 256
_RATE_SECONDS = 2.0
_IDLE_SECONDS, _CLUSTER_IDLE_SECONDS = 0.2, 0.05
_DONE_SECONDS = 1.0
"""With nothing due, only a command in another process could bring work without a beat."""

Queue = tuple[Lane, Priority]


class Scheduler:
    """For the flow's own thread."""

    def __init__(self, index: Index, share: Share, start: Offsets, embedding: Embedding) -> None:
        """Nothing is built before `start` is accepted, so a backlog from a stop coalesces whole."""
        self._index = index
        self._share = share
        self._start = start
        self._embedding = embedding
        self._under_way: list[Batch] = []
        self._backoffs: dict[int, Backoff] = defaultdict(Backoff)
        self._begun: set[int] = set()
        self._failing: dict[int, set[str]] = {}
        self._seen = -1
        self._pull_at = self._bulk_at = 0.0
        self._rate = _Rate()

    @property
    def busy(self) -> bool:
        return bool(self._under_way)

    def wait(self, interrupted: Callable[[], bool]) -> bool:
        """Returns whether a pull could find something by now."""
        pulse = self._index.pulse
        pulse.wait(self._seen, self._pull_at - time.monotonic(), interrupted)
        if pulse.count == self._seen and time.monotonic() < self._pull_at:
            return False
        self._seen = pulse.count
        self._pull_at = time.monotonic() + (
            _IDLE_SECONDS if self._share.slots == 1 else _CLUSTER_IDLE_SECONDS
        )
        return True

    def pull(self) -> Batch | None:
        with self._index.catalog.glance() as connection:
            following = [each for each in list_generations(connection).values() if each.record.following]
            self._begun &= {each.number for each in following}
            ready = [each for each in following if self._ready(connection, each)]
            waiting = {generation.number: queues(connection, generation.tables) for generation in ready}
            if self._share.slots == 1 and len(ready) == len(following) and not any(waiting.values()):
                self._pull_at = time.monotonic() + _DONE_SECONDS
            # Live work goes first, but a rebuild always has a batch under way, so that it ends.
            building = {batch.generation.number for batch in self._under_way}
            ready.sort(key=lambda each: 1 if each.live else 2 if each.number in building else 0)
            for kind in _AT_ONCE:
                for generation in ready:
                    if batch := self._take(connection, generation, kind, waiting[generation.number]):
                        self._under_way.append(batch)
                        if len(batch.due) > 1 or sum(map(len, waiting.values())) > 1:
                            self._pull_at = 0.0  # there may be more
                        return batch
        return None

    def split(self, batch: Batch) -> list[Batch]:
        """Plans that need no embedder go on by themselves. Entities without a plan are free again."""
        groups = [p for p in batch.plans if not p.unembedded], [p for p in batch.plans if p.unembedded]
        parts = [replace(batch, plans=group, due=[plan.due for plan in group]) for group in groups if group]
        if not parts:
            return [batch]
        self._under_way.remove(batch)
        self._under_way.extend(parts)
        if len(batch.plans) < len(batch.due) or batch.kind == "slow":
            self._pull_at = 0.0
        return parts

    def finish(self, batch: Batch) -> None:
        self._under_way.remove(batch)
        number = batch.generation.number
        if batch.error is not None:
            self._backoffs[number].fail(batch.error)
            self._failing[number] = {due.key for due in batch.due}
            self._index.report(problem_name("build", batch), batch.error)
        elif self._ends_trouble(batch):
            self._backoffs[number].succeed()
            self._failing[number] = set()
            self._index.report(problem_name("build", batch), None)
        if batch.sound and batch.error is None and (rate := self._rate.add(batch)):
            with self._index.catalog.write() as connection:
                set_fact(connection, "documents_per_second", rate * self._share.slots)
        self._index.pulse.beat()

    def _ends_trouble(self, batch: Batch) -> bool:
        """Only the entities that met an outage show that it is over. The first batch clears an earlier run's."""
        failing = self._failing.get(batch.generation.number)
        return failing is None or any(plan.key in failing and plan.lane is None for plan in batch.plans)

    def _ready(self, connection: Connection, generation: Generation) -> bool:
        record, number = generation.record, generation.number
        if record.spec is None:
            return False
        if number not in self._begun:
            accepted = accepted_offsets(connection, number)
            if lag(accepted, load_offsets(record.target)) or (generation.live and lag(accepted, self._start)):
                return False
            if generation.live and not generation.chunks and _erasing(connection):
                return False  # an erase copies the collection, which costs nothing while that is empty
            self._begun.add(number)
        return record.held_until < time.time() and not self._backoffs[number].seconds_left

    def _take(
        self, connection: Connection, generation: Generation, kind: str, waiting: list[Queue]
    ) -> Batch | None:
        waiting = [queue for queue in waiting if _kind(generation, *queue) == kind]
        if not waiting or generation.record.spec is None:
            return None
        remote = generation.record.spec.embedder.url is not None  # it sets the pace, and needs wide batches
        gently = kind == "bulk" and self._index.foreground.busy and not remote
        same_kind = [batch for batch in self._under_way if batch.kind == kind]
        if kind == "slow" and not all(batch.plans for batch in same_kind):
            return None  # cutting takes the most memory, so it overlaps only with the later steps of another
        # One batch at a time, so that a single write or a search queues behind no more than that.
        if gently and (time.monotonic() < self._bulk_at or (same_kind and not self._embedding.hanging)):
            return None
        may_embed = len(same_kind) < _AT_ONCE[kind]
        # While the embedder hangs, changes that do not need it still get through, in one batch more.
        if not may_embed and not (self._embedding.hanging and all(batch.may_embed for batch in same_kind)):
            return None
        if not may_embed or not self._embedding.available(generation.number):
            waiting = [queue for queue in waiting if queue[0] != Lane.NEEDS_EMBEDDER]
        threshold = self._index.settings.index.backlog_documents
        if any(queue[1] == Priority.LOW for queue in waiting) and has_backlog(
            connection, generation.tables, threshold
        ):
            waiting = [queue for queue in waiting if queue[1] != Priority.LOW]

        taken = {
            due.key for b in self._under_way if b.generation.number == generation.number for due in b.due
        }
        pieces = _bulk_pieces(same_kind) if kind == "bulk" and not remote else USUAL_PIECES
        pieces = BUILDING.size if gently else pieces
        size = min(pieces, _ENTITIES[kind])
        found: list[Due] = []
        for queue in waiting:
            limit = size + sum((due.lane, due.priority) == queue for b in self._under_way for due in b.due)
            oldest = oldest_due(connection, generation.tables, *queue, self._share, limit)
            found += [due for due in oldest if due.key not in taken]
        found.sort(key=lambda due: (generation.live and due.priority != Priority.FRESH, due.since))
        if not found:
            return None
        if gently:
            self._pull_at = self._bulk_at = time.monotonic() + BUILDING.pause_seconds
        return Batch(generation, generation.record.spec, found[:size], pieces, kind, may_embed, time.time())


def _erasing(connection: Connection) -> bool:
    """Not if it is stuck, which must not keep an index from being restored."""
    return bool(unfinished_erasures(connection)) and not get_fact(connection, PROBLEM + "collections")


def _bulk_pieces(under_way: list[Batch]) -> int:
    """Small in an empty flow, so that the later steps have work soon. Large where Chroma is behind: it likes that."""
    queued = max((batch.room for batch in under_way if batch.writing), default=0)
    return min(
        _MOST_PIECES, max(3 * queued // 2, _RISING_PIECES[min(len(under_way), len(_RISING_PIECES) - 1)])
    )


def _kind(generation: Generation, lane: Lane, priority: Priority) -> str:
    if lane == Lane.SLOW:
        return "slow"
    return "fresh" if generation.live and priority == Priority.FRESH else "bulk"


class _Rate:
    """Documents a second, over the time that the flow was at work."""

    def __init__(self) -> None:
        self._documents = 0
        self._seconds = 0.0
        self._until = 0.0

    def add(self, batch: Batch) -> float | None:
        now = time.time()
        self._documents += len(batch.sound)
        self._seconds += now - max(self._until, batch.started_at)
        self._until = now
        if self._seconds < _RATE_SECONDS:
            return None
        rate, self._documents, self._seconds = self._documents / self._seconds, 0, 0.0
        return rate
