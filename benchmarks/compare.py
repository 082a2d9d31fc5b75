"""Runs kappadex and its peers on one history, one after another."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.peers.environments import WORK, python_for
from benchmarks.workload import Change, History, apply_step, write_history

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Result:
    name: str
    phases: dict[str, dict[str, Any]]
    """The harness's reports: start, first and edits. One that failed or ran out of time is missing."""
    command_seconds: float | None = None
    problem: str | None = None

    @property
    def is_peer(self) -> bool:
        return not self.name.startswith("kappadex")


def add_embedder_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--embedder",
        choices=["real", "null"],
        default="real",
        help="null has no model: only the engine counts",
    )
    parser.add_argument("--model", help="kappadex's model (default: its own choice, by language)")


def configuration(embedder: str, model: str | None, precision: str | None = None) -> str:
    keys = {"type": "hash"} if embedder == "null" else {"model": model, "precision": precision}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items() if value]
    return '[sources.docs]\ntype = "folder"\npath = "docs"\n\n[embedder]\n' + "".join(lines)


def scratch() -> tempfile.TemporaryDirectory[str]:
    """Beside the code, since the system's temporary folder may be in memory, where a sync costs nothing."""
    WORK.mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="run-", dir=WORK)


def project(folder: Path, config: str, changes: list[Change]) -> Path:
    apply_step(folder / "docs", changes)
    (folder / "kappadex.toml").write_text(config, encoding="utf-8")
    return folder


def kappadex(folder: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "kappadex", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise SystemExit(f"`kappadex {' '.join(arguments)}` failed:\n{done.stderr}")
    return done.stdout


def run_peer(peer: str, history: History, embedder: str, limit_seconds: float) -> Result:
    driver = [str(python_for(peer)), "-m", f"benchmarks.peers.{peer}", "--embedder", embedder]
    return _run(peer, driver, history, limit_seconds)


def run_kappadex(name: str, history: History, config: str, limit_seconds: float) -> Result:
    with scratch() as work:
        folder = project(Path(work), config, history[0])
        driver = [sys.executable, "-m", "benchmarks.peers.kappadex", "--config", f"{folder}/kappadex.toml"]
        result = _run(name, driver, history, limit_seconds)
        if not result.problem:
            began = time.perf_counter()
            kappadex(folder, "run", "--once", "docs")
            result.command_seconds = time.perf_counter() - began
    return result


def _run(name: str, driver: list[str], history: History, limit_seconds: float) -> Result:
    print(f"Running {name}", file=sys.stderr)
    # A rehearsal takes downloads, quantisation and Python's compiling out of everyone's figures.
    rehearsal = _play(name, driver, {0: history[0][:3]}, limit_seconds)
    if rehearsal.problem:
        return Result(name, {}, problem=rehearsal.problem)
    return _play(name, driver, history, limit_seconds)


def _play(name: str, driver: list[str], history: History, limit_seconds: float) -> Result:
    with scratch() as work:
        write_history(history, file := Path(work, "history.jsonl"))
        command = [*driver, str(file), f"{work}/work", "--launched", str(time.time())]
        try:
            done = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=limit_seconds)
            printed, problem = (
                done.stdout,
                f"failed with status {done.returncode}" if done.returncode else None,
            )
            if problem:
                print(done.stderr.decode(errors="replace")[-4000:], file=sys.stderr)
        except subprocess.TimeoutExpired as late:
            printed, problem = late.stdout or b"", f"was stopped after {limit_seconds:g} s"
    reports = [json.loads(line) for line in printed.splitlines() if line.startswith(b'{"phase"')]
    return Result(name, {report["phase"]: report for report in reports}, problem=problem)
