import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappadex.projections.extract.extracted import HEADINGS
from kappadex.schema import media_types as types
from kappadex.schema.errors import BadDocument
from tests.extract.files import outline

SAMPLES = {
    types.MARKDOWN: "---\ntitle: 手册\n---\n# 安装\n\n请先阅读。\n",
    types.TEXT: "你好\n世界",
    types.RST: "安装\n====\n\n请先阅读。\n",
    types.HTML: "<meta charset=utf-8><h1>安装</h1>\n<p>请先\n阅读。",
    types.CSV: '姓名,备注\n张三,"第一行\n第二行"\n',
    types.JSON: '{\n"标题": "会议记录"\n}',
}


@pytest.mark.parametrize("media_type", SAMPLES)
@pytest.mark.parametrize(
    ("mark", "encoding", "line_end"),
    [
        ("\ufeff", "utf-8", "\r\n"),
        ("\ufeff", "utf-16-le", "\r\n"),
        ("\ufeff", "utf-16-be", "\r"),
        ("", "gb18030", "\r\n"),
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(extract, media_type, mark, encoding, line_end):
    text = SAMPLES[media_type]
    content = (mark + text.replace("\n", line_end)).encode(encoding)
    assert extract(content, media_type) == extract(text.encode(), media_type)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "gb18030") for text in ("你好", "张三", "测试", "会议记录", "王喆", "𠀀字")),
        ("這是一份繁體中文的會議記錄。", "big5"),
        pytest.param("姓名,金额\n" + "1,2\n" * 1000, "gbk", id="mostly-numbers"),
        ("\x1b$B0!\x1b(B", "utf-8"),
        ("It’s Müller’s café", "cp1252"),
        ('<meta charset="gbk">你好世界', "utf-8"),
        ("~{<:Ky2;S{#,~} +ADw-a+AD4-", "utf-8"),
        ("%PDF-1.4 是文件头", "utf-8"),
        pytest.param("a" * 300_000 + "你好", "utf-8", id="late-utf-8"),
        pytest.param("a" * 300_000 + "你好，世界", "gb18030", id="late-gb18030"),
    ],
)
def test_short_and_misleading_files_are_read_right(extract, text, encoding):
    assert extract(text.encode(encoding), types.TEXT).text == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff\0")))
def test_valid_utf_8_is_never_misread(extract, text):
    assert extract(text.encode(), types.MARKDOWN).text == text


def test_a_named_charset_is_believed(extract):
    assert extract("Привет".encode("cp1251"), 'Text/Plain; Charset="windows-1251"').text == "Привет"


@pytest.mark.parametrize(
    ("content", "media_type", "message"),
    [
        (bytes(range(256)), types.TEXT, "corrupt or not text"),
        ("请先阅读这份文档。".encode() + b"\xff", types.TEXT, "byte 27 is not"),
        ("no byte-order mark".encode("utf-16-le"), types.TEXT, "zero bytes"),
        (b"a", "text/plain; charset=martian", "charset 'martian'"),
        (b"a", "text/plain; charset=punycode", "charset 'punycode'"),
        (b"a", "text/plain; charset=hex", "charset 'hex'"),
        (b"a", "image/png", "no extractor for the media type 'image/png'"),
        (b'{"a":\n secret}', types.JSON, "line 2, column 2"),
        pytest.param(b"[" * 100_000, types.JSON, "nested too deeply", id="deep"),
        pytest.param(b"# a\n" * (HEADINGS + 1), types.MARKDOWN, "limit of 200,000 headings", id="headings"),
        pytest.param(b'{"%s": [%s1]}' % (b"k" * 10**6, b"1," * 10**5), types.JSON, "characters", id="growth"),
    ],
)
def test_a_bad_file_is_refused_with_its_reason(extract, content, media_type, message):
    with pytest.raises(BadDocument, match=message) as caught:
        extract(content, media_type)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("media_type", SAMPLES)
def test_an_empty_file_is_no_error(extract, media_type):
    assert extract(b"", media_type).text == ""


def test_media_types_go_by_extension():
    assert types.media_type_of("目录/说明.MD") == types.MARKDOWN
    assert [types.media_type_of(name) for name in ("md", "a.md/b", "a.png")] == [None] * 3


def test_markdown_headings(extract):
    text = (
        "# One #\nTwo\nlines\n===\n\n````\n```\n# code\n````\n- ~~~\n  # code\n  ~~~\n<!--\n# hidden\n-->\n"
        "#tag\n\n    # code\n\n---\n\n- item\n---\n\n| a |\n---\n\n## C# {#c}\n"
        "Three\n---\n```\n# never closed"
    )
    extracted = extract(text.encode(), types.MARKDOWN)
    assert (extracted.text, extracted.title) == (text, "One")
    assert outline(extracted) == [(1, "One"), (1, "Two lines"), (2, "C#"), (2, "Three")]
    assert not extract(text.encode(), types.TEXT).headings


def test_front_matter_becomes_metadata(extract):
    head = (
        "---\ntitle: 手册\n# a comment\ndate: 2024-01-02\nlang: no\nat: 12:30\nzip: 01234\n"
        "size: .inf\ndraft: True\n"
        "base: &base {n: 1, tags: [a, '2', 2.5]}\nown: {n: ~, <<: *base}\n---\n"
    )
    extracted = extract(f"{head}Body".encode(), types.MARKDOWN)
    assert (extracted.text[extracted.body_start :], extracted.title, extracted.headings) == (
        "Body",
        "手册",
        [],
    )
    assert extracted.metadata == {
        "title": "手册",
        "date": "2024-01-02",
        "lang": "no",
        "at": "12:30",
        "zip": "01234",
        "size": ".inf",
        "draft": True,
        "base": {"n": 1, "tags": ["a", "2", 2.5]},
        "own": {"n": None, "tags": ["a", "2", 2.5]},
    }


@pytest.mark.parametrize(
    "head",
    [
        "Just a sentence.",
        "- a list",
        "a: [unclosed",
        "a: &a [*a]",
        'a: "\\ud800"',
        "[a]: b",
        "a: [[[[[[[[[1]]]]]]]]]",
        pytest.param("a: " + "[" * 20_000, id="deep"),
        pytest.param("a: " + "x" * 70_000, id="large"),
        pytest.param(
            "k0: &k0 {a: 1}\n" + "".join(f"k{n + 1}: &k{n + 1} {{<<: *k{n}, b: *k{n}}}\n" for n in range(60)),
            id="bomb",
        ),
    ],
)
def test_other_text_between_dashes_is_ordinary_text(extract, head):
    text = f"---\n{head}\n---\nBody"
    extracted = extract(text.encode(), types.MARKDOWN)
    assert (extracted.text, extracted.body_start, extracted.metadata) == (text, 0, {})


def test_html_keeps_the_content(extract):
    page = """<title>The  guide</title><style>p {}</style><nav><h2>Menu</h2></nav>
    <div role=navigation>Home</div>
    <main><h1>Set <b>up</b><a class=headerlink>¶</a></h1><script>run()</script><!-- note -->
    <p hidden>Unseen</p>
    <p>One &amp; <i>t</i>wo,\n three<br> four <img alt="a map">
    <h2><div>Code</div></h2><pre>if a:\n  <b>b</b></pre>
    <table><tr> <th>Name<th>Age<tr><td>Ann<td>3</table>
    <footer>By us</footer></main>Last<footer>Imprint</footer>"""
    extracted = extract(page.encode(), types.HTML)
    assert extracted.text.split("\n\n") == [
        *("Set up", "One & two, three\nfour a map", "Code", "if a:\n  b"),
        *("Name | Age", "Ann | 3", "By us", "Last"),
    ]
    assert (extracted.title, outline(extracted)) == ("The guide", [(1, "Set up"), (2, "Code")])
    assert extract(b"<span>" * 5000 + b"deep", types.HTML).text == "deep"


def test_rst_keeps_the_prose_of_sphinx_markup(extract):
    text = (
        "Guide\n=====\n\n:Owner: ops\n\nCall :func:`run` *now*.\n\n.. a comment\n\nSteps\n-----\n\n- one\n\n"
        ".. versionadded:: 2\n   Retries.\n\n== ==\na  b\n== ==\n"
    )
    extracted = extract(text.encode(), types.RST)
    assert extracted.text.split("\n\n") == [
        *("Guide", "Owner: ops", "Call run now.", "Steps", "one"),
        *(".. versionadded:: 2\n   Retries.", "a | b"),
    ]
    assert outline(extracted) == [(1, "Guide"), (2, "Steps")]


@pytest.mark.parametrize(
    "directive", ["include:: {}", "raw:: html\n   :file: {}", "csv-table::\n   :file: {}"]
)
def test_rst_reads_no_file_that_it_names(extract, tmp_path, directive):
    (tmp_path / "other").write_text("confidential")
    text = extract(f"Body\n\n.. {directive.format(tmp_path / 'other')}\n".encode(), types.RST).text
    assert text.startswith("Body")
    assert "confidential" not in text


@pytest.mark.parametrize(
    "text",
    [
        'item,price\ntea,"1,5"\n"a;b",\n',
        'item;price\ntea;1,5\n"a;b";\n',
        'sep=;\nitem;price\ntea;1,5\n"a;b";\n',
        "\nitem\tprice\t\n\t\t\n tea \t1,5\na;b\n",
    ],
)
def test_csv_rows_name_their_columns(extract, text):
    assert extract(text.encode(), types.CSV).text == "item | price\n\nitem: tea | price: 1,5\n\nitem: a;b"


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Prices, 2024\na;b\n1;2;3\n4;5", ["Prices, 2024", "a | b", "a: 1 | b: 2 | 3", "a: 4 | b: 5"]),
        ("1,2\n3,4", ["1 | 2", "3 | 4"]),
        ("note\none; two\nthree", ["note", "one; two", "three"]),
    ],
)
def test_csv_without_a_plain_header(extract, text, rows):
    assert extract(text.encode(), types.CSV).text.split("\n\n") == rows


def test_json_becomes_paths_and_values(extract):
    text = '{"title": "T", "rows": [{"id": 123456789012345678901, "n": 1.10}, '
    text += '{"a": ["\\u4f60\\ud800", true, null]}]}'
    extracted = extract(text.encode(), types.JSON)
    assert (
        extracted.text
        == "title: T\n\nrows.id: 123456789012345678901\nrows.n: 1.10\n\nrows.a: 你?\nrows.a: true"
    )
    assert extracted.title == "T"
