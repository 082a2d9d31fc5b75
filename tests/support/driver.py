"""Drives one index: in this process, as commands, or as a running service."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx
import tomli_w

from kappadex.schema.changes import Change
from kappadex.schema.settings import load_settings
from kappadex.service import reading, writing
from kappadex.service.grants import operator
from kappadex.service.indexer import Indexer
from kappadex.service.operations import OPERATIONS
from kappadex.service.ownership import find_owner

DEADLINE_SECONDS = 120


def eventually(condition, seconds=DEADLINE_SECONDS):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)
    return value


class Driver:
    def __init__(self, folder, **config):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.config = {"embedder": {"type": "hash"}, "api": {"port": 0}}
        self.environment = {}
        self.indexer = None
        self._open = ExitStack()
        self._processes = []
        self.configure(**config)

    def configure(self, **sections):
        """Merge into kappadex.toml; None removes a key. It counts from the next start or command."""
        for name, keys in sections.items():
            merged = self.config.get(name, {}) | keys
            self.config[name] = {key: value for key, value in merged.items() if value is not None}
        (self.folder / "kappadex.toml").write_text(tomli_w.dumps(self.config), encoding="utf-8")
        return self

    @property
    def settings(self):
        return load_settings(self.folder / "kappadex.toml")

    # In this process.

    def start(self, **options):
        self.indexer = self._open.enter_context(Indexer.open(self.settings, **options))
        return self

    def stop(self):
        self._open.close()
        self.indexer = None

    def restart(self, **options):
        self.stop()
        return self.start(**options)

    @property
    def index(self):
        return (self.indexer or self.start().indexer).index

    def write(self, *changes):
        """Returns the token. `source` defaults to "app"."""
        changes = [Change.model_validate({"source": "app"} | change) for change in changes]
        return writing.write(self.index, operator(), changes).token

    def put(self, entity_id, text, **fields):
        return self.write({"entity_id": entity_id, "text": text, **fields})

    def delete(self, entity_id, **fields):
        return self.write({"entity_id": entity_id, "op": "delete", **fields})

    def sync(self):
        (self.indexer or self.start().indexer).sync()

    def do(self, operation, **request):
        function, request_model, _ = OPERATIONS[operation].load()
        return function(self.index, operator(), request_model.model_validate(request))

    def search(self, query, **request):
        return self.do("search", query=query, **request)

    def status(self):
        return self.do("status")

    def export(self, **request):
        documents = reading.export(self.index, operator(), reading.InGeneration(**request))
        return [document.model_dump(mode="json") for document in documents]

    # As other processes.

    def cli(self, *arguments, input="", code=0):
        """`code` is the exit status that it must have, or None for any."""
        result = subprocess.run(
            self._command(arguments), **self._options(), input=input, capture_output=True, timeout=240
        )
        assert code in (None, result.returncode), f"{result.returncode}: {result.stdout}{result.stderr}"
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def spawn(self, *arguments):
        """Its output goes to the file `process.output`."""
        path = self.folder / f"process-{len(self._processes)}.out"
        with path.open("w") as output:
            process = subprocess.Popen(
                self._command(arguments),
                **self._options(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        process.output = path
        self._processes.append(process)
        return process

    def serve(self, *arguments):
        """Start `run`. Returns the process and an HTTP client with an admin key."""
        process, settings = self.spawn("run", *arguments), self.settings

        def announced():
            assert process.poll() is None, process.output.read_text()
            owner = find_owner(settings)
            return owner if owner and owner.pid == process.pid else None

        owner = eventually(announced)
        headers = {"Authorization": f"Bearer {owner.key}"}
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{owner.port}", headers=headers, timeout=DEADLINE_SECONDS
        )
        self._open.callback(client.close)
        eventually(lambda: client.get("/healthz").is_success)
        return process, client

    def close(self):
        self.stop()
        for process in self._processes:
            process.send_signal(signal.SIGKILL)
            process.wait()

    def _command(self, arguments):
        return [sys.executable, "-m", "kappadex", *map(str, arguments)]

    def _options(self):
        return {"cwd": self.folder, "env": os.environ | self.environment, "encoding": "utf-8"}
