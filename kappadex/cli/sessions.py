"""Runs an operation: here or, where another process owns what it needs, through that process's API."""

from __future__ import annotations

import getpass
import http.client
import json
import math
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from kappadex.cli.text import plain
from kappadex.cli.usage import Usage
from kappadex.cli.views import Result
from kappadex.schema.errors import BadInput, KappadexError, Outage, error_from
from kappadex.schema.settings import Settings
from kappadex.service.operations import OPERATIONS, Needs, Operation
from kappadex.service.ownership import Owned, Owner, digest_settings, find_owner

if TYPE_CHECKING:
    from kappadex.projections.index import Index

_OWNER_SECONDS = 60
_QUIET_SECONDS = 5
_STATUS_SECONDS = 0.5


def call(settings: Settings, name: str, request: dict[str, Any]) -> Result:
    operation, deadline = OPERATIONS[name], time.monotonic() + _OWNER_SECONDS
    if name in ("revert", "erase"):
        with suppress(KeyError, OSError):
            request = {"actor": getpass.getuser()} | request
    if name == "status" and (result := _status_of_owner(settings)):
        return result
    note_at = time.monotonic() + _QUIET_SECONDS
    while True:
        owner = find_owner(settings) if operation.needs in ("vectors", "flows") else None
        if owner and (result := _call_owner(settings, owner, operation, request)) is not None:
            return result
        try:
            return _call_here(settings, operation, request)
        except Owned as error:  # by a process that is starting, or by a short command
            if time.monotonic() > deadline:
                raise
            if time.monotonic() > note_at:
                note_at = math.inf
                print(f"Waiting. {plain(error.message)}", file=sys.stderr)


@contextmanager
def session(settings: Settings, needs: Needs) -> Iterator[Index]:
    """An index with as much running as the operation needs. Raises Owned if another process has Chroma."""
    from kappadex.projections.index import Index

    if needs == "catalog":
        with Index(settings) as index:
            yield index
        return
    from kappadex.cli.reporting import log_to_stderr, showing_progress
    from kappadex.replay.catching_up import await_accepted
    from kappadex.service.indexer import Indexer

    log_to_stderr()
    with ExitStack() as stack:
        try:
            index = stack.enter_context(
                Indexer.open(settings, _roles(settings, needs), wait_seconds=0.1)
            ).index
        except Owned:
            if needs != "fold":
                raise
            index = stack.enter_context(Index(settings))
        index.scanned.set()
        if needs == "flows":
            from kappadex.api.server import listen, serve

            if not settings.vectors.url:  # other commands reach Chroma through this process meanwhile
                stack.enter_context(serve(index, listen("127.0.0.1", 0)))
            stack.enter_context(showing_progress(index))
        await_accepted(index, None, index.ends())
        if needs == "vectors":
            from kappadex.replay.collections import probe

            probe(index, index.generation())
            _note_pending(index)
        index.ready.set()
        yield index


def _status_of_owner(settings: Settings) -> Result | None:
    """It spares loading the catalog's libraries. A process that is slow or stuck is not waited for."""
    owner = find_owner(settings)
    if owner and owner.settings == digest_settings(settings):
        with suppress(KappadexError):
            return _call_owner(settings, owner, OPERATIONS["status"], {}, _STATUS_SECONDS)
    return None


def _note_pending(index: Index) -> None:
    from kappadex.projections.catalog.due import queues

    with index.catalog.read() as connection:
        if not index.settings.vectors.url and queues(connection, index.generation().tables):
            print("Some changes are not indexed yet. Index them with: kappadex run --once", file=sys.stderr)


def _roles(settings: Settings, needs: Needs) -> tuple[str, ...]:
    from kappadex.projections.catalog.generations import accepted_offsets, get_generation
    from kappadex.projections.catalog.leases import indexing
    from kappadex.projections.index import Index
    from kappadex.schema.positions import lag

    with Index(settings) as index, index.catalog.read() as connection:
        if settings.vectors.url and indexing(connection):
            return ()
        if needs == "flows":
            return "index", "mirror"
        if lag(accepted_offsets(connection, get_generation(connection).number), index.ends()):
            return ("accept",)
    return ("api",) if needs == "vectors" else ()


def _call_here(settings: Settings, operation: Operation, request: dict[str, Any]) -> Result:
    from kappadex.schema.validation import validate
    from kappadex.service.grants import operator

    function, request_model, _ = operation.load()
    try:
        checked = validate(request_model, request)
    except BadInput as error:
        raise Usage(error.message) from error
    with session(settings, operation.needs) as index:
        result: Result = function(index, operator(), checked).model_dump(mode="json")
        return result


def _call_owner(
    settings: Settings,
    owner: Owner,
    operation: Operation,
    request: dict[str, Any],
    seconds: float | None = None,
) -> Result | None:
    """None if the owner is gone."""
    headers = {"Authorization": f"Bearer {owner.key}", "Content-Type": "application/json"}
    with closing(http.client.HTTPConnection(owner.host, owner.port, seconds)) as connection:
        try:
            connection.connect()
        except OSError:
            return None
        try:
            with _progress(settings) if operation.needs == "flows" else nullcontext():
                connection.request(operation.method, operation.path, json.dumps(request), headers)
                response = connection.getresponse()
                result: Result = json.loads(response.read())
        except KeyboardInterrupt:
            if operation.needs != "flows":
                raise
            raise Outage(
                f"Stopped waiting. Process {owner.pid} goes on with the work.", hint="See: kappadex status"
            ) from None
        except (OSError, http.client.HTTPException, ValueError) as error:
            if operation.scope == "read":
                return None
            raise Outage(
                f"Process {owner.pid}, which was doing the work, gave no answer.",
                hint="Run the command again.",
            ) from error
    if response.status == 401:  # the port has gone to another process
        return None
    if response.status >= 400:
        raise error_from(result)
    return result


@contextmanager
def _progress(settings: Settings) -> Iterator[None]:
    from kappadex.cli.reporting import showing_progress

    with session(settings, "catalog") as index, showing_progress(index):
        yield
