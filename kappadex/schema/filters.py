"""Metadata filters: `{"lang": "zh", "year": {"$gte": 2020}, "$or": [...]}`."""

import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kappadex.schema import limits

Scalar = str | int | float | bool
Fields = Mapping[str, list[Scalar]]

RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
SOURCE_FIELD = "_source"


class Test(NamedTuple):
    """`$in`, `$nin` or a range, on one field. A document without the field passes none."""

    field: str
    operator: str
    values: tuple[Scalar, ...]


class Group(NamedTuple):
    operator: str
    parts: tuple["Test | Group", ...]


Filter = Test | Group


def parse_filter(where: Mapping[str, Any]) -> Group:
    """Raise ValueError with the cause."""
    parsed = _parse(where, 1)
    if _size(parsed) > limits.FILTER_VALUES:
        raise ValueError(f"has more than {limits.FILTER_VALUES} values")
    return parsed


def fields_of(metadata: Mapping[str, Any], source: str) -> Fields:
    """What filters see: nested keys joined by dots, and each item of a list."""
    fields: dict[str, list[Scalar]] = {}
    for name, value in _flatten(metadata, ""):
        fields.setdefault(name, []).append(value)
    return fields | {SOURCE_FIELD: [source]}


def matches(where: Filter, fields: Fields) -> bool:
    if isinstance(where, Group):
        combine = all if where.operator == "$and" else any
        return combine(matches(part, fields) for part in where.parts)
    found = fields.get(where.field, ())
    compare = RANGES.get(where.operator, operator.eq)
    hit = any(kind_of(a) == kind_of(b) and compare(a, b) for a in found for b in where.values)
    return bool(found) and not hit if where.operator == "$nin" else hit


def kind_of(value: Scalar) -> str:
    """Values compare only within a kind, so `true` is not 1."""
    return "b" if isinstance(value, bool) else "s" if isinstance(value, str) else "n"


def _flatten(value: Any, name: str) -> Iterator[tuple[str, Scalar]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flatten(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value:
            yield from _flatten(item, name)
    elif value is not None:
        yield name, value


def _parse(where: Any, depth: int) -> Group:
    if depth > limits.NESTING:
        raise ValueError(f"is nested more than {limits.NESTING} deep")
    if not isinstance(where, Mapping):
        raise ValueError("$and and $or take a list of objects")
    parts: list[Filter] = []
    for name, value in where.items():
        if name in ("$and", "$or"):
            if not isinstance(value, list) or not value:
                raise ValueError(f"{name} takes a list of one or more filters")
            parts.append(Group(name, tuple(_parse(part, depth + 1) for part in value)))
        elif name.startswith("$"):
            raise ValueError(f"{name!a} is not $and, $or or a field")
        elif value == {}:
            raise ValueError(f"{name!a} has no operator")
        else:
            tests = value if isinstance(value, Mapping) else {"$eq": value}
            parts.extend(_test(name, *test) for test in tests.items())
    return Group("$and", tuple(parts))


def _test(field: str, name: str, value: Any) -> Test:
    if name not in ("$eq", "$ne", "$in", "$nin", *RANGES):
        raise ValueError(f"{name!a} is not one of $eq, $ne, $in, $nin, $gt, $gte, $lt, $lte")
    if (name in ("$in", "$nin")) != isinstance(value, list):
        raise ValueError(f"{field!a}: $in and $nin take a list, and the other operators one value")
    values = tuple(value) if isinstance(value, list) else (value,)
    for item in (field, *values):
        if isinstance(item, str):
            item.encode()  # a lone surrogate raises a ValueError
        elif not isinstance(item, int | float) or not -math.inf < item < math.inf or abs(item) > 1e308:
            raise ValueError(f"{field!a} can be compared with text, finite numbers, true and false")
    return Test(field, {"$eq": "$in", "$ne": "$nin"}.get(name, name), values)


def _size(where: Filter) -> int:
    return max(1, sum(map(_size, where.parts)) if isinstance(where, Group) else len(where.values))
