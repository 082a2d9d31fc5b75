"""A Chroma server, through its HTTP API: the `chromadb` client has no timeouts, and connects when made."""

import os
import threading
from contextlib import suppress
from typing import Any

import httpx
import orjson

from kappadex.projections.catalog.statements import sliced
from kappadex.projections.vectors.chroma import (
    CONFIGURATION,
    LISTED_ROWS,
    ChromaCollection,
    Fault,
    checked_name,
    damaged,
    persist,
    probe,
)
from kappadex.projections.vectors.collection import Collection
from kappadex.schema.errors import BadInput, Damaged, Outage

HEADER_VARIABLE = "KAPPADEX_CHROMA_HEADER"
COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"
TIMEOUT = httpx.Timeout(30, connect=3)
LISTING_TIMEOUT = httpx.Timeout(600, connect=3)
PAGE = 100


class Server:
    """A link for the calls about no one collection, where the operation is the HTTP method."""

    # Searches may come from other processes, unseen, so a slice is never very long.
    slice_seconds = 0.1, 0.1

    def __init__(self, url: str) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo or address.query:
            raise BadInput(
                "vectors.url is not of the form http://HOST:PORT.",
                hint=f"Credentials go in {HEADER_VARIABLE}.",
            )
        self.place = str(address).rstrip("/")
        self.client = httpx.Client(headers={"Content-Type": "application/json"} | _auth_header())

    def call(self, operation: str, arguments: dict[str, Any]) -> Any:
        return self.request(operation, **arguments)

    def obstacle(self) -> None:
        return None

    def request(self, method: str, path: str, body: Any = None, listing: bool = False) -> Any:
        if self.client.is_closed:
            raise Outage(f"The connection to the Chroma server at {self.place} was closed.")
        content = None if body is None else orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
        try:
            response = self.client.request(
                method,
                self.place + COLLECTIONS + path,
                content=content,
                timeout=LISTING_TIMEOUT if listing else TIMEOUT,
            )
        except httpx.TimeoutException:  # not tried again here: the wait was long enough
            raise Outage(f"The Chroma server at {self.place} does not answer.", hint="Check it.") from None
        except httpx.RequestError as error:
            raise Fault(f"the server cannot be reached ({error})") from None
        if response.status_code in (401, 403):
            raise Outage(
                f"The Chroma server at {self.place} refused access ({response.status_code}).",
                hint=f"Set {HEADER_VARIABLE} to the header that it wants, as `Name: value`.",
            )
        try:
            answer = orjson.loads(response.content)
            if response.is_success:
                return answer
            raise Fault(answer["message"], kind=answer["error"])
        except (ValueError, KeyError, TypeError):  # a proxy's page, or another program
            raise Fault(f"the answer (HTTP {response.status_code}) is not Chroma's") from None


class ServerLink:
    slice_seconds = Server.slice_seconds

    def __init__(self, server: Server, full_name: str) -> None:
        self.place = f"{full_name} at {server.place}"
        self.dropped = False
        self._server = server
        self._full_name = full_name
        self._id: str | None = None

    def call(self, operation: str, arguments: dict[str, Any]) -> Any:
        if self.dropped:
            raise damaged(self.place, "it was dropped")
        if operation == "labels":
            return self._server.request("GET", f"/{self._full_name}")["metadata"] or {}
        try:
            if (id := self._id) is None:
                id = self._server.request("GET", f"/{self._full_name}")["id"]
                probe(lambda *request: self._send(id, *request))
                self._id = id
            return self._send(id, operation, arguments)
        except (Fault, Outage):
            self._id = None  # the server may come back with other files
            raise

    def obstacle(self) -> None:
        return None

    def _send(self, id: str, operation: str, arguments: dict[str, Any]) -> Any:
        if operation == "count":
            return self._server.request("GET", f"/{id}/count")
        return self._server.request("POST", f"/{id}/{operation}", arguments, listing="offset" in arguments)


class ServedVectors:
    def __init__(self, url: str, index_id: str) -> None:
        self._prefix = f"kappadex.{checked_name(index_id)}."
        self._server = Server(url)
        self._lock = threading.Lock()
        self._open: dict[str, tuple[ServerLink, Collection]] = {}

    def create(self, name: str, labels: dict[str, str]) -> None:
        self.drop(name)
        body = {
            "name": self._prefix + name,
            "configuration": CONFIGURATION,
            "metadata": labels or None,
            "get_or_create": True,  # an attempt whose answer was lost may have made it
        }
        persist(self._server, "POST", path="", body=body)

    def collection(self, name: str) -> Collection:
        return self._entry(name)[1]

    def labels(self, name: str) -> dict[str, str]:
        return dict(persist(self._entry(name)[0], "labels"))

    def names(self) -> list[str]:
        found: list[str] = []
        while page := persist(self._server, "GET", path=f"?limit={PAGE}&offset={len(found)}"):
            found += (collection["name"] for collection in page)
        return sorted({name.removeprefix(self._prefix) for name in found if name.startswith(self._prefix)})

    def release(self, name: str) -> None:
        """The server manages its own memory."""

    def drop(self, name: str) -> None:
        link, collection = self._entry(name)
        with suppress(Damaged):  # it is missing, or nothing but deleting it works
            # Chroma leaves a deleted collection's texts in its tables, and leaks list metadata to later rows.
            for page in sliced(collection.ids(), LISTED_ROWS):
                collection.remove(page)
        try:
            persist(self._server, "DELETE", path=f"/{self._prefix}{name}")
        except Damaged:
            if name in self.names():
                raise
        link.dropped = True
        with self._lock:
            self._open.pop(name, None)

    def close(self) -> None:
        self._server.client.close()

    def _entry(self, name: str) -> tuple[ServerLink, Collection]:
        with self._lock:
            if name not in self._open:
                link = ServerLink(self._server, self._prefix + checked_name(name))
                self._open[name] = link, ChromaCollection(link)
            return self._open[name]


def _auth_header() -> dict[str, str]:
    if not (header := os.environ.get(HEADER_VARIABLE, "").strip()):
        return {}
    name, _, value = (part.strip() for part in header.partition(":"))
    # The HTTP library would quote a malformed header in its error.
    if not (name.replace("-", "").isalnum() and value and header.isascii() and header.isprintable()):
        raise BadInput(f"{HEADER_VARIABLE} is not of the form `Name: value`.")
    return {name: value}
