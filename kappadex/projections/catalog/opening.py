"""Opens the catalog, and makes it on first use."""

import secrets

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.database import Database
from kappadex.projections.catalog.facts import get_fact, set_fact
from kappadex.projections.catalog.generations import add_generation
from kappadex.projections.catalog.tables import SHARED, facts
from kappadex.schema.formats import FORMAT, check_format
from kappadex.schema.settings import Settings


def open_catalog(settings: Settings) -> Database:
    """A catalog always has a live generation."""
    catalog = Database(settings.catalog.url or f"sqlite:///{settings.data_dir / 'catalog.db'}")
    with catalog.read() as connection:
        found = _format(connection)
    if found is None:
        with catalog.write() as connection:
            found = _format(connection) or _create(connection)
    check_format(found, "The catalog")
    return catalog


def _format(connection: Connection) -> int | None:
    return int(get_fact(connection, "format")) if sa.inspect(connection).has_table(facts.name) else None


def _create(connection: Connection) -> int:
    SHARED.create_all(connection, checkfirst=False)
    set_fact(connection, "format", FORMAT)
    set_fact(connection, "index_id", secrets.token_hex(6))
    add_generation(connection, "live")
    return FORMAT
