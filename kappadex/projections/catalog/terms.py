"""Finds the entities that a narrow reader list or filter can match, without a scan.

Terms are cut short and numbers rounded, so what they find is a superset. The search tests each entity itself.
"""

import struct
from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.statements import Query, put
from kappadex.projections.catalog.tables import Tables
from kappadex.schema.answers import Caller
from kappadex.schema.entities import EVERYONE, Readers
from kappadex.schema.filters import Fields, Filter, Group, Scalar, kind_of

Term = tuple[str, str, str]

_CHARACTERS = 100
_MOST_PARTS = 16


def reader_terms(key: str, tenant: str, readers: Readers | None) -> set[Term]:
    return {(f"r{tenant}", reader, key) for reader in ((EVERYONE,) if readers is None else readers)}


def field_terms(key: str, fields: Fields) -> set[Term]:
    return {(_name(field), _value(value), key) for field, values in fields.items() for value in values}


def replace_terms(connection: Connection, tables: Tables, old: set[Term], new: set[Term]) -> None:
    terms = tables.terms
    if gone := old - new:
        statement = terms.delete().where(*(column == sa.bindparam(column.name) for column in terms.c))
        connection.execute(
            statement, [{"name": name, "value": value, "key": key} for name, value, key in gone]
        )
    put(connection, terms, sorted(new - old))


def narrowings(tables: Tables, caller: Caller, where: Group | None) -> list[Query]:
    """Queries for keys, each of which holds every entity that can be a hit."""
    terms = tables.terms.c
    readable = (terms.name == f"r{caller.tenant}") & terms.value.in_([EVERYONE, *caller.principals])
    conditions = [readable, *(_conditions(tables, where) if where else ())]
    return [sa.select(terms.key).where(condition) for condition in conditions[:_MOST_PARTS]]


def _conditions(tables: Tables, where: Filter) -> Iterable[sa.ColumnElement[bool]]:
    terms = tables.terms.c
    if isinstance(where, Group):
        parts = [list(_conditions(tables, part)) for part in where.parts]
        if where.operator == "$and":
            return [condition for part in parts for condition in part]
        return [sa.or_(*(part[0] for part in parts))] if all(parts) and len(parts) <= _MOST_PARTS else []
    named = terms.name == _name(where.field)
    values = [_value(value) for value in where.values]
    if where.operator == "$in":
        return [named & terms.value.in_(values)]
    if where.operator == "$nin":
        return [named]
    return [
        named & (terms.value >= values[0] if where.operator.startswith("$g") else terms.value <= values[0])
    ]


def _name(field: str) -> str:
    return "f" + _text(field)


def _text(text: str) -> str:
    return text.partition("\0")[0][:_CHARACTERS]


def _value(value: Scalar) -> str:
    """Sorts as the values do."""
    if isinstance(value, str):
        return "s" + _text(value)
    (bits,) = struct.unpack(">Q", struct.pack(">d", value + 0.0))
    return f"{kind_of(value)}{bits ^ (2**64 - 1 if bits >> 63 else 2**63):016x}"
