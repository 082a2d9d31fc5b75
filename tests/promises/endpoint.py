"""An embedder that can fail for chunks while it answers queries, so that a test can search during the outage."""

from kappadex.projections.embed.probe import PROBE_TEXT
from tests.embed.endpoint import FakeEndpoint

QUERY_PREFIX = "?? "


class ChunkEndpoint(FakeEndpoint):
    def __init__(self):
        super().__init__()
        self.chunks = "ok"
        """"ok", "down" or "hang"."""
        self.held = []
        """The texts of the requests for chunks that met an outage."""
        self.on_chunks = lambda texts: None

    @property
    def settings(self):
        return {"type": "openai", "model": "fake", "url": self.url, "query_prefix": QUERY_PREFIX}

    def take_embedded(self):
        """The chunks embedded since the last call."""
        taken, self.embedded = self.embedded, []
        return [text for text in taken if not text.startswith(QUERY_PREFIX)]

    def answer(self, texts, authorization):
        if texts != [PROBE_TEXT] and not texts[0].startswith(QUERY_PREFIX):
            self.on_chunks(texts)
            if self.chunks != "ok":
                self.held.extend(texts)
            while self.chunks == "hang" and not self._closed.wait(0.01):
                pass
            if self.chunks == "down":
                return None
        return super().answer(texts, authorization)
