"""One `kappadex run` process, with a folder and a port that last across restarts."""

import contextlib
import secrets
import signal
import sys
import time
from pathlib import Path
from typing import Any

import httpx
import psutil  # type: ignore[import-untyped]
import tomli_w

from devtools.services.process import HOST, Process, free_port, wait_until


class Node:
    def __init__(
        self,
        folder: Path,
        config: dict[str, Any],
        environment: dict[str, str] | None = None,
        arguments: tuple[str, ...] = (),
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        port, key = free_port(), secrets.token_hex(24)
        (folder / "kappadex.toml").write_text(tomli_w.dumps(config | {"api": {"port": port}}))
        self.log = folder / "run.log"
        self.http = httpx.Client(
            base_url=f"http://{HOST}:{port}",
            headers={"Authorization": f"Bearer {key}"},
            timeout=30,
            trust_env=False,
        )
        self.process: Process | None = None
        self.started_at = 0.0
        self.listening = True
        """As its clients last found it."""
        # Without cached bytecode, compiling would be most of each restart.
        self._environment = (environment or {}) | {"KAPPADEX_API_KEY": key, "PYTHONDONTWRITEBYTECODE": ""}
        self._command = [sys.executable, "-m", "kappadex", "run", *arguments]

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    def start(self) -> None:
        """Returns at once. Does nothing if it is running."""
        if not self.running:
            self.kill()
            self.started_at = time.monotonic()
            self.process = Process(self._command, self.log, self._environment)

    def serves(self) -> bool:
        return self.ask("POST", "search", {"query": "ready"}) is not None

    def await_serving(self) -> None:
        wait_until(lambda: not self.running or self.serves(), "kappadex to answer a search")
        if not self.running:
            raise RuntimeError(f"kappadex ended:\n{self.log.read_text(errors='replace')[-3000:]}")

    def ask(self, method: str, path: str, body: object = None) -> Any:
        """The answer, or None for an error or for none."""
        try:
            response = self.http.request(method, f"/v1/{path}", json=body)
        except httpx.TransportError:
            return None
        return response.json() if response.is_success else None

    def family(self) -> list[psutil.Process]:
        """The process itself, then its children."""
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.process and self.running:
                main = psutil.Process(self.process.pid)
                return [main, *main.children(recursive=True)]
        return []

    def stop(self) -> None:
        if self.process:
            self.process.stop(signal.SIGTERM)
            self.process = None

    def kill(self) -> None:
        """SIGKILL, to its children too."""
        if self.process:
            self.process.kill()
            self.process = None

    def close(self) -> None:
        self.kill()
        self.http.close()
