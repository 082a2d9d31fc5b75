"""The status as gauges. No label names a tenant, a source or a document."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, Observation

from kappadex.schema.reports import Check, Status


class Gauge(NamedTuple):
    description: str
    read: Callable[[Status], float | Mapping[str, float] | None]
    """None leaves the gauge out: an unknown lag is not a lag of zero."""
    label: str = ""
    unit: str = ""


def _checks(status: Status) -> dict[str, Check | None]:
    return {"verify": status.last_verify, "drill": status.last_drill}


GAUGES = {
    "index.documents": Gauge("Documents that searches can find.", lambda s: s.documents),
    "index.chunks": Gauge("Their chunks.", lambda s: s.chunks),
    "generation": Gauge("The live generation.", lambda s: s.generation),
    "indexing": Gauge("1 while some process runs the flows.", lambda s: int(s.indexing)),
    "lag.events": Gauge(
        "Events in the log that are not accepted yet.", lambda s: None if s.lacks("log") else s.lag_events
    ),
    "log.events": Gauge(
        "Events ever logged.", lambda s: None if s.lacks("log") else sum(s.log_position.values())
    ),
    "pending.documents": Gauge("Accepted documents that wait to be built.", lambda s: s.pending),
    "failed": Gauge("Parked documents and events.", lambda s: s.failed),
    "oldest_wait": Gauge(
        "The age of the oldest change that still waits.",
        lambda s: {"accept": s.oldest_unaccepted_seconds, "build": s.oldest_pending_seconds},
        "stage",
        "s",
    ),
    "breaches": Gauge("Freshness objectives that are not met.", lambda s: len(s.breaches)),
    "problems": Gauge(
        "Parts and sources that are in trouble.",
        lambda s: len(s.problems) + sum(bool(source.error) for source in s.sources),
    ),
    "mirror.lag.events": Gauge(
        "Events that are not mirrored yet.", lambda s: None if s.lacks("log") else s.mirror_lag_events
    ),
    "dead_share": Gauge("The share of Chroma's rows that are dead.", lambda s: s.dead_share),
    "erasures.pending": Gauge("Erasures that are not finished.", lambda s: s.erasures_pending),
    "check.failed": Gauge(
        "1 if the last verify or drill found differences.",
        lambda s: {name: int(bool(last and not last.passed)) for name, last in _checks(s).items()},
        "check",
    ),
    "check.passed_timestamp": Gauge(
        "When a verify or a drill last passed; 0 if none has.",
        lambda s: {
            name: last.passed_at.timestamp() if last and last.passed_at else 0
            for name, last in _checks(s).items()
        },
        "check",
        "s",
    ),
}


def add_gauges(latest: Callable[[], tuple[float, Status | None]]) -> None:
    """`latest` gives the last status and its time, without waiting."""

    def observe(gauge: Gauge, _: CallbackOptions) -> Iterable[Observation]:
        status = latest()[1]
        value = gauge.read(status) if status else None
        if isinstance(value, Mapping):
            return [Observation(number, {gauge.label: name}) for name, number in value.items()]
        return [] if value is None else [Observation(value)]

    meter = metrics.get_meter("kappadex")
    for name, gauge in GAUGES.items():
        meter.create_observable_gauge(
            f"kappadex.{name}", [partial(observe, gauge)], gauge.unit, gauge.description
        )
    meter.create_observable_gauge(
        "kappadex.status.age",
        [lambda _: [Observation(time.time() - latest()[0])]],
        "s",
        "The age of the other gauges. It grows while the catalog cannot be read.",
    )
