"""Play a history through kappadex commit by commit. It must end like a fresh index of the last state."""

import argparse
import json
from pathlib import Path
from typing import Any

from benchmarks.compare import add_embedder_arguments, configuration, kappadex, project, scratch
from benchmarks.workload import History, add_history_arguments, apply_step, chosen_history
from kappadex.schema.settings import load_settings
from kappadex.service.indexer import Indexer


def export(folder: Path) -> dict[str, Any]:
    documents = map(json.loads, filter(None, kappadex(folder, "export").split("\n")))
    return {document["entity_id"]: document | {"version": None} for document in documents}


def played_and_fresh(history: History, config: str) -> tuple[dict[str, Any], dict[str, Any]]:
    last = {change["path"]: change for changes in history.values() for change in changes}
    with scratch() as work:
        played = project(Path(work, "played"), config, [])
        with Indexer.open(load_settings(played / "kappadex.toml")) as indexer:
            for changes in history.values():
                apply_step(played / "docs", changes)
                indexer.sync()
        fresh = project(Path(work, "fresh"), config, list(last.values()))
        kappadex(fresh, "run", "--once")
        return export(played), export(fresh)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.histories", description=__doc__)
    add_history_arguments(parser)
    add_embedder_arguments(parser)
    arguments = parser.parse_args()
    history = chosen_history(parser, arguments)
    played, fresh = played_and_fresh(history, configuration(arguments.embedder, arguments.model))
    different = sorted(path for path in played | fresh if played.get(path) != fresh.get(path))
    for path in different:
        print(f"Differs: {path}")
    print(f"After {len(history) - 1} commits, {len(different)} of {len(played | fresh)} documents differ.")
    return int(bool(different) or not fresh)  # two empty exports prove nothing


if __name__ == "__main__":
    raise SystemExit(main())
