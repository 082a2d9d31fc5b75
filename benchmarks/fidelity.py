"""How near the int8 vectors are to fp32, on the first step of a history, with its headings as queries."""

import argparse
import json
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.workload import read_history
from kappadex.projections.chunking.factory import open_chunker, resolve_chunker
from kappadex.projections.embed.factory import open_embedder, resolve_embedder
from kappadex.projections.extract.markdown import extract_markdown
from kappadex.schema.settings.chunking import ChunkerSettings
from kappadex.schema.settings.embedder import EmbedderSettings


def measure(texts: list[str], model: str | None = None) -> dict[str, object]:
    documents = [extract_markdown(text) for text in texts]
    queries = sorted({heading.title for document in documents for heading in document.headings} - {""})
    if not queries:
        raise SystemExit("The first step has no Markdown headings to use as queries.")
    vectors, ranks = [], []
    for settings in (EmbedderSettings(model=model, precision="fp32"), EmbedderSettings(model=model)):
        spec = resolve_embedder(settings, texts)
        with closing(open_embedder(spec, settings)) as embedder:
            chunker = open_chunker(resolve_chunker(ChunkerSettings(), spec.window_tokens), embedder.tokenizer)
            chunks = sorted({chunk.text for document in documents for chunk in chunker(document)})
            vectors.append(np.array(embedder.embed_passages(chunks)))
            scores = np.array([embedder.embed_query(query) for query in queries]) @ vectors[-1].T
            ranks.append(np.argsort(-scores)[:, :10])
    cosines = (vectors[0] * vectors[1]).sum(axis=1)
    overlaps = [np.isin(exact, near).mean() for exact, near in zip(*ranks, strict=True)]
    return {
        "model": spec.model,
        "chunks": len(chunks),
        "queries": len(queries),
        "mean_cosine": round(float(cosines.mean()), 4),
        "worst_cosine": round(float(cosines.min()), 4),
        "top_ten_overlap": round(float(np.mean(overlaps)), 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, help="JSON Lines of {step, time, path, text}, or .xz of it")
    parser.add_argument("--model", help="default: chosen by language")
    arguments = parser.parse_args()
    changes = read_history(arguments.history, steps=0).get(0, [])
    print(json.dumps(measure([change["text"] for change in changes if change["text"]], arguments.model)))


if __name__ == "__main__":
    main()
