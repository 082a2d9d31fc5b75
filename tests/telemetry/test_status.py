import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from fastapi.testclient import TestClient

from kappadex.api.app import make_app
from kappadex.projections.index import Index
from kappadex.schema.events import Event
from kappadex.service.status import read_status
from kappadex.telemetry.curves import Totals, percentile_95
from kappadex.telemetry.gauges import GAUGES
from kappadex.telemetry.instruments import FRESHNESS_BOUNDS


def delete(seconds_ago):
    at = datetime.now(UTC) - timedelta(seconds=seconds_ago)
    return Event(source="app", entity_id="a", op="delete", occurred_at=at, logged_at=at)


def test_an_unaccepted_delete_breaches_the_stricter_objective_even_behind_malformed_events(embedded):
    with Index(embedded.settings) as index:
        assert read_status(index).breaches == []
        index.log.append([delete(9000)] * 40 + [delete(60)])
        with closing(sqlite3.connect(embedded.settings.data_dir / "log.db")) as log, log:
            log.execute('UPDATE events SET value = ? WHERE "offset" < 40', [b"not an event"])
        status = read_status(index)
    assert status.lag_events == 41
    assert 60 <= status.oldest_unaccepted_seconds < 9000
    assert "a delete or a revocation" in status.breaches[-1]


def test_a_log_that_cannot_be_read_is_a_breach_and_no_lag_of_zero(embedded):
    embedded.settings.data_dir.mkdir()
    (embedded.settings.data_dir / "log.db").write_bytes(b"not a database" * 100)
    with Index(embedded.settings) as index:
        status = read_status(index)
    assert status.breaches == ["The log cannot be read, so freshness is unknown."]
    assert GAUGES["lag.events"].read(status) is None


def test_off_loopback_the_metrics_need_a_key_even_from_this_machine(embedded):
    # The application is called in this process. Nothing listens.
    with Index(embedded.configure(api={"host": "0.0.0.0"}).settings) as index:
        client = TestClient(make_app(index, ["secret"]), "http://127.0.0.1")
        assert client.get("/metrics").status_code == 401
        assert client.get("/metrics", headers={"Authorization": "Bearer secret"}).status_code == 200


@pytest.mark.parametrize(
    ("seconds", "expected"), [([], None), ([0.7] * 10, 0.975), ([0.001] * 95 + [99] * 5, 0.01), ([1e6], 3600)]
)
def test_the_percentile_is_interpolated_within_its_bucket(seconds, expected):
    bounds = (*FRESHNESS_BOUNDS, float("inf"))
    gained = Totals({("edit", bound): sum(each <= bound for each in seconds) for bound in bounds})
    assert percentile_95(gained, "edit") == pytest.approx(expected)
