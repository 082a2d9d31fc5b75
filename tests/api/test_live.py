import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kappadex.integrations.passages import passages
from kappadex.schema import limits
from kappadex.schema.errors import BadInput
from tests.api.service import ids, serving
from tests.support.driver import Driver

REPLIES = {
    "/refunds": (200, b'{"refund": "sent"}'),
    "/failing": (500, b"internal details"),
    "/moved": (307, b""),
    "/page": (200, b"<html>"),
    "/huge": (200, b" " * limits.LIVE_BYTES + b"1"),
}


class Shop(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, dict(self.headers), body))
        with suppress(ConnectionError):
            if self.path == "/dripping":  # never silent for long, and never done
                self.wfile.write(b"HTTP/1.1 200 OK\r\nSlow: ")
                while not self.server.closing.wait(0.02):
                    self.wfile.write(b"x")
            elif self.path in REPLIES:
                status, content = REPLIES[self.path]
                self.send_response(status)
                self.send_header("Location", "/refunds")
                self.send_header("Set-Cookie", "session=bob")
                self.end_headers()
                self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def shop():
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.seen, server.closing = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture(scope="module")
def service(tmp_path_factory, shop):
    def route(path, pattern, **keys):
        return {
            "pattern": pattern,
            "url": f"http://127.0.0.1:{shop.server_port}/{path}",
            "timeout_seconds": 10,
        } | keys

    live = {name: route(name, f"^{name}$") for name in ("failing", "moved", "page", "huge", "dropping")} | {
        "refund": route("refunds", "订单(?P<order>.+)的退款", api_key_env="SHOP_KEY"),
        "dripping": route("dripping", "^dripping$", timeout_seconds=0.2),
        "keyless": route("refunds", "^keyless$", api_key_env="NO_SUCH_KEY"),
        "backtracking": route("refunds", "^(a+)+$"),
    }
    with serving(tmp_path_factory.mktemp("live"), live=live) as service:
        service.admin.wait(service.admin.put("app", "policy", "退款政策").token)
        yield service


def test_a_matching_query_gets_live_state_beside_its_hits(service, shop, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "secret")
    bob = service.client(service.key("read", principals=["bob"]))
    for order in "A17", '../x?tenant=other&"principals":["root"]':
        answer = bob.search(f"订单{order}的退款到了吗")
        assert ids(answer) == {"policy"}
        assert [dict(each) for each in answer.live] == [
            {"route": "refund", "data": {"refund": "sent"}, "error": None}
        ]
        path, headers, body = shop.seen[-1]
        assert (path, headers["Authorization"], headers.get("Cookie")) == ("/refunds", "Bearer secret", None)
        assert body == {
            "route": "refund",
            "parameters": {"order": order},
            "tenant": "default",
            "principals": ["bob"],
        }
    assert [passage.metadata.get("live") for passage in passages(answer)] == [True, None]


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ("failing", "answered 500"),
        ("moved", "answered 307"),
        ("page", "not JSON"),
        ("huge", "over the limit"),
        ("dropping", "cannot be reached"),
        ("dripping", "no answer within 0.2 s"),
        ("keyless", "NO_SUCH_KEY is not set"),
    ],
)
def test_a_failing_endpoint_is_reported_beside_the_hits(service, shop, route, cause):
    shop.seen.clear()
    answer = service.admin.search(route)
    [live] = answer.live
    assert (ids(answer), live.route, live.data) == ({"policy"}, route, None)
    assert cause in live.error
    assert "/refunds" not in [path for path, _, _ in shop.seen]


def test_a_pattern_that_would_backtrack_for_ever_just_does_not_match(service):
    assert service.admin.search("a" * (limits.QUERY_CHARACTERS - 1) + "!").live == []
    assert service.admin.search("a" * limits.QUERY_CHARACTERS).live[0].data


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"pattern": "(?<=a)b"}, "not an RE2 pattern"), ({"url": "ftp://127.0.0.1"}, "http or https")],
)
def test_a_wrong_route_is_refused_with_the_configuration(tmp_path, keys, cause):
    driver = Driver(tmp_path, live={"shop": {"pattern": "a", "url": "http://127.0.0.1"} | keys})
    with pytest.raises(BadInput, match=cause):
        _ = driver.settings
