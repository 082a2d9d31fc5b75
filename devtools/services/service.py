"""What all services share: a port and a data folder that last across restarts."""

import shutil
import signal
import subprocess
import tempfile
import uuid
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

from devtools.services.process import HOST, Process, free_port, wait_until


def unique_name() -> str:
    """Valid for a topic, a bucket and a database."""
    return f"t{uuid.uuid4().hex[:16]}"


class Service(ABC):
    """`with Kafka() as kafka:` starts a server, and afterwards ends it and deletes its data."""

    title: str
    stop_signal = signal.SIGTERM

    def __init__(self) -> None:
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.environment: dict[str, str] = {}  # what clients need
        self.server_environment: dict[str, str] = {}
        self.run_as: dict[str, Any] = {}  # Popen's user, group and extra_groups
        self.process: Process | None = None

    @abstractmethod
    def prepare(self) -> list[str]:
        """Fetch the server, fill `self.folder`, and return the command that runs it. May raise Missing."""

    @abstractmethod
    def is_ready(self) -> bool: ...

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix=f"kappadex-{type(self).__name__.lower()}-"))
        self.log = self.folder / "server.log"
        try:
            self._command = self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder)

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    def start(self) -> None:
        """Return once the server answers. Does nothing if it is running."""
        if self.running:
            return
        self.kill()
        self.process = Process(self._command, self.log, self.server_environment, **self.run_as)
        try:
            wait_until(lambda: not self.running or self.is_ready(), f"{self.title} to start")
        except TimeoutError:
            self.kill()
        if not self.running:
            raise RuntimeError(f"{self.title} did not start:\n{self.log.read_text(errors='replace')[-3000:]}")

    def stop(self) -> None:
        """Shut down cleanly."""
        if self.process:
            self.process.stop(self.stop_signal)
            self.process = None

    def kill(self) -> None:
        """Crash, by SIGKILL."""
        if self.process:
            self.process.kill()
            self.process = None

    def run(self, *command: str) -> None:
        """Run a set-up command to its end, in the server's folder and as its user."""
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self.run_as)
        if done.returncode:
            raise RuntimeError(f"{self.title} could not be set up:\n{(done.stdout + done.stderr)[-3000:]}")
