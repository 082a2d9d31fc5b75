import json

from kappadex.cli.text import json_line, plain, table, width, wrap

HOSTILE = "a\x1b[2J\x9b31m\u202e\nb"


def test_control_codes_are_spelt_out_and_json_keeps_their_value():
    assert plain(HOSTILE) == r"a\x1b[2J\x9b31m\u202e b"
    assert json_line([HOSTILE, "文"]).isprintable()
    assert json.loads(json_line([HOSTILE, "文"])) == [HOSTILE, "文"]


def test_columns_line_up_with_chinese_and_accents():
    assert table(
        [("退货.md", 1200, "a"), ("cafe\u0301", 3, None)], ["document", "n", "note"]
    ).splitlines() == [
        "document      n  note",
        "退货.md   1,200  a",
        "cafe\u0301          3  -",
    ]


def test_wrapping_loses_nothing_and_starts_no_line_with_punctuation():
    text = "顾客可在收货后三十天内退货，商品须未经使用。 Send any part back within thirty days."
    for room in range(8, 40):
        wrapped = wrap(text, room)
        assert max(map(width, wrapped)) <= room
        assert "".join(wrapped).replace(" ", "") == text.replace(" ", "")
        assert not any(line[0] in "，。 " for line in wrapped)
        assert any("thirty" in line for line in wrapped)
