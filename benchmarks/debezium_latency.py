"""The time from a PostgreSQL commit to a search hit, through Debezium, Kafka and a running kappadex."""

import argparse
import json
import secrets
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np

from devtools.services.debezium import Debezium
from devtools.services.kafka import Kafka
from devtools.services.postgres import Postgres
from devtools.services.process import HOST, PATIENCE_SECONDS, Process, answers, free_port, wait_until

CONFIG = """
[sources.articles]
type = "debezium"
url = "{topic}"
text_columns = ["body"]
[embedder]
type = "{embedder}"
[api]
port = {port}
"""
WARM_UP_ROWS = 5
POLL_SECONDS = 0.01


def measure(rows: int, embedder: str, connector_poll_ms: int) -> dict[str, object]:
    with ExitStack() as stack:
        kafka, postgres = stack.enter_context(Kafka()), stack.enter_context(Postgres())
        debezium = stack.enter_context(Debezium(kafka))
        url = postgres.new_database_url()
        database = stack.enter_context(postgres.connect(url))
        database.execute("CREATE TABLE articles (id int PRIMARY KEY, body text)")
        database.execute("INSERT INTO articles VALUES (-1, 'A row from before the snapshot.')")
        topic = debezium.connect(url, postgres.password, "articles", {"poll.interval.ms": connector_poll_ms})

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        port, key = free_port(), secrets.token_hex(16)
        (folder / "kappadex.toml").write_text(CONFIG.format(topic=topic, embedder=embedder, port=port))
        server = Process(
            [sys.executable, "-m", "kappadex", "run"], folder / "run.log", {"KAPPADEX_API_KEY": key}
        )
        stack.callback(server.kill)
        address = f"http://{HOST}:{port}"
        wait_until(lambda: not server.running or answers(f"{address}/healthz"), "kappadex to start")
        if not server.running:
            raise SystemExit((folder / "run.log").read_text())
        headers = {"Authorization": f"Bearer {key}"}
        client = stack.enter_context(
            httpx.Client(base_url=address, headers=headers, timeout=60, trust_env=False)
        )

        seconds = []
        for number in range(WARM_UP_ROWS + rows):
            text = f"Order {number} ships from warehouse {secrets.token_hex(4)} within three working days."
            started = time.monotonic()  # Before the commit, so that no part of it is left out.
            database.execute("INSERT INTO articles VALUES (%s, %s)", (number, text))
            while not _found(client, str(number), text):
                if time.monotonic() > started + PATIENCE_SECONDS:
                    raise SystemExit(f"Row {number} never became searchable.")
                time.sleep(POLL_SECONDS)
            seconds.append(time.monotonic() - started)
    p50, p99, worst = np.percentile(seconds[WARM_UP_ROWS:], [50, 99, 100]) * 1000
    figures = {"p50_ms": round(p50), "p99_ms": round(p99), "max_ms": round(worst)}
    return {"rows": rows, "embedder": embedder, "connector_poll_ms": connector_poll_ms, **figures}


def _found(client: httpx.Client, entity_id: str, text: str) -> bool:
    answer = client.post("/v1/search", json={"query": text, "k": 10})
    if answer.status_code == httpx.codes.SERVICE_UNAVAILABLE:  # There is no index before the first document.
        return False
    return any(hit["entity_id"] == entity_id for hit in answer.raise_for_status().json()["hits"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200, help="committed one at a time (default: 200)")
    parser.add_argument("--embedder", choices=["onnx", "hash"], default="onnx")
    parser.add_argument("--connector-poll-ms", type=int, default=500, help="default: 500, as Debezium's")
    arguments = parser.parse_args()
    print(json.dumps(measure(arguments.rows, arguments.embedder, arguments.connector_poll_ms)))


if __name__ == "__main__":
    main()
