"""How often Python looks for cycles. At its own threshold of 700, it would scan each batch again and again."""

import gc

_USUAL_OBJECTS = 10_000
"""Far more would let the cycles of a quiet process pile up for hours."""
_REPLAY_OBJECTS = 200_000
"""A replay holds many events and makes no cycles. Scanning them would take a quarter of its time."""


def pace_collector(*, replaying: bool) -> None:
    gc.set_threshold(_REPLAY_OBJECTS if replaying else _USUAL_OBJECTS)
