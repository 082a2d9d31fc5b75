"""The entry point. Imports only the command that was asked for, so that each starts quickly."""

import errno
import gc
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence

from kappadex.cli.parser import parse
from kappadex.cli.text import json_line, plain
from kappadex.cli.usage import Usage
from kappadex.projections.garbage import pace_collector
from kappadex.schema.errors import KappadexError, Stopped

_NEXT_STEPS = {
    errno.ENOENT: "Check the path.",
    errno.EACCES: "Change its permissions, or run as its owner.",
    errno.EROFS: "kappadex writes to its data folder even to read. Set data_dir to a writable one.",
    errno.ENOSPC: "Free some space, and run the command again.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    pace_collector(rush=True)
    code = run(arguments)
    gc.freeze()  # or Python would look for cycles among all its modules on the way out
    for number in signal.SIGINT, signal.SIGTERM:  # the work is over, and Python's exit has no handler
        signal.signal(number, signal.SIG_DFL)
    sys.exit(code)


def run(arguments: Sequence[str] | None = None) -> int:
    """0 if it was done, 1 if it failed or a check found a problem, 2 for wrong usage."""
    arguments = sys.argv[1:] if arguments is None else arguments
    as_json = "--json" in arguments
    try:
        options = parse(arguments or ["--help"])
        # People read the locale's encoding, and JSON is UTF-8 in any locale.
        _encode_output("utf-8" if options.json or options.operation == "export" else None)
        code: int = pkgutil.resolve_name(f"kappadex.cli.{options.handler}")(options)
        sys.stdout.flush()
    except SystemExit as shown:  # the help or the version
        return int(shown.code or 0) if arguments else 2
    except BrokenPipeError:
        _drop_output()
        return 0
    except KeyboardInterrupt:
        return _fail(as_json, Stopped())
    except MemoryError:
        return _fail(as_json, KappadexError("Out of memory.", hint="Free some, and run the command again."))
    except OSError as error:
        return _fail(as_json, _explain(error))
    except KappadexError as error:
        return _fail(as_json, error)
    return code


def _encode_output(encoding: str | None) -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def _drop_output() -> None:
    """Or Python would try to write it again at its exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: OSError) -> KappadexError:
    place = f"Cannot use {error.filename}" if error.filename else "Cannot read or write"
    return KappadexError(f"{place}: {error.strerror or error}.", hint=_NEXT_STEPS.get(error.errno or 0))


def _fail(as_json: bool, error: KappadexError) -> int:
    over_progress = "\r\x1b[K" * sys.stderr.isatty()
    print(f"{over_progress}kappadex: {plain(error)}", file=sys.stderr)
    try:
        if as_json:
            _encode_output("utf-8")
            print(json_line({"error": type(error).__name__, "message": error.message, "hint": error.hint}))
        sys.stdout.flush()
    except OSError:
        _drop_output()
    return 2 if isinstance(error, Usage) else 1
