import shutil
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition

from kappadex.log.factory import open_store
from kappadex.log.folder_store import FolderStore
from kappadex.projections.index import Index
from kappadex.schema.errors import Damaged, NotFound, Refused
from kappadex.service.capturing import SourceRunner
from kappadex.service.restoring import restore
from tests.replay.helpers import found, lose, paragraphs, write_history
from tests.support.driver import eventually
from tests.support.fixtures import cluster_config


def test_everything_but_the_store_is_lost(anywhere, request):
    driver = anywhere.configure(chunker={"max_tokens": 32})
    write_history(driver)
    old_token = driver.put("secret", "erased plums")
    driver.do("erase", source="app", entity_ids=["secret"])
    export, history = driver.export(), driver.do("history", source="app", entity_id="d2")
    driver.stop()
    if driver.settings.vectors.url:
        shutil.rmtree(driver.settings.data_dir)
        driver.configure(**cluster_config(request) | {"store": {}})
    else:
        lose(driver, "log.db", "catalog.db", "chroma")
    driver.configure(chunker={"max_tokens": 200})

    report = driver.json("restore")

    assert (report["epoch"], report["new_epoch"], report["spec"]["chunker"]["max_tokens"]) == (1, True, 32)
    assert driver.export() == export
    assert driver.do("history", source="app", entity_id="d2") == history
    assert driver.status().rebuild_needed
    token = driver.write(
        {"entity_id": "d2", "text": "late again", "version": 3}, {"entity_id": "secret", "text": "new plums"}
    )
    assert token != old_token
    answer = driver.search("new plums", k=100, after=token, wait_seconds=30)
    assert answer.hits[0].text == "new plums"
    assert "d2" not in {hit.entity_id for hit in answer.hits}
    assert not driver.search("plums", after=old_token).pending
    assert driver.do("drill").passed


def test_each_part_can_be_lost_alone(embedded):
    write_history(embedded)
    export = embedded.export()
    for lost, epoch in ([], 0), (["chroma"], 0), (["catalog.db"], 0), (["log.db"], 1):
        lose(embedded, *lost)
        report = restore(embedded.settings)
        assert (report.epoch, report.new_epoch, report.documents) == (epoch, bool(epoch), len(export))
        assert embedded.export() == export
        assert embedded.do("verify").passed


def test_a_catalog_ahead_of_the_mirror_is_refused_with_the_way_out(embedded):
    write_history(embedded)
    export = embedded.export()
    embedded.restart(roles=["index"])
    embedded.delete("d5")
    embedded.sync()
    lose(embedded, "log.db")

    with pytest.raises(Refused, match=r"1 events .* delete app/d5.*Move catalog.db"):
        restore(embedded.settings)

    assert not (embedded.settings.data_dir / "log.db").exists()
    lose(embedded, "catalog.db")
    restore(embedded.settings)
    assert embedded.export() == export


def test_a_damaged_store_is_named_before_anything_is_made(embedded):
    with pytest.raises(NotFound, match="nothing to restore"):
        restore(embedded.settings)
    write_history(embedded)
    lose(embedded, "log.db", "catalog.db", "chroma")
    data = embedded.settings.data_dir
    segment, spec = next((data / "store").rglob("*.jsonl.gz")), data / "store/spec.json"
    for path, content, message in (
        (segment, b"rot", segment.name),
        (segment, None, "lost the segment for offsets"),
        (spec, b"{", "spec.json is damaged"),
    ):
        sound = path.read_bytes()
        path.write_bytes(content) if content else path.unlink()
        with pytest.raises(Damaged, match=message):
            restore(embedded.settings)
        assert [path.name for path in data.iterdir() if path.suffix != ".lock"] == ["store"]
        assert len(list((data / "store/epochs").iterdir())) == 1
        path.write_bytes(sound)


def test_a_log_that_holds_other_events_is_left_alone(embedded):
    embedded.put("ours", "apples")
    embedded.stop()
    embedded.configure(
        log={"url": "sqlite:///other.db"}, store={"url": "other"}, catalog={"url": "sqlite:///c.db"}
    )
    embedded.start(roles=[]).put("theirs", "pears")
    embedded.stop()
    before = (embedded.folder / "other.db").read_bytes()
    embedded.configure(store={"url": None}, catalog={"url": None})

    with pytest.raises(Refused, match="holds events"):
        restore(embedded.settings)
    assert (embedded.folder / "other.db").read_bytes() == before


def test_a_killed_restore_is_finished_by_the_next(embedded):
    embedded.write(*({"entity_id": f"d{n}", "text": paragraphs(f"doc{n}", 1)} for n in range(300)))
    embedded.sync()
    export = embedded.export()
    lose(embedded, "log.db", "catalog.db", "chroma")
    process = embedded.spawn("restore")
    eventually((embedded.settings.data_dir / "chroma").exists)
    process.kill()
    assert process.wait() == -9

    assert restore(embedded.settings).epoch == 1
    assert embedded.export() == export
    assert embedded.do("verify").passed


def test_moving_from_embedded_to_the_cluster(embedded, request):
    write_history(embedded)
    embedded.restart(roles=["index"]).put("last", "not mirrored yet")
    embedded.sync()
    export = embedded.export()
    embedded.stop()
    folder, config = FolderStore(embedded.settings.data_dir / "store"), cluster_config(request)

    def move():
        bucket = open_store(embedded.configure(**config).settings)
        bucket.put({each.key: folder.get(each.key) for each in folder.list("")})
        return restore(embedded.settings)

    with pytest.raises(Refused, match="1 events that the store lacks"):
        move()
    embedded.configure(**{part: {"url": None} for part in config}).start().stop()

    assert move().new_epoch
    assert embedded.export() == export
    assert "new" in found(embedded, "figs", after=embedded.put("new", "figs"), wait_seconds=30)


@pytest.mark.parametrize("lost", [["log.db"], ["log.db", "catalog.db"]])
def test_a_topic_resumes_from_a_cursor_no_later_than_the_mirror(embedded, kafka, lost):
    url = kafka.new_topic_url()
    servers, _, topic = url.removeprefix("kafka://").partition("/")
    embedded.configure(sources={"feed": {"type": "topic", "url": url}})
    with (
        closing(KafkaAdminClient(bootstrap_servers=servers)) as admin,
        closing(KafkaProducer(bootstrap_servers=servers)) as producer,
    ):
        admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1}})
        producer.send(topic, b'{"entity_id": "mirrored", "text": "apples"}').get()
        embedded.sync()
        embedded.stop()
        admin.delete_records({TopicPartition(topic, 0): 1})
        producer.send(topic, b'{"entity_id": "missed", "text": "pears"}').get()
    with Index(embedded.settings) as index:  # captured, and neither accepted nor mirrored
        SourceRunner(index, "feed").sync()
        assert sum(index.ends().values()) == 2
    lose(embedded, *lost)

    assert restore(embedded.settings).documents == 1

    embedded.sync()
    assert found(embedded, "apples pears") == {"mirrored", "missed"}
    assert embedded.status().sources[0].problems == {}
