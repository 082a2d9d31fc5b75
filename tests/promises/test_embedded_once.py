"""Nothing is embedded twice by one model."""

import random
import shutil

from tests.promises.helpers import folder_source, prose, visible


def test_no_redelivery_tag_reader_change_copy_revert_restart_or_rebuild_embeds_again(remote, endpoint):
    first, second = prose("a", "b", "a"), prose("a", "c")
    remote.put("doc", first, version=1)
    remote.put("twin", first)
    remote.sync()
    assert sorted(endpoint.take_embedded()) == [prose("a"), prose("b")]
    remote.put("doc", second, version=2)
    remote.sync()
    assert endpoint.take_embedded() == [prose("c")]

    remote.put("doc", second, version=2)
    for tag in range(20):
        remote.put("doc", second, version=3 + tag, metadata={"tag": tag})
    remote.sync()
    assert visible(remote, where={"tag": 19}) == {"doc": second}
    assert visible(remote, where={"tag": {"$lt": 19}}) == {}
    remote.write({"entity_id": "doc", "op": "acl", "acl": ["ann"]}, {"entity_id": "twin", "op": "delete"})
    remote.sync()
    remote.restart()
    remote.do("revert", source="app", entity_id="doc", to="1")
    remote.put("copy", second, tenant="other")
    remote.sync()
    assert remote.do("rebuild").switched
    assert visible(remote, "ann") == {"doc": first}
    assert visible(remote, tenant="other") == {"copy": second}
    assert endpoint.take_embedded() == []


def test_a_file_that_is_touched_renamed_copied_and_reverted_is_not_embedded_again(local, endpoint):
    text = prose(*"abc")
    folder = folder_source(local, {"old.md": text, "other.md": prose("other")})

    def embedded_since():
        local.sync()
        return endpoint.take_embedded()

    assert len(embedded_since()) == 4
    (folder / "old.md").touch()
    assert embedded_since() == []
    (folder / "old.md").rename(folder / "新.md")
    assert embedded_since() == []
    shutil.copy(folder / "新.md", folder / "copy.md")
    assert embedded_since() == []
    (folder / "新.md").write_text(prose("draft"))
    assert embedded_since() == [prose("draft")]
    (folder / "新.md").write_text(text)
    assert embedded_since() == []
    assert visible(local) == {"新.md": text, "copy.md": text, "other.md": prose("other")}


def test_a_sentence_inserted_at_the_top_of_a_long_file_embeds_only_its_neighbours(local, endpoint):
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghij", k=chance.randint(2, 8))) for _ in range(500)]
    paragraphs = [" ".join(chance.choices(words, k=chance.randint(8, 30))) + "." for _ in range(900)]
    folder = folder_source(local.configure(chunker={"max_tokens": None}), {"a.md": "\n\n".join(paragraphs)})
    assert (folder / "a.md").stat().st_size > 100_000
    local.sync()
    assert len(endpoint.take_embedded()) > 50
    paragraphs[2] += " This sentence is new."
    (folder / "a.md").write_text("\n\n".join(paragraphs))
    local.sync()
    assert 1 <= len(endpoint.take_embedded()) <= 5
    shutil.copy(folder / "a.md", folder / "fresh.md")
    local.sync()
    edited, fresh = local.export()
    assert edited["chunks"] == fresh["chunks"]
    assert " ".join(edited["chunks"]).split() == " ".join(paragraphs).split()
