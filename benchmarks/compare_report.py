"""The comparison as a Markdown table and an SVG chart."""

import os
import platform
from collections.abc import Callable
from html import escape

from benchmarks.compare import Result

Measure = Callable[[Result], float | None]


def _figure(phase: str, key: str, scale: float = 1) -> Measure:
    return lambda result: result.phases[phase][key] / scale if phase in result.phases else None


def _peak(result: Result) -> float | None:
    """An indexer that did not finish has the peak that it had reached."""
    peaks = [report["peak_bytes"] / 1e6 for report in result.phases.values()]
    return max(peaks) if "first" in result.phases else None


COMPARED: dict[str, Measure] = {
    "first index (s)": _figure("first", "seconds"),
    "edits (s)": _figure("edits", "seconds"),
    "peak memory (MB)": _peak,
}
LISTED: dict[str, Measure] = {
    "start-up (s)": _figure("start", "seconds"),
    "chunks embedded, first": _figure("first", "chunks_embedded"),
    "chunks embedded, edits": _figure("edits", "chunks_embedded"),
    "chunks at the end": _figure("edits", "chunks"),
}


def _ratio(result: Result, results: list[Result], measure: Measure) -> float | None:
    """How many times kappadex's figure goes into the best peer's."""
    best = min(filter(None, (measure(other) for other in results if other.is_peer)), default=None)
    own = measure(result)
    return best / own if best and own and not result.is_peer else None


def _cell(value: float | None, ratio: float | None = None) -> str:
    if value is None:
        return "-"
    text = f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.2f}"
    return f"{text} ({ratio:.1f}x)" if ratio else text


def table(title: str, results: list[Result]) -> str:
    rows = [["indexer", *COMPARED, *LISTED], ["---", *["--:"] * (len(COMPARED) + len(LISTED))]]
    notes = []
    for result in results:
        compared = [_cell(measure(result), _ratio(result, results, measure)) for measure in COMPARED.values()]
        rows.append([result.name, *compared, *(_cell(measure(result)) for measure in LISTED.values())])
        facts = [f"model: {result.phases['start']['model']}"] if result.phases else []
        if result.name == "pathway":
            facts.append("its own in-memory index in place of Chroma, and no embedding cache")
        if result.command_seconds:
            facts.append(f"`kappadex run --once docs` on step 0 takes {result.command_seconds:.2f} s in all")
        if result.problem:
            facts.append(result.problem)
        notes.append(f"- {result.name}: {'; '.join(facts)}.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return "\n".join(
        [
            f"{title}. One run each on {cores} {platform.machine()} cores, Python {platform.python_version()}.",
            "",
            *(f"| {' | '.join(row)} |" for row in rows),
            "",
            "In brackets: the best peer's figure divided by kappadex's. Each commit is searchable before the next.",
            "Start-up (imports and loading the model) is in no other column. Memory is that of all processes.",
            "",
            *notes,
            "",
        ]
    )


def chart(title: str, results: list[Result]) -> str:
    shapes = [f'<text x="10" y="20" font-weight="bold">{escape(title)}. Less is better.</text>']
    y = 26
    for heading, measure in COMPARED.items():
        y += 24
        shapes.append(f'<text x="10" y="{y}" font-weight="bold">{heading}</text>')
        longest = max(filter(None, map(measure, results)), default=1)
        for result in results:
            y += 19
            width = 400 * (measure(result) or 0) / longest
            colour = "#9aa4b1" if result.is_peer else "#1f6feb"
            label = _cell(measure(result), _ratio(result, results, measure))
            shapes += [
                f'<text x="120" y="{y}" text-anchor="end">{result.name}</text>',
                f'<rect x="128" y="{y - 12}" width="{width:.1f}" height="15" fill="{colour}"/>',
                f'<text x="{134 + width:.1f}" y="{y}">{label}</text>',
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{y + 14}"'
            ' font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
