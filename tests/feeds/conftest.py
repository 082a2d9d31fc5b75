import sqlite3
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaProducer

from devtools.services.debezium import Debezium
from tests.feeds.feed import Database, Topic
from tests.services import running
from tests.sources.memory_capture import MemoryCapture


@pytest.fixture
def capture(tmp_path):
    with closing(MemoryCapture(tmp_path / "capture")) as capture:
        yield capture


@pytest.fixture
def pg(postgres):
    url = postgres.new_database_url()
    with closing(Database(url, lambda: postgres.connect(url), "bigserial PRIMARY KEY")) as database:
        yield database


@pytest.fixture
def sqlite(tmp_path):
    file = tmp_path / "app.db"

    def connect():
        return sqlite3.connect(file, isolation_level=None, timeout=60)

    with closing(Database(f"sqlite:///{file}", connect, "integer PRIMARY KEY")) as database:
        yield database


@pytest.fixture(params=["sqlite", "pg"])
def db(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def kafka_clients(kafka):
    with (
        closing(KafkaAdminClient(bootstrap_servers=kafka.address)) as admin,
        closing(KafkaProducer(bootstrap_servers=kafka.address, metadata_max_age_ms=500)) as producer,
    ):
        yield admin, producer


@pytest.fixture
def topic(kafka, kafka_clients):
    return Topic(kafka.new_topic_url(), *kafka_clients)


@pytest.fixture(scope="module")
def connect_worker(kafka):
    with running(Debezium(kafka)) as worker:
        yield worker


@pytest.fixture
def debezium(connect_worker):
    connect_worker.start()
    yield connect_worker
    connect_worker.disconnect()
