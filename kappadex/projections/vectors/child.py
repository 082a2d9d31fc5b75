"""The process that owns one embedded Chroma directory: child.py DIRECTORY SOCKET_FD...

Chroma holds the GIL for a whole write, hence a process. It runs as a script and imports nothing of kappadex.
It drives Chroma's engine without the `chromadb` client around it, which is slow and large to import,
reads .env and CHROMA_* variables, and holds the telemetry.
"""

import fcntl
import json
import os
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from importlib.util import find_spec, module_from_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

DATABASE = "chroma.sqlite3"
COLLECTION = "kappadex"
SCOPE = {"tenant": "default_tenant", "database": "default_database"}
LOCK_WAIT_SECONDS = 10
# Each write reads again all the operations since Chroma last saved its vector index, and each save rewrites
# the whole id map. So a small collection saves often, and a large one seldom.
SAVE_OFTEN, SAVE_SELDOM = 64, 4000
SAVE_STEPS = {SAVE_OFTEN: (512 * 1024, 1000), 1000: (16 * 1024 * 1024, SAVE_SELDOM)}
"""For each count of operations between saves: the id map's size at which it rises, and to what."""
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def lock(directory: Path) -> int:
    """Returns the descriptor that holds the lock. Waits, since the last owner may be finishing a call."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        descriptor = os.open(directory, os.O_RDONLY)  # afresh, in case the owner replaced the directory
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            os.close(descriptor)
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


class Engine:
    def __init__(self, directory: Path) -> None:
        import chromadb_rust_bindings  # type: ignore[import-untyped]
        import numpy

        # The engine raises the classes of chromadb.errors. A bare package lets it import just that module.
        if client := find_spec("chromadb"):
            sys.modules["chromadb"] = module_from_spec(client)
        self._rust, self._numpy = chromadb_rust_bindings, numpy
        self._directory = directory
        self._bindings: Any = None
        self._id = ""
        self._operations = SAVE_SELDOM
        self._saved_at = 0

    def call(self, operation: str, arguments: dict[str, Any]) -> Any:
        if operation in ("create", "open"):
            return self._open(**arguments)
        if operation == "labels":
            return self._bindings.get_collection(COLLECTION, **SCOPE).metadata or {}
        if operation == "query":
            arguments["ids"] = None
        answer = getattr(self._bindings, operation)(collection_id=self._id, **arguments, **SCOPE)
        if operation in ("upsert", "delete") and self._operations in SAVE_STEPS:
            self._follow_save()
        if operation not in ("get", "query"):
            return answer
        parts = {part: getattr(answer, part) for part in ("ids", *arguments["include"])}
        if "embeddings" in parts:
            parts["embeddings"] = self._numpy.array(parts["embeddings"], dtype="float32")
        return parts

    def _open(
        self, configuration: dict[str, Any] | None = None, labels: dict[str, str] | None = None
    ) -> None:
        lock(self._directory)  # held until the process ends
        database = self._directory / DATABASE
        if configuration:
            import sqlite3

            # Chroma keeps the journal mode that it finds, and this one needs one sync a commit.
            with closing(sqlite3.connect(database)) as connection:
                connection.execute("PRAGMA page_size = 16384")  # its rows and its text index are wide
                connection.execute("PRAGMA journal_mode = WAL")
        elif not database.stat().st_size:  # Chroma would start an empty one
            raise FileNotFoundError(f"{DATABASE} is empty")
        self._load()
        if configuration:
            configuration["hnsw"]["sync_threshold"] = SAVE_OFTEN
            self._bindings.create_collection(
                COLLECTION, json.dumps(configuration), None, labels or None, True, **SCOPE
            )
        collection = self._bindings.get_collection(COLLECTION, **SCOPE)
        self._id = str(collection.id)
        self._operations = collection.configuration["hnsw"]["sync_threshold"]

    def _load(self) -> None:
        sqlite = self._rust.SqliteDBConfig(
            url=str(self._directory / DATABASE),
            hash_type=self._rust.MigrationHash.MD5,
            migration_mode=self._rust.MigrationMode.Apply,
        )
        self._bindings = self._rust.Bindings(
            allow_reset=False,
            sqlite_db_config=sqlite,
            persist_path=str(self._directory),
            hnsw_cache_size=1024,
        )

    def _follow_save(self) -> None:
        id_map = next(self._directory.glob("*/index_metadata.pickle"), None)
        if id_map is None or (saved := id_map.stat()).st_mtime_ns == self._saved_at:
            return
        self._saved_at = saved.st_mtime_ns
        if self._operations == SAVE_OFTEN:  # Chroma does not sync, and these saves are many
            for path in id_map.parent.iterdir():
                with path.open("rb") as file:
                    os.fsync(file)
        size, operations = SAVE_STEPS[self._operations]
        if saved.st_size > size:
            change = json.dumps({"hnsw": {"sync_threshold": operations}})
            self._bindings.update_collection(self._id, None, None, change)
            self._load()  # a loaded index keeps its threshold
            self._operations = operations


def serve(engine: Engine, pipe: Connection) -> None:
    with suppress(EOFError, OSError):  # the parent closed the pipe, or died
        while True:
            operation, arguments = pipe.recv()
            try:
                reply = None, engine.call(operation, arguments)
            except BaseException as error:  # a Rust panic is no Exception
                pipe.send((type(error).__name__, str(error)))
            else:
                pipe.send(reply)


def main() -> None:
    # A kill while Chroma rewrites its id map destroys the collection, so only the pipe ends this process.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    engine = Engine(Path(sys.argv[1]))
    calls, listings = (Connection(int(descriptor)) for descriptor in sys.argv[2:])
    threading.Thread(target=serve, args=(engine, listings), daemon=True).start()
    serve(engine, calls)
    os._exit(0)  # every call was committed, and Chroma does nothing more on the way out


if __name__ == "__main__":
    main()
