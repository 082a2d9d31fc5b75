"""Run kappadex beside other incremental indexers on one edit history, and write a table and a chart."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from benchmarks.compare import add_embedder_arguments, configuration, run_kappadex, run_peer
from benchmarks.compare_report import chart, table
from benchmarks.peers.environments import PACKAGES, WORK, python_for
from benchmarks.workload import add_history_arguments, chosen_history


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add_history_arguments(parser)
    add_embedder_arguments(parser)
    parser.add_argument("--peers", nargs="*", choices=PACKAGES, default=list(PACKAGES), help="default: all")
    parser.add_argument(
        "--precision",
        nargs="+",
        choices=["int8", "fp32"],
        default=["int8"],
        help="a row of kappadex for each",
    )
    parser.add_argument("--limit", type=float, default=1800, help="seconds for one indexer (default: 1800)")
    parser.add_argument("--out", type=Path, default=WORK / "results", help="the folder for the results")
    arguments = parser.parse_args()
    history = chosen_history(parser, arguments)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for peer in arguments.peers:
        python_for(peer)

    real = arguments.embedder == "real"
    results = []
    for precision in arguments.precision if real else [""]:
        config = configuration(arguments.embedder, arguments.model, precision)
        results.append(run_kappadex(f"kappadex {precision}".strip(), history, config, arguments.limit))
    results += (run_peer(peer, history, arguments.embedder, arguments.limit) for peer in arguments.peers)

    name = (arguments.history or arguments.git).resolve().name.removesuffix(".xz").removesuffix(".jsonl")
    name += f"-in-{arguments.join}" if arguments.join else ""
    title = f"{name}: {len(history[0])} files, then {len(history) - 1} commits{'' if real else ', no model'}"
    files = {
        "md": table(title, results),
        "svg": chart(title, results),
        "json": json.dumps([asdict(result) for result in results], indent=1),
    }
    stem = arguments.out / f"{name}-{arguments.embedder}"
    for suffix, text in files.items():
        Path(f"{stem}.{suffix}").write_text(text, encoding="utf-8")
    print(f"{files['md']}\nWrote {stem}.md, .svg and .json")
    return int(any(result.problem for result in results))


if __name__ == "__main__":
    raise SystemExit(main())
