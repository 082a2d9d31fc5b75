"""Each operation's result for people. `--json` prints it as it is."""

import shutil
import sys
from collections.abc import Callable
from typing import Any

from kappadex.cli.text import count, duration, json_line, plain, table, when, wrap

Result = dict[str, Any]

_SHOWN_CHARACTERS = 300
_SHOWN_PROBLEMS = 10


def search(answer: Result) -> str:
    room = min(shutil.get_terminal_size().columns, 100) - 3 if sys.stdout.isatty() else sys.maxsize
    blocks = [
        plain(f"Live from {live['route']}: {live['error'] or json_line(live['data'])}")
        for live in answer["live"]
    ]
    for rank, hit in enumerate(answer["hits"], 1):
        place = [" > ".join(hit["headings"])] * bool(hit["headings"]) + [f"page {hit['page']}"] * bool(
            hit["page"]
        )
        text = " ".join(hit["text"].split())
        text = text[:_SHOWN_CHARACTERS] + "…" * (len(text) > _SHOWN_CHARACTERS)
        head = "  ".join(
            [
                f"{rank}. {hit['source']}/{hit['entity_id']}",
                f"v{hit['revision']}",
                f"score {hit['score']:.3f}",
                *place,
            ]
        )
        blocks.append("\n   ".join([plain(head), *wrap(plain(text), room)]))
    for write in answer["pending"] + answer["failed"] + answer["stale"]:
        name = f"{write['source']}/{write['entity_id']}: " if write["source"] else ""
        blocks.append(plain(f"Not shown: {name}{write['state']}. {write['reason'] or ''}").rstrip())
    return "\n".join(blocks) or "No hits."


def status(state: Result) -> str:
    pending, rate = f"{state['pending']:,}", state["documents_per_second"]
    if state["pending"] and state["indexing"] and rate and not state["problems"]:
        pending += f" (about {duration(state['pending'] / rate)} left)"
    elif (state["pending"] or state["lag_events"]) and not state["indexing"]:
        pending += " (nothing is indexing: start `kappadex run`)"
    rows: list[tuple[str, object]] = [
        ("generation", state["generation"]),
        ("model", state["model"] or "to be chosen by the first documents"),
        ("documents", state["documents"]),
        ("chunks", state["chunks"]),
        ("lag", count(state["lag_events"], "event")),
        ("pending", pending),
        ("failed", f"{state['failed']:,} (see `kappadex failed list`)" if state["failed"] else 0),
        ("mirror lag", count(state["mirror_lag_events"], "event")),
        ("last verify", _check(state["last_verify"])),
        ("last drill", _check(state["last_drill"])),
    ]
    for each in state["generations"]:
        if each["state"] == "building":
            progress = (
                each["error"] or f"{count(each['documents'], 'document')} built, {each['pending']:,} pending"
            )
            rows.append(("rebuild", f"generation {each['generation']}: {progress}"))
    rows += [("erasing", count(state["erasures_pending"], "document"))] * bool(state["erasures_pending"])
    rows += [("rebuild needed", difference) for difference in state["rebuild_needed"]]
    rows += [("problem", f"{problem['part']}: {problem['cause']}") for problem in state["problems"]]
    rows += [(f"source {source['name']}", line) for source in state["sources"] for line in _source(source)]
    return table(rows + [("breach", breach) for breach in state["breaches"]])


def generations(result: Result) -> str:
    rows = [
        (
            each["generation"], "failed" if each["error"] else each["state"], each["documents"], each["chunks"],
            each["pending"], each["failed"], each["lag_events"], f"{each['dead_share']:.0%}",
            when(each["created_at"]), _spec(each["spec"]),
        )
        for each in result["generations"]
    ]  # fmt: skip
    return table(
        rows,
        ["generation", "state", "documents", "chunks", "pending", "failed", "lag", "dead", "created", "spec"],
    )


def failures(result: Result) -> str:
    rows: list[tuple[object, ...]] = [
        (
            f"{each['source']}/{each['entity_id']}",
            each["tenant"],
            str(each["version"]),
            each["attempts"],
            each["reason"],
        )
        for each in result["documents"]
    ]
    rows += [(f"event {each['position']}", None, None, None, each["reason"]) for each in result["events"]]
    if not rows:
        return "Nothing is parked."
    more = f"\n{result['total']:,} in all; see --limit." if result["total"] > len(rows) else ""
    return table(rows, ["document", "tenant", "version", "attempts", "reason"]) + more


def history(result: Result) -> str:
    rows = [
        (e["revision"], e["op"], e["outcome"], when(e["occurred_at"]), e["actor"],
         "nobody" if e["acl"] == [] else e["acl"], " ".join(filter(None, (e["reason"], e["failure"]))) or None)
        for e in result["events"]
    ]  # fmt: skip
    return table(rows, ["version", "op", "outcome", "time", "actor", "readers", "reason"])


def written(result: Result) -> str:
    return f"Appended {count(result['changes'], 'change')}. Token: {result['token']}"


def rebuilt(result: Result) -> str:
    generation = result["generation"]
    number, size = (
        generation["generation"],
        f"{count(generation['documents'], 'document')}, {count(generation['chunks'], 'chunk')}",
    )
    state = {
        "live": "is live",
        "frozen": f"is ready for `kappadex search --generation {number}`",
        "kept": f"is ready for `kappadex generations switch {number}`",
    }[generation["state"]]
    failed = f", {generation['failed']:,} failed" if generation["failed"] else ""
    position = " ".join(f"{stream}/{offset}" for stream, offset in result["position"].items())
    summary = f"Generation {number} {state}: {size}{failed}, in {duration(result['seconds'])}."
    return f"{summary}\nPosition: {position or '-'}"


def estimate(result: Result) -> str:
    names = "documents", "chunks", "cache_hits", "chunks_to_embed", "tokens_to_embed", "failed"
    rows = [("spec", _spec(result["spec"])), *((name.replace("_", " "), result[name]) for name in names)]
    return table([*rows, ("estimated time", duration(result["estimated_seconds"]))])


def drill(report: Result) -> str:
    rows = [
        ("replayed", f"{count(report['events'], 'event')}, {report['events_per_second']:,.0f} a second"),
        ("compared", f"{count(report['documents'], 'document')}, {count(report['chunks'], 'chunk')}"),
        ("embedded afresh", count(report["vectors_sampled"], "chunk")),
        ("a cold rebuild", f"about {duration(report['cold_rebuild_seconds'])}"),
        *(("note", note) for note in report["notes"]),
        *(("report", file) for file in report["files"]),
    ]
    return f"{_verdict('The drill', report)}\n{table(rows)}"


def verify(report: Result) -> str:
    checked = f"{count(report['documents'], 'document')} and {count(report['chunks'], 'chunk')} checked."
    repaired = [f"Repaired {number:,}: {kind}." for kind, number in report["repaired"].items()]
    return "\n".join([*repaired, _verdict(f"Generation {report['generation']}", report), checked])


def erased(result: Result) -> str:
    return "\n".join(
        [f"Erased {count(len(result['entities']), 'document')}.", *map(plain, result["remains"])]
    )


def evaluation(result: Result) -> str:
    rows = [
        (s["generation"], f"{s['recall']:.3f}", f"{s['mrr']:.3f}", _spec(s["spec"])) for s in result["scores"]
    ]
    return table(rows, ("generation", f"recall@{result['k']}", "MRR", "spec"))


def keys(result: Result) -> str:
    rows = [
        (k["name"], k["scopes"], k["tenant"] or "all", k["principals"], when(k["created_at"]))
        for k in result["keys"]
    ]
    return (
        table(rows, ["name", "scopes", "tenant", "principals", "created"])
        if rows
        else "No keys but the admin key."
    )


VIEWS: dict[str, Callable[[Result], str]] = {
    "search": search,
    "status": status,
    "run": status,
    "append": written,
    "revert": written,
    "history": history,
    "failed list": failures,
    "generations list": generations,
    "generations switch": rebuilt,
    "generations rollback": rebuilt,
    "rebuild": rebuilt,
    "estimate": estimate,
    "drill": drill,
    "verify": verify,
    "erase": erased,
    "eval": evaluation,
    "keys list": keys,
    "keys create": lambda result: str(result["key"]),
}


def view(operation: str, result: Result) -> str:
    return VIEWS[operation](result) if operation in VIEWS else plain(result["message"])


def _verdict(what: str, report: Result) -> str:
    if report["passed"]:
        return f"{what} passed."
    lines = [plain(f"  {each['kind']}: {each['detail']}") for each in report["differences"]]
    return "\n".join([f"{what} FAILED with {count(sum(report['counts'].values()), 'difference')}:", *lines])


def _spec(spec: Result | None) -> str | None:
    if spec is None:
        return None
    embedder, chunker = spec["embedder"], spec["chunker"]
    model = " ".join(filter(None, (embedder["model"], embedder["precision"])))
    parts = [model, f"{chunker['max_tokens']} tokens"]
    parts += [f"overlap {chunker['overlap_tokens']}"] * bool(chunker["overlap_tokens"])
    return ", ".join(parts + [f"cut by {chunker['type']}"] * (chunker["type"] != "structure"))


def _check(check: Result | None) -> str:
    if check is None:
        return "never"
    if not check["passed"]:
        return f"FAILED {when(check['at'])}; last passed: {when(check['passed_at'])}"
    return f"passed {when(check['at'])}{' (overdue)' * check['overdue']}"


def _source(source: Result) -> list[str]:
    lines = [source["error"]] * bool(source["error"]) + ["paused until the backlog clears"] * source["paused"]
    lines += [f"{item}: {cause}" for item, cause in list(source["problems"].items())[:_SHOWN_PROBLEMS]]
    lines += [f"{source['problem_count']:,} problems in all"] * (source["problem_count"] > _SHOWN_PROBLEMS)
    skipped = ", ".join(f"{number:,} {kind}" for kind, number in source["skipped"].items())
    lines = lines or ["ok"]
    return [lines[0] + f" (skipped: {skipped})" * bool(skipped), *lines[1:]]
