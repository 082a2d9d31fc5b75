"""Remembers how the last verify and the last drill went."""

import time

from sqlalchemy import Connection

from kappadex.projections.catalog.facts import get_fact, set_fact
from kappadex.projections.index import Index
from kappadex.schema.reports import Check, Findings, moment

QUARTER_SECONDS = 92 * 86_400


def record_check(index: Index, name: str, findings: Findings) -> None:
    with index.catalog.write() as connection:
        now, before = time.time(), get_fact(connection, f"check/{name}") or {}
        passed_at = now if findings.passed else before.get("passed_at")
        set_fact(connection, f"check/{name}", {"at": now, "passed": findings.passed, "passed_at": passed_at})


def last_check(connection: Connection, name: str, due_seconds: float) -> Check | None:
    last = get_fact(connection, f"check/{name}")
    if last is None:
        return None
    passed_at = last["passed_at"]
    overdue = passed_at is None or time.time() - passed_at > due_seconds
    return Check(
        at=moment(last["at"]),
        passed=last["passed"],
        passed_at=passed_at and moment(passed_at),
        overdue=overdue,
    )
