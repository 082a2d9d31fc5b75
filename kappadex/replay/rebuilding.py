"""A rebuild: a replay from offset zero into a new generation, by the flows that do the live indexing."""

from datetime import datetime

import sqlalchemy as sa

from kappadex.projections.catalog.generations import add_generation, get_generation
from kappadex.projections.catalog.leases import Fenced
from kappadex.projections.index import Index
from kappadex.projections.specs import resolve_spec
from kappadex.replay.catching_up import await_accepted
from kappadex.replay.generations import catch_up, drop, go_live
from kappadex.schema.errors import BadInput, Damaged, Refused
from kappadex.schema.positions import Stream, decode_token, dump_offsets, lag


def start_rebuild(index: Index, *, switch: bool, until: str | None) -> int:
    """Returns the new generation, or the unfinished one that was asked the same."""
    ends = index.ends()
    await_accepted(index, None, ends)
    cut = None if until is None else dump_offsets(_cut(index, until))
    spec = resolve_spec(index)
    for generation in index.generations().values():
        if generation.record.state == "building":
            if (generation.record.spec, generation.record.until) == (spec, cut):
                index.change_generation(generation.number, switch=switch and cut is None)
                return generation.number
            if generation.record.until == cut or generation.record.error:
                drop(index, generation.number)
    target = dump_offsets(ends) if cut is None else cut
    with index.catalog.write() as connection:
        fields = {"spec": spec, "target": target, "until": cut, "switch": switch and cut is None}
        number = add_generation(connection, "building", **fields).number
    index.pulse.beat()
    return number


def finish_rebuild(index: Index, number: int) -> None:
    """All that it needs is in the catalog, so any process can finish what another began."""
    with index.replay_lock:
        record = index.generation(number).record
        if record.state != "building":
            if record.error:  # whoever finished it was refused the switch
                raise Refused(record.error)
            return
        try:
            catch_up(index, number)
            if index.generation(number).record.switch:
                go_live(index, number)
                return
        except Refused as error:
            if not isinstance(error, Fenced):
                index.change_generation(number, state="kept", following=False, switch=False, error=str(error))
            raise
        except Damaged as error:
            if not index.generation(number).live:
                index.change_generation(number, following=False, error=str(error))
            raise
        index.change_generation(number, state="kept" if record.until is None else "frozen", following=False)


def _cut(index: Index, until: str) -> dict[Stream, int]:
    """The log as it stood at a time, or just after a token's writes."""
    with index.catalog.read() as connection:
        history = get_generation(connection).tables.history.c
        stream = history.epoch, history.partition
        written: dict[Stream, int] = {}
        if until.startswith("k"):
            for run in decode_token(until):
                written[run.stream] = max(run.end, written.get(run.stream, 0))
            lasts = (
                (history.epoch == e) & (history.partition == p) & (history.offset == end - 1)
                for (e, p), end in written.items()
            )
            timestamp = connection.scalar(
                sa.select(sa.func.max(history.logged_at)).where(sa.or_(sa.false(), *lasts))
            )
            if timestamp is None or lag(index.ends(), written):
                raise BadInput("The token names no write of this log.")
        else:
            timestamp = _timestamp(until)
        earlier = (
            sa.select(*stream, sa.func.max(history.offset))
            .where(history.logged_at <= timestamp)
            .group_by(*stream)
        )
        cut = {
            Stream(epoch, partition): last + 1 for epoch, partition, last in connection.execute(earlier)
        } | written
    # An epoch is read only after the whole of those before it.
    epoch = max((stream.epoch for stream in cut), default=0)
    return cut | {stream: end for stream, end in index.ends().items() if stream.epoch < epoch}


def _timestamp(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError) as error:
        raise BadInput(
            f"{text[:60]!a} is neither a time nor a token.", hint="Write a time as 2027-01-31T18:00:00+08:00."
        ) from error
