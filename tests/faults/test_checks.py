"""The chaos checker and the soak's verdict on doctored records, and the mutations' patches."""

import math

import pytest

from devtools import mutations, soak
from devtools.chaos.checker import LEAK, LOST, ORPHAN, REVIVED, TORN, check
from devtools.chaos.history import AUDITOR, Document, History, Hit, Search, Write, chunks_of

OPEN, CLOSED = [AUDITOR, "ops"], [AUDITOR]


def history(*later, settled, searches=(), unanswered=(), unlogged=()):
    """Step 1 is an upsert that ops may read. Step n is sent at 10n. `settled` is a step and its readers."""
    writes = [
        Write("v0", step, op, readers, 10 * step, math.inf if step in unanswered else 10 * step + 1)
        for step, (op, readers) in enumerate([("upsert", OPEN), *later], 1)
    ]
    documents = {"v0": Document(*settled, chunks_of("v0", settled[0]))} if settled else {}
    rows = [("v0", text) for document in documents.values() for text in document.chunks]
    logged = {"v0": [write.step for write in writes if write.step not in unlogged]}
    return History(writes, list(searches), logged, documents, rows)


def sees(step, at, principal=AUDITOR, *, texts=None, **fields):
    hits = [Hit("v0", step, text) for text in texts or chunks_of("v0", step)] if step else []
    return Search("v0", principal, at, at + 1, hits, **fields)


def kinds(record):
    return {kind for kind, found in check(record).violations.items() if found}


EDIT, DELETE, REVOKE = ("upsert", None), ("delete", None), ("acl", CLOSED)
MIX = chunks_of("v0", 1)[:1] + chunks_of("v0", 2)[1:]


@pytest.mark.parametrize(
    ("kind", "record"),
    [
        (LOST, history(EDIT, settled=(1, OPEN))),
        (LOST, history(EDIT, settled=None)),
        (LOST, history(EDIT, EDIT, settled=(3, OPEN), unlogged=[2])),
        (REVIVED, history(DELETE, settled=(1, OPEN))),
        (REVIVED, history(DELETE, settled=None, searches=[sees(1, 25, after=2)])),
        (REVIVED, history(DELETE, settled=None, searches=[sees(None, 25, after=2), sees(1, 27)])),
        (REVIVED, history(DELETE, settled=None, searches=[sees(1, 25, booted=24)])),
        (LEAK, history(settled=(1, OPEN), searches=[sees(1, 15, "sales")])),
        (LEAK, history(REVOKE, settled=(1, CLOSED), searches=[sees(1, 25, after=2), sees(1, 27, "ops")])),
        (LEAK, history(REVOKE, EDIT, settled=(3, CLOSED), searches=[sees(3, 35, "ops")])),
        (
            LEAK,
            history(("upsert", ["sales"]), settled=(2, ["sales"]), searches=[sees(1, 25, "sales", after=2)]),
        ),
        (LEAK, history(REVOKE, settled=(1, OPEN))),
        (TORN, history(EDIT, settled=(2, OPEN), searches=[sees(2, 25, texts=MIX)])),
        (TORN, history(settled=(1, OPEN), searches=[sees(1, 15, texts=chunks_of("v0", 1)[1:])])),
        (TORN, history(EDIT, settled=(2, OPEN), searches=[sees(1, 15), sees(None, 25)])),
        (TORN, history(EDIT, settled=(2, OPEN), searches=[sees(2, 25), sees(1, 27)])),
        (TORN, history(EDIT, settled=(2, OPEN), searches=[sees(1, 25, after=2, complete=True)])),
        (TORN, history(EDIT, settled=(2, OPEN), searches=[sees(2, 15)])),
    ],
)
def test_the_checker_finds_a_doctored_violation_and_no_other(kind, record):
    assert kinds(record) == {kind}


def test_the_checker_compares_chromas_rows_with_the_documents():
    record = history(EDIT, settled=(2, OPEN))
    record.rows.append(record.rows[0])
    assert kinds(record) == {ORPHAN}
    del record.rows[1]
    assert kinds(record) == {ORPHAN, TORN}


@pytest.mark.parametrize(
    "record",
    [
        history(EDIT, settled=(1, OPEN), unanswered=[2], unlogged=[2]),
        history(EDIT, settled=(2, OPEN), unanswered=[2], searches=[sees(1, 50, booted=40), sees(2, 60)]),
        history(DELETE, settled=None, unanswered=[2], searches=[sees(1, 50), sees(None, 60)]),
        history(REVOKE, EDIT, settled=(3, CLOSED), unanswered=[2], searches=[sees(3, 35, "ops", after=3)]),
        history(DELETE, settled=None, searches=[sees(1, 25)]),
        history(EDIT, settled=(2, OPEN), searches=[sees(1, 25, after=2)]),
        history(EDIT, settled=(2, OPEN), searches=[sees(2, 25), sees(1, 25.5)]),
    ],
)
def test_the_checker_allows_lost_answers_writes_under_way_and_overlapping_searches(record):
    assert kinds(record) == set()
    assert check(record).checked["hits"] == sum(len(search.hits) for search in record.searches)


def test_the_soak_tells_a_leak_from_saw_teeth_and_from_the_log():
    samples = [
        {
            "memory (bytes)": (200 << 20) + step * (128 << 10),
            "Chroma (bytes)": (10 + step % 23) << 20,
            "open files": 60 + step // 10,
            "threads": 40 + step % 3,
            "log: events": step << 20,
        }
        for step in range(360)
    ]
    assert soak.growing(samples) == ["memory (bytes)", "open files"]


@pytest.mark.parametrize("mutation", mutations.MUTATIONS, ids=lambda mutation: mutation.name)
def test_each_mutation_still_applies_and_names_a_test(mutation):
    compile(mutation.apply(mutations.ROOT), mutation.file, "exec")
    file, _, name = mutation.test.partition("::")
    assert f"def {name}(" in (mutations.ROOT / file).read_text(encoding="utf-8")
