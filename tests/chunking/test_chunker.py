import hashlib
import tracemalloc
from itertools import pairwise
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kappadex.projections.chunking import structure
from kappadex.projections.chunking.factory import VERSION, open_chunker, resolve_chunker
from kappadex.projections.extract.extracted import Builder, Extracted
from kappadex.projections.extract.markdown import extract_markdown
from kappadex.schema.errors import BadInput, Refused
from kappadex.schema.settings.chunking import ChunkerSettings
from tests.chunking.texts import Writer, chunk, texts

SPEC = resolve_chunker(ChunkerSettings(), 256)
PIECES = [
    *(
        "word",
        "tokenisation",
        "x" * 130,
        "1234567",
        "文档",
        "。",
        "」",
        "，",
        ". ",
        "😀",
        "e\u0301",
        "한국어",
    ),
    *(" ", " " * 40, "\n", "\n\n", "\u3000", "\x00", "\u200b", "\n# ", "\n===\n", "\n```\n", "㍿", "[SEP]"),
]


@settings(max_examples=60)
@given(
    parts=st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([1, 1, 1, 2, 30])), max_size=40),
    window=st.sampled_from([24, 64, 128]),
    overlap=st.sampled_from([0, 0, 8]),
)
def test_any_text_is_kept_and_fits(tokenizer, parts, window, overlap):
    chunk("".join(piece * times for piece, times in parts), tokenizer, window, overlap_tokens=overlap)


@given(parts=st.lists(st.sampled_from(PIECES), max_size=12), overlap=st.sampled_from([0, 8]))
def test_a_short_text_is_cut_as_it_would_be_with_ranks(tokenizer, parts, overlap):
    document = extract_markdown("".join(parts))
    quick = list(structure.Splitter(tokenizer, 40, overlap).split(document))
    with mock.patch.object(structure, "_SHORT_CHARACTERS_PER_TOKEN", 0):
        assert [span[:2] for span in structure.Splitter(tokenizer, 40, overlap).split(document)] == [
            s[:2] for s in quick
        ]


@pytest.mark.parametrize("chinese", [False, True])
def test_prose_gives_full_chunks_of_whole_sentences(tokenizer, chinese):
    text = "\n\n".join(Writer(1, chinese).paragraphs(8000, most=20))
    chunks = texts(chunk(text, tokenizer, 128))
    counts = tokenizer.count(chunks)
    assert all(piece[-1] in ".。" for piece in chunks)
    assert sum(counts) / len(counts) > 0.6 * 128
    assert min(counts) > 0.1 * 128


@pytest.mark.parametrize("text", ["", " \n\u3000", "---\ntitle: only\n---\n"])
def test_no_text_gives_no_chunks(words, text):
    assert chunk(text, words) == []


@pytest.mark.parametrize(
    ("unit", "gap"),
    [
        ("One two. Three four.\nFive six.", "\n\n"),
        ("- One two. Three four.", "\n"),
        ("One two, three\nfour five.", " "),
        ("他说：“一二三，四五。”", ""),
        ("これは、文です！", ""),
        ("一二三四五，", ""),
    ],
)
def test_the_strongest_boundary_is_used(words, unit, gap):
    for piece in texts(chunk(gap.join([unit] * 50), words, 40)):
        assert piece == gap.join([unit] * piece.count(unit))


def test_chunks_know_their_headings(words):
    body = " ".join(["text"] * 120)
    text = f"{body}\n\n# A\n\n## B\n\n{body}\n\n### C\n{body}\n\nD\n--\n{body}\n\n# E\n{body}"
    assert [piece.headings for piece in chunk(text, words)] == [
        (),
        ("A", "B"),
        ("A", "B", "C"),
        ("A", "D"),
        ("E",),
    ]


def test_short_sections_share_a_chunk_and_no_heading_is_orphaned(words):
    assert len(chunk("".join(f"## Q{n}\n\nA short answer.\n\n" for n in range(100)), words)) < 12
    assert chunk('<a id="x"></a>\n\n# A\n\n' + "text " * 100, words)[0].headings == ("A",)
    for piece in texts(chunk(Writer(2).article(40), words, 128)):
        assert not piece.splitlines()[-1].startswith("#")


def test_a_chunk_stays_on_one_page(words):
    builder = Builder()
    for text in ("first", "", "third " * 300, "fourth"):
        builder.page()
        builder.paragraph(text)
    chunks = open_chunker(SPEC, words)(builder.build())
    assert [(piece.page, set(piece.text.split())) for piece in chunks] == [
        (1, {"first"}),
        (3, {"third"}),
        (3, {"third"}),
        (4, {"fourth"}),
    ]


@pytest.mark.parametrize("seed", range(8))
def test_an_inserted_sentence_changes_at_most_five_chunks(words, seed):
    writer = Writer(seed, chinese=seed % 4 == 3)
    paragraphs = writer.paragraphs(100_000)
    before = texts(chunk("\n\n".join(paragraphs), words))
    paragraphs[seed] = writer.sentence() + (" ", "\n\n")[seed % 2] + paragraphs[seed]
    assert 1 <= len(set(texts(chunk("\n\n".join(paragraphs), words))) - set(before)) <= 5


def test_paragraphs_that_start_alike_are_stable_too(words):
    paragraphs = [f"This is one more paragraph of the same report, number {n}." for n in range(1700)]
    before = texts(chunk("\n\n".join(paragraphs), words))
    paragraphs.insert(2, "A new sentence that is long enough to push the text after it along the page.")
    assert 1 <= len(set(texts(chunk("\n\n".join(paragraphs), words))) - set(before)) <= 5


@pytest.mark.parametrize("chinese", [False, True])
def test_overlap_is_honoured(words, chinese):
    text = "\n\n".join(Writer(3, chinese).paragraphs(80_000))
    chunks = chunk(text, words, overlap_tokens=32)
    shared = words.count([text[after.start : piece.end] for piece, after in pairwise(chunks)])
    assert min(shared) >= 12
    assert max(shared) == 32


@pytest.mark.parametrize("unit", ["x", "文", "The same line.\n", "# h\n", "a" + " " * 70_000])
def test_repetition_gives_few_chunks(tokenizer, unit):
    text = unit * (1 + (70_000 if unit != "# h\n" else 8000) // len(unit))
    chunks = texts(chunk(text, tokenizer))
    assert len(chunks) <= max(sum(tokenizer.count(chunks)) / 128, len(text) / 4000) + 2


def test_a_long_text_is_tokenised_about_once_and_in_bounded_memory():
    class Counting:
        overhead_tokens = read = 0

        def starts(self, text):
            self.read += len(text)
            return range(0, len(text), 5)

        def count(self, texts):
            self.read += sum(map(len, texts))
            return [len(text) // 5 for text in texts]

    text = "\n\n".join(Writer(4).paragraphs(200_000)) * 15
    counting = Counting()
    chunker = open_chunker(SPEC, counting)
    tracemalloc.start()
    chunks = chunker(Extracted(text))
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert chunks[-1].end == len(text)
    assert peak - kept < 12_000_000
    assert counting.read < 1.1 * len(text)


def test_the_output_of_this_version_is_pinned(words):
    """Stored generations must replay to the same chunks. If this fails, raise VERSION."""
    text = Writer(5).article(50) + Writer(6, chinese=True).article(20) + "x" * 9000
    chunks = [piece[:5] for overlap in (0, 16) for piece in chunk(text, words, 128, overlap_tokens=overlap)]
    assert (VERSION, hashlib.sha256(ascii(chunks).encode()).hexdigest()[:16]) == (1, "ff3b9afabeadb4b8")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"max_tokens": 257}, "reads only 256"),
        ({"max_tokens": 100, "overlap_tokens": 51}, "Use 50 or less"),
        ({"options": {"size": 1}}, "only for your own"),
        ({"type": "mine:split", "overlap_tokens": 1}, "only for the built-in"),
    ],
)
def test_wrong_settings_are_explained(values, message):
    with pytest.raises(BadInput, match=message):
        resolve_chunker(ChunkerSettings(**values), 256)


def test_an_unknown_version_is_refused(words):
    with pytest.raises(Refused, match="rebuild"):
        open_chunker(SPEC.model_copy(update={"version": VERSION + 1}), words)


@pytest.mark.parametrize("overlap", [0, 16])
def test_an_edit_to_a_long_text_is_cut_as_if_afresh_and_reads_only_its_surroundings(words, overlap):
    spec, writer = SPEC.model_copy(update={"overlap_tokens": overlap}), Writer(7)
    watched = mock.Mock(wraps=words, overhead_tokens=0)
    chunker, text = open_chunker(spec, watched), writer.article(250)
    chunker(extract_markdown(text))
    for insert in "A new sentence. ", "\n\n# A heading\n\n", "x" * 3000:
        at = writer.number(0, len(text))
        text = text[:at] + insert + text[at + 40 :]
        watched.reset_mock()
        assert chunker(extract_markdown(text)) == open_chunker(spec, words)(extract_markdown(text))
        assert 0 < sum(len(call.args[0]) for call in watched.starts.call_args_list) < len(text) / 3
    # The same characters with another outline are another text.
    for document in Extracted(text), Extracted(text, pages=range(0, len(text), 5000)):
        assert chunker(document) == open_chunker(spec, words)(document)
