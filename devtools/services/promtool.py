"""Prometheus's promtool: from PATH, or else unpacked from Debian's package, since installing that starts a server."""

import shutil
import subprocess
from pathlib import Path

from devtools.services.fetch import Missing, cached, find_program


class Promtool:
    title = "promtool"

    def __init__(self) -> None:
        self.environment: dict[str, str] = {}

    def __enter__(self) -> "Promtool":
        self._path = shutil.which("promtool") or str(cached("promtool", _unpack) / "usr/bin/promtool")
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def run(self, *arguments: str, given: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run([self._path, *arguments], input=given, capture_output=True, text=True)


def _unpack(folder: Path) -> None:
    apt = find_program("apt-get", "Put promtool, which comes with Prometheus, on PATH.")
    folder.mkdir()
    for package in "promtool", "prometheus":  # it has a package of its own from Debian 13 on
        if subprocess.run([apt, "download", package], cwd=folder, capture_output=True).returncode == 0:
            subprocess.run(["dpkg-deb", "--extract", next(folder.glob("*.deb")), folder], check=True)
            return
    raise Missing("Could not download promtool. Run apt-get update, or put promtool on PATH.")
