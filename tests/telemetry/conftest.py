import pytest

from devtools.services.otlp import OtlpReceiver
from devtools.services.promtool import Promtool
from tests.services import service_fixture

promtool = service_fixture(Promtool)


@pytest.fixture
def receiver():
    with OtlpReceiver() as running:
        yield running
