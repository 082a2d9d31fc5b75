"""One standing process goes through an outage, and everything that an operator reads says so."""

import json
import re
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.embed.endpoint import BAD_MARK, FakeEndpoint
from tests.support.driver import eventually

ROOT = Path(__file__).parents[2]
SECRET_TEXT, EMBEDDER_KEY = "机密 salary table", "sk-embedder-key"


def scrape(api):
    """By name and label values, such as "kappadex_documents_total failed"."""
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {" ".join([s.name, *s.labels.values()]): s.value for family in families for s in family.samples}


def test_an_outage_moves_the_curves_fails_the_check_and_is_logged_without_text(embedded, promtool):
    with FakeEndpoint() as endpoint:
        embedder = {"type": "openai", "model": "fake", "url": endpoint.url}
        embedded.configure(embedder=embedder, freshness={"edit_seconds": 0.5})
        embedded.environment = {"KAPPADEX_EMBEDDER_KEY": EMBEDDER_KEY}
        process, api = embedded.serve()

        def put(name, text):
            api.put(
                f"/v1/documents/app/{name}", json={"text": text, "tenant": "acme-corp"}
            ).raise_for_status()

        def curve(read):
            return [read(point) for point in api.get("/v1/curves").json()["points"]]

        put("first-note", f"{SECRET_TEXT} one")
        eventually(lambda: scrape(api)["kappadex_documents_total published"] == 1)
        assert scrape(api)["kappadex_embedder_requests_total error"] == 0

        endpoint.next_modes, endpoint.mode = [429], 503
        put("second-note", f"{SECRET_TEXT} two")
        eventually(lambda: scrape(api)["kappadex_oldest_wait_seconds build"] > 0.5)
        assert "An edit has waited" in embedded.json("status", "--check", code=1)["breaches"][0]
        eventually(lambda: any(curve(lambda point: point["calls_per_second"]["error"])))
        assert any(curve(lambda point: point["calls_per_second"]["throttled"]))
        assert curve(lambda point: point["pending"])[-1] == 1
        eventually(lambda: scrape(api)["kappadex_problems"])
        during = scrape(api)
        assert during["kappadex_pending_documents"] == during["kappadex_breaches"] == 1
        assert during["kappadex_embedder_requests_total throttled"] == 1

        endpoint.mode = "ok"
        put("third-note", f"{SECRET_TEXT} {BAD_MARK}")
        eventually(lambda: scrape(api)["kappadex_pending_documents"] == 0 and scrape(api)["kappadex_failed"])
        embedded.cli("status", "--check")
        eventually(lambda: any(curve(lambda point: (point["edit_seconds"] or 0) > 0.5)))
        after, text = scrape(api), api.get("/metrics").text
        assert (
            after["kappadex_freshness_seconds_bucket edit 0.5"]
            < after["kappadex_freshness_seconds_count edit"]
        )
        assert after["kappadex_documents_total failed"] == 1
        assert after["kappadex_check_passed_timestamp_seconds drill"] == 0
        check_access(api)
        process.terminate()
        assert process.wait() == 0

    linted = promtool.run("check", "metrics", given=text)
    assert linted.returncode == 0, linted.stderr
    check_rules_and_manual_against(text)
    log = process.output.read_text()
    lines = [json.loads(line) for line in log.splitlines()]
    assert [
        line for line in lines if line["level"] == "warning" and "503" in line["message"] and line["part"]
    ]
    for private in "salary", "机密", r"\u673a", "kdx_", EMBEDDER_KEY, "acme-corp", "-note":
        assert private not in log + text


def check_access(api):
    def status_code(**headers):
        return httpx.get(api.base_url.join("/metrics"), headers=headers).status_code

    def key(scope):
        return "Bearer " + api.post("/v1/keys", json={"name": scope, "scopes": [scope]}).json()["key"]

    proxied = {"X-Forwarded-For": "127.0.0.1"}
    assert status_code() == 200
    assert (
        status_code(**proxied) == status_code(Host="search.example") == status_code(Authorization="x") == 401
    )
    assert status_code(Authorization=key("read"), **proxied) == 403
    assert status_code(Authorization=key("metrics"), **proxied) == 200


def check_rules_and_manual_against(text):
    families = list(text_string_to_metric_families(text))
    samples = [sample for family in families for sample in family.samples]
    (group,) = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    selectors = re.findall(
        r'(kappadex_\w+)(?:\{(\w+)=~?"([^"]*)"\})?', " ".join(r["expr"] for r in group["rules"])
    )
    assert len(selectors) >= len(group["rules"])
    for name, label, values in selectors:
        served = {sample.labels.get(label, "") for sample in samples if sample.name == name}
        assert served >= set(values.split("|")), (name, values)
    manual = (ROOT / "docs/operations.md").read_text()
    names = [family.name.removeprefix("kappadex_") for family in families] + [
        r["alert"] for r in group["rules"]
    ]
    assert [name for name in names if f"`{name}" not in manual] == []


def test_the_alert_rules_pass_their_own_tests(promtool):
    result = promtool.run("test", "rules", str(ROOT / "deploy/alerts-test.yml"))
    assert result.returncode == 0, result.stdout + result.stderr
