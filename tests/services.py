"""Turns a service of devtools into a fixture."""

import os
from contextlib import ExitStack, contextmanager

import pytest

from devtools.services.fetch import Missing

outcomes = {}  # a line for each service that a test asked for, shown at the end of the run


@contextmanager
def running(service):
    """Run `service` with its clients' environment set. If it is missing: fail in CI, and otherwise skip."""
    with ExitStack() as stack:
        try:
            stack.enter_context(service)
        except Missing as error:
            outcomes[service.title] = f"Left out the tests that need {service.title}: {error}"
            give_up = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
            give_up(f"{service.title} is missing: {error}")
        outcomes[service.title] = f"Ran on {service.title}."
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in service.environment.items():
            patch.setenv(name, value)
        yield service


def service_fixture(make_service):
    """A session fixture, named after the variable that holds it."""

    @pytest.fixture(scope="session")
    def fixture():
        with running(make_service()) as service:
            yield service

    return fixture
