"""Creates the log's topic, and checks that it is still fit to be the log."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from kafka import KafkaAdminClient, TopicPartition, errors  # type: ignore[import-untyped]
from kafka.admin import ConfigResource, OffsetSpec  # type: ignore[import-untyped]

from kappadex.log.epochs import RESTORE
from kappadex.log.kafka_client import kafka_connect, kafka_errors, kafka_options
from kappadex.schema.errors import Refused
from kappadex.schema.limits import MIB
from kappadex.schema.settings.storage import KAFKA_URL, LogSettings

logger = logging.getLogger(__name__)

RECORD_BYTES = 2 * MIB
"""Above the largest event that the limits allow."""

_RETRY_SECONDS = 2
_POLICY_SECONDS = 30

T = TypeVar("T")


class Topic:
    """Has a connection of its own, so no call queues behind a reader's fetch. Safe for several threads."""

    def __init__(self, settings: LogSettings, *, create: bool) -> None:
        url = KAFKA_URL.fullmatch(settings.url or "")
        assert url
        self.url, self.servers, self.name = url[0], url["servers"], url["topic"]
        self.options = kafka_options(self.servers, settings)
        with kafka_errors(self.servers):
            self._admin = kafka_connect(KafkaAdminClient, **self.options)
        try:
            if create:
                self._ask(lambda: self._create(settings))
            self.identity, self.partitions = self._ask(self._describe)
            policy = self._check_policy()
        except BaseException:
            self.close()
            raise
        if (policy["retention.ms"], policy["retention.bytes"]) != ("-1", "-1"):
            logger.warning(
                "The topic %s deletes old records, and those not yet mirrored by then are lost."
                " Set its retention.ms and retention.bytes to -1 to keep them.",
                self.url,
            )

    def check(self) -> None:
        """Kafka's clients would carry on with a recreated or repartitioned topic as if nothing happened."""
        identity, partitions = self._ask(self._describe)
        if identity != self.identity:
            raise Refused(f"The topic {self.url} was recreated while in use.", hint=RESTORE)
        if partitions != self.partitions:
            raise Refused(
                f"The topic {self.url} had {self.partitions} partitions, and now has {partitions}.",
                hint="Point [log] url at a new topic, then run `kappadex restore`.",
            )
        if time.monotonic() > self._policy_due:
            self._check_policy()

    def offsets(self, *, ends: bool) -> list[int]:
        """Each partition's first offset, or the one after its last committed record."""
        self.check()
        spec = OffsetSpec.LATEST if ends else OffsetSpec.EARLIEST
        wanted = {TopicPartition(self.name, partition): spec for partition in range(self.partitions)}
        found = self._ask(lambda: self._admin.list_partition_offsets(wanted, "read_committed"))
        return [found[partition].offset for partition in wanted]

    def close(self) -> None:
        self._admin.close()

    def _ask(self, question: Callable[[], T]) -> T:
        """The admin client tries once, so it would report one broker's restart as an outage."""
        deadline = time.monotonic() + _RETRY_SECONDS
        with kafka_errors(self.servers):
            while True:
                try:
                    return question()
                except errors.KafkaError:
                    if time.monotonic() > deadline:
                        raise
                time.sleep(0.1)

    def _metadata(self) -> dict[str, Any] | None:
        (topic,) = self._admin.describe_topics([self.name])
        error = errors.for_code(topic["error_code"])
        if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
            raise error(self.name)
        return topic if error is errors.NoError else None

    def _describe(self) -> tuple[str, int]:
        topic = self._metadata()
        if topic is None:
            raise Refused(f"There is no topic {self.url}, but the store has a history.", hint=RESTORE)
        # Topics have ids from Kafka 2.8 on. Without one, only a log that is shorter than its mirror shows.
        return str(topic.get("topic_id") or self.name), len(topic["partitions"])

    def _create(self, settings: LogSettings) -> None:
        if self._metadata() is None:
            copies = settings.replication_factor or min(3, len(self._admin.describe_cluster()["brokers"]))
            configs = {
                "cleanup.policy": "delete",
                "retention.ms": "-1",
                "retention.bytes": "-1",
                "max.message.bytes": str(RECORD_BYTES),
                "min.insync.replicas": "2" if copies >= 3 else "1",
                "unclean.leader.election.enable": "false",
            }
            topic = {"num_partitions": settings.partitions, "replication_factor": copies, "configs": configs}
            with suppress(errors.TopicAlreadyExistsError):
                try:
                    self._admin.create_topics({self.name: topic})
                except errors.InvalidReplicationFactorError as error:
                    raise Refused(
                        f"Kafka at {self.servers} has too few brokers for {copies} copies of a topic.",
                        hint="Lower [log] replication_factor.",
                    ) from error
            self._admin.wait_for_topics([self.name])

    def _policy(self) -> dict[str, str]:
        resources = [ConfigResource("topic", self.name)]
        configs = self._admin.describe_configs(resources, config_filter="all")["topic"][self.name]
        if not configs:
            raise errors.KafkaError(f"the settings of {self.name} cannot be read (DescribeConfigs)")
        return {name: config["value"] for name, config in configs.items()}

    def _check_policy(self) -> dict[str, str]:
        policy = self._ask(self._policy)
        if "compact" in policy["cleanup.policy"]:
            raise Refused(
                f"The topic {self.url} is compacted, which drops events that a replay needs.",
                hint="Set its cleanup.policy to delete.",
            )
        self._policy_due = time.monotonic() + _POLICY_SECONDS
        return policy
