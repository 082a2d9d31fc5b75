"""Small named JSON values: the catalog's identity, counters, problems and the last checks."""

import time
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.database import Database
from kappadex.projections.catalog.statements import put, remove
from kappadex.projections.catalog.tables import facts

PROBLEM = "problem/"

_GET = sa.select(facts.c.value).where(facts.c.name == sa.bindparam("name"))


def get_fact(connection: Connection, name: str) -> Any:
    value = connection.scalar(_GET, {"name": name})
    return None if value is None else orjson.loads(value)


def get_facts(connection: Connection, prefix: str) -> dict[str, Any]:
    """By the rest of their names."""
    rows = connection.execute(sa.select(facts).where(facts.c.name.startswith(prefix, autoescape=True)))
    return {name.removeprefix(prefix): orjson.loads(value) for name, value in rows}


def set_fact(connection: Connection, name: str, value: Any) -> None:
    """None removes it."""
    if value is None:
        remove(connection, facts.c.name, [name])
    else:
        put(connection, facts, [(name, orjson.dumps(value))])


def set_problem(catalog: Database, part: str, cause: str | None) -> bool:
    """Record what `status` says about a part, or clear it. Returns whether that is news."""
    with catalog.glance() as connection:
        known = get_fact(connection, PROBLEM + part) or {}
    if known.get("cause") == cause:
        return False
    with catalog.write() as connection:
        set_fact(
            connection, PROBLEM + part, cause and {"cause": cause, "since": known.get("since", time.time())}
        )
    return True


def forget_problems(connection: Connection, ending: str) -> None:
    """Clear the problems of the parts whose names end so."""
    parts = get_facts(connection, PROBLEM)
    remove(connection, facts.c.name, [PROBLEM + part for part in parts if part.endswith(ending)])
