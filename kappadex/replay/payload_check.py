"""Reads and hash-checks every payload. A replay reads only those that survive, but revert and looking back need all."""

from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from kappadex.log.payloads import fetch_payload
from kappadex.projections.catalog.entities import load_entities
from kappadex.projections.catalog.statements import Row, sliced
from kappadex.projections.catalog.tables import Tables
from kappadex.projections.index import Index
from kappadex.replay.auditing import describe
from kappadex.schema.errors import Damaged, Stopped
from kappadex.schema.fold import payload_ref_of, rank_of, revision_of
from kappadex.schema.reports import Findings

_PAGE = 1000
_READERS, _TASK_PAYLOADS = 4, 50


def check_payloads(index: Index, tables: Tables, report: Findings) -> None:
    def faults_of(upserts: list[Row]) -> dict[tuple[str, str], str]:
        faults = {}
        for key, *_, content in upserts:
            try:
                fetch_payload(index.store, key, payload_ref_of(content))
            except Damaged as error:
                faults[key, content] = error.message
        return faults

    history = tables.history.c
    place = [history.key, history.rank, history.epoch, history.partition, history.offset]
    upserts = sa.select(*place, history.content).where(history.content != "", history.outcome != "dropped")
    query = upserts = upserts.order_by(*place).limit(_PAGE)
    with ThreadPoolExecutor(_READERS) as pool:
        while not index.stop.is_set():
            with index.catalog.read() as connection:
                page = connection.execute(query).all()
            faults = ChainMap(*pool.map(faults_of, sliced(page, _TASK_PAYLOADS)))
            with index.catalog.read() as connection:  # afterwards, since an erasure may be under way
                entities = load_entities(connection, tables, {key for key, _ in faults})
            for (key, content), why in faults.items():
                if key in entities and not entities[key].fold.erased(content):
                    version = revision_of(rank_of(content))
                    report.add("payload", f"{describe(*entities[key].entity)}, version {version}: {why}")
            if len(page) < _PAGE:
                return
            query = upserts.where(sa.tuple_(*place) > tuple(page[-1][:-1]))
    raise Stopped
