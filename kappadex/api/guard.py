"""Checks the key and the size of a request before any of its body is read."""

from anyio import CapacityLimiter, to_thread
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kappadex.api.errors import error_response
from kappadex.projections.index import Index
from kappadex.schema import limits
from kappadex.schema.errors import KappadexError, TooLarge, Unauthorized
from kappadex.service.grants import Grant, operator
from kappadex.service.keys import find_grant, hash_secret

_TOO_LARGE = f"The request's body is over the limit of {limits.BODY_BYTES:,} bytes."


class Guard:
    def __init__(self, app: ASGIApp, index: Index, admin_secrets: list[str]) -> None:
        self._app = app
        self._index = index
        self._admins = {hash_secret(secret): operator() for secret in admin_secrets}
        self._threads = CapacityLimiter(8)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/v1"):
            await self._app(scope, receive, send)
            return
        headers, size = Headers(scope=scope), 0
        try:
            scope["grant"] = await self._grant(headers.get("authorization", ""))
            if int(headers.get("content-length", 0)) > limits.BODY_BYTES:
                raise TooLarge(_TOO_LARGE)
        except KappadexError as error:
            await error_response(error)(scope, receive, send)
            return

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > limits.BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        await self._app(scope, counted, send)

    async def _grant(self, authorization: str) -> Grant:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() == "bearer" and (secret := secret.strip()):
            grant = self._admins.get(hash_secret(secret))
            if grant := grant or await to_thread.run_sync(
                find_grant, self._index, secret, limiter=self._threads
            ):
                return grant
        raise Unauthorized("The key is missing, wrong or revoked.", hint="Send `Authorization: Bearer KEY`.")
