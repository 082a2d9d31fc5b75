"""`run`."""

import logging
import os
import signal
import socket
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from kappadex.api.server import listen, serve
from kappadex.cli.commands import settings_of, show
from kappadex.cli.parser import ROLES
from kappadex.cli.reporting import log_to_stderr, showing_progress
from kappadex.cli.setup import with_folder
from kappadex.projections.index import Index
from kappadex.schema.errors import BadInput
from kappadex.schema.settings import Settings
from kappadex.service.indexer import Indexer
from kappadex.service.loops import start
from kappadex.service.observing import observing
from kappadex.telemetry.sdk import start_sdk

logger = logging.getLogger(__name__)

_STOP_SECONDS = 20


def run(options: Namespace) -> int:
    log_to_stderr(standing=not options.once)
    settings = settings_of(options, existing=False)
    if options.folder:
        settings = with_folder(settings, Path(options.folder))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    start_sdk(standing=not options.once)
    if options.once:
        if options.role or options.process:
            raise BadInput("--once runs every role in one process, so it takes no --role and no --process.")
        return _once(options, settings)
    return _standing(settings, options.role or ROLES, options.process)


def _once(options: Namespace, settings: Settings) -> int:
    with Indexer.open(settings) as indexer, observing(indexer.index, standing=False), ExitStack() as stack:
        _stop_on_signals(indexer.index)
        if not settings.vectors.url:  # other commands reach Chroma through this process meanwhile
            stack.enter_context(serve(indexer.index, listen("127.0.0.1", 0)))
        with showing_progress(indexer.index):
            indexer.sync()
        indexer.settle()
        status = indexer.status()
    show(options, status.model_dump(mode="json"))
    unread = any(s.error or s.problem_count for s in status.sources if s.name in settings.sources)
    return 1 if status.failed or unread else 0


def _standing(settings: Settings, roles: Sequence[str], process: int) -> int:
    if not settings.vectors.url and ("api" in roles) != ("index" in roles):
        raise BadInput(
            "With embedded Chroma, the roles index and api share one process.", hint="Set [vectors] url."
        )
    with (
        suppress(KeyboardInterrupt),
        Indexer.open(settings, roles, process=process, standing=True) as indexer,
        observing(indexer.index),
        ExitStack() as stack,
    ):
        index = indexer.index
        _stop_on_signals(index)
        if "api" in roles:
            listener = listen(settings.api.host, settings.api.port)
            owner = stack.enter_context(serve(index, listener, standing=True))
            socket.create_connection((owner.host, owner.port)).close()  # loads the application now
            logger.info("Serving http://%s:%d. Stop with Ctrl-C.", owner.host, owner.port)
        if "index" in roles:
            stack.enter_context(showing_progress(index))
        while not index.stop.wait(1):
            pass
    return 0


def _stop_on_signals(index: Index) -> None:
    """The first signal stops the work cleanly. A second ends the process, which loses nothing either."""

    def stop(*_: object) -> None:
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, signal.SIG_DFL)
        start("stop", stop_in_time)  # the main thread may be inside the event's lock

    def stop_in_time() -> None:
        index.stop.set()
        time.sleep(_STOP_SECONDS)
        logger.warning("Stopping without waiting longer for a service that does not answer. Nothing is lost.")
        os._exit(1)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop)
