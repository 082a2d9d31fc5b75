"""A PostgreSQL server that fails."""

from contextlib import closing

import psutil
import pytest

from kappadex.projections.catalog import postgres as driver
from kappadex.projections.catalog.database import Database
from kappadex.projections.catalog.leases import Fenced
from kappadex.projections.catalog.locks import try_lock
from kappadex.projections.catalog.statements import add, count_rows
from kappadex.projections.catalog.tables import queries
from kappadex.schema.errors import Outage
from tests.support.driver import eventually


@pytest.fixture
def catalog(postgres):
    with closing(Database(postgres.new_database_url() + "?connect_timeout=2")) as opened:
        yield opened


def cut(postgres, catalog):
    with postgres.connect() as admin:
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [catalog.name]
        )


def test_a_frozen_server_ends_a_call_and_a_slow_statement_does_not(postgres, catalog, monkeypatch):
    monkeypatch.setattr(driver, "_SILENCE_SECONDS", 0.2)
    server = psutil.Process(postgres.process.pid)
    with catalog.read() as connection:
        backend = connection.exec_driver_sql("SELECT pg_backend_pid(), pg_sleep(0.6)").scalar()
    frozen = [server, psutil.Process(backend)]

    def freeze_and_ask():
        with catalog.read() as connection:
            for process in frozen:
                process.suspend()
            connection.exec_driver_sql("SELECT 1")

    try:
        with pytest.raises(Outage, match="does not answer"):
            freeze_and_ask()
    finally:
        for process in frozen:
            process.resume()
    with catalog.write() as connection:
        assert connection.exec_driver_sql("SELECT 1").scalar() == 1


def test_a_lock_whose_connection_is_cut_says_so_and_is_free(postgres, catalog):
    def lost():
        try:
            check()
        except Fenced:
            return True

    with try_lock(catalog, "name") as check:
        cut(postgres, catalog)
        eventually(lost)
        with try_lock(catalog, "name") as successor:
            assert successor


def test_a_connection_that_is_cut_during_a_copy_is_an_outage_and_stores_nothing(postgres, catalog):
    def rows():
        for number in range(5000):
            if number == 3000:
                cut(postgres, catalog)
            yield number, 0.0, b""

    with catalog.write() as connection:
        queries.create(connection)
    with pytest.raises(Outage), catalog.write() as connection:
        add(connection, queries, rows())
    with catalog.read() as connection:
        assert count_rows(connection, queries) == 0
    cut(postgres, catalog)  # now in the pool
    with catalog.read() as connection:
        assert count_rows(connection, queries) == 0
