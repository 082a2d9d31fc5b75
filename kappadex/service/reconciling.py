"""For producers whose webhooks get lost: compares a full list of ids and versions with the index."""

import time

import sqlalchemy as sa

from kappadex.projections.catalog.entities import load_entities, present_entities
from kappadex.projections.catalog.facts import get_fact, set_fact
from kappadex.projections.catalog.generations import get_generation
from kappadex.projections.catalog.statements import among, fetch
from kappadex.projections.index import Index
from kappadex.replay.catching_up import await_accepted
from kappadex.schema.answers import Reconciled
from kappadex.schema.changes import Change
from kappadex.schema.entities import Entity
from kappadex.schema.errors import BadInput, Refused
from kappadex.schema.fold import rank_for, rank_of
from kappadex.schema.reports import Done
from kappadex.schema.requests import ConfirmDeletes, Reconcile
from kappadex.service.capturing import CatalogCapture, release_hold
from kappadex.service.grants import Grant
from kappadex.service.writing import write
from kappadex.sources.guard import check_mass_delete

_CLOCK_SKEW_SECONDS = 5


def reconcile(index: Index, grant: Grant, request: Reconcile) -> Reconciled:
    grant.require("impersonate")  # the answer names documents, whoever their readers are
    if request.listed_at.timestamp() > time.time() + _CLOCK_SKEW_SECONDS:
        raise BadInput("listed_at is in the future.", hint="Check the producer's clock and time zone.")
    tenant, answer = grant.source_tenant(index.settings, request.source, request.tenant), Reconciled()
    await_accepted(index, None, index.ends())
    present = {
        f.entity.entity_id: f.fold
        for f in present_entities(index.catalog, request.source)
        if f.entity.tenant == tenant
    }
    absent = {
        Entity(tenant, request.source, each).key: each for each in request.documents.keys() - present.keys()
    }
    extra = {
        Entity(tenant, request.source, each).key: each for each in present.keys() - request.documents.keys()
    }
    with index.catalog.read() as connection:
        tables = get_generation(connection).tables
        folds = present | {
            absent[key]: each.fold for key, each in load_entities(connection, tables, absent).items()
        }
        events = tables.history.c
        since = sa.select(events.key).where(
            among(events.key), events.logged_at >= request.listed_at.timestamp()
        )
        newer = {row[0] for row in fetch(connection, since, extra)}
    for entity_id, version in request.documents.items():
        if entity_id in present:
            if version is not None and rank_of(present[entity_id].content) < rank_for(version):
                answer.behind.append(entity_id)
        elif version is not None and entity_id in folds and not folds[entity_id].allows(rank_for(version)):
            answer.deleted.append(entity_id)
        else:
            answer.missing.append(entity_id)
    answer.extra = sorted(entity_id for key, entity_id in extra.items() if key not in newer)
    if request.delete_extras:
        # A hold of its own, so that no tenant uses up or cancels what was confirmed for another.
        hold, cause = f"{request.source}/{tenant}", "a producer's list lacks them"
        check_mass_delete(
            CatalogCapture(index, hold), deleting=len(answer.extra), known=len(present), cause=cause
        )
        release_hold(index, hold)
        audit = {"actor": grant.name, "reason": "Not on the producer's list."}
        changes = [
            Change(tenant=tenant, source=request.source, entity_id=e, op="delete", **audit)
            for e in answer.extra
        ]
        answer.token = write(index, grant, changes).token
    return answer


def confirm_deletes(index: Index, grant: Grant, request: ConfirmDeletes) -> Done:
    with index.catalog.write() as connection:
        if not get_fact(connection, f"held/{request.source}"):
            raise Refused(f"The source {request.source} has no deletes on hold.", hint="See: kappadex status")
        set_fact(connection, f"held/{request.source}", "confirmed")
    return Done(message=f"The next scan or list of {request.source} carries its deletes out.")
