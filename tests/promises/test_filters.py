"""Filtered searches against a scan of every chunk."""

import random

import numpy as np
import pytest

from kappadex.projections.embed.hashing import hash_texts
from tests.promises.helpers import SMALL_CHUNKS, prose

WORDS = [f"word{number}" for number in range(40)]
LONG = "长" * 120  # longer than what the catalog indexes of a value

FILTERS = [
    (None, lambda m: True),
    ({"lang": "中文"}, lambda m: m["lang"] == "中文"),
    ({"lang": {"$ne": "en"}}, lambda m: m["lang"] != "en"),
    ({"lang": {"$in": ["de", "fr"]}}, lambda m: m["lang"] == "de"),
    ({"lang": {"$in": []}}, lambda m: False),
    ({"n": 17}, lambda m: m["n"] == 17),
    ({"n": {"$in": [3, 4.0, "5", 200, 201]}}, lambda m: m["n"] in (3, 4, 200, 201)),
    ({"n": {"$gt": 10, "$lte": 16}}, lambda m: 10 < m["n"] <= 16),
    ({"score": {"$lt": -0.95}}, lambda m: m["score"] < -0.95),
    ({"score": {"$gte": 0}}, lambda m: m["score"] >= 0),
    ({"big": 2**60 + 5}, lambda m: m["n"] == 5),
    ({"big": {"$lt": 2**60 + 3}}, lambda m: m["n"] < 3),
    ({"day": {"$gte": "2026-03-27", "$lt": "2026-04"}}, lambda m: m["day"] >= "2026-03-27"),
    ({"long": f"{LONG}007"}, lambda m: m["n"] == 7),
    ({"long": {"$gt": f"{LONG}295"}}, lambda m: m["n"] > 295),
    ({"flag": True}, lambda m: m["flag"] is True),
    ({"flag": 1}, lambda m: m["flag"] is not True and m["flag"] == 1),
    ({"tags": "red"}, lambda m: "red" in m["tags"]),
    ({"tags": {"$nin": ["red", "blue"]}}, lambda m: m["tags"] == ["green"]),
    ({"owner.team": "b", "owner.people.age": 9}, lambda m: m["n"] % 2 and m["n"] % 50 == 9),
    ({"absent": {"$ne": 1}}, lambda m: False),
    ({"_source": "wiki", "n": {"$lt": 30}}, lambda m: m["n"] % 3 == 0 and m["n"] < 30),
    ({"$or": [{"n": 1}, {"n": {"$gt": 296}}]}, lambda m: m["n"] == 1 or m["n"] > 296),
    (
        {"$and": [{"tags": "red"}, {"$or": [{"lang": "de"}, {"tags": "blue", "n": {"$lt": 50}}]}]},
        lambda m: "red" in m["tags"] and (m["lang"] == "de" or ("blue" in m["tags"] and m["n"] < 50)),
    ),
]


def document(chance, n):
    metadata = {
        "n": n,
        "big": 2**60 + n,
        "long": f"{LONG}{n:03}",
        "lang": chance.choice(["en", "en", "中文", "de"]),
        "score": chance.uniform(-1, 1),
        "day": f"2026-03-{chance.randint(1, 28):02}",
        "flag": chance.choice([True, False, 1, None]),
        "tags": chance.sample(["red", "green", "blue"], chance.randint(0, 2)),
        "owner": {"team": "ab"[n % 2], "people": [{"age": n % 50}, {"age": 99}]},
    }
    return {
        "source": "app" if n % 3 else "wiki",
        "entity_id": str(n),
        "text": prose(*(" ".join(chance.sample(WORDS, 3)) for _ in range(chance.randint(1, 3)))),
        "metadata": metadata,
        "acl": ["ann", "bob"] if n % 10 == 7 else ["ann"],
    }


def unit(text):
    (vector,) = hash_texts([text])
    return vector / np.linalg.norm(vector)


def test_filters_and_readers_give_the_full_k_that_a_scan_gives(anywhere):
    chance = random.Random(1)
    anywhere.configure(chunker=SMALL_CHUNKS)
    for _ in range(2):  # the second time replaces every value
        documents = [document(chance, n) for n in range(300)]
        anywhere.write(*documents)
        anywhere.sync()
    vectors = {each["entity_id"]: [*map(unit, each["text"].split("\n\n"))] for each in documents}
    assert anywhere.status().chunks == sum(map(len, vectors.values()))

    for where, wanted in FILTERS:
        for who, one_per_document in ("ann", False), ("ann", True), ("bob", False):
            query = " ".join(chance.sample(WORDS, 4))
            passing = {d["entity_id"]: d for d in documents if who in d["acl"] and wanted(d["metadata"])}
            scores = [sorted(np.array(vectors[name]) @ unit(query), reverse=True) for name in passing]
            best = sorted(score for each in scores for score in (each[:1] if one_per_document else each))
            hits = anywhere.search(
                query, where=where, principals=[who], one_per_document=one_per_document
            ).hits
            assert [hit.score for hit in hits] == pytest.approx(best[::-1][:10], abs=1e-3), (where, who)
            assert all(hit.metadata == passing[hit.entity_id]["metadata"] for hit in hits)
            assert len({hit.entity_id if one_per_document else hit.chunk_id for hit in hits}) == len(hits)
