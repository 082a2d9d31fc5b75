import pytest

from tests.promises.endpoint import ChunkEndpoint
from tests.promises.helpers import SMALL_CHUNKS


@pytest.fixture
def endpoint():
    with ChunkEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def remote(anywhere, endpoint):
    """Either set-up, with the endpoint as its embedder."""
    return anywhere.configure(embedder=endpoint.settings, chunker=SMALL_CHUNKS)


@pytest.fixture
def local(embedded, endpoint):
    """The same, on the embedded set-up alone."""
    return embedded.configure(embedder=endpoint.settings, chunker=SMALL_CHUNKS)
