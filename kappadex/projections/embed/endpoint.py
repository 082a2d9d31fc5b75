"""One request to an OpenAI-compatible endpoint, and what each kind of answer means.

Servers quote the key and the input in their errors, so no body is ever repeated.
"""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx

from kappadex.projections.embed.calls import Choked, Throttled
from kappadex.schema.errors import BadDocument, Outage

_LONGEST_RETRY_AFTER_SECONDS = 3600.0


class Hiccup(Outage):
    """A failure that may be over in a moment."""


class Endpoint:
    def __init__(self, url: str, model: str, arguments: Mapping[str, Any], key_variable: str | None) -> None:
        self.url = url
        self._body = {**arguments, "model": model, "encoding_format": "float"}
        self._key_variable = key_variable
        self._client = httpx.Client(
            limits=httpx.Limits(max_connections=None),  # a query never waits for a connection
            trust_env=urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"),  # no proxy for these
        )

    def post(self, texts: Sequence[str], timeout_seconds: float) -> list[Any]:
        try:
            response = self._client.post(
                f"{self.url}/embeddings",
                json=self._body | {"input": list(texts)},
                headers=self._headers(),
                timeout=timeout_seconds,
            )
        except httpx.RequestError as error:
            kind = Outage if isinstance(error, httpx.TimeoutException) else Hiccup
            raise kind(
                f"The embedder at {self.url} does not answer ({type(error).__name__}).",
                hint="Check that it is running.",
            ) from None
        if not response.is_success:
            raise self._failure(response)
        try:
            rows = sorted(response.json()["data"], key=lambda row: row.get("index", 0))
            return [row["embedding"] for row in rows]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Outage(
                f"The answer from {self.url} holds no embeddings.", hint="Check `url` under [embedder]."
            ) from None

    def close(self) -> None:
        self._client.close()

    def _headers(self) -> dict[str, str]:
        key = os.environ.get(self._key_variable, "").strip() if self._key_variable else ""
        if not (key.isascii() and key.isprintable()):
            raise Outage(f"The key in {self._key_variable} holds a character that no key has.")
        return {"Authorization": f"Bearer {key}"} if key else {}

    def _failure(self, response: httpx.Response) -> Exception:
        status = response.status_code
        message = f"The embedder at {self.url} answered {status} {httpx.codes.get_reason_phrase(status)}."
        if status in (400, 413, 422):
            return BadDocument(
                message, hint="If the chunk is too long for the model, lower `window_tokens` and rebuild."
            )
        if status in (401, 403):
            hint = f"Put a valid key in {self._key_variable}."
            if self._key_variable is None:
                hint = "Its key's variable now serves another url: give that one its own `api_key_env`."
            return Outage(message, hint=hint)
        if status in (408, 429) or status >= 500:
            kind = {429: Throttled, 500: Choked}.get(status, Hiccup)
            return kind(message, retry_after_seconds=_retry_after(response.headers.get("Retry-After", "")))
        return Outage(message, hint="Check `url` and `model` under [embedder].")


def _retry_after(header: str) -> float | None:
    for parse in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
        with suppress(ValueError):
            return min(max(0.0, parse(header)), _LONGEST_RETRY_AFTER_SECONDS)
    return None
