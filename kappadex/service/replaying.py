"""Operations on generations: rebuild, switch, drill, verify, erase and evaluate."""

import time

from kappadex.projections.catalog.entities import load_entities
from kappadex.projections.catalog.generations import get_generation, published_offsets
from kappadex.projections.index import Index
from kappadex.replay import drilling, evaluating, generations, verifying
from kappadex.replay.catching_up import await_accepted
from kappadex.replay.drill_files import write_report
from kappadex.replay.erasing import erase_marked
from kappadex.replay.estimating import estimate_rebuild
from kappadex.replay.rebuilding import finish_rebuild, start_rebuild
from kappadex.schema import requests
from kappadex.schema.errors import NotFound
from kappadex.schema.positions import dump_offsets
from kappadex.schema.reports import Done, Drill, Erased, Estimate, Evaluation, Named, Rebuilt, Verification
from kappadex.service.checks import record_check
from kappadex.service.grants import Grant
from kappadex.service.reading import await_ready
from kappadex.service.status import describe_generation
from kappadex.service.writing import removals, write


def rebuild(index: Index, grant: Grant, request: requests.Rebuild) -> Rebuilt:
    started = time.monotonic()
    number = start_rebuild(index, switch=request.switch, until=request.until)
    finish_rebuild(index, number)
    return _rebuilt(index, number, started)


def estimate(index: Index, grant: Grant, request: requests.Nothing) -> Estimate:
    return estimate_rebuild(index)


def switch(index: Index, grant: Grant, request: requests.Switch) -> Rebuilt:
    started = time.monotonic()
    generations.switch(index, request.generation, force=request.force)
    return _rebuilt(index, request.generation, started)


def rollback(index: Index, grant: Grant, request: requests.Rollback) -> Rebuilt:
    return switch(index, grant, requests.Switch(generation=generations.previous(index), force=request.force))


def drop(index: Index, grant: Grant, request: requests.Drop) -> Done:
    generations.drop(index, request.generation)
    return Done(message=f"Dropped generation {request.generation}.")


def drill(index: Index, grant: Grant, request: requests.Nothing) -> Drill:
    report = drilling.drill(index)
    write_report(index.settings.data_dir / "drills", report)
    record_check(index, "drill", report)
    return report


def verify(index: Index, grant: Grant, request: requests.Verify) -> Verification:
    generation = index.generation(request.generation)
    report = verifying.verify(index, generation.number, repair=request.repair)
    if generation.live:
        record_check(index, "verify", report)
    return report


def evaluate(index: Index, grant: Grant, request: requests.Evaluate) -> Evaluation:
    await_ready(index)
    return evaluating.evaluate(index, request)


def erase(index: Index, grant: Grant, request: requests.OfEntities) -> Erased:
    """Returns once the content is gone. After a crash, the next start finishes the work."""
    changes = removals(index, grant, request, "erase")
    await_accepted(index, None, index.ends())
    with index.catalog.read() as connection:
        known = load_entities(
            connection, get_generation(connection).tables, [each.entity.key for each in changes]
        )
    if unknown := [change.entity_id for change in changes if change.entity.key not in known]:
        raise NotFound(
            f"The source {request.source} never had {', '.join(unknown[:10])}.", hint="Nothing was erased."
        )
    write(index, grant, changes)
    await_accepted(index, None, index.ends())
    erase_marked(index)
    remains = [
        "Identifiers, reader lists, times, actors, reasons and payload hashes stay in the log and its mirror."
    ]
    if request.source in index.settings.sources:
        remains.append("The source's own copy is untouched, and is indexed again if it changes.")
    if index.settings.vectors.url:
        remains.append(
            "The Chroma server keeps deleted text until it is vacuumed and its unused index folders are removed."
        )
    if not index.catalog.embedded:
        remains.append("PostgreSQL's write-ahead log and backups keep deleted rows until they are recycled.")
    return Erased(entities=[Named(**change.entity._asdict()) for change in changes], remains=remains)


def _rebuilt(index: Index, number: int, started: float) -> Rebuilt:
    ends = index.ends()
    with index.catalog.read() as connection:
        generation = get_generation(connection, number)
        described, position = (
            describe_generation(connection, generation, ends),
            published_offsets(connection, number),
        )
    seconds = round(time.monotonic() - started, 2)
    return Rebuilt(
        generation=described, position=dump_offsets(position), switched=generation.live, seconds=seconds
    )
