"""How often Python looks for cycles. At its own threshold of 700, it would scan each batch again and again."""

import gc

_USUAL_OBJECTS = 10_000
"""Far more would let the cycles of a quiet process pile up for hours."""
_RUSH_OBJECTS = 200_000
"""Imports and replays make many objects and no cycles. Scanning them would take a quarter of a replay's time."""


def pace_collector(*, rush: bool) -> None:
    gc.set_threshold(_RUSH_OBJECTS if rush else _USUAL_OBJECTS)
