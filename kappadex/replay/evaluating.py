"""Scores generations on the same queries, so that a change is judged before it serves."""

from statistics import fmean

from kappadex.projections.index import Index
from kappadex.projections.search.searching import search
from kappadex.schema.answers import Caller, Hit, Search
from kappadex.schema.entities import DEFAULT_TENANT
from kappadex.schema.filters import SOURCE_FIELD
from kappadex.schema.reports import Evaluation, Score
from kappadex.schema.requests import Evaluate, Judgement


def evaluate(index: Index, request: Evaluate) -> Evaluation:
    others = [
        number for number, each in index.generations().items() if each.record.state in ("kept", "frozen")
    ]
    numbers = request.generations or [index.generation().number, *others[-1:]]
    scores = []
    for generation in map(index.generation, numbers):
        judged = [_judge(index, generation.number, judgement, request.k) for judgement in request.queries]
        recall, mrr = (round(fmean(values), 4) for values in zip(*judged, strict=True))
        scores.append(
            Score(generation=generation.number, spec=generation.record.spec, recall=recall, mrr=mrr)
        )
    return Evaluation(k=request.k, queries=len(request.queries), scores=scores)


def _judge(index: Index, number: int, judgement: Judgement, k: int) -> tuple[float, float]:
    """The share of the relevant documents among the first k chunks, and the reciprocal rank of the first."""
    caller = Caller(judgement.tenant or DEFAULT_TENANT, frozenset(judgement.principals))
    where = {SOURCE_FIELD: judgement.source} if judgement.source else None
    hits = search(index, Search(query=judgement.query, k=k, where=where, generation=number), caller).hits
    ranks = [rank for rank, hit in enumerate(hits, 1) if _answers(hit, judgement)]
    if not ranks:
        return 0.0, 0.0
    found = {hits[rank - 1].entity_id for rank in ranks}
    return len(found) / len(set(judgement.relevant) or found), 1 / ranks[0]


def _answers(hit: Hit, judgement: Judgement) -> bool:
    named = not judgement.relevant or hit.entity_id in judgement.relevant
    return named and " ".join((judgement.contains or "").split()) in " ".join(hit.text.split())
