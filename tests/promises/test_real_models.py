"""The default configuration, on the models that it chooses."""

import pytest

from kappadex.projections.embed.language import ENGLISH, MULTILINGUAL
from tests.promises.helpers import folder_source

ENGLISH_FILES = {
    "refunds.md": "Customers get their money back within fourteen days of a purchase.",
    "parking.md": "Visitors leave their cars in the garage behind the main building.",
    "leave.md": "Every employee has twenty-five days of paid holiday a year.",
}
CHINESE_FILES = {
    "退款.md": "顾客在购买后十四天之内可以申请退还全部货款。",
    "停车.md": "来访者的汽车请停放在主楼后面的地下车库。",
    "休假.md": "每位员工每年享有二十五天的带薪假期。",
}


@pytest.fixture
def default(embedded):
    return embedded.configure(embedder={"type": None})


def best(driver, query):
    return driver.search(query, k=1).hits[0].entity_id


def test_english_is_found_by_meaning_and_later_chinese_is_parked_until_a_rebuild(default):
    folder_source(default, ENGLISH_FILES)
    default.sync()
    assert default.status().model == ENGLISH["onnx"]
    assert best(default, "refund policy") == "refunds.md"
    assert best(default, "how much vacation do staff get?") == "leave.md"

    folder_source(default, {"停车.md": CHINESE_FILES["停车.md"]})
    default.sync()
    (parked,) = default.do("failed list").documents
    assert parked.entity_id == "停车.md"
    assert "kappadex rebuild" in parked.reason
    assert default.status().documents == 3

    assert default.do("rebuild").switched
    status = default.status()
    assert (status.model, status.documents, status.failed, status.rebuild_needed) == (MULTILINGUAL, 4, 0, [])
    assert {hit.entity_id for hit in default.search("哪里可以泊车？", k=2).hits} == {"停车.md", "parking.md"}
    assert best(default, "refund policy") == "refunds.md"


def test_chinese_works_with_no_configuration(default):
    folder_source(default, CHINESE_FILES)
    default.sync()
    assert (default.status().model, default.status().failed) == (MULTILINGUAL, 0)
    assert best(default, "怎样把钱要回来？") == "退款.md"
    assert best(default, "一年能休息多久？") == "休假.md"
    assert best(default, "where do I park?") == "停车.md"
