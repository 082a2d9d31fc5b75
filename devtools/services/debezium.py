"""Debezium from Maven Central, in a standalone Kafka Connect worker."""

from collections.abc import Mapping

import httpx
from sqlalchemy import make_url

from devtools.services.java import java_command, write_properties
from devtools.services.kafka import VERSION as KAFKA_VERSION
from devtools.services.kafka import Kafka
from devtools.services.process import answers, wait_until
from devtools.services.service import Service, unique_name

VERSION = "3.7.1.Final"
_JSON = "org.apache.kafka.connect.json.JsonConverter"


class Debezium(Service):
    title = f"Debezium {VERSION}"

    def __init__(self, kafka: Kafka) -> None:
        super().__init__()
        self._kafka = kafka
        self._connectors: dict[str, dict[str, object]] = {}
        self._url = f"http://{self.address}/connectors"

    def connect(self, url: str, password: str, table: str, options: Mapping[str, object] = {}) -> str:
        """Capture a table of the PostgreSQL or MySQL database at `url`. Return its topic's URL."""
        database, name = make_url(url), unique_name()
        config: dict[str, object] = {
            "topic.prefix": name,
            "database.hostname": database.host,
            "database.port": database.port,
            "database.user": database.username,
            "database.password": password,
            "skipped.operations": "none",
            "poll.interval.ms": 50,
            "topic.creation.default.partitions": 3,
            "topic.creation.default.replication.factor": 1,
        }
        if database.get_backend_name() == "postgresql":
            table = f"public.{table}"
            config |= {
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "plugin.name": "pgoutput",
                "database.dbname": database.database,
                "slot.name": name,
            }
        else:
            table = f"{database.database}.{table}"
            config |= {
                "connector.class": "io.debezium.connector.mysql.MySqlConnector",
                "database.server.id": 1000 + len(self._connectors),
                "include.schema.changes": "false",
                "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
                "schema.history.internal.file.filename": self.folder / f"{name}.history",
            }
        self._connectors[name] = config | {"table.include.list": table, **options}
        self._submit(name)
        return f"kafka://{self._kafka.address}/{name}.{table}"

    def disconnect(self) -> None:
        """Remove every connector."""
        names, self._connectors = list(self._connectors), {}
        for name in names if self.running else []:
            httpx.delete(f"{self._url}/{name}", timeout=60, trust_env=False).raise_for_status()

    def reconfigure(self, topic_url: str, options: Mapping[str, object]) -> None:
        """Takes effect at the next start."""
        self._connectors[_connector(topic_url)] |= options

    def has_saved_offsets(self, topic_url: str) -> bool:
        """Until it has, a restart begins with another snapshot."""
        answer = httpx.get(f"{self._url}/{_connector(topic_url)}/offsets", timeout=60, trust_env=False)
        return any("snapshot" not in entry["offset"] for entry in answer.json()["offsets"])

    def prepare(self) -> list[str]:
        java = java_command(
            "debezium",
            *(
                f"org.apache.kafka:connect-{part}:{KAFKA_VERSION}"
                for part in ("runtime", "json", "transforms")
            ),
            f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}",
            *(f"io.debezium:debezium-connector-{name}:{VERSION}" for name in ("postgres", "mysql")),
        )
        worker = {
            "bootstrap.servers": self._kafka.address,
            "listeners": f"http://{self.address}",
            "key.converter": _JSON,
            "value.converter": _JSON,
            "offset.storage.file.filename": self.folder / "offsets",
            "offset.flush.interval.ms": 3000,
            "plugin.discovery": "service_load",  # scanning the class path takes many seconds
        }
        file = write_properties(self.folder / "worker.properties", worker)
        return [*java, "org.apache.kafka.connect.cli.ConnectStandalone", file]

    def start(self) -> None:
        """A standalone worker keeps its offsets across a restart, but not its connectors."""
        if not self.running:
            super().start()
            for name in self._connectors:
                self._submit(name)

    def is_ready(self) -> bool:
        return answers(f"http://{self.address}/health")

    def _submit(self, name: str) -> None:
        config = {key: str(value) for key, value in self._connectors[name].items()}
        answer = httpx.put(f"{self._url}/{name}/config", json=config, timeout=120, trust_env=False)
        if not answer.is_success:
            raise RuntimeError(f"Debezium refused the connector: {answer.text}")
        wait_until(lambda: self._task_runs(name), "a connector to run")

    def _task_runs(self, name: str) -> bool:
        status = httpx.get(f"{self._url}/{name}/status", timeout=60, trust_env=False).json()
        for task in status.get("tasks", []):
            if task["state"] == "FAILED":
                raise RuntimeError(f"The connector failed:\n{task['trace'][:3000]}")
        return any(task["state"] == "RUNNING" for task in status.get("tasks", []))


def _connector(topic_url: str) -> str:
    return topic_url.rpartition("/")[2].partition(".")[0]
