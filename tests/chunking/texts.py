"""Seeded texts, and the promises that every chunking keeps."""

import random

from kappadex.projections.chunking.factory import open_chunker, resolve_chunker
from kappadex.projections.extract.markdown import extract_markdown
from kappadex.schema.settings.chunking import ChunkerSettings

WORDS = (
    "the log keeps every change and an index follows it while readers search old or new versions of each "
    "document without waiting for tombstones partitions idempotently 2048 Kappa"
)
HANZI = "日志保存每次更改索引随之更新读者搜索文档的新旧版本无需等待墓碑分区"


class Writer:
    """Uses only `random()`, the one method whose sequence Python keeps from release to release."""

    def __init__(self, seed, chinese=False):
        self.random = random.Random(seed).random
        self.chinese = chinese

    def number(self, low, high):
        return low + int(self.random() * (high - low + 1))

    def sentence(self):
        units, gap, stop = (HANZI, "", "。") if self.chinese else (WORDS.split(), " ", ".")
        return gap.join(units[self.number(0, len(units) - 1)] for _ in range(self.number(6, 20))) + stop

    def paragraph(self, most=2):
        return ("" if self.chinese else " ").join(self.sentence() for _ in range(self.number(1, most)))

    def paragraphs(self, characters, most=2):
        paragraphs, size = [], 0
        while size < characters:
            paragraphs.append(self.paragraph(most))
            size += len(paragraphs[-1]) + 2
        return paragraphs

    def article(self, sections):
        return "".join(
            f"{'#' * self.number(1, 3)} Part {part}\n\n"
            + "\n\n".join(self.paragraphs(self.number(20, 3000), most=self.number(1, 25)))
            + "\n\n"
            for part in range(sections)
        )


def chunk(text, tokenizer, window=256, **settings):
    """Chunk Markdown, and check that nothing is lost and nothing overflows."""
    document = extract_markdown(text)
    chunks = open_chunker(resolve_chunker(ChunkerSettings(**settings), window), tokenizer)(document)
    covered, last_start = document.body_start, -1
    for piece in chunks:
        assert piece.text == text[piece.start : piece.end] == piece.text.strip() != ""
        assert not text[covered : piece.start].strip()
        assert piece.start > last_start
        assert piece.start >= covered or settings.get("overlap_tokens")
        covered, last_start = piece.end, piece.start
    assert not text[covered:].strip()
    assert (
        max(tokenizer.count([piece.text for piece in chunks]), default=0) + tokenizer.overhead_tokens
        <= window
    )
    return chunks


def texts(chunks):
    return [piece.text for piece in chunks]
