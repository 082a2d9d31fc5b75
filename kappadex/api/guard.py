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


def _keyed(scope: Scope) -> bool:
    """The route of the metrics decides whether it needs a key."""
    path: str = scope["path"]
    return path.startswith("/v1") or (path == "/metrics" and "authorization" in Headers(scope=scope))


class Guard:
    def __init__(self, app: ASGIApp, index: Index, admin_secrets: list[str]) -> None:
        self._app = app
        self._index = index
        self._admins = {hash_secret(secret): operator() for secret in admin_secrets}
        self._threads = CapacityLimiter(8)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _keyed(scope):
            await self._app(scope, receive, send)
            return
        headers, size = Headers(scope=scope), 0
        try:
            grant = scope["grant"] = await self._grant(headers.get("authorization", ""))
            limit = limits.BODY_BYTES if grant.has("write") else limits.READ_BODY_BYTES
            too_large = f"The request's body is over the limit of {limit:,} bytes."
            if int(headers.get("content-length", 0)) > limit:
                raise TooLarge(too_large)
        except KappadexError as error:
            await error_response(error)(scope, receive, send)
            return

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > limit:
                raise HTTPException(413, too_large)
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
