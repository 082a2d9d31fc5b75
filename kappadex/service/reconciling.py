"""For producers whose webhooks get lost: compares a full list of ids and versions with the index."""

import time
from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from kappadex.projections.catalog.entities import load_entities, present_entities
from kappadex.projections.catalog.facts import get_fact, set_fact
from kappadex.projections.catalog.generations import get_generation
from kappadex.projections.catalog.statements import among, fetch, sliced
from kappadex.projections.index import Index
from kappadex.replay.catching_up import await_accepted
from kappadex.schema.answers import Reconciled
from kappadex.schema.changes import Change
from kappadex.schema.entities import Entity
from kappadex.schema.errors import BadInput, Refused
from kappadex.schema.fold import rank_for, rank_of
from kappadex.schema.positions import encode_token
from kappadex.schema.reports import Done
from kappadex.schema.requests import ConfirmDeletes, Reconcile
from kappadex.service.appending import BULK_CHANGES, append
from kappadex.service.capturing import CatalogCapture, release_hold
from kappadex.service.grants import Grant
from kappadex.sources.guard import check_mass_delete

_CLOCK_SKEW_SECONDS = 5
_PAGE = 2000


def reconcile(index: Index, grant: Grant, request: Reconcile) -> Reconciled:
    grant.require("impersonate")  # the answer names documents, whoever their readers are
    if request.listed_at.timestamp() > time.time() + _CLOCK_SKEW_SECONDS:
        raise BadInput("listed_at is in the future.", hint="Check the producer's clock and time zone.")
    tenant, answer = grant.source_tenant(index.settings, request.source, request.tenant), Reconciled()
    await_accepted(index, None, index.ends())
    present = _compare(index, tenant, request, answer)
    if request.delete_extras:
        # A hold of its own, so that no tenant uses up or cancels what was confirmed for another.
        hold, cause = f"{request.source}/{tenant}", "a producer's list lacks them"
        check_mass_delete(CatalogCapture(index, hold), deleting=len(answer.extra), known=present, cause=cause)
        release_hold(index, hold)
        audit = {"actor": grant.name, "reason": "Not on the producer's list."}
        changes = (  # made as they are appended, since they may be a whole source
            Change(tenant=tenant, source=request.source, entity_id=e, op="delete", **audit)
            for e in answer.extra
        )
        logged = append(index, changes, bulk=len(answer.extra) > BULK_CHANGES)
        answer.token = encode_token(position for _, position in logged)
    return answer


def _compare(index: Index, tenant: str, request: Reconcile, answer: Reconciled) -> int:
    """Fills in the answer, and returns how many documents the source has."""
    absent, behind, extra, present = dict(request.documents), set(), [], 0
    for entity, fold in present_entities(index.catalog, request.source):
        if entity.tenant != tenant:
            continue
        present += 1
        if entity.entity_id not in absent:
            extra.append(entity.entity_id)
            continue
        version = absent.pop(entity.entity_id)
        if version is not None and rank_of(fold.content) < rank_for(version):
            behind.add(entity.entity_id)
    answer.behind = [entity_id for entity_id in request.documents if entity_id in behind]

    def pages(entity_ids: Iterable[str]) -> Iterator[dict[str, str]]:
        for page in sliced(entity_ids, _PAGE):
            yield {Entity(tenant, request.source, each).key: each for each in page}

    with index.catalog.read() as connection:
        tables = get_generation(connection).tables
        for page in pages(absent):
            known = load_entities(connection, tables, page)
            for key, entity_id in page.items():
                version = absent[entity_id]
                deleted = (
                    version is not None and key in known and not known[key].fold.allows(rank_for(version))
                )
                (answer.deleted if deleted else answer.missing).append(entity_id)
        events = tables.history.c
        since = sa.select(events.key).where(
            among(events.key), events.logged_at >= request.listed_at.timestamp()
        )
        for page in pages(sorted(extra)):
            newer = {row[0] for row in fetch(connection, since, page)}
            answer.extra += (entity_id for key, entity_id in page.items() if key not in newer)
    return present


def confirm_deletes(index: Index, grant: Grant, request: ConfirmDeletes) -> Done:
    with index.catalog.write() as connection:
        if not get_fact(connection, f"held/{request.source}"):
            raise Refused(f"The source {request.source} has no deletes on hold.", hint="See: kappadex status")
        set_fact(connection, f"held/{request.source}", "confirmed")
    return Done(message=f"The next scan or list of {request.source} carries its deletes out.")
