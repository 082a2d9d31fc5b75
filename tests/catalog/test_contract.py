"""What both catalogs promise."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from kappadex.projections.catalog.due import Share
from kappadex.projections.catalog.facts import get_fact, get_facts, set_fact
from kappadex.projections.catalog.generations import get_generation
from kappadex.projections.catalog.leases import Fenced, Seat, hold, indexing, release
from kappadex.projections.catalog.locks import SharedLock, try_lock
from kappadex.projections.catalog.opening import open_catalog
from kappadex.projections.catalog.statements import add, change, count_rows, find, put, remove
from kappadex.projections.catalog.tables import erasures, leases, source_state
from kappadex.schema.errors import KappadexError, Stopped
from kappadex.schema.formats import FORMAT
from kappadex.schema.settings import Settings


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    url = None if request.param == "sqlite" else request.getfixturevalue("postgres").new_database_url()
    return Settings.model_validate({"catalog": {"url": url}}, context={"folder": tmp_path})


@pytest.fixture
def catalog(settings):
    with closing(open_catalog(settings)) as opened:
        yield opened


@pytest.fixture
def other(settings, catalog):
    """The same catalog, as another process has it."""
    with closing(open_catalog(settings)) as opened:
        yield opened


def write(catalog, function, *arguments, **options):
    with catalog.write() as connection:
        return function(connection, *arguments, **options)


def read(catalog, function, *arguments):
    with catalog.read() as connection:
        return function(connection, *arguments)


def expire(catalog, holder):
    write(catalog, change, leases.c.holder, [holder], expires_at=0)


def test_a_reader_keeps_its_snapshot_and_never_sees_an_unfinished_write(catalog, other):
    write(catalog, set_fact, "n", 1)
    with catalog.read() as reader:
        assert get_fact(reader, "n") == 1
        with other.write() as writer:
            set_fact(writer, "n", 2)
            assert read(catalog, get_fact, "n") == 1
        assert get_fact(reader, "n") == 1
    assert read(catalog, get_fact, "n") == 2


def test_a_write_that_fails_or_is_refused_by_its_guard_leaves_nothing(catalog):
    def fail(connection):
        set_fact(connection, "n", 1)
        raise Fenced("No.")

    with pytest.raises(Fenced):
        write(catalog, fail)
    with pytest.raises(Fenced):
        write(catalog.guarded(fail), set_fact, "n", 2)
    assert read(catalog, get_fact, "n") is None


def test_writers_take_turns(catalog, other):
    def count(connection):
        set_fact(connection, "n", (get_fact(connection, "n") or 0) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: write(each, count), [catalog, other] * 30))
    assert read(catalog, get_fact, "n") == 60


def test_processes_that_start_together_share_one_catalog(postgres, tmp_path):
    settings = Settings.model_validate(
        {"catalog": {"url": postgres.new_database_url()}}, context={"folder": tmp_path}
    )

    def identity(_):
        with closing(open_catalog(settings)) as catalog:
            return read(catalog, get_fact, "index_id"), read(catalog, get_generation).number

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(identity, range(4)))) == 1


def test_bulk_calls_take_more_values_than_a_statement_does(catalog):
    keys = [f"k{number}" for number in range(66_000)]
    with catalog.write() as connection:
        put(connection, erasures, [(key, "old", 2**40, 0.1) for key in keys[::3]])
        put(connection, erasures, [("k0", "ignored", 0, 0.0)], replace=False)
        put(connection, erasures, [("k3", "new", 1, 0.0)])
        found = {row[0]: tuple(row[1:]) for row in find(connection, erasures.c.key, keys)}
        assert found == dict.fromkeys(keys[::3], ("old", 2**40, 0.1)) | {"k3": ("new", 1, 0.0)}
        change(connection, erasures.c.key, keys, remaining=7)
        assert count_rows(connection, erasures, erasures.c.remaining == 7) == 22_000
        remove(connection, erasures.c.key, keys[1:])
        assert count_rows(connection, erasures) == 1


def test_text_and_bytes_come_back_whole_and_in_byte_order(catalog):
    texts = ["a", "B", "_", "a b", "a-b", "ab", "é", "z", "中文", "文档", "ｚ", "😀", "100%s", "'; --"]
    names = [b"", b"\0", b"a\0b", b"a", b"\xff", "中\0文".encode()]
    with catalog.write() as connection:
        put(connection, erasures, [(text, text, 0, 0.0) for text in texts])
        put(connection, source_state, [("来源", name, name) for name in names])
        set_fact(connection, "a_/中文", "前\0后")
        set_fact(connection, "ab/中文", 1)
        ordered = connection.scalars(sa.select(erasures.c.floor).order_by(erasures.c.key)).all()
        assert ordered == sorted(texts, key=str.encode)
        values = sa.select(source_state.c.value).order_by(source_state.c.name)
        assert connection.scalars(values).all() == sorted(names)
        assert get_facts(connection, "a_/") == {"中文": "前\0后"}


def test_a_lease_is_kept_until_it_runs_out_and_its_loser_is_fenced(catalog):
    assert not read(catalog, indexing)
    first = write(catalog, hold, Seat(), "a")
    assert read(catalog, indexing)
    assert write(catalog, hold, Seat(), "b") is None
    assert write(catalog, hold, Seat(1, 2), "b") is None
    expire(catalog, "a")
    assert write(catalog, hold, Seat(), "a") == first
    expire(catalog, "a")
    second = write(catalog, hold, Seat(), "b")
    with pytest.raises(Fenced):
        write(catalog, first.check)
    assert write(catalog, hold, Seat(), "a") is None
    write(catalog, release, "a")
    write(catalog, second.check)
    assert not write(catalog, hold, Seat(), "c", dead="a")
    assert write(catalog, hold, Seat(), "c", dead="b")
    assert not read(catalog, second.current)


def test_the_work_is_shared_anew_whenever_a_process_comes_or_goes(catalog):
    alone = write(catalog, hold, Seat(2, 3), "c")
    assert alone.share == Share(0, 1)
    joined = write(catalog, hold, Seat(0, 3), "a")
    assert not read(catalog, alone.current)
    renewed = write(catalog, hold, Seat(2, 3), "c")
    assert (joined.share, renewed.share, renewed.members) == (Share(0, 2), Share(1, 2), (0, 2))
    assert read(catalog, joined.current)
    expire(catalog, "a")
    again = write(catalog, hold, Seat(2, 3), "c")
    assert again.share == Share(0, 1)
    assert not any(read(catalog, lease.current) for lease in (alone, joined, renewed))
    write(catalog, release, "c")
    assert not read(catalog, again.current)
    assert not read(catalog, indexing)


def test_a_lock_has_one_holder_and_a_wait_for_it_can_be_stopped(catalog, other):
    stopped = threading.Event()
    stopped.set()
    lock = SharedLock(catalog, "source 文档", stopped)
    with lock:
        with lock:
            pass
        with try_lock(other, "source 文档") as same, try_lock(other, "another") as another:
            assert (same, bool(another)) == (None, True)
        with pytest.raises(Stopped), SharedLock(other, "source 文档", stopped):
            pass
    with try_lock(other, "source 文档") as same:
        assert same


def test_a_newer_format_is_refused(settings, catalog):
    write(catalog, set_fact, "format", FORMAT + 1)
    with pytest.raises(KappadexError, match=r"The catalog.*format"):
        open_catalog(settings)


def test_many_new_rows_keep_every_value(catalog):
    awkward = [None, "", "\\N", "tab\tline\n\\.\n", "退货 %s"]
    same = "key", "rank", "upsert", "", b"\0\\x", "applied", None
    rows = [(0, 0, n, *same, n / 7, 1.8e9 + n / 1e6, None, awkward[n % 5]) for n in range(5000)]
    with catalog.write() as connection:
        history = get_generation(connection).tables.history
        add(connection, history, iter(rows))
    with catalog.read() as connection:
        assert list(map(tuple, connection.execute(history.select().order_by(history.c.offset)))) == rows
