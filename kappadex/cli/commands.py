"""Commands that run one operation."""

import json
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from kappadex.cli import text
from kappadex.cli.sessions import call, session
from kappadex.cli.views import Result, view
from kappadex.schema import limits
from kappadex.schema.errors import BadInput, NotFound, Refused
from kappadex.schema.settings import FILE_NAME, Settings, load_settings
from kappadex.service.ownership import find_owner

_OWN_OPTIONS = {"handler", "operation", "config", "json", "yes", "version"}
_LEAVING_WORK = {"append", "revert", "failed retry", "confirm-deletes"}
_OPERATORS = {"=": "$in", "!=": "$nin", "<": "$lt", "<=": "$lte", ">": "$gt", ">=": "$gte"}


def settings_of(options: Namespace, *, existing: bool = True) -> Settings:
    """A command that only reads leaves no data folder in a folder that has no index."""
    settings = load_settings(Path(options.config) if options.config else None)
    if existing and not (options.config or Path(FILE_NAME).exists() or settings.data_dir.exists()):
        raise NotFound(
            "There is no index in this folder.", hint="Make one with `kappadex run FOLDER`, or give --config."
        )
    return settings


def show(options: Namespace, result: Result, operation: str | None = None) -> int:
    print(text.json_line(result) if options.json else view(operation or options.operation, result))
    return 0 if result.get("passed", True) else 1


def plain(options: Namespace, *without: str, **instead: Any) -> int:
    """Pass the options on to the operation of the command's name."""
    given = {name: value for name, value in vars(options).items() if name not in {*_OWN_OPTIONS, *without}}
    request = {name: value for name, value in (given | instead).items() if value is not None}
    settings = settings_of(options, existing=options.operation != "keys create")
    code = show(options, call(settings, options.operation, request))
    note_work_left(options, settings)
    return code


def note_work_left(options: Namespace, settings: Settings) -> None:
    if options.operation in _LEAVING_WORK and not (
        options.json or settings.vectors.url or find_owner(settings)
    ):
        sys.stdout.flush()
        print("Nothing is indexing now. Go on with: kappadex run --once", file=sys.stderr)


def search(options: Namespace) -> int:
    conditions = [{key: {_OPERATORS[sign]: _values(sign, value)}} for key, sign, value in options.where or ()]
    return plain(
        options, where={"$and": conditions} if conditions else None, principals=options.principals or []
    )


def status(options: Namespace) -> int:
    result = call(settings_of(options), "status", {})
    show(options, result)
    return 1 if options.check and result["breaches"] else 0


def export(options: Namespace) -> int:
    from kappadex.schema.requests import InGeneration
    from kappadex.schema.validation import validate
    from kappadex.service import reading
    from kappadex.service.grants import operator

    request = validate(InGeneration, {"generation": options.generation})
    with session(settings_of(options), "fold") as index:
        for document in reading.export(index, operator(), request):
            print(text.json_line(document.model_dump(mode="json")))
    return 0


def rebuild(options: Namespace) -> int:
    if options.dry_run:
        return show(options, call(settings_of(options), "estimate", {}), "estimate")
    return plain(options, "dry_run")


def evaluate(options: Namespace) -> int:
    from kappadex.cli.lines import open_lines, read_lines
    from kappadex.schema.requests import Judgement

    with open_lines(options.file) as file:
        queries = [each.model_dump(mode="json") for each in read_lines(file, options.file, Judgement)]
    if not 0 < len(queries) <= limits.BATCH_CHANGES:
        raise BadInput(
            f"{options.file} has {len(queries):,} queries; it needs 1 to {limits.BATCH_CHANGES:,}."
        )
    return plain(options, "file", queries=queries)


def erase(options: Namespace) -> int:
    first, *others = options.entity_ids
    more = f" and of {text.count(len(others), 'more document')}" if others else ""
    _confirm(options, f"Erase every version of {options.source}/{first}{more}? This cannot be undone.")
    return plain(options)


def drop(options: Namespace) -> int:
    _confirm(options, f"Drop generation {options.generation}? It cannot be switched to afterwards.")
    return plain(options)


def _confirm(options: Namespace, question: str) -> None:
    if options.yes:
        return
    settings_of(options)  # no question where there is no index
    print(f"{text.plain(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline(80) if sys.stdin else ""
    if not (answer.endswith("\n") and sys.stdin.isatty()):
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise Refused("Nothing was changed.", hint="Answer y, or give --yes.")


def _values(sign: str, given: str) -> Any:
    """A shell cannot tell 2024 from "2024", so equality takes both."""
    values: list[Any] = [given]
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(given, parse_constant=str), int | float) and abs(parsed) < 1e308:
            values.append(parsed)
    return values if sign in ("=", "!=") else values[-1]
