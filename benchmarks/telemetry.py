"""What telemetry costs in indexing throughput, with the `hash` embedder so that no model hides it."""

import shutil
import statistics
import time
from pathlib import Path

from benchmarks.measuring import arguments, scratch, show, texts
from devtools.services.otlp import OtlpReceiver
from tests.support.driver import Driver

BATCH = 100


def index(driver: Driver, environment: dict[str, str], documents: list[str]) -> float:
    """Documents a second, from the first request to a standing process until the last is searchable."""
    shutil.rmtree(driver.settings.data_dir, ignore_errors=True)
    driver.environment = environment
    process, api = driver.serve()

    def write(changes: list[dict[str, str]]) -> None:
        for start in range(0, len(changes), BATCH):
            api.post("/v1/changes", json=changes[start : start + BATCH]).raise_for_status()
        while (status := api.get("/v1/status").json())["lag_events"] + status["pending"]:
            time.sleep(0.05)

    write([{"source": "app", "entity_id": "first", "text": "This one waits for the start."}])
    started = time.perf_counter()
    write([{"source": "app", "entity_id": str(n), "text": text} for n, text in enumerate(documents)])
    seconds = time.perf_counter() - started
    process.terminate()
    process.wait()
    return len(documents) / seconds


def measure(history: Path, count: int, pairs: int) -> None:
    documents = list(texts(history, count, 4))
    rates: dict[str, list[float]] = {"off": [], "on": []}
    with OtlpReceiver() as receiver, scratch() as driver:
        # Exports are more frequent than by default, so that each short run pays for some.
        exporting = receiver.environment() | {
            "OTEL_METRIC_EXPORT_INTERVAL": "2000",
            "OTEL_BSP_SCHEDULE_DELAY": "2000",
        }
        environments = {"off": {"OTEL_SDK_DISABLED": "true"}, "on": exporting}
        for pair in range(pairs):
            for side in ("off", "on") if pair % 2 else ("on", "off"):
                rates[side].append(index(driver, environments[side], documents))
        if receiver.points("kappadex.documents")["published"].as_int != count + 1:
            raise SystemExit("The receiver did not get every document's count.")
        spans = len(receiver.spans()) // pairs
    for side, name in ("off", "SDK disabled"), ("on", f"metrics and {spans} spans a run over OTLP"):
        each = rates[side]
        show(name, f"{statistics.median(each):,.0f} documents/s ({min(each):,.0f} to {max(each):,.0f})")
    costs = [1 - on / off for on, off in zip(rates["on"], rates["off"], strict=True)]
    show(
        f"cost, the median of {pairs} pairs",
        f"{statistics.median(costs):.1%} ({min(costs):.1%} to {max(costs):.1%})",
    )


def main() -> None:
    parser = arguments(__doc__, ("indexing",))
    parser.add_argument("--documents", type=int, default=3000, help="in a run; about one chunk each")
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()
    measure(options.history, options.documents, options.pairs)


if __name__ == "__main__":
    main()
