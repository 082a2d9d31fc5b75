"""The child process and its directory."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from devtools.services.process import wait_until
from kappadex.projections.vectors import child
from kappadex.schema.errors import Damaged, Outage
from tests.vectors.rows import filled, ids_of, make_rows, nearest, open_embedded

SAVED = 100  # rows, after which the vector index has been saved
ROWS = make_rows(SAVED)


@pytest.fixture
def vectors(tmp_path):
    with closing(open_embedded(tmp_path)) as vectors:
        yield vectors


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    with closing(open_embedded(folder)) as vectors:
        filled(vectors, ROWS)
    return folder


@pytest.fixture
def directory(saved, tmp_path):
    shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    return tmp_path / "chroma" / "g1-0"


def owners(directory):
    running = [process for process in psutil.Process().children(recursive=True) if is_alive(process)]
    return [process for process in running if str(directory) in process.cmdline()]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def overwrite(pattern, content):
    def harm(directory):
        for log in directory.glob("*-wal"):
            log.unlink()
        next(directory.glob(pattern)).write_bytes(content)

    return harm


HARMS = {
    "no directory": shutil.rmtree,
    "no database": lambda directory: (directory / "chroma.sqlite3").unlink(),
    "empty database": overwrite("chroma.sqlite3", b""),
    "corrupt database": overwrite("chroma.sqlite3", b"garbage!" * 4096),
    "no vector index": lambda directory: shutil.rmtree(next(directory.glob("*/header.bin")).parent),
    "no id map": lambda directory: next(directory.glob("*/*.pickle")).unlink(),
    "empty id map": lambda directory: next(directory.glob("*/*.pickle")).write_bytes(b""),
    "corrupt id map": lambda directory: next(directory.glob("*/*.pickle")).write_bytes(b"garbage!" * 99),
    "empty vectors": lambda directory: next(directory.glob("*/data_level0.bin")).write_bytes(b""),
}


@pytest.mark.parametrize("harm", HARMS)
def test_damage_is_reported_and_create_mends_it(vectors, directory, harm):
    HARMS[harm](directory)
    with pytest.raises(Damaged):
        vectors.collection("g1-0").count()
    assert nearest(filled(vectors, ROWS[:3]), ROWS[1]) == "r1"


def test_a_directory_removed_under_the_child_is_damage(vectors, directory):
    collection = vectors.collection("g1-0")
    assert collection.count() == SAVED
    shutil.rmtree(directory)
    with pytest.raises(Damaged):
        collection.write(ROWS)
    assert not directory.exists()


def test_a_full_disk_is_an_outage_and_loses_nothing(vectors, directory):
    collection, more = vectors.collection("g1-0"), make_rows(300, "more")
    vectors.release("g1-0")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))  # children inherit it
    try:
        with pytest.raises(Outage, match="disk"):
            collection.write([row._replace(text=os.urandom(4000).hex()) for row in more])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    collection.write(more)
    assert collection.count() == SAVED + len(more)
    assert nearest(collection, ROWS[5]) == "r5"


def test_a_small_collection_saves_often_and_a_grown_one_seldom(vectors, directory):
    collection, (id_map,) = vectors.collection("g1-0"), directory.glob("*/*.pickle")

    def saves(rows):
        before = id_map.read_bytes()
        collection.write(rows)
        return id_map.read_bytes() != before

    assert saves(make_rows(100, "a"))
    large = make_rows(100, "long id " * 1000)  # the id map's size is what counts
    assert saves(large)
    assert not saves(make_rows(100, "b"))
    vectors.release("g1-0")
    last = make_rows(100, "c")
    assert not saves(last)
    huge = make_rows(1000, "longer id " * 1000)
    assert saves(huge)
    assert not saves(make_rows(1100, "d"))
    rows = [*ROWS, *large, *last]
    assert [nearest(collection, row) for row in rows] == ids_of(rows)


def test_the_child_starts_early_ignores_stop_signals_and_is_replaced_if_killed(vectors, directory):
    collection = vectors.collection("g1-0")
    (first,) = owners(directory)
    assert collection.count() == SAVED
    first.send_signal(signal.SIGINT)
    first.terminate()
    assert collection.count() == SAVED
    assert owners(directory) == [first]
    first.kill()
    assert len(list(collection.ids())) == SAVED
    assert nearest(collection, ROWS[-1]) == ROWS[-1].id
    vectors.release("g1-0")
    assert owners(directory) == []


def test_a_second_owner_waits_for_the_first(vectors, directory, tmp_path, monkeypatch):
    assert vectors.collection("g1-0").count() == SAVED
    with closing(open_embedded(tmp_path)) as second, ThreadPoolExecutor() as pool:
        monkeypatch.setattr(child, "LOCK_WAIT_SECONDS", 0)
        with pytest.raises(Outage, match="Another process"):
            second.drop("g1-0")
        count = pool.submit(second.collection("g1-0").count)
        vectors.collection("g1-0").write(make_rows(500, "more"))
        assert not count.done()
        vectors.close()
        assert count.result() == SAVED + 500


def test_the_child_ends_with_a_killed_parent_and_ignores_its_surroundings(directory, tmp_path):
    for module in "numpy", "chromadb_rust_bindings":
        (tmp_path / f"{module}.py").write_text("raise SystemExit(1)")
    (tmp_path / ".env").write_text("CHROMA_API_IMPL=nonsense")
    program = (
        "import sys; from kappadex.projections.vectors.factory import open_vectors, Settings\n"
        "collection = open_vectors(Settings(data_dir='.'), 'index').collection('g1-0')\n"
        "print(collection.count(), [name for name in sys.modules if 'chromadb' in name], flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-P", "-c", program],
        cwd=tmp_path,
        env=os.environ | {"CHROMA_API_IMPL": "nonsense"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as parent:
        assert parent.stdout.readline() == f"{SAVED} []\n"
        (owner,) = owners(directory)
        parent.kill()
    wait_until(lambda: not is_alive(owner), "the child to end")


def test_chromas_own_client_reads_the_rows_and_attaches_no_model(vectors, tmp_path):
    filled(vectors, [ROWS[0]._replace(text="before " + "\0" * 11_000 + " after"), ROWS[1]])
    vectors.close()
    program = (
        "import sys, chromadb; settings = chromadb.Settings(anonymized_telemetry=False)\n"
        "(rows,) = chromadb.PersistentClient(sys.argv[1], settings).list_collections()\n"
        "print(rows.get(where_document={'$contains': 'after'})['ids'], rows.get('r1')['metadatas'])\n"
        "print(rows.configuration['embedding_function'], rows.configuration['hnsw']['space'])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path / "chroma" / "g1-0"], text=True
    )
    assert printed.splitlines() == ["['r0'] [{'entity_id': 'doc-1'}]", "None cosine"]
