"""Makes what is left after a loss fit to be replayed. `kappadex.service.restoring` then runs the flows."""

from contextlib import closing

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.log.epochs import read_epochs
from kappadex.log.factory import open_log, open_store
from kappadex.log.mirror import mirrored_ends
from kappadex.log.mirror_repair import repair_mirror
from kappadex.log.replay_reader import check_mirror, log_ends
from kappadex.log.store import Store
from kappadex.projections.catalog.generations import accepted_offsets, get_generation
from kappadex.projections.catalog.leases import indexing
from kappadex.projections.catalog.opening import check_origin, open_catalog
from kappadex.projections.specs import saved_spec
from kappadex.replay.auditing import describe
from kappadex.schema.errors import NotFound, Refused
from kappadex.schema.positions import Offsets, lag
from kappadex.schema.settings import Settings
from kappadex.schema.settings.storage import LogSettings

_NAMED = 10


def reopen(settings: Settings) -> bool:
    """Check the store, and begin a new epoch if the log is lost. Returns whether it did. Safe to repeat."""
    store = open_store(settings)
    if not read_epochs(store):
        raise NotFound("The store holds no index, so there is nothing to restore.", hint="Check [store] url.")
    saved_spec(store)
    surviving = _surviving_ends(settings, store)
    check_mirror(store)
    if surviving is None:
        _check_former_log(settings, store)
    with closing(open_catalog(settings)) as catalog, catalog.read() as connection:
        check_origin(catalog, store)
        _check_catalog(settings, connection, surviving or mirrored_ends(store))
        # With an embedded Chroma, the caller owns the data folder, so a lease is a dead process's.
        if surviving is None and settings.vectors.url and indexing(connection):
            raise Refused(
                "Another process is still indexing.", hint="Stop every kappadex process, then restore."
            )
    if surviving is None:
        open_log(settings, store, new_epoch=True).close()
    return surviving is None


def _surviving_ends(settings: Settings, store: Store) -> Offsets | None:
    """None if the log is lost. One that is not mends the mirror, which a replay reads first."""
    try:
        log = open_log(settings, store)
    except Refused:
        return None
    with closing(log):
        repair_mirror(log, store)
        return log_ends(log, store)


def _check_former_log(settings: Settings, store: Store) -> None:
    """A move must not leave acknowledged changes behind in the embedded log."""
    try:
        log = open_log(settings.model_copy(update={"log": LogSettings()}), store)
    except Refused:
        return
    with closing(log):
        if missing := lag(mirrored_ends(store), log.ends()):
            raise Refused(
                f"The log in {settings.data_dir} has {missing:,} events that the store lacks.",
                hint="Run `kappadex run --once` with the former configuration, copy the store again,"
                " then restore.",
            )


def _check_catalog(settings: Settings, connection: Connection, ends: Offsets) -> None:
    """A catalog that is ahead would serve what no replay can give."""
    live = get_generation(connection)
    accepted = accepted_offsets(connection, live.number)
    if not (lost := lag(ends, accepted)):
        return
    history, entities = live.tables.history.c, live.tables.entities.c
    beyond = (
        (history.epoch == s.epoch) & (history.partition == s.partition) & (history.offset >= ends.get(s, 0))
        for s in accepted
    )
    events = sa.select(history.op, entities.tenant, entities.source, entities.entity_id).where(
        entities.key == history.key, sa.or_(*beyond)
    )
    first = connection.execute(events.order_by(history.op == "upsert").limit(_NAMED))
    named = "; ".join(f"{op} {describe(*entity)}" for op, *entity in first)
    step = (
        "Point [catalog] url at an empty database"
        if settings.catalog.url
        else f"Move catalog.db, catalog.db-wal and catalog.db-shm out of {settings.data_dir}"
    )
    raise Refused(
        f"The catalog has accepted {lost:,} events that were lost with the log, among them: {named}.",
        hint=f"{step}, then restore again. Sources capture their changes anew; send the others again.",
    )
