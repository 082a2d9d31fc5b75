import re
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from kappadex.schema.errors import BadInput
from kappadex.schema.settings import Settings
from tests.sources.listed import configure, following, sync, until
from tests.sources.memory_capture import MemoryCapture

PAGE = (Path(__file__).parents[2] / "docs/sources.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def capture(tmp_path):
    return MemoryCapture(tmp_path / "data")


def test_the_documented_settings_load():
    sources = Settings.model_validate(tomllib.loads("".join(examples("toml")))).sources
    assert [source.type for source in sources.values()] == ["folder", "bucket", "notes_source:Notes"]


def test_the_documented_plugin_works(tmp_path, monkeypatch, capture):
    (tmp_path / "notes_source.py").write_text(examples("python")[0])
    (tmp_path / "notes.txt").write_text("One.\nTwo")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    source = configure(capture, **tomllib.loads(examples("toml")[-1])["sources"]["notes"])
    assert (sync(capture, source), sync(capture, source)) == ([("upsert", "1")], [])
    with following(capture, source):
        (tmp_path / "notes.txt").write_text("One.\nTwo.\n")
        until(lambda: capture.texts() == {"1": "One.", "2": "Two."})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no_such_module:Source", "Cannot load"),
        ("builtins:int", "TypeError"),
        ("builtins:repr", "needs `sync`"),
    ],
)
def test_a_wrong_plugin_is_explained(capture, name, message):
    with pytest.raises(BadInput, match=message):
        configure(capture, type=name)


@pytest.mark.parametrize("keys", [{}, {"type": "foldr"}, {"type": 3}])
def test_an_unknown_type_lists_the_known_ones(capture, keys):
    with pytest.raises(ValidationError, match="type must be api, folder"):
        configure(capture, **keys)


def test_an_api_source_has_nothing_to_run(capture):
    assert configure(capture, type="api") is None
