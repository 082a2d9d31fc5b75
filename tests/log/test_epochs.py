import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from kappadex.log.mirror import Mirror, mirrored_ends
from kappadex.log.replay_reader import log_ends, open_replay
from kappadex.schema.errors import BadInput, Damaged, Refused
from kappadex.schema.settings import load_settings
from tests.log.helpers import append, drain, events, zeros

OTHER = {"url": "sqlite:///other.db"}


@pytest.fixture
def data(tmp_path):
    return tmp_path / ".kappadex"


@pytest.fixture
def used(opened):
    log, store = opened()
    expected = append(log, events(20))
    Mirror(log, store).flush()
    log.close()
    return store, expected


def test_the_data_folder_is_private(used, data):
    assert data.stat().st_mode & 0o777 == 0o700


def test_processes_that_start_together_share_one_epoch(opened, tmp_path):
    script = """
import sys
from kappadex.log.factory import open_log, open_store
from kappadex.schema.settings import Settings
from tests.log.helpers import events
settings = Settings(data_dir=sys.argv[1])
print(flush=True)
input()
log = open_log(settings, open_store(settings))
for _ in range(20):
    log.append(events(5))
"""
    command = [sys.executable, "-c", script, tmp_path / ".kappadex"]
    root = __file__.rpartition("/tests/")[0]
    children = [subprocess.Popen(command, cwd=root, stdin=-1, stdout=-1, bufsize=0) for _ in range(3)]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.write(b"\n")
    for child in children:
        child.communicate()
    assert [child.returncode for child in children] == [0, 0, 0]
    log, _ = opened()
    ends = log.ends()
    assert log.epoch == 0
    assert sum(map(len, drain(log.reader(zeros(ends)), zeros(ends), ends).values())) == 300


def test_a_first_start_that_stopped_before_the_epoch_goes_on(opened):
    _, store = opened()
    store.remove(["epochs/000000.json"])
    assert opened()[0].epoch == 0
    assert store.get("epochs/000000.json")


def test_a_lost_log_is_refused_until_a_new_epoch_begins(used, opened, data):
    store, expected = used
    (data / "log.db").unlink()
    with pytest.raises(Refused, match=r"no log at .*kappadex restore"):
        opened()
    log, _ = opened(new_epoch=True, log={"partitions": 2})
    append(log, events(10), expected)
    assert (log.epoch, opened()[0].epoch, opened(new_epoch=True)[0].epoch) == (1, 1, 1)
    ends = log_ends(log, store)
    assert len(ends) == 4 + 2
    assert drain(open_replay(log, store, zeros(ends)), zeros(ends), ends) == expected
    assert Mirror(log, store).flush() == 10
    assert mirrored_ends(store) == ends


def test_another_log_is_refused_and_begins_no_epoch_if_it_holds_events(used, opened):
    other, _ = opened(log=OTHER, store={"url": "other"})
    with pytest.raises(Refused, match=r"not the one .*kappadex restore"):
        opened(log=OTHER)
    other.append(events(1))
    with pytest.raises(Refused, match="holds events"):
        opened(log=OTHER, new_epoch=True)


def test_a_log_from_an_old_backup_is_refused(used, opened, data, tmp_path):
    shutil.copy(data / "log.db", tmp_path / "backup")
    log, store = opened()
    log.append(events(1))
    Mirror(log, store).flush()
    log.close()
    shutil.copy(tmp_path / "backup", data / "log.db")
    with pytest.raises(Refused, match=r"has lost events.*kappadex restore"):
        opened()


@pytest.mark.parametrize("new_epoch", [False, True])
def test_a_log_with_events_needs_its_store(used, opened, new_epoch):
    with pytest.raises(Refused, match="store knows nothing"):
        opened(store={"url": "other"}, new_epoch=new_epoch)


def test_a_lost_epoch_record_is_named(used, opened):
    used[0].remove(["epochs/000000.json"])
    with pytest.raises(Damaged, match=r"epochs/000000\.json"):
        opened(log=OTHER, new_epoch=True)


def test_a_process_of_an_ended_epoch_stops_mirroring(used, opened):
    old, store = opened()
    opened(log=OTHER, new_epoch=True)
    old.append(events(1))
    with pytest.raises(Refused, match="ended epoch 0"):
        Mirror(old, store).flush()


def test_a_log_deleted_while_in_use_acknowledges_nothing(opened, data):
    log, _ = opened()
    (data / "log.db").unlink()
    with pytest.raises(Refused, match="removed or replaced"):
        log.append(events(1))


def test_a_file_that_is_no_log_is_named(used, opened, data):
    (data / "log.db").write_bytes(b"not a database" * 100)
    with pytest.raises(Damaged, match=r"log\.db is damaged"):
        opened()


def test_later_formats_are_refused(used, opened, data):
    with closing(sqlite3.connect(data / "log.db", isolation_level=None)) as db:
        db.execute("UPDATE log SET format = 2")
    with pytest.raises(Refused, match=r"log\.db has format 2"):
        opened()
    used[0].put({"epochs/000000.json": b'{"format":2}'})
    with pytest.raises(Refused, match=r"000000\.json has format 2"):
        opened()


def test_paths_in_urls_start_from_the_configuration_file(tmp_path):
    file = tmp_path / "kappadex.toml"
    file.write_text('log.url = "sqlite:///a/log.db"\nstore.url = "b"\ncatalog.url = "sqlite:////c.db"')
    settings = load_settings(file)
    assert settings.log.url == f"sqlite:///{tmp_path}/a/log.db"
    assert (settings.store.url, settings.catalog.url) == (f"{tmp_path}/b", "sqlite:////c.db")


@pytest.mark.parametrize(
    "line",
    [
        'log.url = "kafka://user:secret@127.0.0.1:1/topic"',
        'log.url = "kafka://127.0.0.1:1"',
        'log.url = "sqlite:///:memory:"',
        'log.sasl_username = "secret"',
        'log.ssl_cafile = "ca.pem"',
        'store.url = "gs://bucket"',
        'store.url = "s3://key:secret@bucket"',
        'store.endpoint = "127.0.0.1:1"',
    ],
)
def test_a_wrong_setting_is_named_without_its_value(tmp_path, line):
    file = tmp_path / "kappadex.toml"
    file.write_text(line)
    with pytest.raises(BadInput, match=f"toml: {line.partition('.')[0]}") as caught:
        load_settings(file)
    assert "secret" not in str(caught.value)
