import pytest

from kappadex.schema.errors import BadInput
from kappadex.schema.settings import load_settings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[chunker]\nmax_token = 1", "chunker.max_token: unknown key"),
        ("[chunkers]", "chunkers: unknown key"),
        ("[chunker]\nmax_tokens = 1", "chunker.max_tokens: .*16"),
        ("\n[api", "line 2|end of document"),
        ("[api]\nport = 70000", "api.port"),
        ("[sources.docs]\npath = 'docs'", "sources.docs: type must be"),
        ("[sources.docs]\ntype = 'folder'", "sources.docs.*path"),
        ("[embedder]\ntype = 'openai'", "needs a model"),
        ("[embedder]\nurl = 'http://127.0.0.1:1/v1'", "url needs type"),
        (
            "[embedder]\ntype = 'openai'\nmodel = 'm'\nurl = 'http://me:hunter2@127.0.0.1'",
            "no user, password",
        ),
        ("[log]\nurl = 'kafka://me:hunter2@127.0.0.1/t'", "log.url: must be"),
        ("[log]\nurl = 'sqlite:///:memory:'", "must name a file"),
        ("[log]\nsasl_username = 'me'", "go together"),
        ("[store]\nurl = 'ftp://127.0.0.1/a'", "store.url: must be"),
    ],
)
def test_a_bad_setting_names_the_file_the_key_and_the_cause_but_no_secret(tmp_path, text, cause):
    (file := tmp_path / "kappadex.toml").write_text(text)
    with pytest.raises(BadInput, match=cause) as raised:
        load_settings(file)
    assert str(file) in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_missing_or_undecodable_file_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match="Cannot read"):
        load_settings(file := tmp_path / "kappadex.toml")
    file.write_bytes("# 配置".encode("gbk"))
    with pytest.raises(BadInput, match="not UTF-8"):
        load_settings(file)


def test_no_file_is_needed_and_paths_start_from_the_files_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_settings().data_dir == tmp_path / ".kappadex"
    (folder := tmp_path / "项目").mkdir()
    text = "log.url = 'sqlite:///l.db'\nstore.url = 's'\nsources.docs = {type = 'folder', path = '文档'}"
    (folder / "other.toml").write_text(text, encoding="utf-8-sig")
    settings = load_settings(folder / "other.toml")
    assert (settings.data_dir, settings.sources["docs"].path) == (folder / ".kappadex", folder / "文档")
    assert (settings.log.url, settings.store.url) == (f"sqlite:///{folder}/l.db", str(folder / "s"))
