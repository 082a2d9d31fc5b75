"""`openai`: any endpoint that speaks OpenAI's embeddings API."""

import random
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, cast

from kappadex.projections.embed.calls import Choked, Throttled, call, isolate
from kappadex.projections.embed.defaults import choose_window, prefixes
from kappadex.projections.embed.embedder import Embedder, Vector
from kappadex.projections.embed.endpoint import Endpoint, Hiccup
from kappadex.projections.embed.pace import Pace
from kappadex.projections.embed.probe import PROBE_TEXT, check_probe, same_model
from kappadex.projections.embed.tokens import cut_query, estimating_tokenizer
from kappadex.schema.errors import BadDocument, BadInput, Outage
from kappadex.schema.settings.embedder import EmbedderSettings
from kappadex.schema.specs import EmbedderSpec

WINDOW_TOKENS = 512
ATTEMPTS = 3
BLAMES = 3
BACKOFF_SECONDS = 0.2
LONGEST_WAIT_SECONDS = 2
"""A longer wait is the caller's to make, so that it shows as an outage."""
QUERY_TIMEOUT_SECONDS = 5
PROBE_SECONDS = 60


def resolve(settings: EmbedderSettings) -> EmbedderSpec:
    query_prefix, passage_prefix = prefixes(settings)
    spec = EmbedderSpec(
        type="openai",
        model=str(settings.model),
        url=settings.endpoint,
        dimension=0,
        window_tokens=choose_window(settings, WINDOW_TOKENS),
        query_prefix=query_prefix,
        passage_prefix=passage_prefix,
        options={"arguments": settings.options, "api_key_env": settings.key_variable},
    )
    with closing(RemoteEmbedder(spec, settings)) as embedder:
        probe = embedder.probe()
    return spec.model_copy(update={"dimension": len(probe), "probe": tuple(probe.tolist())})


def load(spec: EmbedderSpec, settings: EmbedderSettings) -> Embedder:
    """Sends nothing, so kappadex starts during an outage. The probe is checked before the first vector."""
    return RemoteEmbedder(spec, settings)


def _key_variable(spec: EmbedderSpec, settings: EmbedderSettings) -> str | None:
    if settings.endpoint == spec.url:
        return settings.key_variable
    recorded = str(spec.options["api_key_env"])
    # The variable of the configured url holds that url's key, whatever it held before.
    return None if settings.endpoint and settings.key_variable == recorded else recorded


class RemoteEmbedder:
    def __init__(self, spec: EmbedderSpec, settings: EmbedderSettings) -> None:
        self.spec = spec
        self.tokenizer = estimating_tokenizer(spec.passage_prefix)
        self._settings = settings
        arguments = cast(dict[str, Any], spec.options["arguments"])
        self._endpoint = Endpoint(str(spec.url), spec.model, arguments, _key_variable(spec, settings))
        self._pace = Pace(settings.requests_per_minute, settings.tokens_per_minute)
        self._workers = ThreadPoolExecutor(settings.concurrency, thread_name_prefix="embed")
        self._closed = threading.Event()
        self._probe_due = 0.0
        self._interrupted: dict[str, Vector] = {}

    def embed_passages(self, texts: Sequence[str]) -> list[Vector | BadDocument]:
        if not texts:
            return []
        self._check_model(query=False)
        # What an interrupted call had got is kept for its retry, or a tight quota could stop all progress.
        earlier = self._interrupted
        done = self._interrupted = {text: earlier[text] for text in texts if text in earlier}
        results: dict[str, Vector | BadDocument] = dict(done)

        def send(batch: Sequence[str]) -> list[Vector]:
            vectors = self._send_passages([self.spec.passage_prefix + text for text in batch])
            done.update(zip(batch, vectors, strict=True))
            return vectors

        batches = self._batches([text for text in dict.fromkeys(texts) if text not in done])
        for batch, answers in zip(batches, self._workers.map(partial(isolate, send), batches), strict=True):
            results.update(zip(batch, answers, strict=True))
        self._check_model(query=False, now=True)  # the cache would keep another model's vectors for good
        self._interrupted = {}
        return [results[text] for text in texts]

    def embed_query(self, text: str) -> Vector:
        self._check_model(query=True)
        try:
            return self._send([cut_query(self.spec, self.tokenizer, text)], query=True)[0]
        except BadDocument as error:
            self._check_model(query=True, now=True)
            raise BadInput(f"The query was rejected. {error.message}") from None

    def probe(self, *, query: bool = False) -> Vector:
        try:
            return self._send([PROBE_TEXT], query=query)[0]
        except BadDocument as error:
            raise Outage(
                f"{error.message} It rejects even a plain text.",
                hint="Check `model` and `options` under [embedder].",
            ) from None

    def close(self) -> None:
        self._closed.set()
        self._workers.shutdown(wait=False)
        self._endpoint.close()

    def _batches(self, texts: Sequence[str]) -> list[list[str]]:
        batches: list[list[str]] = []
        room = 0
        for text, count in zip(texts, self.tokenizer.count(texts), strict=True):
            tokens = count + self.tokenizer.overhead_tokens
            if tokens > room or len(batches[-1]) == self._settings.batch_texts:
                batches.append([])
                room = self._settings.batch_tokens
            batches[-1].append(text)
            room -= tokens
        return batches

    def _send_passages(self, texts: Sequence[str]) -> list[Vector]:
        """A text is blamed only if it keeps failing while the endpoint takes another in between."""
        for remaining in reversed(range(BLAMES if len(texts) == 1 else 1)):
            try:
                return self._send(texts, query=False)
            except BadDocument as error:
                failure = error
                if not remaining:
                    break
            except Choked as error:
                failure = BadDocument(error.message)
            self._check_model(query=False, now=True)
        raise failure

    def _check_model(self, *, query: bool, now: bool = False) -> None:
        if now or time.monotonic() >= self._probe_due:
            self._probe_due = 0.0
            probe = self.probe(query=query)
            if not same_model(self.spec, probe):
                self._interrupted = {}
            check_probe(self.spec, probe)
            self._probe_due = time.monotonic() + PROBE_SECONDS

    def _send(self, texts: Sequence[str], *, query: bool) -> list[Vector]:
        timeout = self._settings.timeout_seconds
        if query:
            timeout = min(timeout, QUERY_TIMEOUT_SECONDS)
        tokens = sum(self.tokenizer.count(texts))
        attempt = 1
        while True:
            self._sleep(0)
            while wait := self._pace.take(tokens, urgent=query):
                self._sleep(wait)
            try:
                return call(
                    lambda batch: self._endpoint.post(batch, timeout), texts, self.spec.dimension or None
                )
            except Outage as error:
                self._probe_due = 0.0  # a server that comes back may bring another model
                asked = error.retry_after_seconds or 0
                passing = isinstance(error, Hiccup | Throttled | Choked) and asked <= LONGEST_WAIT_SECONDS
                if query or not passing or attempt == ATTEMPTS:
                    raise
                self._sleep(asked + BACKOFF_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1))
                attempt += 1

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise Outage("The embedder is closed.")
