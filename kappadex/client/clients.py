"""Sends the calls, and sends them again through a short outage."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, Unpack

import httpx
import orjson
from pydantic import ValidationError
from tenacity import (
    AsyncRetrying,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from kappadex.client.calls import Calls, R, Reader, Request
from kappadex.schema.derived import FeedPage
from kappadex.schema.errors import BadInput, KappadexError, Outage, Unauthorized, error_from

DEFAULT_URL = "http://127.0.0.1:8420"
_POLL_SECONDS = 25
_TRY_AGAIN = {429, 502, 503, 504}


class _Connection(Calls):
    def __init__(
        self, url: str = DEFAULT_URL, key: str | None = None, *, timeout_seconds: float = 60, retries: int = 5
    ) -> None:
        """The key defaults to KAPPADEX_API_KEY. The timeout is on top of what a call asks to wait."""
        key = (os.environ.get("KAPPADEX_API_KEY", "") if key is None else key).strip()
        if not key or not (key.isascii() and key.isprintable()):
            raise Unauthorized("There is no usable key.", hint="Set KAPPADEX_API_KEY.")
        if not url.startswith(("http://", "https://")):
            raise BadInput("The URL of kappadex starts with neither http:// nor https://.")
        self._timeout_seconds = timeout_seconds
        self._retrying: dict[str, Any] = {
            "retry": retry_if_exception_type(Outage),
            "stop": stop_after_attempt(retries + 1),
            "wait": wait_exponential(0.25, max=5) + wait_random(0, 0.25),
            "reraise": True,
        }
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._open(base_url=f"{url.rstrip('/')}/v1/", headers=headers)

    def _open(self, **options: Any) -> None:
        raise NotImplementedError

    def _arguments(self, request: Request[R]) -> dict[str, Any]:
        fields = (
            {"params": request.fields}
            if request.method == "GET"
            else {"content": orjson.dumps(request.fields)}
        )
        timeout = self._timeout_seconds + request.wait_seconds
        return {"method": request.method, "url": request.path, "timeout": timeout, **fields}


class Client(_Connection):
    """Threads may share one."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def send(self, request: Request[R]) -> R:
        answer: R = Retrying(**self._retrying)(self._attempt, request)
        return answer

    def follow(self, cursor: str | None = None, **reader: Unpack[Reader]) -> Iterator[FeedPage]:
        """The feed's pages, for ever. Save a page's cursor after acting on its notices."""
        while True:
            page = self.feed(cursor, wait_seconds=_POLL_SECONDS, **reader)
            cursor = page.cursor
            yield page

    def _attempt(self, request: Request[R]) -> R:
        with _reaching():
            return _read(self._http.request(**self._arguments(request)), request.answer)


class AsyncClient(_Connection):
    """The calls of `Client`, to be awaited."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def send(self, request: Request[R]) -> R:
        return await AsyncRetrying(**self._retrying)(self._attempt, request)

    async def follow(self, cursor: str | None = None, **reader: Unpack[Reader]) -> AsyncIterator[FeedPage]:
        while True:
            page = await self.feed(cursor, wait_seconds=_POLL_SECONDS, **reader)
            cursor = page.cursor
            yield page

    async def _attempt(self, request: Request[R]) -> R:
        with _reaching():
            return _read(await self._http.request(**self._arguments(request)), request.answer)


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as error:
        raise Outage(
            f"No answer from kappadex at {error.request.url.netloc.decode()}: {type(error).__name__}.",
            hint="Check that `kappadex run` is up.",
        ) from error


def _read(response: httpx.Response, answer: type[R]) -> R:
    with suppress(ValidationError, orjson.JSONDecodeError):
        if response.is_success:
            return answer.model_validate_json(response.content)
        body = orjson.loads(response.content)
        if isinstance(body, dict) and {"error", "message", "hint"} <= body.keys():
            raise error_from(body)
    kind = Outage if response.status_code in _TRY_AGAIN else KappadexError
    raise kind(f"{response.url.netloc.decode()} answered {response.status_code}, and not as kappadex does.")
