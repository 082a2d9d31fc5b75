"""Each service goes away and comes back."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.cluster.running import says, stop
from tests.support.driver import Driver, eventually


def test_nothing_is_lost_when_each_service_is_stopped_under_load(
    cluster, tmp_path, kafka, s3, postgres, chroma
):
    documents = tmp_path / "documents"
    documents.mkdir()
    cluster.configure(sources={"docs": {"type": "folder", "path": str(documents)}})
    try:
        postgres.stop()
        early = cluster.spawn("run")
        says(early, "Waiting for the catalog.")
        stop(early)
    finally:
        postgres.start()
    process, client = cluster.serve()
    acknowledged, refused, ended = {}, [], threading.Event()

    def load():
        for number in itertools.takewhile(lambda _: not ended.wait(0.1), itertools.count()):
            change = {"source": "app", "entity_id": str(number), "text": f"第 {number} 篇。"}
            answer = client.post("/v1/changes", json=[change])
            assert answer.status_code in (202, 503), answer.text
            if answer.is_success:
                acknowledged[change["entity_id"]] = [change["text"]]
            else:
                refused.append(number)

    def progress(count):
        target = count() + 2
        eventually(lambda: writer.done() or count() >= target)

    def published():
        answer = client.get("/v1/status")
        return answer.json()["documents"] if answer.is_success else 0

    files = {}
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(load)
        try:
            for service in chroma, s3, postgres, kafka:
                progress(published)
                service.kill()
                try:
                    (documents / f"{service.port}.md").write_text(service.title)
                    files[f"{service.port}.md"] = [service.title]
                    if service in (s3, kafka):
                        eventually(lambda before=len(refused): len(refused) > before)  # noqa: B008
                        assert client.post("/v1/search", json={"query": "篇"}).json()["hits"]
                    else:
                        progress(lambda: len(acknowledged))
                    if service is kafka:
                        with closing(Driver(tmp_path / "replica", **cluster.config)) as replica:
                            _, late = replica.serve("--role", "api")
                            assert late.post("/v1/search", json={"query": "篇"}).json()["hits"]
                finally:
                    service.start()
            progress(lambda: len(acknowledged))
        finally:
            ended.set()
        writer.result()

    cluster.start(roles=())
    wanted = acknowledged | files
    eventually(
        lambda: wanted.items() <= {each["entity_id"]: each["chunks"] for each in cluster.export()}.items()
    )
    eventually(lambda: not (status := cluster.status()).problems and not status.pending)
    assert cluster.do("verify").passed
    stop(process)
