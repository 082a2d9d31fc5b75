"""Writers and searchers. Each document has one writer, and its name says how it is written.

v…  with versions. A write without an answer is given up, and may be repeated much later.
u…  without versions. A write is repeated under its event_id until it is answered, so the log keeps their order.
f…  a file in a watched folder, which nothing acknowledges.
"""

import math
import random
import threading
import time
from collections import Counter, deque
from typing import Any

import httpx

from devtools.chaos.history import AUDITOR, CHUNKS, History, Hit, Search, Write, chunks_of, topic_of
from devtools.chaos.node import Node
from devtools.chaos.setups import Setup

PRINCIPALS = "ops", "sales", "legal"
DOCUMENTS = 12
"""Of each kind."""
_DELETABLE_FILES = 4  # more could set off the mass-delete guard
_PAUSE_SECONDS = 0.06
_GIVE_UP_SECONDS = 2


def name_of(entity_id: str) -> str:
    return entity_id.removesuffix(".md")


class Workload:
    def __init__(self, setup: Setup, seed: int) -> None:
        self.history = History()
        self.answers = Counter[str]()
        """How requests ended, other than well."""
        self.erase_next = threading.Event()
        self.stop = threading.Event()
        self._setup, self._seed = setup, seed
        self._writes = {f"{kind}{number}": list[Write]() for kind in "vuf" for number in range(DOCUMENTS)}
        self._tokens = deque[tuple[Write, str]](maxlen=4)

    def fill(self) -> None:
        chance = random.Random(self._seed)
        for name in self._writes:
            self._send(self._new(name, "upsert", _readers(chance)), chance, patience=120)

    def write(self, kind: str) -> None:
        chance, name = random.Random(f"{self._seed}{kind}"), f"{kind}0"
        while not self.stop.wait(_PAUSE_SECONDS * chance.uniform(0, 6 if kind == "f" else 2)):
            if chance.random() < 0.6:  # otherwise, the same document again while it is being built
                name = f"{kind}{chance.randrange(DOCUMENTS)}"
            # Files also change while kappadex is down, but more slowly.
            if any(node.listening for node in self._setup.nodes) or (kind == "f" and chance.random() < 0.3):
                self._send(self._next(name, chance), chance)

    def search(self, number: int) -> None:
        chance = random.Random(f"{self._seed}{number}")
        while not self.stop.wait(_PAUSE_SECONDS * chance.uniform(0, 2)):
            name, after, token = chance.choice(list(self._writes)), None, None
            if number == 0 and self._tokens:
                write, token = self._tokens.pop()
                name, after = write.name, write.step
            elif chance.random() < 0.5:
                name = self.history.writes[-1].name
            principal = chance.choice((AUDITOR, chance.choice(PRINCIPALS)))
            body = {"query": topic_of(name), "k": CHUNKS, "principals": [principal]}
            # With a filter the catalog answers where Chroma lacks a row, so most searches have none.
            where = {"doc": name} if chance.random() < 0.2 else None
            node, wait = chance.choice(self._setup.nodes), chance.choice((0.05, 5))
            # A cluster's process that starts while Kafka is away answers from the catalog as it stands.
            booted, sent = 0 if self._setup.chroma else node.started_at, time.monotonic()
            answer = self._post(node, "search", body | {"where": where, "after": token, "wait_seconds": wait})
            if answer is None:
                self.stop.wait(_PAUSE_SECONDS)
                continue
            hits = [Hit(name_of(h["entity_id"]), h["metadata"]["step"], h["text"]) for h in answer["hits"]]
            accepted = all(each["state"] != "logged" for each in answer["pending"])
            complete = not (answer["pending"] or answer["failed"] or answer["stale"])
            self.history.searches.append(
                Search(
                    name,
                    principal,
                    sent,
                    time.monotonic(),
                    hits,
                    booted,
                    after if accepted else None,
                    complete,
                )
            )

    def last_files(self) -> list[Write]:
        return [writes[-1] for name, writes in self._writes.items() if name[0] == "f"]

    def _next(self, name: str, chance: random.Random) -> Write:
        earlier, draw = self._writes[name], chance.random()
        if name[0] == "f":
            return self._new(name, "delete" if draw < 0.3 and int(name[1:]) < _DELETABLE_FILES else "upsert")
        if name[0] == "u" and earlier[-1].acknowledged == math.inf:
            return earlier[-1]
        if name[0] == "v" and self.erase_next.is_set():
            self.erase_next.clear()
            return self._new(name, "erase")
        if draw < 0.15:
            return chance.choice(earlier[-8:])
        if draw < 0.3:
            return self._new(name, "delete")
        if draw < 0.45:
            return self._new(name, "acl", _readers(chance))
        return self._new(name, "upsert", _readers(chance) if draw < 0.7 else None)

    def _new(self, name: str, op: str, readers: list[str] | None = None) -> Write:
        write = Write(
            name, len(self._writes[name]) + 1, op, None if name[0] == "f" else readers, time.monotonic()
        )
        self._writes[name].append(write)
        self.history.writes.append(write)
        return write

    def _send(self, write: Write, chance: random.Random, patience: float = _GIVE_UP_SECONDS) -> None:
        name, step, text = write.name, write.step, "\n\n".join(chunks_of(write.name, write.step))
        if name[0] == "f":
            file, draft = self._setup.files / f"{name}.md", self._setup.files.with_name("draft")
            if write.op == "delete":
                file.unlink(missing_ok=True)
            else:
                draft.write_text(f"---\ndoc: {name}\nstep: {step}\n---\n{text}", encoding="utf-8")
                draft.replace(file)
            return
        change: dict[str, Any] = {
            "source": "app",
            "entity_id": name,
            "op": write.op,
            "acl": write.readers,
            "reason": str(step),
        }
        change |= {"version": step} if name[0] == "v" else {"event_id": f"{name}-{step}"}
        if write.op == "upsert":
            change |= {"text": text, "metadata": {"doc": name, "step": step}}
        if answer := self._post(chance.choice(self._setup.nodes), "changes", [change], patience):
            write.acknowledged = min(write.acknowledged, time.monotonic())
            self._tokens.append((write, answer["token"]))

    def _post(self, node: Node, path: str, body: object, patience: float = 30) -> Any:
        try:
            response = node.http.post(f"/v1/{path}", json=body, timeout=patience)
        except httpx.ConnectError:
            node.listening = False
            return None
        except httpx.TransportError:
            self.answers["no answer"] += 1
            return None
        node.listening = True
        if response.is_success:
            return response.json()
        self.answers["503" if response.status_code == 503 else f"{path} {response.status_code}"] += 1
        return None


def _readers(chance: random.Random) -> list[str]:
    return [AUDITOR, *chance.sample(PRINCIPALS, chance.randrange(3))]
