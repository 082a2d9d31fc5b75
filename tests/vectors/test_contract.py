"""What embedded and served Chroma both do."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from devtools.services.service import unique_name
from kappadex.projections.vectors import chroma
from kappadex.schema.errors import BadInput, Damaged, Outage, Refused
from tests.vectors.rows import filled, ids_of, make_rows, nearest, open_embedded, open_served


@pytest.fixture(params=["embedded", "served"])
def reopen(request, tmp_path):
    if request.param == "embedded":
        return lambda: open_embedded(tmp_path)
    url, index_id = request.getfixturevalue("chroma").url, unique_name()
    return lambda: open_served(url, index_id)


@pytest.fixture
def vectors(reopen):
    with closing(reopen()) as vectors:
        yield vectors


def test_an_empty_collection_answers_every_call(vectors):
    collection = filled(vectors, [])
    collection.remove([])
    collection.remove(["absent"])
    assert collection.query(make_rows(1)[0].vector, 5) == []
    assert collection.get([]) == collection.get(["absent"]) == list(collection.ids()) == []
    assert collection.count() == 0
    assert vectors.labels("g1-0") == {}


def test_queries_rank_by_cosine_and_forget_removed_rows(vectors):
    rows = make_rows(200)
    collection = filled(vectors, rows)
    collection.remove(ids_of(rows[:50]) * 2)
    exact = sorted(((row.id, row.vector @ rows[0].vector) for row in rows[50:]), key=lambda hit: -hit[1])
    for n in 0, 10, 5000, 10**9:
        hits = collection.query(rows[0].vector, n)
        assert [id for id, _ in hits] == [id for id, _ in exact[:n]]
        assert [score for _, score in hits] == pytest.approx([score for _, score in exact[:n]], abs=1e-5)


def test_the_last_write_of_an_id_wins(vectors):
    first, second = make_rows(2)
    collection = filled(vectors, [first._replace(text="a\0b")])
    collection.write([first, second._replace(id=first.id)])
    (row,) = collection.get([first.id, first.id, "absent"])
    assert (row.text, row.metadata, row.vector.dtype) == (second.text, second.metadata, np.float32)
    assert row.vector == pytest.approx(second.vector, abs=1e-6)


def test_any_text_comes_back_unchanged(vectors):
    texts = ["", "a" + "\0" * 11_000 + "b", "\ud800", "\ufffd\uffff😀\r\n", "\"' OR * NEAR(", "文" * 50_000]
    rows = [row._replace(text=text, metadata={}) for row, text in zip(make_rows(6), texts, strict=True)]
    found = filled(vectors, rows).get(ids_of(rows))
    assert sorted(row[:3] for row in found) == [row[:3] for row in rows]


def test_large_calls_lose_no_row_between_slices(vectors):
    rows = make_rows(1200, dimension=4)
    collection = filled(vectors, rows)
    assert sorted(collection.ids()) == sorted(ids_of(collection.get(ids_of(rows)))) == sorted(ids_of(rows))
    collection.remove(ids_of(rows[1:]))
    assert collection.count() == 1


def test_another_dimension_is_refused_and_harms_nothing(vectors):
    rows, short = make_rows(3), make_rows(1, "short", dimension=8)
    collection = filled(vectors, rows)
    with pytest.raises(Refused, match="dimension"):
        collection.write(short)
    assert sorted(collection.ids()) == ids_of(rows)


def test_rows_and_labels_outlast_release_and_close(vectors, reopen):
    rows = make_rows(5)
    vectors.create("g3-1", {"model": "模型"})
    collection = vectors.collection("g3-1")
    collection.write(rows)
    vectors.release("g3-1")
    assert nearest(collection, rows[1]) == "r1"
    vectors.close()
    with pytest.raises(Outage, match="closed"):
        collection.count()
    with closing(reopen()) as again:
        assert again.names() == ["g3-1"]
        assert again.labels("g3-1") == {"model": "模型"}
        assert nearest(again.collection("g3-1"), rows[2]) == "r2"


def test_a_missing_collection_is_damaged_and_not_created(vectors):
    with pytest.raises(Damaged):
        vectors.collection("g1-0").write(make_rows(1))
    with pytest.raises(Damaged):
        vectors.labels("g1-0")
    vectors.drop("g1-0")
    assert vectors.names() == []
    with pytest.raises(BadInput):
        vectors.drop("..")


def test_a_dropped_collection_stays_gone_for_its_old_handles(vectors):
    rows = make_rows(3)
    old, other = filled(vectors, rows), filled(vectors, rows, "g2-0")
    vectors.drop("g1-0")
    with pytest.raises(Damaged):
        old.write(rows)
    assert vectors.names() == ["g2-0"]
    new = filled(vectors, rows[:1])
    with pytest.raises(Damaged):
        old.write(rows)
    assert (new.count(), other.count()) == (1, 3)
    assert filled(vectors, [], "g2-0").count() == 0


def test_threads_write_remove_and_read_together(vectors):
    kept = make_rows(20)
    collection = filled(vectors, kept)

    def churn(prefix):
        rows = make_rows(100, prefix)
        collection.write(rows)
        collection.remove(ids_of(rows))

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(churn, prefix) for prefix in "abc"]
        while not all(writer.done() for writer in writers):
            assert nearest(collection, kept[7]) == "r7"
            assert len(collection.get([*ids_of(kept), "a0", "b50", "c99"])) >= len(kept)
            assert set(collection.ids()) >= set(ids_of(kept))
    assert [writer.result() for writer in writers] == [None] * 3
    assert sorted(collection.ids()) == sorted(ids_of(kept))


def test_a_listing_in_pages_misses_no_row_beside_removals(vectors, monkeypatch):
    monkeypatch.setattr(chroma, "LISTED_ROWS", 7)
    rows = make_rows(60)
    collection, gone, listed = filled(vectors, rows), ids_of(rows[::3]), set()
    for number, chroma_id in enumerate(collection.ids()):
        listed.add(chroma_id)
        collection.remove(gone[number : number + 1])
    assert listed >= set(ids_of(rows)) - set(gone)
