import os
from pathlib import Path

import pytest

from devtools.reference import commands
from kappadex.cli.parser import make_parser
from kappadex.schema.settings import load_settings
from tests.cli.files import fill


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serach", "x"], "invalid choice"),
        (["generations"], "ACTION"),
        (["search"], "QUERY"),
        (["search", ""], "QUERY: must have 1 to 10,000"),
        (["search", "\udcff"], "locale"),
        (["search", "x", "-k", "0"], "-k: must be a whole number from 1 to 1,000"),
        (["search", "x", "-k", "ten"], "-k: must be"),
        (["search", "x", "--wait", "nan"], "--wait: must be"),
        (["search", "x", "--where", "lang"], "KEY=VALUE"),
        (["search", "x", "--after", "yesterday"], "must be a token"),
        (["search", "x", "--gen", "1"], "unrecognized"),
        (["export", "--generation", "0"], "--generation: must be"),
        (["rebuild", "--until", "noon"], "a time such as"),
        (["rebuild", "--until", "2027-01-01", "--dry-run"], "not allowed"),
        (["history", "docs/a.md", "a.md"], "may not hold '/'"),
        (["run", "--once", "--role", "api"], "takes no --role"),
    ],
)
def test_wrong_usage_exits_2_and_opens_nothing(cli, arguments, cause):
    plain = cli(*arguments, code=2)
    assert cause in plain.err
    assert (plain.out, plain.err.count("\n")) == ("", 1)
    assert cause in cli(*arguments, "--json", code=2).json["message"]
    assert os.listdir() == ["kappadex.toml"]


def test_every_command_has_help_and_takes_json(cli):
    assert "kappadex run ./docs" in cli(code=2).out
    for command in commands(make_parser()):
        assert "--json" in cli(*command.prog.split()[1:], "--help").out


def test_reading_where_there_is_no_index_makes_none(cli):
    os.remove("kappadex.toml")
    for arguments in ["status"], ["search", "x"], ["export"], ["erase", "a", "b"]:
        assert cli(*arguments, code=1).err.startswith("kappadex: There is no index in this folder. Make one")
    assert os.listdir() == []


def test_init_writes_settings_that_load_and_never_overwrites(cli):
    assert "exists already" in cli("init", code=1).err
    os.remove("kappadex.toml")
    assert "nowhere does not exist" in cli("init", "nowhere", code=1).err
    assert os.listdir() == []
    folder = fill(Path('我的 "文档"'), {})
    assert cli("init", folder, "--json").json["path"] == "kappadex.toml"
    assert load_settings().sources[folder.name].path == folder.absolute()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[sources.a]\ntype = 'folder'\npth = 'a'",
            "sources.a.path: is required; sources.a.pth: unknown key.",
        ),
        ("[sources.'a/b']\ntype = 'api'", "sources.a/b: holds a slash"),
        ("[sources.a]\ntype = 'api'\nacl = 'ann'", "sources.a.acl: must be a list."),
        ('data_dir = "C:\\docs"', "in single quotes"),
        ("data_dir = 'kappadex.toml/data'", "kappadex.toml/data: Not a directory"),
    ],
)
def test_a_wrong_setting_is_named_as_the_file_has_it(cli, text, message):
    Path("kappadex.toml").write_text(text)
    assert message in cli("status", code=1).err


def test_a_damaged_catalog_is_named_with_the_way_out(cli):
    fill(Path(".kappadex"), {"catalog.db": "not a database" * 500})
    for arguments in ["status"], ["search", "x"], ["run", "--once"]:
        failure = cli(*arguments, "--json", code=1).json
        assert failure["error"] == "Damaged"
        assert "catalog.db" in failure["message"]
        assert "Move it away" in failure["hint"]
