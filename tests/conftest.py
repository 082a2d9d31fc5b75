"""Real services as session fixtures, each started by the first test that asks for it."""

import pytest
from hypothesis import HealthCheck, settings

from devtools.services.chroma import Chroma
from devtools.services.kafka import Kafka
from devtools.services.postgres import Postgres
from devtools.services.s3 import s3_server
from tests.services import outcomes, service_fixture

pytest_plugins = ["tests.support.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

kafka = service_fixture(Kafka)
s3 = service_fixture(s3_server)
postgres = service_fixture(Postgres)
chroma = service_fixture(Chroma)


def pytest_sessionfinish(session):
    getattr(session.config, "workeroutput", {})["services"] = outcomes


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    outcomes.update(getattr(node, "workeroutput", {}).get("services", {}))


def pytest_terminal_summary(terminalreporter):
    if outcomes:
        terminalreporter.section("services")
        for line in outcomes.values():
            terminalreporter.line(line)
