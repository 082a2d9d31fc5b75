import os
from pathlib import Path

import pytest

from tests.cli.files import lines

GOOD = lines({"entity_id": "文", "text": "退货\u2028政策 😀"}, {"entity_id": "b", "text": "two"})
SAVED = {
    "plain": GOOD.encode(),
    "notepad": GOOD.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": ("\ufeff" + GOOD.replace("\n", "\r\n")).encode("utf-16-le"),
    "big-endian": ("\ufeff" + GOOD).encode("utf-16-be"),
    "joined": b"\n \n".join(line.encode("utf-8-sig") for line in GOOD.strip().split("\n")),
}


def test_lines_as_people_save_them_give_the_same_documents(cli):
    for name, content in SAVED.items():
        codec = {"powershell": "utf-16-le", "big-endian": "utf-16-be"}.get(name, "utf-8")
        content = content.replace("app".encode(codec), name.encode(codec))
        assert cli("append", "-", "--json", input=content).json["changes"] == 2
    cli("run", "--once")
    found = {(each["source"], each["entity_id"], *each["chunks"]) for each in cli("export").lines}
    assert found == {(name, *each) for name in SAVED for each in [("文", "退货\u2028政策 😀"), ("b", "two")]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD.encode() + b'{"source": "app", "text": "private"', "line 3: Invalid JSON"),
        (
            GOOD.encode() + b'["private"]',
            "line 3: it must be an object. Each line must be one whole JSON object.",
        ),
        (GOOD.encode() + lines({"text": "private"}).encode(), "line 3: entity_id: is required"),
        (lines({"entity_id": "a", "text": "a", "k" * 9999: 1}).encode(), "k: unknown key"),
        (b"\n" + lines({"entity_id": "a", "text": "退货 private"}).encode("gbk"), "line 2: it is not UTF-8"),
        (SAVED["powershell"][:-1], "it is not UTF-8"),
    ],
    ids=["cut", "array", "missing", "long key", "gbk", "cut utf-16"],
)
def test_one_bad_line_is_named_and_nothing_is_written(cli, content, message):
    Path("改动.jsonl").write_bytes(content)
    error = cli("append", "改动.jsonl", code=1).err
    assert error.startswith("kappadex: 改动.jsonl, line ")
    assert error.endswith(" Nothing was appended.\n")
    assert message in error
    assert "private" not in error
    assert len(error) < 250
    assert not os.path.exists(".kappadex")


def test_a_missing_or_empty_file_is_explained(cli):
    assert "nowhere.jsonl: No such file" in cli("append", "nowhere.jsonl", code=1).err
    assert "has 0 queries" in cli("eval", "-", code=1).err
    assert "line 1: a query needs" in cli("eval", "-", input=b'{"query": "a"}', code=1).err
