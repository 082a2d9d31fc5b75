"""`onnx`: a model on this machine's cores.

Each text has a call of its own on one thread. That wastes nothing on padding, and keeps a vector independent
of its batch, whose range would otherwise set the scale of the int8 activations.
"""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import tokenizers

from kappadex.projections.embed.defaults import SCHEME_VERSION, choose_window, prefixes
from kappadex.projections.embed.embedder import Embedder, Vector
from kappadex.projections.embed.local import LocalEmbedder
from kappadex.projections.embed.model_files import folder_revision, is_folder
from kappadex.projections.embed.prepared import GRAPH, TOKENIZER, prepared_folder, read_facts, variant
from kappadex.projections.embed.session import inputs_for, open_session
from kappadex.projections.embed.vocabulary import open_tokenizer
from kappadex.schema.errors import Damaged
from kappadex.schema.settings.embedder import EmbedderSettings
from kappadex.schema.specs import EmbedderSpec

_EDIT_TEXTS = 12
"""So few texts are an edit that someone may be waiting for, and do not queue behind an import."""
_POOL: dict[str | None, Callable[[Vector], Vector]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "max": lambda tokens: tokens.max(axis=0),
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
}


def resolve(settings: EmbedderSettings) -> EmbedderSpec:
    model = str(settings.model)
    revision = folder_revision(model) if is_folder(model) else settings.revision or "main"
    facts = read_facts(prepared_folder(model, revision, variant(settings.precision)))
    query_prefix, passage_prefix = prefixes(settings, facts.prompts)
    return EmbedderSpec(
        type="onnx",
        model=model,
        revision=facts.revision,
        precision=settings.precision,
        dimension=facts.dimension,
        window_tokens=choose_window(settings, facts.window_tokens, facts.most_tokens),
        pooling=settings.pooling or facts.pooling,
        query_prefix=query_prefix,
        passage_prefix=passage_prefix,
        options={"scheme": SCHEME_VERSION} if settings.precision == "int8" else {},
    )


def load(spec: EmbedderSpec, settings: EmbedderSettings) -> Embedder:
    folder = prepared_folder(
        spec.model, str(spec.revision), variant(spec.precision, spec.options.get("scheme"))
    )
    try:
        session = open_session(folder / GRAPH)
        vocabulary = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
        lower_case = read_facts(folder).lower_case
    except Exception as error:  # neither library has a narrower class
        raise Damaged(
            f"Cannot load the prepared model: {error}.", hint=f"Delete {folder}, and it is made again."
        ) from error
    tokenizer = open_tokenizer(vocabulary, spec.passage_prefix, lower_case=lower_case)
    output = [session.get_outputs()[0].name]
    pool = _POOL[spec.pooling]
    threads = settings.threads or _usable_cores()
    edits, imports = ThreadPoolExecutor(threads, "embed"), ThreadPoolExecutor(threads, "embed", _give_way)

    def encode(text: str) -> Vector:
        tokens: Vector = session.run(output, inputs_for(session, tokenizer.ids(text, spec.window_tokens)))[0][
            0
        ]
        return tokens if tokens.ndim == 1 else pool(tokens).copy()  # some graphs pool for themselves

    def encode_passages(texts: Sequence[str]) -> list[Vector]:
        workers = edits if len(texts) <= _EDIT_TEXTS else imports
        # Longest first, so that the cores finish together.
        longest_first = sorted(set(texts), key=len, reverse=True)
        vectors = dict(zip(longest_first, workers.map(encode, longest_first), strict=True))
        return [vectors[text] for text in texts]

    def close() -> None:
        edits.shutdown()
        imports.shutdown()

    return LocalEmbedder(spec, tokenizer, encode_passages, lambda texts: list(map(encode, texts)), close)


def _give_way() -> None:
    """These threads fill every core, and a query's thread must not wait for one. Only Linux ranks threads."""
    if sys.platform == "linux":
        os.nice(10)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
