from pathlib import Path

from tests.cli.files import fill, lines


def names(cli):
    return {f"{each['source']}/{each['entity_id']}" for each in cli("export").lines}


def found(cli, *options):
    return {hit["entity_id"] for hit in cli("search", "policy", *options, "--json").json["hits"]}


def test_daily_commands_with_nothing_running(cli):
    changes = lines(
        {"entity_id": "退货", "version": 1, "text": "old policy"},
        {"entity_id": "退货", "version": 2, "text": "new policy \x1b[2J\x9b", "metadata": {"year": 2027}},
        {"entity_id": "pay", "text": "pay policy", "acl": ["ann"], "metadata": {"year": 2020}},
    )
    assert "kappadex run --once" in cli("append", "-", input=changes.encode()).err
    assert "not indexed yet" in cli("search", "policy").err
    assert cli("run", "--once", "--json").json["documents"] == 2
    assert r"new policy \x1b[2J\x9b" in cli("search", "policy").out
    assert "\x9b" not in cli("export").out
    assert found(cli, "--where", "year=2027") == {"退货"}
    assert found(cli, "--as", "ann", "--where", "year<2025") == {"pay"}
    assert [line.split()[:3] for line in cli("history", "app", "退货").out.splitlines()[1:]] == [
        ["2", "upsert", "published"],
        ["1", "upsert", "superseded"],
    ]
    assert "no document" in cli("history", "app", "other", code=1).err
    assert "Token: k" in cli("revert", "app", "退货").out

    assert "cannot be undone" in cli("erase", "app", "pay", code=1).err
    assert "Nothing was changed" in cli("erase", "app", "pay", input=b"n\n", code=1).err
    assert "app/pay" in names(cli)
    assert "Erased 1 document." in cli("erase", "app", "pay", input=b"y\n").out
    cli("run", "--once")
    assert [each["chunks"] for each in cli("export").lines] == [["old policy"]]


def test_replay_commands_with_nothing_running(cli, embedded):
    cli("append", "-", input=lines({"entity_id": "a", "text": "returns policy " * 30}).encode())
    cli("run", "--once")
    embedded.configure(chunker={"max_tokens": 32})
    assert "rebuild needed" in cli("status").out
    assert "chunks to embed" in cli("rebuild", "--dry-run").out
    assert "Generation 2 is live" in cli("rebuild").out
    assert "The drill passed." in cli("drill").out
    assert "Generation 2 passed." in cli("verify").out
    scores = cli("eval", "-", input=b'{"query": "returns", "relevant": ["a"]}').out.splitlines()
    assert sorted(line.split()[:2] for line in scores[1:]) == [["1", "1.000"], ["2", "1.000"]]
    assert "Generation 1 is live" in cli("generations", "rollback").out
    cli("generations", "drop", 2, code=1)
    assert len(cli("generations", "list").out.splitlines()) == 3
    cli("generations", "drop", 2, "--yes")
    assert [each["generation"] for each in cli("generations", "list", "--json").json["generations"]] == [1]


def test_running_another_folder_deletes_nothing_of_the_first(cli):
    cli("run", fill(Path("docs"), {"a.md": "a", "退货.md": "b"}), "--once")
    cli("run", fill(Path("notes"), {"c.md": "c"}), "--once")
    kept = {"docs/a.md", "docs/退货.md", "notes/c.md"}
    assert names(cli) == kept
    assert "confirm-deletes docs" in cli("run", fill(Path("other/docs"), {"a.md": "a"}), "--once", code=1).out
    assert names(cli) == kept


def test_a_mass_delete_is_held_until_it_is_confirmed(cli):
    folder = fill(Path("docs"), {f"{number}.md": "text" for number in range(4)})
    cli("run", folder, "--once")
    assert "no deletes on hold" in cli("confirm-deletes", "docs", code=1).err
    for file in folder.iterdir():
        file.unlink()
    assert "kappadex confirm-deletes docs" in cli("run", folder, "--once", code=1).out
    assert len(names(cli)) == 4
    cli("confirm-deletes", "docs")
    cli("run", folder, "--once")
    assert names(cli) == set()


def test_a_failed_document_is_listed_tried_again_and_cleared_by_a_good_version(cli):
    folder = fill(Path("docs"), {"good.md": "text", "坏.json": "{"})
    assert "kappadex failed list" in cli("run", folder, "--once", code=1).out
    assert "docs/坏.json" in cli("failed", "list").out
    assert "again: 0" in cli("failed", "retry", "other").out
    assert "again: 1" in cli("failed", "retry", "docs", "坏.json").out
    cli("run", folder, "--once", code=1)
    assert [each["attempts"] for each in cli("failed", "list", "--json").json["documents"]] == [2]
    cli("run", fill(folder, {"坏.json": '{"a": "text"}'}), "--once")
    assert cli("failed", "list").out == "Nothing is parked.\n"
