"""Sharing a Chroma server, and doing without it for a while."""

import socket
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from devtools.services.chroma import Chroma
from devtools.services.service import unique_name
from kappadex.projections.vectors import served
from kappadex.schema.errors import BadInput, Damaged, Outage
from tests.vectors.rows import filled, make_rows, nearest, open_served


def test_indexes_share_a_server(chroma, monkeypatch):
    monkeypatch.setattr(served, "PAGE", 2)
    name = unique_name()
    with closing(open_served(chroma.url, name)) as one, closing(open_served(chroma.url, f"{name}-b")) as two:
        filled(one, make_rows(1))
        filled(one, [], "g2-0")
        kept = filled(two, make_rows(2))
        assert (one.names(), two.names()) == (["g1-0", "g2-0"], ["g1-0"])
        one.drop("g1-0")
        assert kept.count() == 2


def test_a_handle_follows_what_another_process_did(chroma):
    name = unique_name()
    with closing(open_served(chroma.url, name)) as one, closing(open_served(chroma.url, name)) as two:
        collection = filled(one, make_rows(3))
        filled(two, make_rows(1))
        assert collection.count() == 1
        two.drop("g1-0")
        with pytest.raises(Damaged):
            collection.write(make_rows(1))
        assert two.names() == []


def test_a_restart_is_an_outage_and_a_lost_id_map_is_damage():
    rows = make_rows(1100)  # the server first saves an id map after 1,000
    with Chroma() as server, closing(open_served(server.url, "index")) as vectors:
        small, large = filled(vectors, rows[:3], "g2-0"), filled(vectors, rows)
        server.kill()
        with pytest.raises(Outage, match=server.address):
            small.write(rows[3:5])
        with pytest.raises(Outage):
            vectors.drop("g2-0")
        (id_map,) = server.folder.glob("data/*/*.pickle")
        id_map.write_bytes(b"")
        server.start()
        small.write(rows[3:5])
        assert (small.count(), nearest(small, rows[1])) == (5, "r1")
        with pytest.raises(Damaged):
            large.count()
        assert nearest(filled(vectors, rows[:3]), rows[2]) == "r2"


def test_a_silent_server_is_an_outage(monkeypatch):
    monkeypatch.setattr(served, "TIMEOUT", httpx.Timeout(0.1))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with closing(open_served(url, "index")) as vectors, pytest.raises(Outage, match="does not answer"):
            vectors.collection("g1-0").count()


class Proxy(BaseHTTPRequestHandler):
    """Wants a token, and then has only its own page to show, which is not Chroma's "no such collection"."""

    def do_GET(self):
        self.send_error(404 if self.headers["X-Chroma-Token"] == "s3cret" else 401)


def test_the_header_comes_from_the_environment(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_port}"
        for token, message in ("wrong", "refused access"), ("s3cret", "not Chroma's"):
            monkeypatch.setenv("KAPPADEX_CHROMA_HEADER", f"X-Chroma-Token: {token}")
            with closing(open_served(url, "index")) as vectors, pytest.raises(Outage, match=message):
                vectors.collection("g1-0").count()
        proxy.shutdown()


@pytest.mark.parametrize(
    ("url", "header"),
    [
        ("127.0.0.1:8000", ""),
        ("http://127.0.0.1:port", ""),
        ("http://me:s3cret@127.0.0.1", ""),
        ("http://127.0.0.1", "s3cret"),
        ("http://127.0.0.1", "A: s3cret\nB: c"),
    ],
)
def test_bad_settings_are_named_without_their_secret(url, header, monkeypatch):
    monkeypatch.setenv("KAPPADEX_CHROMA_HEADER", header)
    with pytest.raises(BadInput) as caught:
        open_served(url, "index")
    assert "s3cret" not in str(caught.value)
