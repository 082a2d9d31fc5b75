import pytest

from tests.embed.endpoint import FakeEndpoint


@pytest.fixture
def endpoint():
    with FakeEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def remote(embedded, endpoint):
    """An index whose embedder can be watched and broken."""
    embedder = {"type": "openai", "model": "fake", "url": endpoint.url}
    return embedded.configure(embedder=embedder, chunker={"max_tokens": 64})
