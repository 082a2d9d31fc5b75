"""Apache Kafka from Maven Central: one process that is both broker and KRaft controller."""

from devtools.services.java import java_command, write_properties
from devtools.services.process import HOST, free_port
from devtools.services.service import Service, unique_name

VERSION = "4.3.1"


class Kafka(Service):
    title = f"Apache Kafka {VERSION}"

    def new_topic_url(self) -> str:
        """The topic does not exist yet."""
        return f"kafka://{self.address}/{unique_name()}"

    def prepare(self) -> list[str]:
        java = java_command("kafka", f"org.apache.kafka:kafka_2.13:{VERSION}")
        file = write_properties(self.folder / "server.properties", self.properties())
        self.run(*java, "kafka.tools.StorageTool", "format", "--config", file, "--cluster-id", unique_name())
        return [*java, "kafka.Kafka", file]

    def properties(self) -> dict[str, object]:
        controller = f"{HOST}:{free_port()}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            # A topic's retention applies within a second, not within five minutes.
            "log.initial.task.delay.ms": 0,
            "log.retention.check.interval.ms": 500,
            # After a crash, the broker cannot register again until its old session has expired.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 6000,
        }

    def start(self) -> None:
        self._log_start = self.log.stat().st_size if self.log.exists() else 0
        super().start()

    def is_ready(self) -> bool:
        # The port opens before the broker serves.
        return b"Kafka Server started" in self.log.read_bytes()[self._log_start :]
