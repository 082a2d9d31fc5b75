"""What an indexing process does beside the flows. Of several processes, the first does it."""

import threading
import time
from functools import partial

from kappadex.projections.catalog.cache import prune_cache
from kappadex.projections.catalog.due import oldest_change
from kappadex.projections.catalog.facts import PROBLEM, get_fact, get_facts, set_fact
from kappadex.projections.catalog.generations import (
    Generation,
    accepted_offsets,
    change_generation,
    get_generation,
    list_generations,
)
from kappadex.projections.catalog.statements import count_rows
from kappadex.projections.index import Index
from kappadex.projections.specs import SAMPLE_DOCUMENTS, resolve_spec, save_spec, saved_spec
from kappadex.replay.catching_up import await_accepted
from kappadex.replay.collections import drop_stray_collections, heal, needs_filling, probe, sweep
from kappadex.replay.drilling import drop_scratch
from kappadex.replay.erasing import erase_marked
from kappadex.replay.rebuilding import finish_rebuild
from kappadex.replay.verifying import verify
from kappadex.schema.positions import Offsets, lag
from kappadex.schema.settings.embedder import FILE_TYPES
from kappadex.service.checks import record_check
from kappadex.service.loops import repeat, start

_PROBE_SECONDS = 60
_SCHEDULE_SECONDS = 2
_SHRINK_SECONDS = 30
_FIRST_DOCUMENTS_SECONDS = 10


def start_upkeep(
    index: Index, start_offsets: Offsets, ended: threading.Event, *, standing: bool
) -> list[threading.Thread]:
    def get_ready() -> None:
        probe(index, index.generation())
        await_accepted(index, None, start_offsets)
        index.ready.set()

    def collections() -> None:
        repeat(index, "collections", get_ready, None, ended)
        repeat(index, "collections", _Collections(index), 1, ended)

    def model(part: str) -> None:
        repeat(index, "spec", partial(_give_first_spec, index, ended), None, ended)
        repeat(index, part, partial(_load_model, index), None, ended)

    def replays() -> None:
        repeat(index, "replay", partial(_clear_leftovers, index), None, ended)
        if standing:
            repeat(index, "replay", partial(_scheduled, index), _SCHEDULE_SECONDS, ended)
        else:
            repeat(index, "replay", partial(_prune_when_due, index), None, ended)

    # A model that does not load is its generation's trouble alone, and holds up no rebuild.
    loading = partial(model, f"model of generation {index.generation().number}")
    threads = [start("collections", collections), start("model", loading), start("replays", replays)]
    if standing:  # a thread of its own, since it takes its time
        checks = partial(repeat, index, "verify", partial(_verify_when_due, index), _SCHEDULE_SECONDS, ended)
        threads.append(start("verify", checks))
    return threads


def sweep_all(index: Index, grace_seconds: float) -> None:
    with index.upkeep_lock:
        for generation in index.generations().values():
            while sweep(index, generation, grace_seconds):
                pass


class _Collections:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._probed_at = time.monotonic()
        self._saved: int | None = None

    def __call__(self) -> None:
        index = self._index
        suspect, regular = index.suspect.is_set(), time.monotonic() - self._probed_at > _PROBE_SECONDS
        index.suspect.clear()
        with index.upkeep_lock:
            generations = index.generations().values()
            for generation in generations:
                record = generation.record
                if (
                    suspect
                    or (record.following and (regular or needs_filling(index, generation)))
                    or record.next_collection
                ):
                    heal(index, generation.number)
                elif regular and record.collection:
                    index.vectors.release(record.collection)
                if generation.live and record.spec and self._saved != generation.number:
                    save_spec(index, record.spec)
                    self._saved = generation.number
            if regular:
                self._probed_at = time.monotonic()
                drop_stray_collections(index)
        try:
            sweep_all(index, index.settings.index.grace_seconds)
        except Exception as error:
            index.suspect_if(error)
            raise
        erase_marked(index)


def _give_first_spec(index: Index, ended: threading.Event) -> None:
    """The first documents choose the model, so this waits for the sources' first scans."""
    # A catalog that was lost comes back with the spec that it had.
    saved = None if index.generation().record.spec else saved_spec(index.store)
    while not ended.is_set():
        seen = index.pulse.count
        with index.catalog.read() as connection:
            live = get_generation(connection)
            if live.record.spec:
                return
            waiting, accepted = (
                count_rows(connection, live.tables.due),
                accepted_offsets(connection, live.number),
            )
            oldest = oldest_change(connection, live.tables, "since")
        embedder = index.settings.embedder
        chosen = saved or embedder.model is not None or embedder.type not in FILE_TYPES
        if chosen or (
            oldest is not None
            and (
                waiting >= SAMPLE_DOCUMENTS
                or time.time() - oldest > _FIRST_DOCUMENTS_SECONDS
                or (index.scanned.is_set() and not lag(accepted, index.ends()))
            )
        ):
            spec = saved or resolve_spec(index)
            save_spec(index, spec)
            with index.catalog.write() as connection:
                if get_generation(connection, live.number).record.spec is None:
                    change_generation(connection, live.number, spec=spec)
            index.pulse.beat()
        else:
            index.pulse.wait(seen, 0.25)


def _load_model(index: Index) -> None:
    """Before the first query needs it."""
    if spec := index.generation().record.spec:
        index.chunker(spec)


def _clear_leftovers(index: Index) -> None:
    """Of a drill or a switch that was killed, and of builds that outlasted their generation."""
    with index.catalog.read() as connection:
        generations, parts = list_generations(connection), get_facts(connection, PROBLEM)
    for part in parts:
        _, named, number = part.rpartition(" of generation ")
        following = (str(each.number) for each in generations.values() if each.record.following)
        if named and not part.startswith("source ") and number not in following:
            index.report(part, None)
    if any(map(_is_leftover, generations.values())):
        with index.replay_lock:
            drop_scratch(index)
            for generation in filter(_is_leftover, index.generations().values()):
                index.change_generation(generation.number, following=False)


def _is_leftover(generation: Generation) -> bool:
    """Unless a replay is under way."""
    record = generation.record
    return record.state == "scratch" or (record.state in ("kept", "frozen") and record.following)


def _scheduled(index: Index) -> None:
    generations = index.generations().values()
    for generation in generations:
        if generation.record.state == "building" and generation.record.following:
            finish_rebuild(index, generation.number)
    _prune_when_due(index)
    _clear_leftovers(index)


def _verify_when_due(index: Index) -> None:
    with index.catalog.read() as connection:
        live, last = get_generation(connection), get_fact(connection, "check/verify")
    age = time.time() - (last["at"] if last else live.record.created_at)
    if age > index.settings.index.verify_hours * 3600 and index.ready.is_set():
        record_check(index, "verify", verify(index, live.number, repair=True, gently=True))


def _prune_when_due(index: Index) -> None:
    with index.catalog.read() as connection:
        last = get_fact(connection, "pruned_at") or get_generation(connection).record.created_at
    if time.time() - last > index.settings.index.verify_hours * 3600:
        prune_cache(index.catalog, index.settings.index.cache_days * 86_400)
        with index.catalog.write() as connection:
            set_fact(connection, "pruned_at", time.time())
        index.catalog.shrink(_SHRINK_SECONDS)
