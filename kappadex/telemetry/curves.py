"""Turns running totals into the points of the dashboard's curves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from kappadex.schema.reports import Point, Status
from kappadex.telemetry.instruments import EMBEDDER_OUTCOMES, FRESHNESS_BOUNDS

if TYPE_CHECKING:
    from prometheus_client import Metric

Totals = Counter[tuple[str, float]]
"""Calls by (outcome, 0), and changes by (kind, the bound that they met)."""


def totals_of(metrics: Iterable[Metric]) -> Totals:
    totals = Totals()
    for name, labels, value, *_ in (sample for metric in metrics for sample in metric.samples):
        if name == "kappadex_embedder_requests_total":
            totals[labels["outcome"], 0] += int(value)
        elif name == "kappadex_freshness_seconds_bucket":
            totals["edit" if labels["kind"] == "edit" else "hide", float(labels["le"])] += int(value)
    return totals


def make_point(at: float, seconds: float, status: Status, gained: Totals) -> Point:
    return Point(
        at=at,
        lag_events=None if status.lacks("log") else status.lag_events,
        pending=status.pending,
        oldest_wait_seconds=max(status.oldest_pending_seconds, status.oldest_unaccepted_seconds),
        edit_seconds=percentile_95(gained, "edit"),
        delete_seconds=percentile_95(gained, "hide"),
        calls_per_second={outcome: gained[outcome, 0] / seconds for outcome in EMBEDDER_OUTCOMES},
    )


def percentile_95(gained: Totals, kind: str) -> float | None:
    """Interpolated within its bucket, as Prometheus does."""
    wanted = 0.95 * gained[kind, float("inf")]
    if not wanted:
        return None
    low, below = 0.0, 0
    for bound in FRESHNESS_BOUNDS:
        if (count := gained[kind, bound]) >= wanted:
            return low + (bound - low) * (wanted - below) / (count - below)
        low, below = bound, count
    return low
