"""Commands that run one operation."""

import json
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from kappadex.cli.sessions import call, session
from kappadex.cli.views import Result, view
from kappadex.schema.errors import NotFound, Refused
from kappadex.schema.settings import FILE_NAME, Settings, load_settings

_OWN_OPTIONS = {"handler", "operation", "config", "json", "yes", "version"}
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
    print(
        json.dumps(result, ensure_ascii=False)
        if options.json
        else view(operation or options.operation, result)
    )
    return 0 if result.get("passed", True) else 1


def plain(options: Namespace, *without: str, **instead: Any) -> int:
    """Pass the options on to the operation of the command's name."""
    given = {name: value for name, value in vars(options).items() if name not in {*_OWN_OPTIONS, *without}}
    request = {name: value for name, value in (given | instead).items() if value is not None}
    settings = settings_of(options, existing=options.operation != "keys create")
    return show(options, call(settings, options.operation, request))


def search(options: Namespace) -> int:
    conditions = [{key: {_OPERATORS[sign]: _values(sign, text)}} for key, sign, text in options.where or ()]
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
            print(document.model_dump_json())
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
    return plain(options, "file", queries=queries)


def erase(options: Namespace) -> int:
    _confirm(
        options,
        f"Erase every version of {len(options.entity_ids):,} of {options.source}'s documents for good?",
    )
    return plain(options)


def drop(options: Namespace) -> int:
    _confirm(options, f"Drop generation {options.generation}?")
    return plain(options)


def _confirm(options: Namespace, question: str) -> None:
    if options.yes:
        return
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Refused("Nothing was changed.", hint="Answer y, or give --yes.")


def _values(sign: str, text: str) -> Any:
    """A shell cannot tell 2024 from "2024", so equality takes both."""
    values: list[Any] = [text]
    with suppress(ValueError):
        if isinstance(parsed := json.loads(text, parse_constant=str), int | float):
            values.append(parsed)
    return values if sign in ("=", "!=") else values[-1]
