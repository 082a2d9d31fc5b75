"""Copies lost and damaged segments again from the log."""

from kappadex.log.event_log import EventLog
from kappadex.log.mirror import copy_range, epoch_ends
from kappadex.log.segments import Segment, fetch_segment, list_segments
from kappadex.log.store import Store
from kappadex.schema.errors import Damaged
from kappadex.schema.positions import Run


def repair_mirror(log: EventLog, store: Store) -> list[Run]:
    """Check the mirror of all that the log still holds, and return the ranges that were copied again."""
    repaired = []
    starts = log.starts()
    for stream, end in epoch_ends(store, log.epoch, log.partitions).items():
        damaged = []
        holes = []
        covered = starts[stream]
        for segment in sorted(list_segments(store, stream, covered), key=lambda segment: segment.start):
            if not _is_sound(store, segment):
                damaged.append(segment)
                continue
            if segment.start > covered:
                holes.append(Run(*stream, covered, segment.start))
            covered = max(covered, segment.end)
        if covered < end:
            holes.append(Run(*stream, covered, end))
        for hole in holes:
            copy_range(log, store, {stream: hole.start}, {stream: hole.end})
        # A new copy may have taken the same name. One that the log cannot replace is kept for salvage.
        store.remove([s.key for s in damaged if s.start >= starts[stream] and not _is_sound(store, s)])
        repaired += holes
    return repaired


def _is_sound(store: Store, segment: Segment) -> bool:
    try:
        fetch_segment(store, segment)
    except Damaged:
        return False
    return True
