"""Writes a drill's report for people and for programs."""

import re
from pathlib import Path

from kappadex.schema.reports import Drill


def write_report(folder: Path, report: Drill) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    stem = folder / f"{report.started_at:%Y%m%dT%H%M%S%f}"
    json_file, markdown_file = stem.with_suffix(".json"), stem.with_suffix(".md")
    report.files = [str(json_file), str(markdown_file)]
    json_file.write_text(report.model_dump_json(indent=2), encoding="utf-8")
    markdown_file.write_text(_markdown(report), encoding="utf-8")


def _markdown(report: Drill) -> str:
    figures = {
        "Started": f"{report.started_at:%Y-%m-%d %H:%M:%S} UTC",
        "Live generation": report.generation,
        "Events replayed": f"{report.events:,}",
        "Events a second": f"{report.events_per_second:,.0f}",
        "Documents": f"{report.documents:,}",
        "Chunks": f"{report.chunks:,}",
        "Documents still being built": f"{report.still_building:,}",
        "Vectors embedded afresh": report.vectors_sampled,
        "The drill took": f"{report.seconds:,.1f} s",
        "A cold rebuild would take": f"{report.cold_rebuild_seconds:,.1f} s",
    }
    lines = [f"# Replay drill: {'passed' if report.passed else 'FAILED'}", "", "| | |", "|---|---|"]
    lines += [f"| {name} | {value} |" for name, value in figures.items()]
    lines += [f"\n{_text(note)}" for note in report.notes]
    for kind, count in report.counts.items():
        lines += ["", f"## {kind}: {count:,}", ""]
        lines += [f"- {_text(each.detail)}" for each in report.differences if each.kind == kind]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    """Entity ids are users' text, and must not become markup."""
    return re.sub(r"([\\`*_\[\]<>|&!#~])", r"\\\1", " ".join(text.split()))
