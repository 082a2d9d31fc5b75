"""Turns the configuration into a spec, and tells how it differs from one."""

from collections.abc import Generator, Mapping
from contextlib import closing, suppress

import orjson
import sqlalchemy as sa

from kappadex.log.payloads import fetch_payload
from kappadex.log.store import Store
from kappadex.projections.catalog.generations import list_generations, live_of
from kappadex.projections.chunking.factory import resolve_chunker
from kappadex.projections.embed.differences import embedder_differences
from kappadex.projections.embed.factory import resolve_embedder
from kappadex.projections.embed.language import MULTILINGUAL
from kappadex.projections.extract.factory import open_extractor, resolve_extractor
from kappadex.projections.index import Index
from kappadex.schema.errors import BadDocument, BadInput, Damaged
from kappadex.schema.fold import payload_ref_of
from kappadex.schema.formats import check_format
from kappadex.schema.settings import Settings
from kappadex.schema.specs import ExtractorSpec, Spec

LIVE_SPEC = "spec.json"
SAMPLE_DOCUMENTS = 2000
_SAMPLE_BYTES = 64 * 1024 * 1024
_SAMPLE_SLOW_DOCUMENTS = 20


def resolve_spec(index: Index) -> Spec:
    """The spec that the configuration describes now. Raises BadInput if no generation could be built with it."""
    settings, generations = index.settings.as_now(), index.generations()
    known = [generation.record.spec.embedder for generation in generations.values() if generation.record.spec]
    live, wanted = live_of(generations).record.spec, settings.embedder
    extractor = resolve_extractor(settings.extractor)
    # A sample can miss the documents for which the multilingual model was once chosen.
    stays = bool(live and live.embedder.automatic and live.embedder.model == MULTILINGUAL) and (
        wanted.model is None and live is not None and wanted.type == live.embedder.type
    )
    wanted = wanted.model_copy(update={"model": MULTILINGUAL}) if stays else wanted
    with closing(_sample(index, extractor)) as sample:
        embedder = resolve_embedder(wanted, sample, known)
    embedder = embedder.model_copy(update={"automatic": True}) if stays else embedder
    spec = Spec(
        extractor=extractor,
        chunker=resolve_chunker(settings.chunker, embedder.window_tokens),
        embedder=embedder,
    )
    index.extractor(spec)
    index.chunker(spec)
    return spec


def save_spec(index: Index, spec: Spec) -> None:
    """Keep the live generation's spec in the store, where `restore` finds it."""
    encoded = spec.model_dump_json(indent=2).encode()
    if index.store.get(LIVE_SPEC) != encoded:
        index.store.put({LIVE_SPEC: encoded})


def saved_spec(store: Store) -> Spec | None:
    encoded = store.get(LIVE_SPEC)
    if encoded is None:
        return None
    try:
        check_format(orjson.loads(encoded)["format"], f"The store's {LIVE_SPEC}")
        return Spec.model_validate_json(encoded)
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(
            f"The store's {LIVE_SPEC} is damaged.", hint="Remove it, and the configuration applies."
        ) from error


def spec_differences(settings: Settings, spec: Spec) -> list[str]:
    """Loads no model."""
    try:
        settings = settings.as_now()
    except BadInput as error:
        return [error.message]
    differences = embedder_differences(settings.embedder, spec.embedder)
    try:
        chunker = resolve_chunker(settings.chunker, spec.embedder.window_tokens)
        differences += _differences("chunker", spec.chunker.model_dump(), chunker.model_dump())
    except BadInput as error:
        differences.append(error.message)
    return differences + extractor_differences(settings, spec)


def extractor_differences(settings: Settings, spec: Spec) -> list[str]:
    live, wanted = spec.extractor, resolve_extractor(settings.extractor)
    flat = [{"version": each.version, **each.libraries, **each.plugins} for each in (live, wanted)]
    return _differences("extractor", *flat)


def _differences(part: str, live: Mapping[str, object], wanted: Mapping[str, object]) -> list[str]:
    names = (name for name in {**live, **wanted} if live.get(name) != wanted.get(name))
    return [f"{part} {name}: {live.get(name)} -> {wanted.get(name)}" for name in names]


def _sample(index: Index, spec: ExtractorSpec) -> Generator[str, None, None]:
    """Texts by which to choose a model. Failed documents go first: they may be why it is chosen again."""
    with index.catalog.read() as connection:
        generations = list_generations(connection)
        entities = live_of(generations).tables.entities.c
        present = sa.select(entities.key, entities.content).where(
            entities.content > entities.delete_floor, entities.content > entities.erase_floor
        )
        failed = [
            present.where(entities.key.in_(sa.select(g.tables.failures.c.key))) for g in generations.values()
        ]
        rows = [
            row for query in (*failed, present) for row in connection.execute(query.limit(SAMPLE_DOCUMENTS))
        ]
    size = slow = 0
    with closing(open_extractor(spec, index.settings.extractor)) as extractor:
        for key, content in rows:
            with suppress(BadDocument, Damaged):
                payload = fetch_payload(index.store, key, payload_ref_of(content))
                quick = extractor.is_quick(payload.media_type)
                size, slow = size + len(payload.content), slow + (not quick)
                if quick or slow <= _SAMPLE_SLOW_DOCUMENTS:
                    yield extractor.extract(payload.content, payload.media_type).text
            if size > _SAMPLE_BYTES:
                return
