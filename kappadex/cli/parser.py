"""The commands and their options."""

import argparse
from collections.abc import Sequence
from typing import Any

from kappadex.cli import usage

ROLES = ("capture", "index", "mirror", "api")
_ID_HELP = "the document's id; for a file, its path inside the folder"


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"kappadex {version('kappadex')}")
        parser.exit()


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Raises Usage."""
    options = make_parser().parse_args(arguments)
    if options.operation == "run" and options.once and (options.role or options.process):
        raise usage.Usage("--once runs every role in one process, so it takes no --role and no --process.")
    return options


def make_parser() -> argparse.ArgumentParser:
    parser = usage.Parser(
        prog="kappadex",
        description="Keeps a Chroma index true to changing documents.",
        epilog="Start with `kappadex run ./docs`, then `kappadex search QUERY`.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    _add_shared(parser)
    parser.set_defaults(config=None, json=False, yes=False)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    _add_daily(commands)
    _add_entities(commands)
    _add_replays(commands)
    _add_groups(commands)
    return parser


def _add_daily(commands: Any) -> None:
    init = _command(commands, "init", "write a short kappadex.toml", "setup:init")
    init.add_argument("folder", nargs="?", metavar="FOLDER", help="the folder of documents (default: docs)")

    run = _command(commands, "run", "index the sources, follow them and serve the API", "running:run")
    run.add_argument("folder", nargs="?", metavar="FOLDER", help="a folder to index, as a source of its name")
    run.add_argument("--once", action="store_true", help="catch up and exit")
    run.add_argument("--role", action="append", choices=ROLES, help="run only this part (repeatable)")
    run.add_argument(
        "--process",
        type=usage.number(0, 1023),
        default=0,
        metavar="N",
        help="which of [index] processes this is, from 0",
    )

    append = _command(commands, "append", "append JSON Lines of changes to the log", "appending:append")
    append.add_argument("file", metavar="FILE", help="one change a line; - is standard input")

    search = _command(commands, "search", "find the chunks nearest to a query", "commands:search")
    search.add_argument("query", type=usage.QUERY, metavar="QUERY", help="in quotes, if it has spaces")
    search.add_argument("-k", type=usage.K, default=10, metavar="N", help="how many hits (default: 10)")
    search.add_argument("--tenant", type=usage.NAME, metavar="T", help="the tenant to search in")
    search.add_argument(
        "--as", dest="principals", type=usage.NAME, action="append", metavar="PRINCIPAL",
        help="search as this reader (repeatable); without it, only what the whole tenant may read",
    )  # fmt: skip
    search.add_argument(
        "--where", action="append", type=usage.condition, metavar="KEY=VALUE",
        help="a condition on metadata (repeatable); also !=, <, <=, >, >=",
    )  # fmt: skip
    search.add_argument("--one-per-document", action="store_true", help="only each document's best chunk")
    search.add_argument(
        "--after", type=usage.token, metavar="TOKEN", help="wait for the writes that returned this token"
    )
    search.add_argument(
        "--wait", dest="wait_seconds", type=usage.WAIT, metavar="SECONDS", help="for how long (default: 5)"
    )
    _add_generation(search)

    status = _command(commands, "status", "show how the index stands", "commands:status")
    status.add_argument("--check", action="store_true", help="exit 1 if a freshness objective is not met")

    _add_generation(
        _command(commands, "export", "print a JSON line for each published document", "commands:export")
    )

    mcp = _command(commands, "mcp", "serve search and fetch to an MCP client, under a key", "mcp:serve")
    mcp.add_argument("--url", help="of a running kappadex (default: this folder's)")

    confirm = _command(commands, "confirm-deletes", "let a source's held mass delete through")
    confirm.add_argument("source", type=usage.ENTITY_ID, metavar="SOURCE", help="as `status` names it")


def _add_entities(commands: Any) -> None:
    history = _command(commands, "history", "list a document's versions")
    revert = _command(commands, "revert", "append an old version's content as a new event")
    erase = _command(commands, "erase", "remove documents' content everywhere, for good", "commands:erase")
    for command in history, revert, erase:
        command.add_argument("source", type=usage.SOURCE, metavar="SOURCE", help="the source's name")
        command.add_argument(
            "--tenant", type=usage.NAME, metavar="T", help="the document's tenant (default: the source's)"
        )
    for command in history, revert:
        command.add_argument("entity_id", type=usage.ENTITY_ID, metavar="ENTITY_ID", help=_ID_HELP)
    erase.add_argument("entity_ids", type=usage.ENTITY_ID, nargs="+", metavar="ENTITY_ID", help=_ID_HELP)
    history.add_argument(
        "--limit", type=usage.LIMIT, metavar="N", help="how many of the newest events (default: 1000)"
    )
    revert.add_argument(
        "--to",
        type=usage.NAME,
        metavar="VERSION",
        help="as history shows it (default: the content before this one)",
    )
    for command in revert, erase:
        command.add_argument(
            "--actor", type=usage.NAME, metavar="NAME", help="for the audit trail (default: your login name)"
        )
        command.add_argument("--reason", type=usage.REASON, metavar="TEXT", help="for the audit trail")


def _add_replays(commands: Any) -> None:
    rebuild = _command(commands, "rebuild", "replay the log into a new generation", "commands:rebuild")
    rebuild.add_argument(
        "--no-switch", dest="switch", action="store_false", help="leave the live generation serving"
    )
    either = rebuild.add_mutually_exclusive_group()
    either.add_argument("--dry-run", action="store_true", help="only say what it would do")
    either.add_argument(
        "--until",
        type=usage.time_or_token,
        metavar="TIME|TOKEN",
        help="make a frozen generation of the index as it was",
    )

    _command(commands, "drill", "replay the log, and compare the result with the live index")

    _command(commands, "restore", "bring the index back from the store alone", "restoring:restore")

    verify = _command(commands, "verify", "compare the log, the catalog and Chroma")
    verify.add_argument("--repair", action="store_true", help="mend what differs")
    _add_generation(verify)

    evaluate = _command(commands, "eval", "score generations on the same queries", "commands:evaluate")
    evaluate.add_argument("file", metavar="QUERIES.jsonl", help="lines of {query, relevant, contains}")
    evaluate.add_argument(
        "-k", type=usage.K, default=10, metavar="N", help="how many hits count (default: 10)"
    )
    evaluate.add_argument(
        "--generation", dest="generations", type=usage.GENERATION, action="append", metavar="G",
        help="repeatable (default: the live one and the newest other)",
    )  # fmt: skip


def _add_groups(commands: Any) -> None:
    generations = _group(commands, "generations", "list, switch, roll back or drop generations")
    _command(generations, "generations list", "list the generations")
    switch = _command(generations, "generations switch", "catch a generation up and make it the live one")
    rollback = _command(generations, "generations rollback", "switch to the one that served before")
    drop = _command(generations, "generations drop", "remove a generation and free its disk", "commands:drop")
    for command in switch, drop:
        command.add_argument("generation", type=usage.GENERATION, metavar="G", help="its number in the list")
    for command in switch, rollback:
        command.add_argument(
            "--force", action="store_true", help="even if documents that serve now failed in it"
        )

    failed = _group(commands, "failed", "list or retry what is parked")
    listing = _command(failed, "failed list", "list parked documents and events with their reasons")
    listing.add_argument("--limit", type=usage.LIMIT, metavar="N", help="how many (default: 1000)")
    retry = _command(failed, "failed retry", "try parked documents again")
    retry.add_argument("source", type=usage.SOURCE, nargs="?", metavar="SOURCE", help="default: all")
    retry.add_argument("entity_id", type=usage.ENTITY_ID, nargs="?", metavar="ENTITY_ID", help="default: all")
    for command in listing, retry:
        _add_generation(command)
    _command(failed, "failed dismiss", "stop counting the malformed events that are listed now")

    keys = _group(commands, "keys", "make, list or revoke API keys")
    create = _command(keys, "keys create", "make a key and show it once")
    create.add_argument(
        "--scope", dest="scopes", action="append", required=True,
        choices=("read", "write", "impersonate", "metrics", "admin"), help="what it may do (repeatable)",
    )  # fmt: skip
    create.add_argument("--tenant", type=usage.NAME, metavar="T", help="the only tenant that it reaches")
    create.add_argument(
        "--as",
        dest="principals",
        type=usage.NAME,
        action="append",
        metavar="PRINCIPAL",
        help="who it reads as (repeatable)",
    )
    _command(keys, "keys list", "list the keys, without their secrets")
    for command in create, _command(keys, "keys revoke", "make a key useless at once"):
        command.add_argument("name", type=usage.NAME, metavar="NAME", help="the key's name")


def _group(commands: Any, name: str, summary: str) -> Any:
    group = commands.add_parser(name, help=summary, description=summary)
    _add_shared(group)
    return group.add_subparsers(title="actions", required=True, metavar="ACTION")


def _command(
    commands: Any, name: str, summary: str, handler: str = "commands:plain"
) -> argparse.ArgumentParser:
    """The plain handler passes the options to the operation of the same name."""
    command: argparse.ArgumentParser = commands.add_parser(
        name.split()[-1], help=summary, description=summary
    )
    command.set_defaults(handler=handler, operation=name)
    _add_shared(command)
    return command


def _add_shared(parser: argparse.ArgumentParser) -> None:
    shared, unset = parser.add_argument_group("shared options"), argparse.SUPPRESS
    shared.add_argument(
        "--config",
        metavar="FILE",
        default=unset,
        help="the settings (default: ./kappadex.toml, if there is one)",
    )
    shared.add_argument("--json", action="store_true", default=unset, help="print the result as JSON")
    shared.add_argument(
        "--yes", action="store_true", default=unset, help="do not ask before destroying anything"
    )


def _add_generation(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--generation", type=usage.GENERATION, metavar="G", help="which generation (default: the live one)"
    )
