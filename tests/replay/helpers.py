"""What the replay tests share."""

import shutil
import threading
from contextlib import contextmanager

from kappadex.log.payloads import list_payloads
from kappadex.schema.entities import DEFAULT_TENANT, Entity


def paragraphs(name, count=4):
    """Each fills a chunk of 32 tokens by itself."""
    return "\n\n".join(f"{name} part{n} " + " ".join(["filler"] * 16) + "." for n in range(count))


def write_history(driver):
    """Edits, late and repeated events, deletes, reader changes, tenants and Chinese text."""
    driver.write(*({"entity_id": f"d{n}", "text": paragraphs(f"doc{n}"), "version": 1} for n in range(12)))
    driver.put("d0", "newest apples", version=5, metadata={"tag": "fruit"})
    driver.put("d0", "late apples", version=3)
    driver.put("d1", paragraphs("doc1"), version=1)
    driver.delete("d2", version=4, actor="ann", reason="expired")
    driver.put("d2", "late pears", version=2)
    driver.write({"entity_id": "d3", "op": "acl", "acl": ["bob"], "version": 2})
    driver.put("政策", "退货期限是三十天。", tenant="acme")
    driver.put("政策", "退货期限是十四天。", tenant="acme")
    driver.put("empty", "")
    driver.sync()


def texts(driver, query, **request):
    return [hit.text for hit in driver.search(query, **{"k": 100} | request).hits]


def found(driver, query, **request):
    return {hit.entity_id for hit in driver.search(query, **{"k": 100} | request).hits}


def states(driver):
    return {each.generation: each.state for each in driver.do("generations list").generations}


def key_of(entity_id, source="app"):
    return Entity(DEFAULT_TENANT, source, entity_id).key


def payload_keys(driver, entity_id):
    return [each.key for each in list_payloads(driver.index.store, key_of(entity_id))]


def collection_of(driver):
    return driver.index.vectors.collection(driver.index.generation().record.collection)


def lose(driver, *parts):
    """Stop, and remove parts of the embedded data folder."""
    driver.stop()
    for part in parts:
        paths = list(driver.settings.data_dir.glob(f"{part}*"))
        assert paths
        for path in paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def files_holding(folder, marker):
    return [path for path in folder.rglob("*") if path.is_file() and marker.encode() in path.read_bytes()]


@contextmanager
def meanwhile(*steps):
    """Repeat each step in a thread of its own, and raise what any of them raised."""
    ended, errors = threading.Event(), []

    def repeat(step):
        try:
            step()
            while not ended.wait(0.01):
                step()
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=repeat, args=[step]) for step in steps]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        for thread in threads:
            thread.join()
    if errors:
        raise errors[0]
