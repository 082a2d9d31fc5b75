from contextlib import closing

import pytest

from tests.extract.files import extractor_with


@pytest.fixture(scope="session")
def extract():
    with closing(extractor_with()) as extractor:
        yield extractor.extract
