"""Switches, rolls back and drops generations."""

import time

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.facts import forget_problems
from kappadex.projections.catalog.feed import announce
from kappadex.projections.catalog.generations import (
    Generation,
    accepted_offsets,
    change_generation,
    get_generation,
    remove_generation,
)
from kappadex.projections.catalog.statements import count_rows
from kappadex.projections.index import Index
from kappadex.projections.specs import save_spec
from kappadex.replay.catching_up import await_built, holding
from kappadex.replay.collections import drop_stray_collections, heal
from kappadex.replay.verifying import verify
from kappadex.schema.errors import Damaged, Refused
from kappadex.schema.positions import dump_offsets, lag, load_offsets

_SHRINK_SECONDS = 3


def catch_up(index: Index, number: int) -> None:
    """Bring the generation up to the log's end as of now, or to its `until`, and verify it."""
    until = index.generation(number).record.until
    target = index.ends() if until is None else load_offsets(until)
    index.change_generation(number, following=True, target=dump_offsets(target), error=None)
    heal(index, number)
    await_built(index, number, target)
    report = verify(index, number, repair=True, sample=0)
    if not report.passed:
        first = report.differences[0]
        raise Damaged(
            f"Generation {number} failed verification: {first.kind}: {first.detail}",
            hint=f"See: kappadex verify --generation {number}",
        )


def switch(index: Index, number: int, *, force: bool = False) -> None:
    """Make the generation live. No search afterwards shows less, or more, than one before could have."""
    with index.replay_lock:
        generation = index.generation(number)
        if generation.live:
            return
        record = generation.record
        if record.state not in ("building", "kept") or record.spec is None or record.until is not None:
            what = "frozen" if record.until is not None else record.state if record.spec else "empty"
            raise Refused(f"Generation {number} is {what}, so it cannot become the live one.")
        try:
            catch_up(index, number)
            go_live(index, number, force=force)
        finally:
            if (after := index.generations().get(number)) and after.record.state == "kept":
                index.change_generation(number, following=False)


def go_live(index: Index, number: int, *, force: bool = False) -> None:
    """For a generation that has caught up. Then drops those that are no longer kept."""
    while not _switch_when_level(index, number, force):
        await_built(index, number, index.ends())
    if spec := index.generation(number).record.spec:
        save_spec(index, spec)
    settings = index.settings.index
    served = sorted((each.record.served_until or 0, each.number) for each in _served(index))[::-1]
    for until, old in served[settings.keep_generations - 1 :]:
        index.stop.wait(min(until - time.time(), 0) + settings.grace_seconds)  # for searches under way
        drop(index, old)


def previous(index: Index) -> int:
    """The generation that served before the live one."""
    if not (served := _served(index)):
        raise Refused("No earlier generation is kept.", hint="See: kappadex generations list")
    return max(served, key=lambda generation: generation.record.served_until or 0).number


def drop(index: Index, number: int) -> None:
    with index.upkeep_lock:
        with index.catalog.write() as connection:
            if get_generation(connection, number).live:
                raise Refused(f"Generation {number} is the live one.", hint="Switch to another first.")
            remove_generation(connection, number)
            forget_problems(connection, f" of generation {number}")
        index.pulse.beat()
        drop_stray_collections(index)
        index.keep_tools([each.record.spec for each in index.generations().values() if each.record.spec])
        index.catalog.shrink(_SHRINK_SECONDS)


def _served(index: Index) -> list[Generation]:
    return [g for g in index.generations().values() if g.record.state == "kept" and g.record.served_until]


def _switch_when_level(index: Index, number: int, force: bool) -> bool:
    """Stops the live generation's building for a moment, so that the other can draw level under any load."""
    with holding(index, index.generation().number) as deadline:
        while time.time() < deadline:
            seen = index.pulse.count
            with index.catalog.write() as connection:
                if _try_switch(connection, number, force):
                    return True
            index.pulse.wait(seen, 0.02)
        return False


def _try_switch(connection: Connection, number: int, force: bool) -> bool:
    old, new = get_generation(connection), get_generation(connection, number)
    if new.live:
        return True
    if lag(accepted_offsets(connection, number), accepted_offsets(connection, old.number)):
        return False
    if _behind(connection, old, new, new.tables.due):
        return False
    if not force and (failed := _behind(connection, old, new, new.tables.failures)):
        raise Refused(
            f"{failed:,} documents that generation {old.number} serves have failed in generation {number}.",
            hint=f"See `kappadex failed list --generation {number}`; "
            f"`kappadex generations switch {number} --force` goes without them.",
        )
    change_generation(connection, old.number, state="kept", following=False, served_until=time.time())
    change_generation(connection, number, state="live", following=True, switch=False, served_until=None)
    forget_problems(connection, f" of generation {old.number}")
    announce(connection, number, [("switch", "", "")])
    return True


def _behind(connection: Connection, old: Generation, new: Generation, among: sa.Table) -> int:
    """How many of these entities the old generation serves in a higher version than the new one."""
    serving, built = old.tables.documents, new.tables.documents
    level = sa.exists().where(built.c.key == serving.c.key, built.c.content >= serving.c.content)
    return count_rows(connection, serving, serving.c.key.in_(sa.select(among.c.key)), ~level)
