import gzip
from unittest.mock import Mock

import pytest
from minio.versioningconfig import ENABLED, VersioningConfig

from kappadex.projections.catalog.statements import count_rows
from kappadex.projections.catalog.tables import cache
from kappadex.replay import erasing
from kappadex.replay.collections import refill
from kappadex.replay.restoring import reopen
from kappadex.schema.errors import NotFound, Outage, Refused
from kappadex.service.restoring import restore
from tests.embed.endpoint import BAD_MARK
from tests.replay.helpers import files_holding, found, lose, paragraphs, payload_keys, texts
from tests.support.driver import eventually

MARKER = "zq7marker"


def erased(driver):
    driver.sync()
    eventually(lambda: not driver.status().erasures_pending)
    return files_holding(driver.settings.data_dir, MARKER) == []


def test_erased_text_is_in_no_file_and_replay_still_works(remote):
    names = [f"s{n}" for n in range(30)]
    remote.put("kept", "shared text")
    token = remote.write(
        *({"entity_id": n, "text": f"# {MARKER}\n\n{n} one", "metadata": {"k": MARKER}} for n in names)
    )
    remote.do("rebuild", until=token)
    remote.do("rebuild")
    remote.put("s0", paragraphs(MARKER, 10))
    remote.put("s1", f"{MARKER} {BAD_MARK}")
    remote.put("s2", "shared text")
    remote.delete("s3")
    remote.sync()
    places = {
        path.relative_to(remote.settings.data_dir).parts[0]
        for path in files_holding(remote.settings.data_dir, MARKER)
    }
    assert {"store", "chroma"} < places
    with pytest.raises(NotFound, match="Nothing was erased"):
        remote.do("erase", source="app", entity_ids=["kept", "misspelt"])

    report = remote.do("erase", source="app", entity_ids=names, actor="dpo")

    assert files_holding(remote.settings.data_dir, MARKER) == []
    assert (len(report.entities), remote.status().failed) == (30, 0)
    assert "stay in the log" in report.remains[0]
    with remote.index.catalog.read() as connection:
        assert count_rows(connection, cache) == 1
    with pytest.raises(Refused, match="was erased"):
        remote.do("revert", source="app", entity_id="s0")
    assert remote.do("drill").passed
    remote.do("generations rollback")
    assert texts(remote, "shared") == ["shared text"]


def test_erased_text_is_in_no_version_of_any_object_of_the_bucket(cluster, s3):
    bucket, client = cluster.settings.store.url.split("/")[2], s3.client()
    cluster.put("kept", "apples")
    client.set_bucket_versioning(bucket, VersioningConfig(ENABLED))
    for version in 1, 1, 2:
        cluster.put("secret", f"{MARKER} {version}", version=version)
    cluster.sync()

    def holding():
        for each in client.list_objects(bucket, recursive=True, include_version=True):
            with client.get_object(bucket, each.object_name, version_id=each.version_id) as response:
                content = response.read()
            yield MARKER.encode() in (
                gzip.decompress(content) if each.object_name.endswith(".gz") else content
            )

    assert sum(holding()) == 3
    cluster.do("erase", source="app", entity_ids=["secret"])
    assert sum(holding()) == 0
    assert cluster.do("rebuild").switched
    assert found(cluster, MARKER) == {"kept"}


def test_a_plain_erase_change_a_stale_payload_and_a_new_upload(embedded):
    embedded.put("a", f"{MARKER} one", version=1)
    embedded.sync()

    embedded.write({"entity_id": "a", "op": "erase", "version": 5})
    assert erased(embedded)

    embedded.put("a", "welcome back", version=6)
    embedded.put("a", f"{MARKER} late", version=4)
    assert erased(embedded)
    assert (texts(embedded, MARKER), len(payload_keys(embedded, "a"))) == (["welcome back"], 1)
    export = embedded.export()
    lose(embedded, "catalog.db")
    assert erased(embedded)
    assert embedded.export() == export
    assert embedded.do("drill").passed


def erased_and_lost(driver):
    driver.write(*({"entity_id": f"d{n}", "text": f"apples {n}"} for n in range(300)))
    driver.put("a", MARKER)
    driver.do("erase", source="app", entity_ids=["a"])
    lose(driver, "log.db", "catalog.db", "chroma")


def test_a_restore_finishes_the_logs_erasures_before_it_builds(embedded, monkeypatch):
    erased_and_lost(embedded)
    copied = []

    def slow_refill(index, number):
        index.stop.wait(1)
        copied.append(index.generation(number).chunks)
        refill(index, number)

    monkeypatch.setattr(erasing, "refill", slow_refill)

    assert (restore(embedded.settings).documents, copied) == (300, [0])


def test_an_erase_that_is_stuck_keeps_no_lost_index_from_being_built(embedded, monkeypatch):
    erased_and_lost(embedded)
    monkeypatch.setattr(erasing, "list_payloads", Mock(side_effect=Outage("The store refuses.")))
    reopen(embedded.settings)

    eventually(lambda: embedded.status().documents == 300)
    assert embedded.status().erasures_pending == 1


def test_an_erasure_that_was_killed_is_finished_at_the_next_start(embedded):
    embedded.write({"entity_id": "a", "text": MARKER}, {"entity_id": "b", "text": "apples"})
    embedded.sync()
    (key,) = payload_keys(embedded, "a")
    embedded.stop()
    process = embedded.spawn("erase", "app", "a", "--yes")
    eventually(lambda: not (embedded.settings.data_dir / "store" / key).exists())
    process.kill()
    assert process.wait() == -9
    assert files_holding(embedded.settings.data_dir, MARKER)

    assert erased(embedded)
    assert found(embedded, MARKER) == {"b"}


def test_a_folder_is_reconciled_after_a_loss_and_an_erased_file_stays_erased(embedded):
    docs = embedded.folder / "docs"
    docs.mkdir()
    for name, text in {"secret": MARKER, "same": "apples", "edited": "pears", "removed": "figs"}.items():
        (docs / f"{name}.md").write_text(text)
    embedded.configure(sources={"docs": {"type": "folder", "path": "docs", "acl": ["*"]}}).sync()
    embedded.do("erase", source="docs", entity_ids=["secret.md"])
    export = embedded.export()

    lose(embedded, "catalog.db")
    assert erased(embedded)
    assert embedded.export() == export

    lose(embedded, "log.db", "catalog.db", "chroma")
    (docs / "edited.md").write_text("plums")
    (docs / "removed.md").unlink()
    restore(embedded.settings)
    assert erased(embedded)
    assert [(each["chunks"], each["version"]) for each in embedded.export()] == [
        (["plums"], 2),
        (["apples"], 1),
    ]

    (docs / "secret.md").write_text("redacted")
    embedded.sync()
    assert texts(embedded, "redacted")[0] == "redacted"
