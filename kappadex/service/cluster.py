"""This process's part in the Bytewax cluster that accepts the log.

A worker that waits for a peer blocks in Rust, and one that loses a peer panics. So the worker runs in a child
process, which can be killed, and hands its batches to this one to commit. While it is not at work, this process
accepts the whole log alone: a commit passes over what is accepted already, so it does no harm if several do.
"""

import logging
import math
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from multiprocessing.connection import Connection, Pipe

from kappadex.dataflow.accept_flow import accept_flow
from kappadex.dataflow.wiring import run_flow
from kappadex.projections.accept.commit import commit
from kappadex.projections.backoff import Backoff
from kappadex.projections.catalog.due import Share
from kappadex.projections.catalog.leases import Lease
from kappadex.projections.index import Index
from kappadex.schema.errors import Outage
from kappadex.service.loops import start

logger = logging.getLogger(__name__)

_BEAT_SECONDS = 0.25
_STALLED_SECONDS = 2.0
_HOPELESS_SECONDS = 45.0
_EPOCH = timedelta(seconds=1)
"""Bytewax stops reading when a peer has not finished the last epoch, which is how a paused one shows."""


def accept_together(index: Index, lease: Lease) -> None:
    """Until `index.stop`."""
    worker, ended = Worker(index, lease), threading.Event()
    alone = partial(accept_flow, index, Share(), partial(commit, index, lease))
    thread = start("cluster", partial(worker.keep, ended))
    try:
        while not index.stop.is_set():
            if worker.working():
                index.stop.wait(_BEAT_SECONDS)
            else:
                run_flow(alone, lambda: index.stop.is_set() or worker.working())
    finally:
        ended.set()
        thread.join()


class Worker:
    """The child sends None once it has loaded, then batches (none as a sign of life), or why it failed."""

    def __init__(self, index: Index, lease: Lease) -> None:
        self._index = index
        self._lease = lease
        self._working_until = 0.0

    def working(self) -> bool:
        return time.monotonic() < self._working_until

    def keep(self, ended: threading.Event) -> None:
        backoff = Backoff()
        while not ended.wait(backoff.seconds_left):
            try:
                self._run(ended)
                backoff.succeed()
            except Exception as error:  # the flow that takes over meets a commit's error too
                backoff.fail(error)
                self._index.report("cluster", error)
        self._index.report("cluster", None)

    def _run(self, ended: threading.Event) -> None:
        (pipe, theirs), nothing = Pipe(), subprocess.DEVNULL
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            # Bytewax prints each attempt to connect, and a panic when a peer leaves.
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=nothing, stderr=nothing, pass_fds=[theirs.fileno()]
            )
        with pipe, child:
            try:
                cause = self._listen(pipe, ended)
            finally:
                self._working_until = 0.0
                child.kill()
        if cause and not ended.is_set():
            raise Outage(
                f"Cannot join the Bytewax cluster, so this process accepts the log alone. {cause}",
                hint="Check [index] processes.",
            )

    def _listen(self, pipe: Connection, ended: threading.Event) -> str | None:
        """Returns why the child never got to work."""
        cause: str | None = "Its peers did not answer."
        heard_at = math.inf  # loading takes as long as it takes
        with suppress(EOFError, ConnectionError):
            pipe.send((self._index.settings, self._lease))
            while not ended.is_set() and time.monotonic() - heard_at < _HOPELESS_SECONDS:
                if not pipe.poll(_BEAT_SECONDS):
                    continue
                message, heard_at = pipe.recv(), time.monotonic()
                if isinstance(message, str):
                    return cause and message
                if message is None:
                    continue
                if cause:
                    cause = None
                    logger.info("Joined the Bytewax cluster of %d.", self._lease.share.slots)
                    self._index.report("cluster", None)
                if message:
                    self._working_until = math.inf
                    commit(self._index, self._lease, message)
                heard_at = time.monotonic()
                self._working_until = heard_at + _STALLED_SECONDS
        return cause


def _work(parent: Connection) -> None:
    """The child. It never ends cleanly, which would wait for its peers."""
    settings, lease = parent.recv()
    start("parent", _end_with_parent)
    beaten_at = 0.0

    def ended() -> bool:
        nonlocal beaten_at
        if time.monotonic() - beaten_at > _BEAT_SECONDS:
            beaten_at = time.monotonic()
            parent.send([])
        return False

    try:
        flow = partial(accept_flow, Index(settings), lease.share, parent.send)
        addresses = [settings.index.processes[slot] for slot in lease.members]
        parent.send(None)
        run_flow(flow, ended, addresses=addresses, process_id=lease.share.slot, epoch_interval=_EPOCH)
    except BaseException as error:
        parent.send(str(error).strip().rpartition("\n")[2] or type(error).__name__)
    finally:
        os._exit(1)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    _work(Connection(int(sys.argv[1])))
