import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

from devtools.services.kafka import Kafka
from devtools.services.process import wait_until
from kappadex.log.event_log import Null
from kappadex.log.mirror import Mirror, mirrored_ends
from kappadex.log.payloads import fetch_payload
from kappadex.log.replay_reader import compare_with_mirror, open_replay
from kappadex.schema.errors import BadInput, Damaged, Outage, Refused
from kappadex.schema.events import decode_event
from kappadex.schema.positions import Stream
from tests.log.helpers import append, drain, events, once_back, zeros
from tests.services import running


@pytest.fixture
def section(kafka):
    return {"url": kafka.new_topic_url()}


@pytest.fixture
def topic(section):
    return section["url"].rpartition("/")[2]


@pytest.fixture
def admin(kafka):
    with KafkaAdminClient(bootstrap_servers=kafka.address) as admin:
        yield admin


def partitions(admin, topic):
    return len(admin.describe_topics([topic])[0]["partitions"])


def create(admin, topic, **configs):
    admin.create_topics({topic: {"num_partitions": 4, "configs": configs}}, wait_for_metadata=True)


def test_the_topic_is_permanent_and_partitioned_as_by_any_producer(kafka, opened, section, topic, admin):
    log, _ = opened(log=section)
    configs = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")["topic"][topic]
    assert [configs[name]["value"] for name in ("retention.ms", "retention.bytes")] == ["-1", "-1"]
    batch = events(30)
    with KafkaProducer(bootstrap_servers=kafka.address) as producer:
        sends = [producer.send(topic, b"{}", event.entity.partition_key) for event in batch]
        assert [send.get(60).partition for send in sends] == [at.partition for at in log.append(batch)]


def test_replay_is_whole_after_kafka_deletes_old_records(opened, section, topic, admin):
    log, store = opened(log=section)
    early = open_replay(log, store, zeros(log.ends()))
    assert early.read(10, 0) == []
    expected = append(log, events(100))
    Mirror(log, store).flush()
    mirrored = log.ends()
    admin.delete_records({TopicPartition(topic, stream.partition): end for stream, end in mirrored.items()})
    append(log, events(20), expected)
    ends = log.ends()
    assert log.starts() == mirrored
    with closing(log.reader(zeros(ends))) as reader, pytest.raises(Damaged, match="no longer holds offset 0"):
        reader.read(10, 60)
    assert drain(early, zeros(ends), ends) == expected
    assert drain(open_replay(log, store, zeros(ends)), zeros(ends), ends) == expected
    assert Mirror(log, store).flush() == 20
    assert compare_with_mirror(log, store, ends) == []


def test_gaps_and_foreign_records_pass_through_the_mirror(kafka, opened, section, topic):
    log, store = opened(log=section | {"partitions": 1})
    only = Stream(0, 0)
    with KafkaProducer(bootstrap_servers=kafka.address, transactional_id=topic) as producer:
        producer.init_transactions()
        for values, commit in ([b"aborted"], False), ([None, b"", b"\xff\n", b"{"], True), ([b"x"], False):
            end = log.ends()[only] + len(values) + 1
            producer.begin_transaction()
            for value in values:
                producer.send(topic, value, b"key").get(60)
            producer.commit_transaction() if commit else producer.abort_transaction()
            wait_until(lambda end=end: log.ends()[only] == end, "the transaction's marker")
            assert Mirror(log, store).flush() == len(values) * commit
    assert mirrored_ends(store) == {only: 9}
    for reader in log.reader({only: 0}), open_replay(log, store, {only: 0}, mirror_only=True):
        records = drain(reader, {only: 0}, {only: 9})[only]
        assert records == [(2, b""), (3, b""), (4, b"\xff\n"), (5, b"{")]
        assert [type(record.value) for record in records] == [Null, bytes, bytes, bytes]


def test_the_documented_producer_writes_what_kappadex_reads(kafka, s3, opened, section, topic):
    url = s3.new_bucket_url()
    log, store = opened(log=section, store={"url": url})
    bucket, prefix = url.removeprefix("s3://").split("/")
    example = (Path(__file__).parents[2] / "docs/log.md").read_text().split("```python")[1].split("```")[0]
    with KafkaProducer(bootstrap_servers=kafka.address) as producer:
        names = {"minio": s3.client(), "bucket": bucket, "prefix": prefix, "topic": topic}
        exec(example, names | {"producer": producer})
    ends = log.ends()
    ((stream, [record]),) = drain(log.reader(zeros(ends)), zeros(ends), ends).items()
    event = decode_event(record.value)
    assert fetch_payload(store, event.entity.key, event.payload_ref).content.decode() == "退款期限为十四天。"
    assert log.append([event])[0].stream == stream


def test_a_compacted_topic_is_refused(opened, section, topic, admin):
    create(admin, topic, **{"cleanup.policy": "compact,delete"})
    with pytest.raises(Refused, match="is compacted"):
        opened(log=section)


def test_a_topic_that_expires_records_is_warned_of(opened, section, topic, admin, caplog):
    create(admin, topic, **{"retention.ms": "86400000"})
    opened(log=section)
    assert "deletes old records" in caplog.text


def test_added_partitions_are_refused(opened, section, topic, admin):
    log, _ = opened(log=section)
    admin.create_partitions({topic: 6})
    wait_until(lambda: partitions(admin, topic) == 6, "the new partitions")
    for call in (lambda: log.append(events(1)), lambda: opened(log=section)):
        with pytest.raises(Refused, match="had 4 partitions, and now has 6"):
            call()


def test_a_recreated_topic_is_refused_until_a_new_epoch_begins(opened, section, topic, admin):
    log, _ = opened(log=section)
    log.append(events(4))
    with closing(log.reader(log.ends())) as reader:
        admin.delete_topics([topic])
        wait_until(lambda: not partitions(admin, topic), "the topic to go")
        with pytest.raises(Refused, match="no topic"):
            opened(log=section)
        create(admin, topic)
        for call in (lambda: log.append(events(1)), lambda: reader.read(1, 60), lambda: opened(log=section)):
            with pytest.raises(Refused, match=r"recreated.*kappadex restore"):
                call()
    assert opened(log=section, new_epoch=True)[0].append(events(1))[0].epoch == 1


def test_the_log_outlasts_a_restart_of_the_broker(kafka, opened, section):
    log, _ = opened(log=section)
    expected = append(log, events(20))
    with closing(log.reader(log.ends())) as reader:
        kafka.stop()
        try:
            for call in (lambda: log.append(events(1)), lambda: reader.read(1, 60)):
                with pytest.raises(Outage, match="Kafka at 127"):
                    call()
        finally:
            kafka.start()
    once_back(log.ends)
    append(log, events(20), expected)
    ends = log.ends()
    assert drain(log.reader(zeros(ends)), zeros(ends), ends) == expected


class SecuredKafka(Kafka):
    def properties(self):
        request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
        self.run(*request.split(), "-addext", "subjectAltName=IP:127.0.0.1")
        pems = [(self.folder / name).read_text() for name in ("key.pem", "ca.pem")]
        (self.folder / "server.pem").write_text("".join(pems))
        login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        properties = super().properties()
        return properties | {
            "listeners": properties["listeners"].replace("PLAINTEXT", "SASL_SSL"),
            "listener.security.protocol.map": "SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "SASL_SSL",
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{login} username="app" password="right" user_app="right";'
            ),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": "ca.pem",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "server.pem",
        }


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
def test_sasl_over_tls(opened, monkeypatch):
    with running(SecuredKafka()) as kafka:
        section = {
            "url": kafka.new_topic_url(),
            "security_protocol": "SASL_SSL",
            "sasl_username": "app",
            "ssl_cafile": kafka.folder / "ca.pem",
        }
        monkeypatch.delenv("KAFKA_SASL_PASSWORD", raising=False)
        with pytest.raises(BadInput, match="KAFKA_SASL_PASSWORD"):
            opened(log=section)
        monkeypatch.setenv("KAFKA_SASL_PASSWORD", "wrong")
        threads = set(threading.enumerate())
        with pytest.raises(Outage, match="password"):
            opened(log=section)
        assert set(threading.enumerate()) <= threads
        monkeypatch.setenv("KAFKA_SASL_PASSWORD", "right")
        with pytest.raises(BadInput, match=r"missing\.pem"):
            opened(log=section | {"ssl_cafile": "missing.pem"})
        log, _ = opened(log=section)
        expected = append(log, events(10))
        ends = log.ends()
        assert drain(log.reader(zeros(ends)), zeros(ends), ends) == expected
        log.close()
