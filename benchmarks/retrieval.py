"""How well the built-in chunker's chunks are found, beside those of LangChain's splitter, with one model.

The queries come from the history itself. A heading is answered by a chunk that lies mostly in its section, and a
sentence by the chunk that holds its middle.
"""

import argparse
import json
import random
import re
import subprocess
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.compare import ROOT
from benchmarks.measuring import show
from benchmarks.peers.environments import python_for
from benchmarks.workload import read_history
from kappadex.projections.chunking.factory import open_chunker, resolve_chunker
from kappadex.projections.embed.factory import open_embedder, resolve_embedder
from kappadex.projections.extract.extracted import Extracted
from kappadex.projections.extract.markdown import extract_markdown
from kappadex.schema.settings.chunking import ChunkerSettings
from kappadex.schema.settings.embedder import EmbedderSettings

K, SENTENCES = 5, 1000
_SENTENCE = re.compile(r"(?<=\. )[A-Z](?:[^.\n]|\n(?!\n)){50,200}\.|(?<=。)[^。\n]{20,100}。")


class Passage(NamedTuple):
    text: str
    document: int
    start: int
    end: int


def queries(documents: list[Extracted]) -> dict[str, list[Passage]]:
    headings, sentences = [], []
    for number, document in enumerate(documents):
        for heading, following in pairwise([*document.headings, None]):
            end = following.start if following else len(document.text)
            if end - heading.end > 200:
                headings.append(Passage(heading.title, number, heading.start, end))
        sentences += (Passage(found[0], number, *found.span()) for found in _SENTENCE.finditer(document.text))
    return {
        "headings": headings,
        "sentences": random.Random(0).sample(sentences, min(SENTENCES, len(sentences))),
    }


def answers(chunk: Passage, query: Passage) -> bool:
    """Whether they share over half of the shorter one."""
    shared = min(chunk.end, query.end) - max(chunk.start, query.start)
    return chunk.document == query.document and 2 * shared > min(
        chunk.end - chunk.start, query.end - query.start
    )


def locate(texts: list[str], chunks: list[list[str]]) -> list[Passage]:
    located = []
    for number, (text, pieces) in enumerate(zip(texts, chunks, strict=True)):
        end = 0
        for piece in pieces:
            end = text.index(piece, end) + len(piece)
            located.append(Passage(piece, number, end - len(piece), end))
    return located


def langchain_chunks(texts: list[str], model: str, tokens: int) -> dict[str, list[list[str]]]:
    command = [python_for("langchain"), "-m", "benchmarks.peers.splitter", model, str(tokens)]
    return json.loads(subprocess.check_output(command, input=json.dumps(texts).encode(), cwd=ROOT))


def score(chunks: list[Passage], wanted: list[Passage], scores: np.ndarray) -> str:
    ranks = [
        next((rank for rank, at in enumerate(best, 1) if answers(chunks[at], query)), np.inf)
        for query, best in zip(wanted, np.argsort(-scores)[:, :K], strict=True)
    ]
    return f"recall@{K} {np.isfinite(ranks).mean():.3f}, MRR {np.mean(1 / np.array(ranks)):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, help="its first step is the corpus")
    texts = [change["text"] for change in read_history(parser.parse_args().history, 0)[0] if change["text"]]
    documents, settings = list(map(extract_markdown, texts)), EmbedderSettings()
    spec, asked = resolve_embedder(settings, texts), queries(documents)
    with closing(open_embedder(spec, settings)) as embedder:
        chunker = open_chunker(resolve_chunker(ChunkerSettings(), spec.window_tokens), embedder.tokenizer)
        ours = [[chunk.text for chunk in chunker(document)] for document in documents]
        theirs = langchain_chunks(texts, spec.model, spec.window_tokens - embedder.tokenizer.overhead_tokens)
        vectors = {
            kind: np.array([embedder.embed_query(each.text) for each in asked[kind]]) for kind in asked
        }
        for name, cut in ({"kappadex": ours} | theirs).items():
            chunks = locate(texts, cut)
            matrix = np.array(embedder.embed_passages([chunk.text for chunk in chunks]))
            for kind, wanted in asked.items():
                label = f"{name} ({len(chunks):,} chunks), {len(wanted):,} {kind}"
                show(label, score(chunks, wanted, vectors[kind] @ matrix.T))


if __name__ == "__main__":
    main()
