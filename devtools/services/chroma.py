"""The Chroma server that comes with the chromadb package."""

import sysconfig
from importlib.metadata import version
from pathlib import Path

from devtools.services.fetch import find_program
from devtools.services.process import HOST, answers
from devtools.services.service import Service


class Chroma(Service):
    title = f"Chroma {version('chromadb')}"

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    def prepare(self) -> list[str]:
        chroma = find_program("chroma", "Run `make setup`.", Path(sysconfig.get_path("scripts")))
        self.server_environment = {"ANONYMIZED_TELEMETRY": "False"}
        return [chroma, "run", "--path", "data", "--host", HOST, "--port", str(self.port)]

    def is_ready(self) -> bool:
        return answers(f"{self.url}/api/v2/heartbeat")
