import pytest

from kappadex.schema import limits
from kappadex.schema.filters import fields_of, matches, parse_filter

METADATA = {
    "n": 1,
    "yes": True,
    "none": None,
    "tags": ["红", "blue"],
    "a": {"b": [{"c": 2.5}]},
    "_source": "x",
}


def nested(depth):
    return {"$and": [nested(depth - 1)]} if depth > 1 else {"n": 1}


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, True),
        ({"n": 1.0}, True),
        ({"n": "1"}, False),
        ({"n": True}, False),
        ({"yes": 1}, False),
        ({"n": {"$gte": 1, "$lt": 2}}, True),
        ({"n": {"$gt": 1}}, False),
        ({"n": {"$lt": "z"}}, False),
        ({"tags": "红"}, True),
        ({"tags": {"$ne": "红"}}, False),
        ({"tags": {"$nin": ["green"]}}, True),
        ({"a.b.c": {"$lte": 2.5}}, True),
        ({"none": {"$ne": 1}}, False),
        ({"missing": {"$nin": [1]}}, False),
        ({"_source": "docs"}, True),
        ({"_source": "x"}, False),
        ({"$or": [{"n": 2}, {"yes": True}]}, True),
        ({"$or": [{"n": 1}], "yes": False}, False),
        (nested(limits.NESTING), True),
        ({"n": {"$in": list(range(limits.FILTER_VALUES))}}, True),
    ],
)
def test_what_a_filter_matches(where, expected):
    assert matches(parse_filter(where), fields_of(METADATA, "docs")) == expected


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"$not": []}, "is not .and, .or or a field"),
        ({"$or": []}, "one or more"),
        ({"$and": [1]}, "list of objects"),
        ({"n": {}}, "no operator"),
        ({"n": {"$like": 1}}, "is not one of"),
        ({"n": [1]}, "one value"),
        ({"n": {"$in": 1}}, "take a list"),
        ({"n": None}, "can be compared"),
        ({"n": float("nan")}, "finite"),
        ({"n": 10**400}, "finite"),
        ({"n": "\ud800"}, "surrogate"),
        (nested(limits.NESTING + 1), "nested"),
        ({"n": {"$in": list(range(limits.FILTER_VALUES + 1))}}, "more than"),
    ],
)
def test_a_bad_filter_names_its_fault(where, cause):
    with pytest.raises(ValueError, match=cause):
        parse_filter(where)
