"""Each limit on size, at it and past it, in a process of capped memory and time.

The limits on names and counts are in tests/schema, and those on HTTP in tests/api.
"""

import io
import json
import os
import resource
import subprocess
import sys
import zipfile

import docx
import pytest

from kappadex.projections.extract.extracted import HEADINGS, TEXT_CHARACTERS
from kappadex.projections.extract.office import MEMBERS, UNPACKED_BYTES
from kappadex.schema import limits
from kappadex.schema.limits import MIB
from kappadex.schema.media_types import DOCX, MARKDOWN
from tests.extract.files import repacked, saved

MEMORY_BYTES = 768 * MIB
SECONDS = 120

EXTRACT = """
import sys
from kappadex.projections.extract.parsers import parse
from kappadex.schema.errors import BadDocument
for name in sys.argv[2:]:
    try:
        print(len(parse(open(name, "rb").read(), sys.argv[1], None).text))
    except BadDocument as error:
        print(error)
"""
SCAN = """
import json, os, pathlib, sys
from tests.sources.folders import Docs
docs = Docs(pathlib.Path(sys.argv[1]))
for name, size in json.loads(sys.argv[2]).items():
    (docs.path / name).touch()
    os.truncate(docs.path / name, size)
docs.sync()
print(json.dumps([sorted(event.entity_id for event in docs.capture.events), docs.capture.problems]))
"""


def capped(*arguments, cwd=None, input=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))

    command = [sys.executable, *map(str, arguments)]
    options = {"cwd": cwd, "input": input, "env": os.environ | {"OPENBLAS_NUM_THREADS": "1"}}
    result = subprocess.run(
        command, **options, preexec_fn=cap, timeout=SECONDS, capture_output=True, text=True
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def append(driver, line):
    return json.loads(capped("-m", "kappadex", "append", "-", "--json", cwd=driver.folder, input=line).stdout)


def change(**fields):
    return json.dumps({"source": "app", "entity_id": "a", "text": "a"} | fields, ensure_ascii=False)


def extract(tmp_path, media_type, *contents):
    files = [tmp_path / str(number) for number in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    return capped("-c", EXTRACT, media_type, *files).stdout.splitlines()


def test_the_cap_holds():
    script = f"try: bytearray({MEMORY_BYTES})\nexcept MemoryError: print('refused')"
    assert capped("-c", script).stdout == "refused\n"


@pytest.mark.parametrize(
    ("limit", "make"),
    [
        (limits.DOCUMENT_BYTES, lambda size: change(text="字" + "x" * (size - 3))),
        (limits.BODY_BYTES, lambda size: change()[:-1].ljust(size - 1) + "}"),
    ],
    ids=["document", "line"],
)
def test_append_takes_the_limit_and_refuses_one_more(embedded, limit, make):
    assert f"{limit:,}" in append(embedded, make(limit + 1))["message"]
    assert not embedded.settings.data_dir.exists()
    assert append(embedded, make(limit))["changes"] == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (lambda: change()[:-1] + ', "metadata": {"a": ' + "[" * MIB, "recursion"),
        (lambda: change(metadata={"a": [0] * 8 * MIB}), f"{limits.METADATA_BYTES:,}"),
        (lambda: change(acl=[0] * 8 * MIB), "acl"),
        (lambda: change(**dict.fromkeys(map(str, range(MIB)), 0)), "problems"),
    ],
    ids=["nesting", "metadata", "readers", "keys"],
)
def test_a_line_far_past_a_limit_is_refused_within_the_cap(embedded, line, cause):
    assert cause in append(embedded, line())["message"]


def test_a_folder_takes_a_file_at_the_limit_and_reads_no_larger_one(tmp_path, pytestconfig):
    sizes = json.dumps(
        {"at.md": limits.DOCUMENT_BYTES, "over.md": limits.DOCUMENT_BYTES + 1, "huge.md": 2**34}
    )
    taken, problems = json.loads(capped("-c", SCAN, tmp_path, sizes, cwd=pytestconfig.rootpath).stdout)
    assert taken == ["at.md"]
    assert problems.keys() == {"over.md", "huge.md"}
    assert all(f"{limits.DOCUMENT_BYTES:,}" in cause for cause in problems.values())


def test_headings(tmp_path):
    taken, refused = extract(tmp_path, MARKDOWN, b"# a\n" * HEADINGS, b"# a\n" * (HEADINGS + 1))
    assert int(taken) == 4 * HEADINGS
    assert f"{HEADINGS:,} headings" in refused


def word(text="text"):
    document = docx.Document()
    document.add_paragraph(text)
    return saved(document)


def test_text_that_a_small_file_unpacks_to(tmp_path):
    def holding(size):
        runs = b"</w:t><w:t>".join(b"x" * min(MIB, size - start) for start in range(0, size, MIB))
        return repacked(word("MARK"), "word/document.xml", lambda xml: xml.replace(b"MARK", runs))

    taken, refused = extract(tmp_path, DOCX, holding(TEXT_CHARACTERS), holding(TEXT_CHARACTERS + 1))
    assert int(taken) == TEXT_CHARACTERS
    assert f"{TEXT_CHARACTERS:,} characters" in refused


def test_office_archives(tmp_path):
    def grown(*, size=0, members=0):
        file = io.BytesIO(word())
        with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            size -= sum(member.file_size for member in archive.infolist())
            for number in range(len(archive.infolist()), members):
                archive.writestr(str(number), b"", zipfile.ZIP_STORED)
            for start in range(0, size, MIB):
                archive.writestr(f"padding/{start}", bytes(min(MIB, size - start)))
        return file.getvalue()

    at = grown(size=UNPACKED_BYTES), grown(members=MEMBERS)
    past = grown(size=UNPACKED_BYTES + 1), grown(members=MEMBERS + 1)
    results = extract(tmp_path, DOCX, *at, *past)
    assert results[:2] == ["4", "4"]
    assert ["unpacks past the limit" in result for result in results[2:]] == [True, True]
