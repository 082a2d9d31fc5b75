"""Operations that append changes."""

import base64
from collections.abc import Sequence

import sqlalchemy as sa

from kappadex.log.payloads import fetch_payload
from kappadex.projections.catalog.entities import Folded
from kappadex.projections.catalog.generations import get_generation
from kappadex.projections.index import Index
from kappadex.projections.search.gate import may_read
from kappadex.replay.catching_up import await_accepted
from kappadex.schema.changes import Change, Op
from kappadex.schema.errors import NotFound, Refused
from kappadex.schema.fold import payload_ref_of, rank_of, revision_of
from kappadex.schema.positions import encode_token
from kappadex.schema.reports import Written
from kappadex.schema.requests import OfEntities, Revert
from kappadex.service.appending import BULK_CHANGES, append, with_defaults
from kappadex.service.grants import Grant
from kappadex.service.reading import find_standing


def permit(index: Index, grant: Grant, change: Change) -> Change:
    """The change as it will be logged, if the key may make it."""
    if change.op == "erase":
        grant.require("admin")
    if grant.tenant is not None:
        asked = change.tenant if "tenant" in change.model_fields_set else None
        change = change.model_copy(update={"tenant": grant.tenant_for(asked)})
    return with_defaults(index.settings, change)


def write(index: Index, grant: Grant, changes: Sequence[Change]) -> Written:
    """The batch is checked whole before any of it is appended."""
    permitted = [permit(index, grant, change) for change in changes]
    logged = append(index, permitted, bulk=len(permitted) > BULK_CHANGES)
    return Written(token=encode_token(position for _, position in logged), changes=len(permitted))


def delete(index: Index, grant: Grant, request: OfEntities) -> Written:
    return write(index, grant, removals(index, grant, request, "delete"))


def removals(index: Index, grant: Grant, request: OfEntities, op: Op) -> list[Change]:
    tenant, actor = (
        grant.source_tenant(index.settings, request.source, request.tenant),
        request.actor or grant.name,
    )
    return [
        Change(
            tenant=tenant,
            source=request.source,
            entity_id=entity_id,
            op=op,
            event_id=request.event_id,
            actor=actor,
            reason=request.reason,
        )
        for entity_id in dict.fromkeys(request.entity_ids)
    ]


def revert(index: Index, grant: Grant, request: Revert) -> Written:
    """Append an old version's content and metadata as a new event. Today's readers stay."""
    entity = grant.entity(index.settings, request)
    caller = grant.caller(entity.tenant)
    await_accepted(index, None, index.ends())
    with index.catalog.read() as connection:
        tables = get_generation(connection).tables
        fold, events = find_standing(index, connection, tables, entity, caller).fold, tables.history.c
        upserts = sa.select(events.content).where(
            events.key == entity.key, events.content != "", events.outcome != "dropped"
        )
        current = fold.content if fold.allows(fold.content) else None
        with connection.scalars(upserts.order_by(events.rank.desc(), events.content.desc())) as contents:
            wanted = (
                c for c in contents if (revision_of(rank_of(c)) == request.to if request.to else c != current)
            )
            content = next(wanted, None)
        # Reverting shows the old text to today's readers, so the caller must have been allowed to read it.
        undeleted = Folded(entity, fold._replace(delete_floor="", erase_floor=""))
        if content is None or not may_read(connection, index.settings, tables, caller, undeleted, content):
            which = f"content at version {request.to}" if request.to else "earlier content"
            raise NotFound(f"{entity.entity_id} has no {which}.", hint="See its history.")
    revision = revision_of(rank_of(content))
    if fold.erased(content):
        raise Refused(f"Version {revision} of {entity.entity_id} was erased.")
    payload = fetch_payload(index.store, entity.key, payload_ref_of(content))
    change = Change(
        **entity._asdict(),
        content_base64=base64.b64encode(payload.content).decode(),
        media_type=payload.media_type,
        metadata=payload.metadata,
        event_id=request.event_id,
        actor=request.actor or grant.name,
        reason=request.reason or f"Reverted to version {revision}.",
    )
    return write(index, grant, [change])
