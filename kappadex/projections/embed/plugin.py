"""`module:object`: a user's object which, called with the options, gives a function from texts to vectors."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from kappadex.projections.embed.calls import Encode, call
from kappadex.projections.embed.defaults import choose_window, prefixes
from kappadex.projections.embed.embedder import Embedder, Vector
from kappadex.projections.embed.local import LocalEmbedder
from kappadex.projections.embed.probe import PROBE_TEXT, check_probe
from kappadex.projections.embed.tokens import estimating_tokenizer
from kappadex.schema.errors import BadDocument, BadInput, Outage
from kappadex.schema.plugins import load_plugin
from kappadex.schema.settings.embedder import EmbedderSettings
from kappadex.schema.specs import EmbedderSpec

WINDOW_TOKENS = 512


def resolve(settings: EmbedderSettings) -> EmbedderSpec:
    probe = _probe(_start(settings.type, settings.options), None)
    query_prefix, passage_prefix = prefixes(settings)
    return EmbedderSpec(
        type=settings.type,
        model=settings.model or settings.type,
        dimension=len(probe),
        window_tokens=choose_window(settings, WINDOW_TOKENS),
        query_prefix=query_prefix,
        passage_prefix=passage_prefix,
        options={"arguments": settings.options},
        probe=tuple(probe.tolist()),
    )


def load(spec: EmbedderSpec, settings: EmbedderSettings) -> Embedder:
    encode = _start(spec.type, spec.options["arguments"])
    check_probe(spec, _probe(encode, spec.dimension))
    return LocalEmbedder(spec, estimating_tokenizer(spec.passage_prefix), encode, encode)


def _start(name: str, arguments: Any) -> Encode:
    make = load_plugin(name)
    try:
        embed: Encode = make(**arguments)
    except Exception as error:
        raise BadInput(
            f"Cannot start {name}: {error!r}.", hint="Check `options` under [embedder]."
        ) from error

    def encode(texts: Sequence[str]) -> ArrayLike:
        try:
            return embed(list(texts))
        except (BadDocument, Outage):
            raise
        except Exception as error:  # its message may quote a document
            raise Outage(f"The embedder {name} raised {type(error).__name__}.") from error

    return encode


def _probe(encode: Encode, dimension: int | None) -> Vector:
    try:
        return call(encode, [PROBE_TEXT], dimension)[0]
    except BadDocument as error:
        raise Outage(f"The embedder rejects even a plain text. {error}") from error
