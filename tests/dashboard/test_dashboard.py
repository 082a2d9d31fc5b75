"""The dashboard in Chromium, against one standing process."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from devtools.services.chromium import Chromium
from tests.embed.endpoint import FakeEndpoint
from tests.services import running
from tests.support.driver import DEADLINE_SECONDS, Driver, eventually

MARKUP = '<img src=x onerror="document.title=1"><b id="made">bold</b>'
ODD_ID = f"a/../b?c=1&d#{MARKUP}"

expect.set_options(timeout=DEADLINE_SECONDS * 1000)


@pytest.fixture(scope="module")
def chromium():
    # Not for the session: Playwright keeps an event loop running in this thread, which other tests would trip on.
    with running(Chromium()) as browser:
        yield browser


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory):
    with FakeEndpoint() as endpoint, closing(Driver(tmp_path_factory.mktemp("dashboard"))) as driver:
        (driver.folder / "docs").mkdir()
        (driver.folder / "docs/退款.md").write_text(
            "# 退款政策\n\n退款会在五个工作日内到账。", encoding="utf-8"
        )
        driver.configure(
            embedder={"type": "openai", "model": "fake", "url": endpoint.url},
            freshness={"edit_seconds": 0.5},
            sources={"docs": {"type": "folder", "path": "docs"}},
        )
        process, api = driver.serve()
        changes = [
            {"entity_id": "salaries", "text": "Salary bands", "acl": ["group:hr"]},
            {"entity_id": ODD_ID, "text": "An early draft"},
            {
                "entity_id": ODD_ID,
                "text": MARKUP,
                "actor": MARKUP,
                "reason": MARKUP,
                "metadata": {"m": MARKUP},
            },
            {"entity_id": f"{MARKUP}.json", "content_base64": "ew==", "media_type": "application/json"},
            {"entity_id": "gone", "text": "Withdrawn"},
            {"entity_id": "gone", "op": "delete"},
        ]
        api.post("/v1/changes", json=[{"source": "app"} | each for each in changes]).raise_for_status()
        eventually(lambda: (s := api.get("/v1/status").json())["documents"] == 3 and s["failed"] == 1)
        key = api.headers["Authorization"].split()[1]
        yield SimpleNamespace(url=str(api.base_url), api=api, key=key, endpoint=endpoint, process=process)


@pytest.fixture
def page(chromium, site):
    """Fails the test on a script's error, a breach of the page's policy, or a request to any other host."""
    faults = []
    with chromium.page() as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))
        assert "default-src 'none'" in page.goto(site.url).headers["content-security-policy"]
        yield page
    assert faults == []


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()


def search(page, query):
    page.get_by_label("Query").fill(query)
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#hits")).to_contain_text("generation")
    return page.locator("#hits .link").all_text_contents()


def test_an_admin_searches_as_a_reader_and_opens_documents_whose_text_stays_text(page, site):
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("wrong or revoked")
    expect(page.locator("main")).to_be_hidden()
    sign_in(page, site.key)
    expect(page.locator("#tiles")).to_contain_text("Documents3")
    expect(page.locator("#sources")).to_contain_text("docsfolderOK")

    assert search(page, "退款 到账") == ["退款.md", ODD_ID]
    expect(page.locator("#hits")).to_contain_text("退款会在五个工作日内到账。")
    page.get_by_label("As reader").fill("user:mei，group:hr")
    assert search(page, "Salary bands")[0] == "salaries"

    page.locator("#hits").get_by_role("button", name=ODD_ID).click()
    expect(page.locator(".chunk .text")).to_have_text(MARKUP)
    expect(page.locator("dialog .item .badge")).to_have_text(["published", "superseded"])
    assert page.locator("dialog .item").first.text_content().count(MARKUP) == 2
    expect(page.locator("#failures .link")).to_have_text(f"{MARKUP}.json")
    assert page.locator("#made, img[onerror]").count() == 0

    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("button", name="Close").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_label("Source", exact=True).fill("app")
    page.get_by_label("Id", exact=True).fill("gone")
    page.get_by_role("button", name="Open").click()
    expect(page.locator("dialog .item .badge")).to_have_text(["applied", "deleted"])
    page.keyboard.press("Escape")

    expect(page.locator("#failures")).to_contain_text("1 attempt")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#failures")).to_contain_text("2 attempts")


def test_a_reader_gets_only_what_its_key_may_use_until_it_is_revoked(page, site):
    def key(name, **fields):
        return site.api.post("/v1/keys", json={"name": name, **fields}).json()["key"]

    sign_in(page, key("importer", scopes=["write"]))
    expect(page.get_by_role("alert")).to_contain_text("scope read or admin")
    reader = key("mei", scopes=["read"], principals=["group:sales"])
    sign_in(page, reader)
    expect(page.get_by_role("heading", level=2)).to_have_text(["Search", "Open a document"])
    expect(page.get_by_label("As reader")).to_be_hidden()
    page.reload()
    assert sorted(search(page, "Salary bands")) == [ODD_ID, "退款.md"]
    for authorization, code in (f"Bearer {reader}", 403), ("", 401):
        assert site.api.get("/v1/curves", headers={"Authorization": authorization}).status_code == code

    site.api.post("/v1/keys/revoke", json={"name": "mei"}).raise_for_status()
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert "退款" not in page.content()


def test_an_outage_shows_as_it_happens_and_so_does_a_lost_connection(page, site):
    sign_in(page, site.key)
    expect(page.locator("#health")).to_have_text("Objectives met")
    site.endpoint.mode = 503
    site.api.put("/v1/documents/app/late", json={"text": "Written in the outage"})
    expect(page.locator("#health")).to_have_text("Objective missed")
    expect(page.locator("#notices")).to_contain_text("An edit has waited")
    expect(page.locator("#lag .legend .blue dd")).to_have_text("1")
    eventually(lambda: page.locator("#embedder path.red").evaluate("path => path.getBBox().height"))

    site.endpoint.mode = "ok"
    expect(page.locator("#health")).to_have_text("Objectives met")
    site.api.post("/v1/rebuild").raise_for_status()
    expect(page.locator("#generations .badge")).to_have_text(["live", "kept"])

    # A rebuild this small is over between two refreshes, so the page is told of a larger one.
    status = site.api.get("/v1/status").json()
    status["generations"][-1] |= {"state": "building", "documents": 250, "pending": 750}
    page.route("**/v1/status", lambda route: route.fulfill(json=status))
    expect(page.locator("#generations")).to_contain_text("Building: 250 of 1,000 documents")
    assert page.locator("progress").evaluate("bar => bar.position") == 0.25

    site.process.kill()
    expect(page.locator("#health")).to_have_text("Not connected")
