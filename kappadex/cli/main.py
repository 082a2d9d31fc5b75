"""The entry point. Imports only the command that was asked for, so that each starts quickly."""

import json
import os
import pkgutil
import sys
from collections.abc import Sequence

from kappadex.cli.parser import make_parser
from kappadex.schema.errors import KappadexError


def main(arguments: Sequence[str] | None = None) -> None:
    sys.exit(run(arguments))


def run(arguments: Sequence[str] | None = None) -> int:
    """0 if it was done, 1 if it failed or a check found a problem, 2 for wrong usage."""
    options = make_parser().parse_args(arguments)
    # Whatever the locale, results are UTF-8, as JSON must be.
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        code: int = pkgutil.resolve_name(f"kappadex.cli.{options.handler}")(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return _fail(options.json, KappadexError("Interrupted."))
    except OSError as error:
        return _fail(
            options.json,
            KappadexError(f"{error.filename or 'A system call failed'}: {error.strerror or error}."),
        )
    except KappadexError as error:
        return _fail(options.json, error)
    return code


def _fail(as_json: bool, error: KappadexError) -> int:
    from kappadex.cli.text import plain

    print(f"kappadex: {plain(str(error))}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": type(error).__name__, "message": error.message, "hint": error.hint}))
    return 1
