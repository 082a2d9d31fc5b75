"""Writes docs/cli.md from the parser, and docs/configuration.md from the settings models."""

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from devtools import reference_text as text
from kappadex.cli.parser import make_parser
from kappadex.schema import limits
from kappadex.schema.changes import Change
from kappadex.schema.settings import Settings
from kappadex.schema.settings.feeds import RowSettings
from kappadex.schema.settings.source_base import BaseSourceSettings
from kappadex.schema.settings.sources import SourceSettings
from kappadex.schema.settings.storage import KafkaConnection, S3Connection

DOCS = Path(__file__).parent.parent / "docs"

_NOTICE = "<!-- Written by `python -m devtools.reference`. Edit its sources, not this file. -->"
_SHARED: dict[str, type[BaseModel]] = {"Row": RowSettings, "Kafka": KafkaConnection, "S3": S3Connection}
_TYPES = {"string": "text", "boolean": "true or false", "object": "table"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def pages() -> dict[str, str]:
    blocks = {"cli.md": _cli(), "configuration.md": _configuration()}
    return {name: "\n\n".join([_NOTICE, *map(str.strip, page)]) + "\n" for name, page in blocks.items()}


def commands(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not groups:
        yield parser
    for group in groups:
        for command in group.choices.values():
            yield from commands(command)


def _cli() -> Iterator[str]:
    parser = make_parser()
    shared = {action.dest for action in parser._actions}
    yield text.CLI
    yield _options(action for action in parser._actions if action.dest in ("config", "json", "yes"))
    yield text.EXIT_CODES
    yield "## Commands"
    for command in commands(parser):
        actions = [action for action in command._actions if action.dest not in shared]
        summary = command.description or ""
        yield f"### {command.get_default('operation')}"
        yield f"{summary[0].upper()}{summary[1:]}."
        yield f"```\n{' '.join([command.prog, *map(_usage, actions)])}\n```"
        if actions:
            yield _options(actions)
    yield text.CHANGES
    yield _keys(Change, first=("source", "entity_id", "op"), table="object")
    yield text.QUERIES
    yield text.LIMITS.format_map(vars(limits))


def _form(action: argparse.Action) -> str:
    value = (
        "|".join(action.choices)
        if action.choices
        else action.metavar or action.dest.upper() * (action.nargs != 0)
    )
    return " ".join(filter(None, [*action.option_strings[-1:], value and str(value)]))


def _usage(action: argparse.Action) -> str:
    repeats = action.nargs == "+" or isinstance(action, argparse._AppendAction)
    return (_form(action) if action.required else f"[{_form(action)}]") + "..." * repeats


def _options(actions: Iterable[argparse.Action]) -> str:
    return _table(
        ["argument", "meaning"], ([f"`{_form(each)}`", _described(each.help, each)] for each in actions)
    )


def _configuration() -> Iterator[str]:
    sections = {name: _section(name, field.annotation) for name, field in Settings.model_fields.items()}
    yield text.CONFIGURATION
    yield _keys(Settings, without=[name for name in sections if name == "sources" or sections[name]])
    yield text.SOURCES
    yield _keys(BaseSourceSettings)
    for kind in get_args(get_args(SourceSettings)[0]):
        model, tag = get_args(kind)
        yield f'### type = "{tag.tag}"'
        yield model.model_fields["type"].description or model.__doc__
        yield from _own_keys(model, "type", *BaseSourceSettings.model_fields)
    for name, section in sections.items():
        if section and name != "sources":
            yield f"## [{section[0]}]"
            yield from _own_keys(section[1])
    for title, model in _SHARED.items():
        yield f"## {title} keys"
        yield _keys(model, without=list(BaseSourceSettings.model_fields))
    yield text.ENVIRONMENT


def _own_keys(model: type[BaseModel], *without: str) -> Iterator[str]:
    shared = {title: base for title, base in _SHARED.items() if issubclass(model, base)}
    if keys := _keys(
        model, without=[*without, *(name for base in shared.values() for name in base.model_fields)]
    ):
        yield keys
    if links := [f"the [{title} keys](#{title.lower()}-keys)" for title in shared]:
        yield f"It also takes {' and '.join(links)}."


def _section(name: str, annotation: Any) -> tuple[str, type[BaseModel]] | None:
    for title, model in (name, annotation), *((f"{name}.NAME", each) for each in get_args(annotation)):
        if isinstance(model, type) and issubclass(model, BaseModel):
            return title, model
    return None


def _keys(
    model: type[BaseModel], *, without: Sequence[str] = (), first: Sequence[str] = (), table: str = "table"
) -> str:
    schemas, fields, rows = model.model_json_schema()["properties"], model.model_fields, []
    for name in sorted(fields, key=lambda name: (name not in first, not fields[name].is_required())):
        if name not in without:
            field = fields[name]
            default = (
                "required" if field.is_required() else _value(field.get_default(call_default_factory=True))
            )
            meaning = _described(field.description, f"{model.__name__}.{name}")
            rows.append([f"`{name}`", _type(schemas[name], _TYPES | {"object": table}), default, meaning])
    return _table(["key", "type", "default", "meaning"], rows) if rows else ""


def _described(description: str | None, what: object) -> str:
    if not description:
        raise SystemExit(f"{what} has no description.")
    return description


def _type(schema: dict[str, Any], names: dict[str, str]) -> str:
    if "anyOf" in schema:
        return " or ".join(_type(each, names) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(map(_value, schema.get("enum") or [schema["const"]]))
    if schema["type"] == "array":
        return f"list of {_type(schema['items'], names)}"
    bounds = ", ".join(f"{sign} {schema[key]:,}" for key, sign in _BOUNDS.items() if key in schema)
    return f"{schema.get('format') or names.get(schema['type'], schema['type'])} {bounds}".strip()


def _value(value: object) -> str:
    return "-" if value is None else f"`{json.dumps(value, default=str)}`"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    for name, page in pages().items():
        (DOCS / name).write_text(page, encoding="utf-8")
        print(f"Wrote docs/{name}")
