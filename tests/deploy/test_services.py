"""The real services that other tests stand on."""

import io
import os
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from kafka import KafkaConsumer, KafkaProducer

from devtools.services.fetch import Missing, cached
from devtools.services.kafka import Kafka
from devtools.services.process import has_ended, wait_until
from tests import services


@pytest.mark.parametrize("name", ["kafka", "s3", "postgres", "chroma"])
def test_listens_only_on_loopback(name, request):
    service = request.getfixturevalue(name)
    connections = psutil.Process(service.process.pid).net_connections()
    listeners = [c.laddr for c in connections if c.status == psutil.CONN_LISTEN]
    assert ("127.0.0.1", service.port) in listeners
    assert {address.ip for address in listeners} <= {"127.0.0.1", "::1"}


def test_kafka_carries_a_message(kafka):
    topic = urlsplit(kafka.new_topic_url()).path[1:]
    with KafkaProducer(bootstrap_servers=kafka.address) as producer:
        producer.send(topic, b"hello").get(60)
    with KafkaConsumer(topic, bootstrap_servers=kafka.address, auto_offset_reset="earliest") as consumer:
        assert next(consumer).value == b"hello"


def test_s3_keeps_objects_across_a_crash(s3):
    bucket = urlsplit(s3.new_bucket_url()).netloc
    s3.client().put_object(bucket, "kept", io.BytesIO(b"hello"), 5)
    s3.kill()
    with pytest.raises(httpx.ConnectError):
        httpx.get(os.environ["AWS_ENDPOINT_URL"], trust_env=False)
    s3.start()
    assert s3.client().get_object(bucket, "kept").read() == b"hello"


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_postgres_keeps_rows_across_a_restart(postgres, end):
    url = postgres.new_database_url()
    with postgres.connect(url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT '你好' AS text")
        getattr(postgres, end)()
    postgres.start()
    with postgres.connect(url) as connection:
        row = connection.execute("SELECT text, current_setting('wal_level') FROM kept").fetchone()
    assert row == ("你好", "logical")


def test_a_server_ends_when_its_starter_is_killed(tmp_path):
    script = (
        "import pathlib, sys; from devtools.services.process import Process\n"
        "process = Process(['sleep', '600'], pathlib.Path(sys.argv[1]), {})\n"
        "print(process.pid, flush=True); input()"
    )
    command = [sys.executable, "-c", script, tmp_path / "log"]
    root = os.path.dirname(os.path.dirname(services.__file__))
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as starter:
        server = psutil.Process(int(starter.stdout.readline()))
        assert not has_ended(server)
        starter.kill()
    wait_until(lambda: has_ended(server), "the server to end")


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail), ("", pytest.skip)])
def test_a_missing_service_fails_only_in_ci(ci, outcome, monkeypatch, tmp_path):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(services, "outcomes", {})
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as caught, services.running(Kafka()):
        pass
    assert caught.type is outcome.Exception
    assert "Install Java 17" in services.outcomes[Kafka.title]


def test_a_broken_download_is_not_kept(monkeypatch, tmp_path):
    def broken(folder):
        (folder / "half").mkdir(parents=True)
        raise Missing("no network")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(Missing):
        cached("server", broken)
    assert not (cached("server", os.mkdir) / "half").exists()
    assert cached("server", broken).is_dir()
