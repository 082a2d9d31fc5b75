"""How the index stands. Needs neither Chroma nor a model, and answers while the log or the store is away."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from sqlalchemy import Connection

from kappadex.log.event_log import Page
from kappadex.log.replay_reader import open_replay
from kappadex.projections.catalog.due import has_backlog, oldest_change
from kappadex.projections.catalog.erasures import unfinished_erasures
from kappadex.projections.catalog.facts import PROBLEM, get_fact, get_facts
from kappadex.projections.catalog.failures import count_failed
from kappadex.projections.catalog.generations import (
    Generation,
    accepted_offsets,
    list_generations,
    live_of,
    published_offsets,
)
from kappadex.projections.catalog.leases import indexing
from kappadex.projections.catalog.statements import count_rows
from kappadex.projections.index import Index
from kappadex.projections.specs import spec_differences
from kappadex.schema.errors import KappadexError
from kappadex.schema.events import decode_event
from kappadex.schema.positions import Offsets, Stream, dump_offsets, lag, load_offsets
from kappadex.schema.reports import Generations, GenerationStatus, Problem, SourceStatus, Status, moment
from kappadex.schema.requests import Nothing
from kappadex.service.checks import QUARTER_SECONDS, last_check
from kappadex.service.grants import Grant

_PEEK_EVENTS = 16
_PEEK_SECONDS = 3


def status(index: Index, grant: Grant, request: Nothing) -> Status:
    return read_status(index)


def generations(index: Index, grant: Grant, request: Nothing) -> Generations:
    ends = index.ends()
    with index.catalog.read() as connection:
        known = list_generations(connection).values()
        return Generations(generations=[_describe(index, connection, each, ends) for each in known])


def read_status(index: Index, earlier: Status | None = None) -> Status:
    """Whoever polls gives the `earlier` one, so that an idle index sends its store no requests."""
    settings, problems = index.settings, list[Problem]()
    ends = _ask("log", index.ends, problems)
    idle = earlier and not earlier.mirror_lag_events and earlier.log_position == dump_offsets(ends)
    mirrored = ends if idle or not ends else _ask("mirror", lambda: index.mirror.ends(), problems)
    with index.catalog.read() as connection:
        known = list_generations(connection)
        live, now = live_of(known), time.time()
        accepted, spec = accepted_offsets(connection, live.number), live.record.spec
        described = {number: _describe(index, connection, each, ends) for number, each in known.items()}
        recorded = get_facts(connection, PROBLEM)
        sources = _sources(index, connection, live, recorded)
        problems += [
            Problem(part=part, cause=problem["cause"], since=moment(problem["since"]))
            for part, problem in recorded.items()
            if not part.startswith("source ") and all(part != each.part for each in problems)
        ]
        if live.chunks and live.record.collection is None:
            problems.append(Problem(part="collections", cause="Chroma's collection is being filled again."))
        pending_seconds = now - (oldest_change(connection, live.tables, "changed_at") or now)
        unaccepted_seconds = _unaccepted_seconds(index, accepted, ends)
        return Status(
            **described[live.number].model_dump(
                include={"generation", "documents", "chunks", "lag_events", "pending", "failed", "dead_share"}
            ),
            log_position=dump_offsets(ends),
            accepted_position=dump_offsets(dict.fromkeys(ends, 0) | accepted),
            published_position=dump_offsets(
                dict.fromkeys(ends, 0) | published_offsets(connection, live.number)
            ),
            indexing=indexing(connection),
            documents_per_second=get_fact(connection, "documents_per_second"),
            oldest_pending_seconds=round(max(0.0, pending_seconds), 3),
            oldest_unaccepted_seconds=round(unaccepted_seconds, 3),
            mirror_lag_events=lag(mirrored, ends),
            erasures_pending=len(unfinished_erasures(connection)),
            model=spec and spec.embedder.model,
            rebuild_needed=spec_differences(settings, spec) if spec else [],
            problems=problems,
            sources=sources,
            generations=list(described.values()),
            last_verify=last_check(connection, "verify", 2 * settings.index.verify_hours * 3600),
            last_drill=last_check(connection, "drill", QUARTER_SECONDS),
            breaches=_breaches(
                index, max(pending_seconds, unaccepted_seconds), unaccepted_seconds, recorded, problems
            ),
        )


def _describe(
    index: Index, connection: Connection, generation: Generation, ends: Offsets
) -> GenerationStatus:
    described = describe_generation(connection, generation, ends)
    prefix = f"kappadex.{get_fact(connection, 'index_id')}." if index.settings.vectors.url else ""
    described.collection = generation.record.collection and prefix + generation.record.collection
    return described


def describe_generation(connection: Connection, generation: Generation, ends: Offsets) -> GenerationStatus:
    record = generation.record
    return GenerationStatus(
        generation=generation.number,
        state=record.state,
        following=record.following,
        documents=generation.documents,
        chunks=generation.chunks,
        pending=count_rows(connection, generation.tables.due),
        failed=count_failed(connection, generation.tables),
        lag_events=lag(
            accepted_offsets(connection, generation.number),
            ends if record.until is None else load_offsets(record.until),
        ),
        dead_share=round(generation.dead_share, 4),
        created_at=moment(record.created_at),
        served_until=moment(record.served_until) if record.served_until else None,
        spec=record.spec,
        error=record.error,
    )


def _ask(part: str, ends: Callable[[], dict[Stream, int]], problems: list[Problem]) -> dict[Stream, int]:
    try:
        return ends()
    except KappadexError as error:
        problems.append(Problem(part=part, cause=str(error)))
        return {}


def _sources(
    index: Index, connection: Connection, live: Generation, problems: dict[str, Any]
) -> list[SourceStatus]:
    reports, configured = get_facts(connection, "source/"), index.settings.sources
    low = {name for name, source in configured.items() if source.priority == "low"}
    backlog = bool(low) and has_backlog(connection, live.tables, index.settings.index.backlog_documents)
    errors = {
        part.removeprefix("source "): each["cause"]
        for part, each in problems.items()
        if part.startswith("source ")
    }
    return [
        SourceStatus(
            name=name,
            type=configured[name].type if name in configured else None,
            error=errors.get(name),
            paused=backlog and name in low,
            **reports.get(name, {}),
        )
        for name in sorted({*configured, *reports, *errors})
    ]


def _unaccepted_seconds(index: Index, accepted: Offsets, ends: Offsets) -> float:
    """Each stream that is behind is looked at, since one process of several may be the stuck one."""
    unseen = {
        stream: accepted.get(stream, 0) for stream, end in ends.items() if accepted.get(stream, 0) < end
    }
    oldest = now = time.time()
    with suppress(KappadexError):
        while unseen and time.time() < now + _PEEK_SECONDS:
            with closing(open_replay(index.log, index.store, unseen)) as reader:
                for page in reader.read(_PEEK_EVENTS * len(unseen), 1):
                    logged_at = _first_time(page)
                    oldest = min(oldest, logged_at or now)
                    if logged_at or page.end >= ends[page.stream]:
                        unseen.pop(page.stream, None)
                    elif page.stream in unseen:
                        unseen[page.stream] = page.end
    return now - oldest


def _first_time(page: Page) -> float | None:
    for record in page.records:
        with suppress(KappadexError):  # what is malformed has no time, and must not hide what waits behind it
            event = decode_event(record.value)
            return (event.logged_at or event.occurred_at).timestamp()
    return None


def _breaches(
    index: Index,
    edit_seconds: float,
    delete_seconds: float,
    recorded: dict[str, Any],
    problems: list[Problem],
) -> list[str]:
    """Work that is still stuck counts. So does a source or a log that cannot be read, since it may hold some."""
    objectives, breaches = index.settings.freshness, []
    if edit_seconds > objectives.edit_seconds:
        breaches.append(
            f"An edit has waited {edit_seconds:,.0f} s; the objective is {objectives.edit_seconds:g} s."
        )
    if delete_seconds > objectives.delete_seconds:
        breaches.append(
            f"An event, which may be a delete or a revocation, has waited {delete_seconds:,.0f} s to be accepted;"
            f" the objective is {objectives.delete_seconds:g} s."
        )
    for part, problem in recorded.items():
        if (
            part.startswith("source ")
            and (seconds := time.time() - problem["since"]) > objectives.delete_seconds
        ):
            breaches.append(f"The {part} has failed for {seconds:,.0f} s, so its deletes may be waiting.")
    return breaches + ["The log cannot be read, so freshness is unknown."] * any(
        p.part == "log" for p in problems
    )
