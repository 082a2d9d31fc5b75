import pytest

from kappadex.schema.errors import BadInput
from kappadex.schema.settings.feeds import RowSettings
from kappadex.sources.rows import entity_id_of, is_deleted, readers_of


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (["bob", "张三"], ("bob", "张三")),
        ('["bob", 7]', ("7", "bob")),
        ("CN=bob,OU=sales", ("CN=bob,OU=sales",)),
        (7, ("7",)),
        (None, ()),
        ("", ()),
        ("null", ()),
    ],
)
def test_readers_are_a_list_or_one_name(value, expected):
    assert readers_of({"acl": value}, "acl") == (expected, None)


@pytest.mark.parametrize(
    "row",
    [
        {},
        *({"acl": value} for value in ('["bob"', '{"*": 1}', ["*", None], [["*"]], True, "a\nb")),
        {"acl": [f"user{n}" for n in range(1001)]},
    ],
)
def test_unreadable_readers_are_nobody(row):
    readers, problem = readers_of(row, "acl")
    assert readers == ()
    assert "nobody" in problem


def test_composite_keys_do_not_collide():
    keys = [("a/b", "c"), ("a", "b/c"), ("a%2Fb", "c")]
    assert len({entity_id_of(key) for key in keys}) == 3
    assert entity_id_of(["手册/a.md"]) == "手册/a.md"
    with pytest.raises(BadInput, match="NULL"):
        entity_id_of(["a", None])


def test_soft_delete_flags():
    settings = RowSettings(text_columns=["body"], deleted_column="gone")
    live = [None, False, 0, "false", "N", b"\0"]
    deleted = [True, 1, "true", "Y", b"\1", "2026-01-01", 1767225600000]
    assert [flag for flag in live + deleted if is_deleted(settings, {"gone": flag})] == deleted
