"""Opens the catalog, and makes it on first use."""

import secrets

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.log.epochs import read_epochs
from kappadex.log.store import Store
from kappadex.projections.catalog.database import Database
from kappadex.projections.catalog.facts import get_fact, set_fact
from kappadex.projections.catalog.generations import add_generation
from kappadex.projections.catalog.tables import SHARED, facts
from kappadex.schema.errors import Refused
from kappadex.schema.formats import FORMAT, check_format
from kappadex.schema.settings import Settings


def open_catalog(settings: Settings) -> Database:
    """A catalog always has a live generation."""
    catalog = Database(settings.catalog.url or f"sqlite:///{settings.data_dir / 'catalog.db'}")
    try:
        with catalog.read() as connection:
            found = _format(connection)
        if found is None:
            with catalog.write() as connection:
                found = _format(connection) or _create(connection)
        check_format(found, "The catalog")
    except BaseException:
        catalog.close()
        raise
    return catalog


def check_origin(catalog: Database, store: Store) -> None:
    """A catalog belongs to the history that it first met, which is known by its first log."""
    if not (epochs := read_epochs(store)):
        return
    with catalog.read() as connection:
        origin = get_fact(connection, "origin")
    if origin is None:
        with catalog.write() as connection:
            origin = get_fact(connection, "origin") or epochs[0].log_id
            set_fact(connection, "origin", origin)
    if origin != epochs[0].log_id:
        raise Refused(
            f"The catalog {catalog.name} belongs to another index than the log and the store.",
            hint="Check [catalog] url. An empty catalog is filled from the log.",
        )


def _format(connection: Connection) -> int | None:
    return int(get_fact(connection, "format")) if sa.inspect(connection).has_table(facts.name) else None


def _create(connection: Connection) -> int:
    SHARED.create_all(connection, checkfirst=False)
    set_fact(connection, "format", FORMAT)
    set_fact(connection, "index_id", secrets.token_hex(6))
    add_generation(connection, "live")
    return FORMAT
