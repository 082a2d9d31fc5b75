"""This process's part in the Bytewax cluster that accepts the log.

A worker that waits for a peer blocks in Rust, and one that loses a peer panics. So the worker runs in a child
process, which can be killed. While it is not at work, this process accepts the whole log alone: a commit passes
over what is accepted already, so it does no harm if several do.
"""

import logging
import os
import pickle
import select
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

from kappadex.dataflow.accept_flow import accept_flow
from kappadex.dataflow.wiring import run_flow
from kappadex.projections.backoff import Backoff
from kappadex.projections.catalog.due import Share
from kappadex.projections.catalog.leases import Fenced, Lease
from kappadex.projections.index import Index
from kappadex.schema.errors import KappadexError, Outage
from kappadex.service.loops import start

logger = logging.getLogger(__name__)

_BEAT_SECONDS = 0.25
_STALLED_SECONDS = 2.0
_HOPELESS_SECONDS = 45.0
_EPOCH = timedelta(seconds=1)
"""Bytewax stops reading when a peer has not finished the last epoch, which is how a paused one shows."""


def accept_together(index: Index, lease: Lease) -> None:
    """Until `index.stop`."""
    worker = _Worker(index, lease)
    alone = partial(accept_flow, index, lease._replace(share=Share()))
    with worker.kept():
        while not index.stop.is_set():
            if worker.working():
                index.stop.wait(_BEAT_SECONDS)
            else:
                run_flow(alone, lambda: index.stop.is_set() or worker.working())


class _Worker:
    """The child says a line at a time: an empty one while it works, and otherwise what it would log."""

    def __init__(self, index: Index, lease: Lease) -> None:
        self._index = index
        self._lease = lease
        self._address = index.settings.index.processes[lease.members[lease.share.slot]]
        self._working_until = 0.0

    def working(self) -> bool:
        return time.monotonic() < self._working_until

    @contextmanager
    def kept(self) -> Iterator[None]:
        ended = threading.Event()
        thread = start("cluster", partial(self._keep, ended))
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _keep(self, ended: threading.Event) -> None:
        backoff, part = Backoff(), f"worker at {self._address}"
        while not ended.wait(backoff.seconds_left):
            try:
                self._run(ended, partial(self._index.report, part, None))
                backoff.succeed()
            except (Outage, OSError) as error:
                backoff.fail(error)
                self._index.report(part, error)
        self._index.report(part, None)

    def _run(self, ended: threading.Event, joined: partial[None]) -> None:
        """Raises Outage if the child never gets to work."""
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        with subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
            assert child.stdin
            assert child.stdout
            heard_at, worked, said = time.monotonic(), False, "Its peers did not answer."
            try:
                child.stdin.write(pickle.dumps((self._index.settings, self._lease)))
                while not ended.is_set() and time.monotonic() - heard_at < _HOPELESS_SECONDS:
                    if not select.select([child.stdout], [], [], _BEAT_SECONDS)[0]:
                        continue
                    if not (line := child.stdout.readline()):
                        break
                    if line.strip():
                        said = line.decode(errors="replace").strip()
                        if worked:
                            logger.warning("%s", said)
                        continue
                    heard_at = time.monotonic()
                    self._working_until = heard_at + _STALLED_SECONDS
                    if not worked:
                        worked = True
                        logger.info("Joined the Bytewax cluster of %d.", self._lease.share.slots)
                        joined()
            finally:
                self._working_until = 0.0
                child.kill()
        if not worked and not ended.is_set():
            raise Outage(
                f"Cannot join the Bytewax cluster, so this process accepts the log alone. {said}",
                hint="Check [index] processes.",
            )


def _work() -> None:
    """The child."""
    settings, lease = pickle.load(sys.stdin.buffer)
    parent = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", errors="replace")
    os.dup2(2, 1)  # Bytewax prints each attempt to connect
    start("parent", _end_with_parent)
    logging.getLogger("kappadex").addHandler(logging.StreamHandler(parent))
    beaten_at = 0.0

    def ended() -> bool:
        nonlocal beaten_at
        if time.monotonic() - beaten_at > _BEAT_SECONDS:
            beaten_at = time.monotonic()
            print(file=parent)
        return False

    def fail(error: Exception) -> None:
        if isinstance(error, KappadexError) and not isinstance(error, Fenced):
            print(error, file=parent)
        os._exit(1)  # a clean end would wait for the peers

    addresses = [settings.index.processes[slot] for slot in lease.members]
    try:
        run_flow(
            lambda *_: accept_flow(Index(settings), lease, ended, fail),
            ended,
            addresses=addresses,
            process_id=lease.share.slot,
            epoch_interval=_EPOCH,
        )
    except BaseException as error:
        if not beaten_at:
            print(str(error).strip().rpartition("\n")[2], file=parent)
        os._exit(1)


def _end_with_parent() -> None:
    with suppress(OSError):
        os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    _work()
