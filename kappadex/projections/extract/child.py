"""The parent's side of the process in which parsers run, so that one that hangs or crashes harms nothing."""

import os
import subprocess
import sys
import threading
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import orjson

from kappadex.projections.extract.extracted import Extracted, Heading
from kappadex.schema.errors import BadDocument, Outage

_START_SECONDS = 120


class Child:
    """Parses one document at a time, and is started again after a crash."""

    def __init__(self, timeout_seconds: float, memory_mib: int) -> None:
        self._timeout_seconds = timeout_seconds
        self._memory_mib = memory_mib
        self._turn = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._closed = False

    def extract(self, content: bytes, bare_type: str, charset: str | None, plugin: str | None) -> Extracted:
        request = orjson.dumps([bare_type, charset, plugin])
        with self._turn:
            # A second, fresh process tells a bad document from a process that something else ended.
            answer = self._ask(request, content) or self._ask(request, content)
        if self._closed and answer is None:
            raise Outage("The extractor is closed.")
        if answer is None:
            raise BadDocument(
                f"The parser crashed, or needed more than {self._memory_mib:,} MiB.",
                hint="Save the file again, or raise extractor.memory_mib.",
            )
        # JSON, not pickle: the child has read a file that nobody vouches for.
        fields = orjson.loads(answer)
        if "error" in fields:
            raise (Outage if fields["outage"] else BadDocument)(fields["error"], hint=fields["hint"])
        return Extracted(**fields | {"headings": [Heading(*heading) for heading in fields["headings"]]})

    def close(self) -> None:
        """Does not wait for a parser at work: its caller gets Outage."""
        self._closed = True
        if running := self._running:
            running[0].kill()
        with self._turn:
            self._stop()

    def _ask(self, request: bytes, content: bytes) -> bytes | None:
        """The answer, or None if the process ended."""
        connection = self._connect()
        try:
            connection.send_bytes(request)
            connection.send_bytes(content)
            if connection.poll(self._timeout_seconds):
                return connection.recv_bytes()
            raise BadDocument(
                f"The parser took more than {self._timeout_seconds:g} seconds.",
                hint="Split the document, or raise extractor.timeout_seconds.",
            )
        except BaseException as error:
            self._stop()  # or the next document could get this one's answer
            if isinstance(error, EOFError | OSError):
                return None
            raise

    def _connect(self) -> Connection:
        if self._running is None and not self._closed:
            try:
                self._start()
            except (EOFError, OSError) as error:
                self._stop()
                raise Outage(f"Cannot start the parser process: {error!r}.") from error
        if self._running is None or self._closed:
            raise Outage("The extractor is closed.")
        return self._running[1]

    def _start(self) -> None:
        ours, theirs = Pipe()
        with theirs:
            arguments = map(str, (theirs.fileno(), self._memory_mib, self._timeout_seconds))
            process = subprocess.Popen(
                # -P: a file in the working folder must not stand in for a module.
                [sys.executable, "-P", "-m", f"{__package__}.child_main", *arguments],
                stdin=subprocess.PIPE,  # never written: it closes when this process ends
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # parsers' warnings quote documents
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
        self._running = process, ours
        if not ours.poll(_START_SECONDS):
            raise TimeoutError
        ours.recv_bytes()

    def _stop(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            with process, connection:
                process.kill()
