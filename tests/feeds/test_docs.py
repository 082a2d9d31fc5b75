"""The examples of docs/databases.md, with only their addresses replaced."""

import io
import re
import tomllib
from pathlib import Path

import pytest

from kappadex.schema.settings import Settings
from kappadex.sources.factory import open_source
from tests.feeds.feed import sync

PAGE = (Path(__file__).parents[2] / "docs" / "databases.md").read_text()


def example(heading, language):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


def source(heading, url):
    (keys,) = tomllib.loads(example(heading, "toml"))["sources"].values()
    return open_source(Settings(sources={"docs": keys | {"url": url}}).sources["docs"], ignore=[])


@pytest.mark.parametrize(
    ("heading", "texts"),
    [
        ("Outbox table", {"returns": "Returns are free for 30 days."}),
        ("Table polling", {"1": "可以退货吗？\n\n30 天内免费退货。"}),
    ],
)
def test_database_examples(heading, texts, pg, postgres, capture, monkeypatch):
    monkeypatch.setenv("APP_DB_PASSWORD", postgres.password)
    pg(example(heading, "sql"))
    assert sync(source(heading, pg.url), capture) == texts


def test_topic_example(topic, s3, capture):
    s3.client().make_bucket("attachments")
    s3.client().put_object("attachments", "tickets/t2.pdf", io.BytesIO(b"%PDF"), 4)
    for line in example("Topic of changes", "json").splitlines():
        topic.send(line.encode())
    assert sync(source("Topic of changes", topic.url), capture) == {"T-2": "%PDF"}
    assert [payload.media_type for payload in capture.documents().values()] == ["application/pdf"]
