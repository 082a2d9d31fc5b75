"""Counts broken promises in a history. It shares no code with kappadex.

A write may show from the moment it is sent. It must show only once it is known to be accepted: a search that
carried its token said so, a search showed it or a later write, or it was acknowledged before the answering process
started. So a write whose answer was lost never causes a false alarm.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from devtools.chaos.history import AUDITOR, History, Hit, Search, Write, chunks_of

LOST, REVIVED, LEAK, TORN, ORPHAN = KINDS = (
    "lost acknowledged writes",
    "revived deletes",
    "permission leaks",
    "mixed or missing versions",
    "orphans",
)
_REMOVALS = "delete", "erase"


@dataclass
class Verdict:
    violations: dict[str, list[str]] = field(default_factory=lambda: {kind: [] for kind in KINDS})
    checked: Counter[str] = field(default_factory=Counter)

    def expect(self, holds: bool, kind: str, detail: str) -> None:
        if not holds:
            self.violations[kind].append(detail)


@dataclass
class _Timeline:
    """One document's writes, and from when each is known to have been accepted or published."""

    writes: dict[int, Write] = field(default_factory=dict)
    accepted: dict[int, float] = field(default_factory=dict)
    published: dict[int, float] = field(default_factory=dict)

    def implied_by(self, step: int) -> list[Write]:
        """A document's events are accepted in the order of the log."""
        sent = self.writes[step].sent
        return [write for write in self.writes.values() if write.step == step or write.acknowledged < sent]

    def learn(self, step: int, at: float, *, published: bool) -> None:
        if step not in self.accepted:
            for write in self.implied_by(step):
                self.accepted.setdefault(write.step, at)
        if published and self.writes[step].op == "upsert":
            self.published.setdefault(step, at)


def check(history: History) -> Verdict:
    verdict, timelines = Verdict(), defaultdict[str, _Timeline](_Timeline)
    for write in sorted(history.writes, key=lambda write: write.step):
        timelines[write.name].writes[write.step] = write
        verdict.checked[
            "acknowledged writes" if write.acknowledged < math.inf else "unanswered or file writes"
        ] += 1
    # Whatever was answered before a search was sent has been learnt by the time that it is checked.
    for search in sorted(history.searches, key=lambda search: search.answered):
        shown: dict[str, list[Hit]] = {search.name: []}
        for hit in search.hits:
            shown.setdefault(hit.name, []).append(hit)
        for name, hits in shown.items():
            _check_shown(verdict, search, name, hits, timelines[name])
        if search.after is not None:
            timelines[search.name].learn(search.after, search.answered, published=_waited(search))
        verdict.checked.update({"searches": 1, "hits": len(search.hits)})
    for name in timelines.keys() | history.documents.keys():
        _check_settled(verdict, history, name, list(timelines[name].writes.values()))
    _check_rows(verdict, history)
    return verdict


def _waited(search: Search) -> bool:
    """A search waits for publication only if its caller may read the document."""
    return search.after is not None and search.complete and search.principal == AUDITOR


def _check_shown(verdict: Verdict, search: Search, name: str, hits: list[Hit], timeline: _Timeline) -> None:
    place = f"{name} for {search.principal} at {search.sent:.3f}"
    possible = [write for write in timeline.writes.values() if write.sent <= search.answered]
    sure = {
        write.step
        for write in possible
        if timeline.accepted.get(write.step, math.inf) < search.sent or write.acknowledged < search.booted
    }
    floor = max((step for step, at in timeline.published.items() if at < search.sent), default=0)
    if name == search.name and search.after is not None:
        sure |= {write.step for write in timeline.implied_by(search.after)}
        verdict.checked["searches with a token"] += 1
        if _waited(search) and timeline.writes[search.after].op == "upsert":
            floor = max(floor, search.after)
    removed = max(
        (write.step for write in possible if write.op in _REMOVALS and write.step in sure), default=0
    )
    if name == search.name:
        verdict.checked["searches for a document that had to be gone"] += not any(
            write.op == "upsert" and write.step > removed for write in possible
        )
        verdict.checked["searches by a caller who had to be refused"] += not _may_read(search, possible, sure)
    if not hits:
        may_be_gone = any(write.op in _REMOVALS and write.step > floor for write in possible)
        missing = floor and search.principal == AUDITOR and not may_be_gone
        verdict.expect(not missing, TORN, f"{place}: step {floor} is missing")
        return

    step, texts = hits[0].step, sorted(hit.text for hit in hits)
    if not any(write.step == step and write.op == "upsert" for write in possible):
        verdict.expect(False, TORN, f"{place}: step {step} was never written")
        return
    whole = sorted(chunks_of(name, step))
    sound = texts == whole if name == search.name else not Counter(texts) - Counter(whole)
    sound = sound and all(hit.step == step for hit in hits)
    verdict.checked["whole documents"] += name == search.name
    verdict.expect(sound, TORN, f"{place}: {[(hit.step, hit.text.split()[-2:]) for hit in hits]}")
    verdict.expect(step >= floor, TORN, f"{place}: step {step} after step {floor}")
    verdict.expect(step > removed, REVIVED, f"{place}: step {step} after the delete {removed}")

    sure |= {write.step for write in timeline.implied_by(step)}
    readable = _may_read(search, possible, sure)
    # Superseded text also needs the list from just before the next content, which is this one at the latest.
    if later := [w.step for w in possible if w.op == "upsert" and w.step > step and w.step in sure]:
        earlier = [write for write in possible if write.step < later[0]]
        readable = readable and _may_read(search, earlier, {each for each in sure if each <= step})
    verdict.expect(readable, LEAK, f"{place}: step {step}")
    timeline.learn(step, search.answered, published=True)


def _may_read(search: Search, possible: list[Write], sure: set[int]) -> bool:
    """Whether the caller is on any list that can have been the newest."""
    for write in reversed(possible):
        if write.readers is not None and (search.principal in write.readers or write.step in sure):
            return search.principal in write.readers
    return True


def _check_settled(verdict: Verdict, history: History, name: str, writes: list[Write]) -> None:
    logged, document = set(history.logged.get(name, ())), history.documents.get(name)
    landed = [write for write in writes if write.step in logged or write.acknowledged < math.inf]
    for write in landed:
        verdict.expect(write.step in logged, LOST, f"{name}: its history lacks step {write.step}")
    last = next((write for write in reversed(landed) if write.op != "acl"), None)
    if document is None:
        verdict.expect(last is None or last.op in _REMOVALS, LOST, f"{name}: {last} is not served")
        return
    place = f"{name} settled at step {document.step}"
    if last is None or last.step != document.step:
        revived = any(write.op in _REMOVALS and write.step > document.step for write in landed)
        verdict.expect(False, REVIVED if revived else LOST, f"{place}, not at {last}")
    verdict.expect(document.chunks == chunks_of(name, document.step), TORN, f"{place}: {document.chunks}")
    readers = next((sorted(write.readers) for write in reversed(landed) if write.readers is not None), None)
    verdict.expect(document.readers == readers, LEAK, f"{place}: readers {document.readers}, not {readers}")


def _check_rows(verdict: Verdict, history: History) -> None:
    held = Counter(history.rows)
    wanted = Counter((name, text) for name, each in history.documents.items() for text in each.chunks)
    verdict.violations[ORPHAN] += [f"Chroma holds {row}" for row in (held - wanted).elements()]
    verdict.violations[TORN] += [f"Chroma lacks {row}" for row in (wanted - held).elements()]
    verdict.checked["rows in Chroma"] = len(history.rows)
