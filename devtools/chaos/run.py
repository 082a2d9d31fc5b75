"""One run on one set-up: faults, then calm, then the check."""

import json
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from devtools.chaos.checker import Verdict, check
from devtools.chaos.faults import Faults
from devtools.chaos.history import Document
from devtools.chaos.setups import Setup
from devtools.chaos.workload import Workload, name_of
from devtools.services.process import wait_until

_EXAMPLES = 5


class Run:
    def __init__(self, setup: Setup, seed: int) -> None:
        self.setup = setup
        self.workload = Workload(setup, seed)
        self.faults = Faults(setup, self.workload, seed)
        self.verdict = Verdict()
        self.troubles: list[str] = []
        """What went wrong besides the violations."""

    def prepare(self) -> None:
        for node in self.setup.nodes:
            node.start()
        for node in self.setup.nodes:
            node.await_serving()
        self.workload.fill()
        wait_until(lambda: self._settled(self._status()), "the first documents")

    def go(self, enough: Callable[[], bool]) -> None:
        workload, faults = self.workload, self.faults
        with ThreadPoolExecutor(8) as pool:
            tasks = [pool.submit(workload.write, kind) for kind in "vuf"]
            tasks += [pool.submit(workload.search, number) for number in range(3)]
            tasks += [pool.submit(faults.harm_kappadex), pool.submit(faults.harm_services)]
            try:
                while not enough() and not wait(tasks, 0.1, FIRST_EXCEPTION).done:
                    pass
            finally:
                workload.stop.set()
        for task in tasks:
            task.result()
        faults.revive()
        self._settle()
        self.verdict = check(workload.history)
        (self.setup.folder / "history.json").write_text(json.dumps(asdict(workload.history)))
        self.troubles += [
            f"{n} answers of {what}" for what, n in workload.answers.items() if " 4" in what or " 5" in what
        ]
        for node in self.setup.nodes:
            if tracebacks := len(re.findall("Traceback|panicked", node.log.read_text(errors="replace"))):
                self.troubles.append(f"{tracebacks} tracebacks in {node.log}")

    @property
    def passed(self) -> bool:
        return not self.troubles and not any(self.verdict.violations.values())

    def report(self) -> str:
        faults, lines = self.faults, [f"{self.setup.name}:"]
        for title, counts in ("kills", faults.kills), ("service faults", faults.service_faults):
            lines.append(f"  {counts.total()} {title}: {_listed(counts)}")
        lines.append(f"  also: {_listed(faults.others + self.workload.answers)}")
        if seconds := faults.restart_seconds:
            lines.append(
                f"  served again after {statistics.median(seconds):.1f} s, at worst {max(seconds):.1f} s"
            )
        lines.append(f"  checked: {_listed(self.verdict.checked)}")
        for kind, found in self.verdict.violations.items():
            lines += [f"  {len(found)} {kind}", *(f"      {each}" for each in found[:_EXAMPLES])]
        return "\n".join([*lines, *(f"  FAILED: {trouble}" for trouble in self.troubles)])

    def _settle(self) -> None:
        """Nothing is repaired, retried or sent again here."""
        history, http = self.workload.history, self.setup.nodes[0].http
        try:
            wait_until(lambda: self._settled(self._status()), "kappadex to settle")
        except TimeoutError as error:
            self.troubles.append(f"{error} Its status: {self._status()}")
        history.documents = self._export()
        for name in {write.name for write in history.writes if write.name[0] != "f"}:
            asked = {"source": "app", "entity_id": name, "limit": "10000"}
            events = http.get("/v1/history", params=asked).json().get("events", [])
            history.logged[name] = [int(event["reason"]) for event in events]
        history.logged |= {write.name: [write.step] for write in self.workload.last_files()}
        status = http.get("/v1/status").raise_for_status().json()
        for node in self.setup.nodes:
            node.stop()
        kept = {each["generation"] for each in status["generations"]} - {status["generation"]}
        for name in self.setup.collections():
            if (number := _generation_of(name)) in kept:
                kept.remove(number)  # it stands still, with whatever it was building
                continue
            history.rows += [
                (name_of(entity), self._vouch(text, v)) for entity, text, v in self.setup.rows(name)
            ]

    def _status(self) -> Any:
        return self.setup.nodes[0].ask("GET", "status")

    def _settled(self, status: Any) -> bool:
        waiting = "lag_events", "pending", "failed", "erasures_pending", "mirror_lag_events", "problems"
        if not status or any(status[key] for key in waiting):
            return False
        generations, collections = status["generations"], self.setup.collections()
        if any(each["following"] and each["state"] != "live" for each in generations):
            return False
        if sorted(map(_generation_of, collections)) != sorted(each["generation"] for each in generations):
            return False
        steps = {name: document.step for name, document in self._export().items()}
        if any(
            steps.get(w.name) != (w.step if w.op == "upsert" else None) for w in self.workload.last_files()
        ):
            return False
        time.sleep(0.2)
        # An embedded Chroma is swept at a clean stop; a served one after the grace period.
        live = next(name for name in collections if _generation_of(name) == status["generation"])
        with suppress(KeyError):
            return not self.setup.chroma or len(self.setup.rows(live)) == status["chunks"]
        return False

    def _export(self) -> dict[str, Document]:
        lines = self.setup.nodes[0].http.get("/v1/export").raise_for_status().iter_lines()
        return {
            name_of(each["entity_id"]): Document(each["metadata"]["step"], each["acl"], each["chunks"])
            for each in map(json.loads, lines)
        }

    def _vouch(self, text: str, vector: Any) -> str:
        """A row with a wrong vector is not the row that Chroma should hold."""
        right = self.setup.endpoint.answer([text], None)[1]["data"][0]["embedding"]
        return text if np.allclose(vector, right, atol=1e-4) else f"{text} with a wrong vector"


def _generation_of(collection: str) -> int:
    return int(collection[1:].partition("-")[0])


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in sorted(counts.items())) or "none"
