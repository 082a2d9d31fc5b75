"""The process in which parsers run. child.py starts it."""

import fcntl
import math
import os
import resource
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import orjson

from kappadex.projections.extract.extracted import Extracted, check_size, normalise_line_ends
from kappadex.projections.extract.parsers import PARSERS, parse
from kappadex.schema.errors import BadDocument, KappadexError, Outage
from kappadex.schema.limits import MIB
from kappadex.schema.plugins import load_plugin


def serve(connection: Connection, memory_mib: int, timeout_seconds: float) -> None:
    _end_with_parent()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold the document
    with suppress(ValueError):  # a lower limit is in force already
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mib * MIB, memory_mib * MIB))
    connection.send_bytes(b"ready")
    while True:
        bare_type, charset, plugin = orjson.loads(connection.recv_bytes())
        content = connection.recv_bytes()
        signal.alarm(math.ceil(timeout_seconds) + 60)  # for systems where SIGIO ends nothing
        connection.send_bytes(_answer(content, bare_type, charset, plugin))
        signal.alarm(0)


def _end_with_parent() -> None:
    """Have the kernel send SIGIO when standard input closes, which stops even native code."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)


def _answer(content: bytes, bare_type: str, charset: str | None, plugin: str | None) -> bytes:
    failure: KappadexError
    try:
        extracted = _run_plugin(plugin, content) if plugin else parse(content, bare_type, charset)
        return orjson.dumps(_fields(extracted))
    except KappadexError as error:
        failure = error
    except MemoryError:
        raise  # ends the process, whose state is now in doubt
    except RecursionError:
        failure = BadDocument("The document is nested too deeply to parse.", hint="Flatten it.")
    except Exception as error:
        # The message may quote the document, so only the type is told.
        cause = type(error).__name__
        if plugin:
            failure = BadDocument(f"The extractor {plugin} failed with {cause}.", hint="Try it on this file.")
        elif isinstance(error, ImportError):
            failure = Outage(f"Cannot load a parser: {error}.", hint="Install kappadex again.")
        else:
            name = PARSERS[bare_type].name
            failure = BadDocument(f"The file is corrupt, or is not {name} ({cause}).", hint="Save it again.")
    return orjson.dumps(
        {"error": failure.message, "hint": failure.hint, "outage": isinstance(failure, Outage)}
    )


def _run_plugin(name: str, content: bytes) -> Extracted:
    from kappadex.projections.extract.markdown import extract_markdown

    text = load_plugin(name)(content)
    if not isinstance(text, str):
        raise BadDocument(f"The extractor {name} gave {type(text).__name__}.", hint="It must return a str.")
    check_size(len(text), 0)
    return extract_markdown(normalise_line_ends(text))


def _fields(extracted: Extracted) -> dict[str, Any]:
    return vars(extracted) | {
        "text": _encodable(extracted.text),
        "title": extracted.title and _encodable(extracted.title),
        "headings": [(*heading[:-1], _encodable(heading.title)) for heading in extracted.headings],
    }


def _encodable(text: str) -> str:
    """A lone surrogate becomes one question mark, so spans hold."""
    return text.encode(errors="replace").decode()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), int(sys.argv[2]), float(sys.argv[3]))
