"""What is done to kappadex and to what it depends on. The two go on side by side, so faults overlap."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import psutil  # type: ignore[import-untyped]

from devtools.chaos.node import Node
from devtools.chaos.setups import Setup
from devtools.chaos.workload import Workload
from devtools.services.process import wait_until
from devtools.services.service import Service

_EMBEDDER: dict[str | int, str] = {
    "hang": "hangs",
    429: "throttles",
    "wrong_dimension": "gives a wrong dimension",
    "nan": "gives NaN",
}
_PAST_LEASE_SECONDS = 12
_UNDER_WAY_SECONDS = 2


class Faults:
    def __init__(self, setup: Setup, workload: Workload, seed: int) -> None:
        self.kills, self.service_faults, self.others = Counter[str](), Counter[str](), Counter[str]()
        self.restart_seconds: list[float] = []
        """From a start to the first answer, with no other fault in between."""
        self._setup, self._workload, self._seed, self._stop = setup, workload, seed, workload.stop
        self._calm_since: float | None = 0.0
        # A rebuild that began while the embedder gave another dimension would rightly take it for a new model.
        self._honest_embedder = threading.Lock()

    def harm_kappadex(self) -> None:
        chance = random.Random(f"{self._seed}kappadex")
        moments = ["at work"] * 6 + [
            "in a rebuild",
            "in a rollback",
            "in an erase",
            "at its start",
            "SIGSTOP",
        ]
        for moment in _rounds(moments, chance):
            node = chance.choice(self._setup.nodes)
            # A cluster takes longer to come back, so it also gets longer to work.
            if not self._await_searches(
                chance.randrange(5, 200 if self._setup.chroma else 50), self._supervise
            ):
                return
            if moment == "SIGSTOP":
                self._pause(node, chance)
            elif moment == "at its start":
                self._kill(node, "at work", chance)
                time.sleep(chance.uniform(0.3, 1.5))
                self._kill(node, moment, chance)
            else:
                with self._begin(node, moment) as reached:
                    time.sleep(chance.uniform(0, 0.2))
                    self._kill(node, moment if reached else "at work", chance)
            self.revive()

    def harm_services(self) -> None:
        chance, setup = random.Random(f"{self._seed}services"), self._setup
        faults: list[Callable[[random.Random], str | None]] = [partial(self._spoil, m) for m in _EMBEDDER]
        faults += [partial(self._restart, service) for service in setup.services] * 2
        faults += [] if setup.chroma else [self._fill_disk, self._kill_chroma] * 2
        for fault in _rounds(faults, chance):
            # Each fault must meet a kappadex that has come back from the last.
            if not self._await_searches(chance.randrange(20, 200)):
                return
            self._calm_since = None
            if name := fault(chance):
                self.service_faults[name] += 1
            self._calm_since = time.monotonic()

    def revive(self) -> None:
        """Do what a supervisor would, and no more."""
        for node in self._setup.nodes:
            wait_until(partial(self._serves, node), "kappadex to serve again")
        node = max(self._setup.nodes, key=lambda node: node.started_at)
        if self._calm_since is not None and self._calm_since < node.started_at:
            self.restart_seconds.append(time.monotonic() - node.started_at)
            self._calm_since = node.started_at

    def _await_searches(self, count: int, meanwhile: Callable[[], None] = lambda: None) -> bool:
        """Faults are paced by work done, so that a slow machine checks as much. False once the run is over."""
        searches = self._workload.history.searches
        goal = len(searches) + count

        def answered() -> bool:
            meanwhile()
            return len(searches) >= goal or self._stop.is_set()

        wait_until(answered, "kappadex to answer searches")
        return not self._stop.is_set()

    def _supervise(self) -> None:
        for node in self._setup.nodes:
            if not node.running:
                self.others["ended by itself"] += 1
                node.start()

    def _serves(self, node: Node) -> bool:
        self._supervise()
        return node.serves()

    def _kill(self, node: Node, moment: str, chance: random.Random) -> None:
        if family := node.family():
            if chance.random() < 0.5:  # its Chroma child is left to notice
                family[0].kill()
                wait_until(lambda: not node.running, "kappadex to die")
            node.kill()
            self.kills[moment] += 1
        node.start()

    def _pause(self, node: Node, chance: random.Random) -> None:
        if family := node.family():
            long = self._setup.chroma and chance.random() < 0.5
            process = chance.choice(family)
            with suppress(psutil.NoSuchProcess):
                process.suspend()
                self._stop.wait(_PAST_LEASE_SECONDS if long else chance.uniform(0.5, 3))
                process.resume()
                self.others["SIGSTOP"] += 1

    @contextmanager
    def _begin(self, node: Node, moment: str) -> Iterator[bool]:
        """Start the work that the kill is to fall into. Gives whether it was seen to be under way."""
        if moment == "at work":
            yield True
        elif moment == "in an erase":
            self._workload.erase_next.set()
            yield _sees(node, lambda status: status["erasures_pending"])
        else:
            with self._honest_embedder:
                path = "rebuild" if moment == "in a rebuild" else "generations/rollback"
                request = threading.Thread(target=node.ask, args=("POST", path), daemon=True)
                request.start()
                state = "building" if moment == "in a rebuild" else "kept"
                yield _sees(
                    node,
                    lambda status: any(g["state"] == state and g["following"] for g in status["generations"]),
                    request.is_alive,
                )
                request.join()

    def _spoil(self, mode: str | int, chance: random.Random) -> str:
        with self._honest_embedder:
            self._setup.endpoint.mode = mode
            self._stop.wait(chance.uniform(1.5, 3))
            self._setup.endpoint.mode = "ok"
        return f"the embedder {_EMBEDDER[mode]}"

    def _restart(self, service: Service, chance: random.Random) -> str:
        crash = chance.random() < 0.7
        service.kill() if crash else service.stop()
        self._stop.wait(chance.uniform(0, 2))
        service.start()
        return f"{service.title} {'is killed' if crash else 'restarts'}"

    def _fill_disk(self, chance: random.Random) -> str:
        with self._setup.full_disk(chance.choice((0, 16 << 10, 256 << 10))):
            self._stop.wait(chance.uniform(1.5, 3))
        return "the disk is full"

    def _kill_chroma(self, chance: random.Random) -> str | None:
        while not self._stop.is_set():
            for child in self._setup.nodes[0].family()[1:] if self._setup.nodes[0].listening else ():
                with suppress(psutil.NoSuchProcess):
                    child.kill()
                    return "the Chroma child is killed"
            time.sleep(0.1)
        return None


def _rounds(items: list[Any], chance: random.Random) -> Iterator[Any]:
    """Each once, in a random order, again and again: a short run then meets as many kinds as it can."""
    while True:
        yield from chance.sample(items, len(items))


def _sees(node: Node, condition: Callable[[Any], object], hope: Callable[[], bool] = lambda: True) -> bool:
    deadline = time.monotonic() + _UNDER_WAY_SECONDS
    while time.monotonic() < deadline and hope():
        if (status := node.ask("GET", "status")) and condition(status):
            return True
        time.sleep(0.02)
    return False
