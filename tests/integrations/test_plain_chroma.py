from urllib.parse import urlsplit

import chromadb

from kappadex.projections.embed.hashing import hash_texts


def quiet():
    return chromadb.Settings(anonymized_telemetry=False)


def fill(driver):
    """Returns the name of the live collection."""
    driver.put("open", "opening hours")
    driver.put("closed", "salaries", acl=[])
    driver.sync()
    [live] = [each for each in driver.do("generations list").generations if each.state == "live"]
    return live.collection


def check(collection):
    found = collection.query(query_embeddings=hash_texts(["salaries"]), n_results=1)
    assert found["documents"] == [["salaries"]]  # which nobody may read through kappadex
    assert found["metadatas"] == [[{"tenant": "default", "source": "app", "entity_id": "closed"}]]


def test_a_served_collection_is_read_by_a_plain_client(embedded, chroma):
    name, address = fill(embedded.configure(vectors={"url": chroma.url})), urlsplit(chroma.url)
    with chromadb.HttpClient(address.hostname, address.port, settings=quiet()) as client:
        check(client.get_collection(name, embedding_function=None))


def test_an_embedded_collection_is_read_by_a_plain_client_once_nothing_owns_it(embedded):
    name = fill(embedded)
    embedded.stop()
    with chromadb.PersistentClient(embedded.settings.data_dir / "chroma" / name, quiet()) as client:
        check(client.get_collection("kappadex", embedding_function=None))
    assert embedded.do("verify").passed
