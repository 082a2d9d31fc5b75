"""A server process that cannot outlive the process that started it."""

import contextlib
import os
import random
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx
import psutil  # type: ignore[import-untyped]

HOST = "127.0.0.1"
PATIENCE_SECONDS = 180

_ports_given: set[int] = set()


def free_port() -> int:
    """A port below those that outgoing connections take, so that it is still free for a restart."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)  # tests seed the shared generator
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            if port not in _ports_given:
                _ports_given.add(port)
                return port


def answers(url: str) -> bool:
    try:
        return httpx.get(url, timeout=5, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {PATIENCE_SECONDS} s for {what}.")
        time.sleep(0.05)


class Process:
    def __init__(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str], **options: Any
    ) -> None:
        # The guard leads a new process group, and kills it when our end of its pipe closes. That
        # happens however we end, SIGKILL included.
        self._guard = subprocess.Popen(
            ["sh", "-c", "read -r _; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        with log.open("ab") as output:
            self._server = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env={**os.environ, **environment},
                process_group=self._guard.pid,
                **options,
            )
        self.pid = self._server.pid

    @property
    def running(self) -> bool:
        return self._server.poll() is None

    def stop(self, signal: int) -> None:
        try:
            self._server.send_signal(signal)
            self._server.wait(PATIENCE_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        # PostgreSQL's children leave the process group.
        children = psutil.Process(self.pid).children(recursive=True) if self.running else []
        self._guard.communicate()
        self._server.wait()
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        wait_until(lambda: all(map(has_ended, children)), "a server's children to end")


def has_ended(process: psutil.Process) -> bool:
    """True of a zombie too: in a container, nothing may ever reap it."""
    try:
        return not process.is_running() or bool(process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
