"""Data folders that earlier releases wrote. `python -m devtools.stored` makes one for a new format."""

import json
import shutil
import tarfile
from contextlib import closing

import pytest

from devtools.stored import STORED
from kappadex.schema.formats import FORMAT
from kappadex.service.keys import find_grant
from kappadex.service.restoring import restore
from tests.support.driver import Driver


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    source = STORED / f"format-{request.param}"
    with closing(Driver(tmp_path)) as driver:
        with tarfile.open(source / "folder.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        yield driver, json.loads((source / "expected.json").read_text(encoding="utf-8"))


def check_contents(driver, expected):
    assert driver.export() == expected["exports"]["2"]
    for history in expected["histories"]:
        names = {name: history[name] for name in ("tenant", "source", "entity_id")}
        assert driver.do("history", **names).model_dump(mode="json")["events"] == history["events"]


def found(driver, query, **request):
    return [hit.entity_id for hit in driver.search(query, **request).hits]


def test_a_stored_folder_opens_whole_and_takes_new_writes(stored):
    driver, expected = stored
    check_contents(driver, expected)
    assert driver.export(generation=1) == expected["exports"]["1"]
    assert set(found(driver, "text")) == {"edited", "failed", "returns.md", "手册/退货.md"}
    assert found(driver, "退货政策", after=expected["token"])[0] == "手册/退货.md"
    assert found(driver, "Salary bands", principals=["group:hr"])[0] == "private"
    assert "private" not in found(driver, "Salary bands", principals=["group:sales"])
    assert found(driver, "文档", tenant="租户") == found(driver, "text", where={"year": 2027}) == ["edited"]
    assert [each.entity_id for each in driver.do("failed list").documents] == ["failed"]
    assert list(find_grant(driver.index, expected["key"]).principals) == ["group:hr"]
    assert driver.do("verify").differences == driver.do("drill").differences == []

    ends = driver.index.ends()
    driver.sync()
    assert driver.index.ends() == ends  # the folder source knows its files
    assert [source.error for source in driver.status().sources if source.error] == []

    assert driver.do("generations rollback").generation.generation == 1
    assert driver.export() == expected["exports"]["1"]
    driver.put("deleted", "A late version.", version=4)
    driver.put("new", "A late version.")
    driver.sync()
    assert {"new", "deleted"} & set(found(driver, "A late version.")) == {"new"}


def test_its_store_alone_gives_the_same_documents(stored):
    driver, expected = stored
    data = driver.settings.data_dir
    for path in data.iterdir():
        if path.name != "store":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    restore(driver.settings)
    assert driver.export() == expected["exports"]["2"]
