import json
import signal

import psutil

from kappadex.client import Client
from tests.api.service import ids
from tests.embed.endpoint import FakeEndpoint
from tests.support.driver import eventually


def holders(folder):
    """The processes, among those that this one started, that have a file open under the folder."""
    return [
        process
        for process in psutil.Process().children(recursive=True)
        if any(file.path.startswith(f"{folder}/") for file in process.open_files())
    ]


def test_commands_and_the_api_agree_while_run_owns_chroma(embedded):
    process, http = embedded.serve()
    with Client(str(http.base_url), (embedded.settings.data_dir / "api.key").read_text()) as client:
        client.put("app", "by-api", "apples")
        lines = [
            {"source": "app", "entity_id": entity_id, "text": "apples"} for entity_id in ("kept", "dropped")
        ]
        embedded.cli("append", "-", input="\n".join(map(json.dumps, lines)))
        eventually(lambda: len(client.search("apples").hits) == 3)
        embedded.cli(
            "append", "-", input=json.dumps({"source": "app", "entity_id": "dropped", "op": "delete"})
        )
        eventually(lambda: ids(client.search("apples")) == {"by-api", "kept"})
        assert embedded.json("search", "apples") == http.post("/v1/search", json={"query": "apples"}).json()
    assert [each.ppid() for each in holders(embedded.settings.data_dir / "chroma")] == [process.pid]


def test_secrets_reach_no_log_answer_or_file(embedded):
    secrets = {"KAPPADEX_API_KEY": "admin-secret", "EMBED": "embedder-secret", "SHOP": "live-secret"}
    embedded.environment = secrets
    with FakeEndpoint() as endpoint:
        embedded.configure(
            embedder={"type": "openai", "model": "fake", "url": endpoint.url, "api_key_env": "EMBED"},
            live={"shop": {"pattern": "a", "url": endpoint.url, "api_key_env": "SHOP"}},
            query_log={"enabled": True},
        )
        process, http = embedded.serve()
        http.headers["Authorization"] = "Bearer admin-secret"
        key = http.post("/v1/keys", json={"name": "app", "scopes": ["read"]}).json()["key"]
        token = http.put("/v1/documents/app/a", json={"text": "a"}).json()["token"]
        search = {"query": "a", "after": token, "wait_seconds": 60}
        said = [http.post("/v1/search", json=search, headers={"Authorization": f"Bearer {key}"}).text]
        assert json.loads(said[0])["hits"]
        endpoint.key = "rotated"  # its refusals quote the key that was sent
        token = http.put("/v1/documents/app/b", json={"text": "b"}).json()["token"]
        eventually(lambda: http.get("/v1/status").json()["problems"])
        waited = http.post("/v1/wait", json={"after": token, "wait_seconds": 0})
        assert [(each["entity_id"], each["state"]) for each in waited.json()["pending"]] == [
            ("b", "accepted")
        ]
        said += [waited.text, http.post("/v1/search", json={"query": "another"}).text]
        said += [
            http.get(f"/v1/{path}").text for path in ("status", "generations", "failures", "keys", "queries")
        ]
        said += [
            http.get("/metrics").text,
            http.get("/v1/keys", headers={"Authorization": "Bearer typo-secret"}).text,
        ]
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert "Warning" not in process.output.read_text()
    files = [path.read_bytes() for path in embedded.folder.rglob("*") if path.is_file()]
    for secret in *secrets.values(), key, "typo-secret":
        assert not any(secret in text for text in said)
        assert not any(secret.encode() in content for content in files)
