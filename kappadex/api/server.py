"""Serves the API from a thread, and tells the CLI where."""

import os
import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from kappadex.projections.index import Index
from kappadex.schema.errors import Refused
from kappadex.service.keys import admin_secret, new_secret
from kappadex.service.loops import start
from kappadex.service.ownership import Owner, announce, digest_settings

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        raise Refused(
            f"Cannot listen on {host}:{port}: {(error.strerror or str(error)).partition(' (while')[0]}.",
            hint="Set another port under [api] in kappadex.toml; 0 takes any free one.",
        ) from error


@contextmanager
def serve(index: Index, listener: socket.socket, *, standing: bool = False) -> Iterator[Owner]:
    """The application loads when the first request knocks, so a command that gets none does not pay for it."""
    host, port = listener.getsockname()[:2]
    digest = digest_settings(index.settings) if standing else None
    owner = Owner(_LOOPBACK.get(host, host), port, new_secret(), os.getpid(), digest)
    secrets = [admin_secret(index.settings), owner.key]
    waker, woken = socket.socketpair()

    def run() -> None:
        if woken not in select.select([listener, woken], [], [])[0]:
            _run_server(index, listener, secrets)

    with listener, waker, woken, announce(index.settings, owner):
        thread = start("api", run)
        try:
            yield owner
        finally:
            index.stop.set()  # also ends the requests that are waiting
            index.pulse.beat()
            waker.close()
            thread.join()


def _run_server(index: Index, listener: socket.socket, secrets: list[str]) -> None:
    import uvicorn

    from kappadex.api.app import make_app

    app = make_app(index, secrets)
    options = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(options)

    def stop() -> None:
        index.stop.wait()
        server.should_exit = True

    start("api stop", stop)
    server.run([listener])
