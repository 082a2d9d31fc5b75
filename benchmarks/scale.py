"""Many short documents with the `hash` embedder, through every command and route."""

import argparse
import asyncio
import json
import os
import random
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import httpx
import mcp
import psutil

from benchmarks.measuring import (
    command,
    scratch,
    show,
    show_latency,
    texts,
    watching,
    write_changes,
)
from tests.support.driver import Driver

IDLE_SECONDS = 20
QUERY = "the borrow checker and the scope of a reference"
ONE = {"source": "app", "entity_id": "7"}
CASE = {"query": QUERY, "relevant": ["7"]}
ROUTES = {
    "POST search": {"query": QUERY},
    "POST search with a filter": {"query": QUERY, "where": {"shelf": 7}},
    "PUT documents/app/7": {"text": "Changed."},
    "GET documents/app/7": None,
    "GET history?source=app&entity_id=7": None,
    "POST changes": [{**ONE, "text": "Changed again."}],
    "POST revert": ONE,
    "DELETE documents/app/6": None,
    "POST delete": {"source": "app", "entity_ids": ["8"]},
    "POST feed": {},
    "POST citations": {"citations": [{**ONE, "revision": "1"}]},
    "POST eval": {"queries": [CASE]},
    "GET status": None,
    "GET generations": None,
    "GET failures": None,
    "POST failures/retry": {},
    "POST failures/dismiss": {},
    "GET queries": None,
    "GET keys": None,
}
QUICK = (
    ["status"],
    ["search", QUERY],
    ["history", "app", "7"],
    ["revert", "app", "7"],
    ["generations", "list"],
    ["failed", "list"],
    ["failed", "retry"],
    ["keys", "list"],
    ["eval", "queries.jsonl"],
)
STEPS = {
    "append": ["append", "changes.jsonl"],
    "index": ["run", "--once"],
    "serve": [],
    "verify": ["verify"],
    "export": ["export"],
    "dry-run": ["rebuild", "--dry-run"],
    "rebuild": ["rebuild"],
    "rollback": ["generations", "rollback"],
    "drop": ["generations", "drop", "2", "--yes"],
    "drill": ["drill"],
    "erase": ["erase", "app", "9", "--yes"],
    "restore": ["restore"],
    "mass-delete": [],
}
ROUTED = ("verify", "export", "dry-run", "rebuild", "rollback", "drop", "drill", "erase")


def documents(history: Path, size: int) -> Iterator[dict[str, object]]:
    for number, text in enumerate(texts(history, size, 1)):
        yield {"entity_id": str(number), "text": text, "metadata": {"shelf": number % 1000}}


def show_command(driver: Driver, size: int, *words: object) -> None:
    cost = command(driver, *words)
    cpu = f"CPU a document {cost.cpu / size * 1e6:,.0f} us, Chroma's {cost.child_cpu / size * 1e6:,.0f} us"
    memory = f"{cost.megabytes:,.0f} MB, Chroma's {cost.child_megabytes:,.0f} MB"
    show(f"`{' '.join(map(str, words))}`", f"{cost.seconds:,.1f} s; {cpu}; {memory}")


def median_seconds(action: Callable[[], object]) -> float:
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return sorted(seconds)[1]


def ask(client: httpx.Client, method: str, path: str, body: object = None) -> dict:
    response = client.request(method, path, json=body, timeout=None).raise_for_status()
    return response.json() if path.startswith("/v1") else {}


def wait(client: httpx.Client, token: str) -> None:
    while ask(client, "POST", "/v1/wait", {"after": token})["pending"]:
        pass


def delete_and_wait(client: httpx.Client, entity_id: int) -> float:
    started = time.perf_counter()
    wait(client, ask(client, "DELETE", f"/v1/documents/app/{entity_id}")["token"])
    return time.perf_counter() - started


def make_and_revoke_key(client: httpx.Client) -> None:
    name = f"key-{time.time_ns()}"
    ask(client, "POST", "/v1/keys", {"name": name, "scopes": ["read"]})
    ask(client, "POST", "/v1/keys/revoke", {"name": name})


@contextmanager
def serving(driver: Driver) -> Iterator[tuple[int, httpx.Client]]:
    started = time.perf_counter()
    process, client = driver.serve()
    ask(client, "POST", "/v1/search", {"query": QUERY})
    show("from the start of `run` to its first answer", f"{time.perf_counter() - started:.1f} s")
    yield process.pid, client
    process.terminate()
    process.wait()


def idle_share(pid: int) -> float:
    family = [process := psutil.Process(pid), *process.children()]
    before = sum(sum(each.cpu_times()[:2]) for each in family)
    time.sleep(IDLE_SECONDS)
    return (sum(sum(each.cpu_times()[:2]) for each in family) - before) / IDLE_SECONDS


def listing(size: int) -> dict[str, object]:
    ids = dict.fromkeys(map(str, range(size)))
    return {"source": "app", "documents": ids, "listed_at": datetime.now(UTC).isoformat()}


async def measure_mcp(driver: Driver, key: str) -> None:
    words, environment = ["-m", "kappadex", "mcp"], os.environ | {"KAPPADEX_API_KEY": key}
    server = mcp.StdioServerParameters(command=sys.executable, args=words, env=environment, cwd=driver.folder)
    started = time.perf_counter()
    async with mcp.Client(server) as client:
        for name in "from the start of `mcp` to its first answer", "its next search":
            assert not (await client.call_tool("search", {"query": QUERY})).is_error
            show(name, f"{(time.perf_counter() - started) * 1000:,.0f} ms")
            started = time.perf_counter()


def measure_serving(driver: Driver, size: int) -> None:
    (driver.folder / "queries.jsonl").write_text(json.dumps(CASE))
    with serving(driver) as (pid, client):
        show("idle `run`", f"{idle_share(pid):.1%} of a core")
        calls = {path: partial(ask, client, "GET", path) for path in ("/healthz", "/metrics")}
        for route, body in ROUTES.items():
            method, path, *_ = route.split()
            calls[route] = partial(ask, client, method, f"/v1/{path}", body)
        calls["DELETE, then POST wait"] = partial(delete_and_wait, client, 5)
        calls["POST keys, then keys/revoke"] = partial(make_and_revoke_key, client)
        calls |= {f"`{' '.join(words)}` beside `run`": partial(command, driver, *words) for words in QUICK}
        for name, call in calls.items():
            show(name, f"{median_seconds(call) * 1000:,.0f} ms")
        show("memory of `run`", f"{psutil.Process(pid).memory_info().rss / 1e6:,.0f} MB")
        asyncio.run(measure_mcp(driver, client.headers["Authorization"].split()[1]))
        request, started = listing(size), time.perf_counter()
        ask(client, "POST", "/v1/reconcile", request)
        show("POST reconcile, with every id", f"{time.perf_counter() - started:.1f} s")
    show("`status` alone", f"{median_seconds(partial(command, driver, 'status')):.2f} s")


def measure_beside_deletes(driver: Driver, size: int, words: list[str]) -> None:
    """The command goes through its route, and shares the catalog's one writer with the deletes."""
    with serving(driver) as (_, client), ThreadPoolExecutor(1) as thread:
        work, waits = thread.submit(command, driver, *words), []
        while not work.done():
            waits.append(delete_and_wait(client, random.randrange(10, size)))
            time.sleep(0.5)
        show(f"`{' '.join(words)}` beside `run`", f"{work.result().seconds:,.1f} s")
        show_latency("a delete holds meanwhile", waits)


def measure_mass_delete(driver: Driver) -> None:
    with serving(driver) as (pid, client):
        request = listing(0) | {"delete_extras": True}
        assert client.post("/v1/reconcile", json=request, timeout=None).status_code == 409
        show(
            "`confirm-deletes` beside `run`",
            f"{command(driver, 'confirm-deletes', 'app/default').seconds:.2f} s",
        )
        with watching(pid) as cost:
            wait(client, ask(client, "POST", "/v1/reconcile", request)["token"])
        show("POST reconcile deletes every document", f"{cost.seconds:,.1f} s; {cost.megabytes:,.0f} MB")


def lose_all_but_the_store(driver: Driver) -> None:
    data = driver.folder / ".kappadex"
    shutil.rmtree(data / "chroma")
    for path in data.glob("*.db*"):
        path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, help="each document is one of this history's sentences")
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--folder", type=Path, help="keeps the index, so that later steps can be run apart")
    parser.add_argument(
        "--routed", nargs="*", choices=ROUTED, default=["drop", "erase"], help="steps to take beside `run`"
    )
    options = parser.parse_args()
    size = options.documents
    with closing(Driver(options.folder)) if options.folder else scratch() as driver:
        for name in options.only:
            if name == "append":
                write_changes(driver, documents(options.history, size))
            if name == "restore":
                lose_all_but_the_store(driver)
            if name == "serve":
                measure_serving(driver, size)
            elif name == "mass-delete":
                measure_mass_delete(driver)
            elif name in options.routed:
                measure_beside_deletes(driver, size, STEPS[name])
            else:
                show_command(driver, size, *STEPS[name])


if __name__ == "__main__":
    main()
