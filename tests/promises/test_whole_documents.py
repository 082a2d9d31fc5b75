"""A search sees one complete version of a document: no mix and no gap."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.embed.endpoint import BAD_MARK
from tests.promises.helpers import SMALL_CHUNKS, accepted, folder_source, prose, texts, visible
from tests.support.driver import eventually


def version(number):
    """Versions differ in length, and share some chunks."""
    return prose(
        f"head{number}", "kept", *(f"part{n}v{number}" for n in range(number % 4)), f"tail{number % 2}"
    )


def test_searches_beside_edits_an_outage_and_a_failed_update_see_whole_versions(remote, endpoint):
    remote.put("a", version(1), version=1)
    remote.sync()
    done, seen = threading.Event(), []

    def search():
        while not done.is_set():
            hits = remote.search("few", k=50).hits
            (number,) = {hit.version for hit in hits}
            assert texts(hits) == {"a": version(number)}
            seen.append(number)

    def next_seen():
        count = len(seen)
        eventually(lambda: len(seen) > count + 1 or searcher.done() and searcher.result())  # noqa: RUF021
        return seen[-1]

    with ThreadPoolExecutor() as pool:
        searcher = pool.submit(search)
        try:
            endpoint.chunks = "down"
            remote.put("a", version(2), version=2)
            eventually(lambda: endpoint.held)
            assert next_seen() == 1
            endpoint.chunks = "ok"  # and it is not sent again
            remote.sync()
            assert next_seen() == 2
            for number in range(3, 16):
                remote.put("a", version(number), version=number)
                remote.sync()
            remote.put("a", prose("good", "kept", BAD_MARK), version=16)
            remote.sync()
            assert next_seen() == 15
        finally:
            done.set()
    searcher.result()
    assert seen == sorted(seen)
    assert [failed.version for failed in remote.do("failed list").documents] == [16]


def test_a_file_that_shrinks_is_rewritten_in_disguise_and_empties_leaves_nothing_behind(embedded):
    file = folder_source(embedded.configure(chunker=SMALL_CHUNKS), {"a.md": prose(*"abc")}) / "a.md"
    embedded.sync()
    assert embedded.status().chunks == 3
    file.write_text(prose(*"ab"))
    embedded.sync()
    assert visible(embedded) == {"a.md": prose(*"ab")}

    before = file.stat()
    file.write_text(prose(*"ax"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (file.stat().st_size, file.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)
    embedded.sync()
    assert visible(embedded) == {"a.md": prose(*"ax")}

    file.write_text("")
    embedded.sync()
    assert visible(embedded) == {}
    assert [document["chunks"] for document in embedded.export()] == [[]]
    embedded.restart()  # a clean stop removes the replaced rows
    assert embedded.index.vectors.collection(embedded.index.generation().record.collection).count() == 0


def test_a_document_edited_faster_than_it_builds_is_published_again_and_again(local, endpoint):
    numbers, published = itertools.count(1), set()

    def edit(_=None):
        """No build ends before a newer version is accepted."""
        number = next(numbers)
        local.put("a", version(number), version=number)
        accepted(local)

    def advanced():
        published.update(hit.version for hit in local.search("few").hits)
        return len(published) >= 4

    endpoint.on_chunks = edit
    local.start()
    edit()
    eventually(advanced)
    assert local.do("document", source="app", entity_id="a").state == "accepted"
    endpoint.on_chunks = lambda _: None
    eventually(lambda: local.do("document", source="app", entity_id="a").state == "published")
