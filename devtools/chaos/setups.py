"""The two set-ups: their processes, the things that can fail under them, and a plain look into their Chroma."""

import contextlib
import os
import resource
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]

from devtools.chaos.node import Node
from devtools.services.chroma import Chroma
from devtools.services.kafka import Kafka
from devtools.services.postgres import Postgres
from devtools.services.process import HOST, free_port
from devtools.services.s3 import S3, s3_server
from devtools.services.service import Service
from tests.embed.endpoint import FakeEndpoint

_DISK = "512m"


@dataclass
class Setup:
    name: str
    folder: Path
    nodes: list[Node]
    endpoint: Any
    services: list[Service]
    chroma: Chroma | None

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def collections(self) -> dict[str, str]:
        """Chroma's name or folder for each collection, by kappadex's name for it."""
        if self.chroma is None:
            return {path.name: str(path) for path in (self.data / "chroma").iterdir()}
        names = [collection.name for collection in self._client("").list_collections()]
        return {name.rpartition(".")[2]: name for name in names}

    def rows(self, name: str) -> list[tuple[str, str, Any]]:
        """The entity_id, text and vector of each. An embedded Chroma's owner must have stopped."""
        place = self.collections()[name]
        collection = self._client(place).get_collection(place if self.chroma else "kappadex")
        found = collection.get(include=["metadatas", "documents", "embeddings"])
        entities = [metadata["entity_id"] for metadata in found["metadatas"]]
        return list(zip(entities, found["documents"], found["embeddings"], strict=True))

    @contextmanager
    def full_disk(self, spare_bytes: int) -> Iterator[None]:
        if os.path.ismount(self.data):
            ballast, room = self.data / "ballast", os.statvfs(self.data)
            with ballast.open("wb") as file, contextlib.suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, room.f_bavail * room.f_frsize - spare_bytes)
            try:
                yield
            finally:
                ballast.unlink()
            return
        self._limit_files(spare_bytes)
        try:
            yield
        finally:
            self._limit_files(resource.RLIM_INFINITY)

    def _limit_files(self, size: int) -> None:
        for process in self.nodes[0].family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def _client(self, place: str) -> Any:
        import chromadb.config

        quiet = chromadb.config.Settings(anonymized_telemetry=False)
        if self.chroma is None:
            return chromadb.PersistentClient(place, quiet)
        return chromadb.HttpClient(self.chroma.address.partition(":")[0], self.chroma.port, settings=quiet)


@contextmanager
def embedded(folder: Path) -> Iterator[Setup]:
    """On a small disk of its own where mounting is allowed. Otherwise a file size limit stands for a full one."""
    data = folder / "data"
    data.mkdir(parents=True)
    with ExitStack() as stack:
        mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK},mode=700", "tmpfs", str(data)]
        if subprocess.run(mount, capture_output=True).returncode == 0:
            stack.callback(subprocess.run, ["umount", "--lazy", str(data)])
        yield stack.enter_context(_setup("embedded", folder, {}, [], None))


@contextmanager
def cluster(
    folder: Path, processes: int = 1, running: tuple[Kafka, S3, Postgres] | None = None
) -> Iterator[Setup]:
    """The Chroma server is always its own, so that every collection in it is this index's."""
    with ExitStack() as stack:
        start = stack.enter_context
        kafka, s3, postgres = running or (start(Kafka()), start(s3_server()), start(Postgres()))
        chroma = start(Chroma())
        config = {
            "log": {"url": kafka.new_topic_url()},
            "store": {"url": s3.new_bucket_url()},
            "catalog": {"url": postgres.new_database_url()},
            "vectors": {"url": chroma.url},
        }
        own: list[Service] = [chroma] if running else [kafka, s3, postgres, chroma]
        yield start(
            _setup("cluster", folder, config, own, chroma, s3.environment | postgres.environment, processes)
        )


@contextmanager
def _setup(
    name: str,
    folder: Path,
    parts: dict[str, Any],
    services: list[Service],
    chroma: Chroma | None,
    environment: dict[str, str] | None = None,
    processes: int = 1,
) -> Iterator[Setup]:
    (folder / "files").mkdir(parents=True)
    addresses = [f"{HOST}:{free_port()}" for _ in range(processes) if processes > 1]
    with FakeEndpoint() as endpoint, ExitStack() as stack:  # type: ignore[no-untyped-call]
        endpoint._server.handle_error = lambda *_: None  # its clients get killed
        config = parts | {
            "data_dir": str(folder / "data"),
            "sources": {"files": {"type": "folder", "path": str(folder / "files")}},
            "embedder": {"type": "openai", "model": "fake", "url": endpoint.url, "timeout_seconds": 1},
            "chunker": {"max_tokens": 48},
            # Short, so that a process that lives for a second or two is also killed while it sweeps and mirrors.
            "index": {"grace_seconds": 1, "mirror_seconds": 0.5, "processes": addresses},
        }
        nodes = [
            stack.enter_context(
                closing(Node(folder / f"node-{n}", config, environment, ("--process", str(n))))
            )
            for n in range(processes)
        ]
        yield Setup(name, folder, nodes, endpoint, services, chroma)
