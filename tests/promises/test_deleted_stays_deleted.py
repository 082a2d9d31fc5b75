"""Only a higher version brings an entity back, and then only with its new text."""

import shutil

import pytest

from kappadex.schema.errors import NotFound
from tests.promises.helpers import SMALL_CHUNKS, accepted, folder_source, prose, visible


def test_a_delete_holds_through_a_restart_a_late_upsert_a_rebuild_and_a_rollback(anywhere):
    def shown():
        anywhere.sync()
        assert visible(anywhere).keys() == {document["entity_id"] for document in anywhere.export()}
        return visible(anywhere)

    others = {"other": prose("other")}
    anywhere.put("other", others["other"])
    anywhere.put("a", prose("one"), version=1)
    anywhere.put("b", prose("one"), version=1)
    assert shown() == others | {"a": prose("one"), "b": prose("one")}
    anywhere.delete("a", version=3)
    anywhere.restart()
    assert "a" not in visible(anywhere)
    anywhere.put("a", prose("two"), version=2)
    anywhere.put("a", prose("three"), version=3)
    assert "a" not in shown()
    with pytest.raises(NotFound):
        anywhere.do("document", source="app", entity_id="a")

    assert anywhere.do("rebuild").switched
    assert shown() == others | {"b": prose("one")}
    anywhere.delete("b", version=2)  # which the first generation has not read
    accepted(anywhere)
    assert visible(anywhere, generation=1) == others
    assert anywhere.do("generations rollback").generation.generation == 1
    assert shown() == others
    anywhere.put("a", prose("four"), version=4)
    assert shown() == others | {"a": prose("four")}


def test_a_delete_that_arrives_with_a_later_upsert_hides_the_old_text_at_once(remote, endpoint):
    names = "forwards", "backwards"
    remote.write(*({"entity_id": name, "text": prose("old", "kept"), "version": 1} for name in names))
    remote.sync()
    assert visible(remote).keys() == set(names)
    endpoint.chunks = "down"
    delete, upsert = {"op": "delete", "version": 2}, {"text": prose("new", "kept"), "version": 3}
    remote.write(
        *(change | {"entity_id": "forwards"} for change in (delete, upsert)),
        *(change | {"entity_id": "backwards"} for change in (upsert, delete)),
    )
    accepted(remote)
    assert visible(remote) == {}
    endpoint.chunks = "ok"
    remote.sync()
    assert visible(remote) == dict.fromkeys(names, prose("new", "kept"))


def test_a_file_deleted_during_a_stop_is_one_delete_and_nothing_is_embedded_again(local, endpoint):
    files = {f"{name}.md": prose(name) for name in "abc"}
    folder = folder_source(local, files)
    local.sync()
    events = sum(local.status().log_position.values())
    assert len(endpoint.take_embedded()) == 3
    local.stop()
    (folder / "b.md").unlink()
    del files["b.md"]
    local.sync()
    assert visible(local) == files
    assert sum(local.status().log_position.values()) == events + 1
    assert endpoint.take_embedded() == []


def test_a_missing_or_empty_folder_deletes_nothing_until_that_is_confirmed(embedded):
    def error():
        embedded.sync()
        return embedded.status().sources[0].error

    files = {f"part/{name}.md": prose(name) for name in "abcd"}
    folder = folder_source(embedded.configure(chunker=SMALL_CHUNKS), files)
    assert error() is None
    shutil.rmtree(folder)
    assert "does not exist" in error()
    assert visible(embedded) == files
    folder.mkdir()  # as a mount point is, with nothing mounted
    assert "confirm-deletes docs" in error()
    assert visible(embedded) == files
    embedded.do("confirm-deletes", source="docs")
    assert error() is None
    assert visible(embedded) == {}
