"""The folder source: a saved file, a rescan, a huge file, and an idle `run`."""

import sys
import time
from pathlib import Path

import httpx
import psutil

from benchmarks.measuring import MODEL, arguments, scratch, show, show_latency, texts
from kappadex.projections.index import Index
from kappadex.service.capturing import SourceRunner
from tests.support.driver import Driver

SOURCES = {"docs": {"type": "folder", "path": "docs"}}


def save(driver: Driver, client: httpx.Client, name: str, text: str) -> float:
    """Seconds from saving a file until a search returns it."""
    started = time.perf_counter()
    (driver.folder / "docs" / name).write_text(text, encoding="utf-8")
    while True:
        hits = client.post("/v1/search", json={"query": text}).raise_for_status().json()["hits"]
        if any(hit["entity_id"] == name for hit in hits):
            return time.perf_counter() - started
        time.sleep(0.01)


def measure_saves(history: Path) -> None:
    with scratch(sources=SOURCES, embedder=MODEL) as driver:
        (driver.folder / "docs").mkdir()
        process, client = driver.serve()
        seconds = [save(driver, client, f"{n}.md", text) for n, text in enumerate(texts(history, 101, 3))]
        show_latency("saved file to searchable", seconds[1:])
        time.sleep(15)
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
        before = sum(sum(each.cpu_times()[:2]) for each in family)
        time.sleep(30)
        show(
            "idle `run`", f"{(sum(sum(each.cpu_times()[:2]) for each in family) - before) / 30:.1%} of a core"
        )


def measure_huge(history: Path) -> None:
    with scratch(sources=SOURCES) as driver:
        (driver.folder / "docs").mkdir()
        process, client = driver.serve()
        small = enumerate(texts(history, 10**6, 3))
        save(driver, client, "first.md", next(small)[1])
        watched, peak, seconds = psutil.Process(process.pid), 0, []
        before = watched.memory_info().rss
        huge = "\n\n".join(texts(history, 60_000, 5, seed=1)).encode()[: 20 * 10**6].decode(errors="ignore")
        started = time.perf_counter()
        (driver.folder / "huge").write_text(huge, encoding="utf-8")
        (driver.folder / "huge").rename(driver.folder / "docs" / "huge.md")
        while client.get("/v1/status").json()["chunks"] < 10_000:
            number, text = next(small)
            seconds.append(save(driver, client, f"{number}.md", text))
            peak = max(peak, watched.memory_info().rss)
            time.sleep(0.2)
        took = time.perf_counter() - started
        show(
            f"a {len(huge.encode()) / 1e6:.0f} MB text (hash)",
            f"{took:.0f} s; {before / 1e6:.0f} MB before, {peak / 1e6:.0f} MB at the peak",
        )
        show_latency("saved file to searchable meanwhile", seconds)


def measure_rescan(history: Path, files: int) -> None:
    with scratch(sources=SOURCES) as driver:
        folder = driver.folder / "docs"
        for number, text in enumerate(texts(history, files, 1)):
            if number % 500 == 0:
                (folder / str(number // 500)).mkdir(parents=True)
            (folder / str(number // 500) / f"{number}.md").write_text(text, encoding="utf-8")
        time.sleep(3)  # a file that has only just changed is read again at the next scan
        with Index(driver.settings) as index:
            SourceRunner(index, "docs").sync()
        opened: list[object] = []
        sys.addaudithook(
            lambda event, values: event == "open" and str(values[0]).endswith(".md") and opened.append(values)
        )
        with Index(driver.settings) as index:
            started = time.perf_counter()
            SourceRunner(index, "docs").sync()
            show(
                f"rescan of {files:,} unchanged files",
                f"{time.perf_counter() - started:.1f} s, {len(opened)} opened",
            )


def main() -> None:
    parser = arguments(__doc__, ("saves", "huge", "rescan"))
    parser.add_argument("--files", type=int, default=100_000)
    options = parser.parse_args()
    if "saves" in options.only:
        measure_saves(options.history)
    if "huge" in options.only:
        measure_huge(options.history)
    if "rescan" in options.only:
        measure_rescan(options.history, options.files)


if __name__ == "__main__":
    main()
