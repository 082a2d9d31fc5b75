"""`openai`: any endpoint that speaks OpenAI's embeddings API."""

import random
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, cast

from kappadex.projections.embed.calls import Throttled, call, isolate
from kappadex.projections.embed.defaults import choose_window, prefixes
from kappadex.projections.embed.embedder import Embedder, Vector
from kappadex.projections.embed.endpoint import Endpoint, Hiccup
from kappadex.projections.embed.pace import Pace
from kappadex.projections.embed.probe import PROBE_TEXT, check_probe
from kappadex.projections.embed.tokens import cut_query, estimating_tokenizer
from kappadex.schema.errors import BadDocument, BadInput, Outage
from kappadex.schema.settings.embedder import EmbedderSettings
from kappadex.schema.specs import EmbedderSpec

WINDOW_TOKENS = 512
ATTEMPTS = 3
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

    def embed_passages(self, texts: Sequence[str]) -> list[Vector | BadDocument]:
        if not texts:
            return []
        results: list[Vector | BadDocument] = []
        self._check_model(query=False)
        for batch in self._workers.map(self._embed_batch, self._batches(texts)):
            results += batch
        self._check_model(query=False)  # due again if the server faltered meanwhile
        return results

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

    def _batches(self, texts: Sequence[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        total = 0
        for text, count in zip(texts, self.tokenizer.count(texts), strict=True):
            tokens = count + self.tokenizer.overhead_tokens
            if batch and (
                len(batch) == self._settings.batch_texts or total + tokens > self._settings.batch_tokens
            ):
                yield batch
                batch, total = [], 0
            batch.append(self.spec.passage_prefix + text)
            total += tokens
        yield batch

    def _embed_batch(self, texts: Sequence[str]) -> list[Vector | BadDocument]:
        return isolate(self._send_passages, texts)

    def _send_passages(self, texts: Sequence[str]) -> list[Vector]:
        try:
            return self._send(texts, query=False)
        except BadDocument:
            if len(texts) > 1:
                raise
        # A text is blamed only if it is rejected both before and after the endpoint takes another.
        self._check_model(query=False, now=True)
        return self._send(texts, query=False)

    def _check_model(self, *, query: bool, now: bool = False) -> None:
        if now or time.monotonic() >= self._probe_due:
            self._probe_due = 0.0
            check_probe(self.spec, self.probe(query=query))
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
                passing = isinstance(error, Hiccup | Throttled) and asked <= LONGEST_WAIT_SECONDS
                if query or not passing or attempt == ATTEMPTS:
                    raise
                self._sleep(asked + BACKOFF_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1))
                attempt += 1

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise Outage("The embedder is closed.")
