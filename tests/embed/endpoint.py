"""A fake OpenAI-compatible endpoint on loopback, whose vectors are the hash embedder's.

with FakeEndpoint() as endpoint:
    ...  # configure type = "openai", model = "fake", url = endpoint.url
    endpoint.mode = "down"
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from kappadex.projections.embed.hashing import hash_texts
from kappadex.projections.embed.probe import PROBE_TEXT

BAD_MARK = "UNEMBEDDABLE"
CRASH_MARK = "CRASHES THE SERVER"
MODES = ("ok", "down", "hang", "wrong_dimension", "nan", "changed", "garbage")


class FakeEndpoint:
    def __init__(self):
        self.mode = "ok"
        """One of MODES, or a status such as 429 or 503 for every request. "down" drops each connection."""
        self.next_modes = []
        """Used up first, one a request."""
        self.retry_after = None
        self.token_cap = None
        """A request with more words and CJK characters than this gets 400, as does one with BAD_MARK."""
        self.key = None
        """If set, any other key gets 401."""
        self.embedded = []
        """Each text that was given its right vector, queries included, the probe excepted."""
        self.requests = []
        """(texts, Authorization header) of every request, whatever its fate."""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, texts, authorization):
        """The status and body, or None to drop the connection."""
        with self._lock:
            self.requests.append((texts, authorization))
            mode = self.next_modes.pop(0) if self.next_modes else self.mode
        while mode == "hang" and not self._closed.wait(0.01):
            mode = self.mode
        if mode in ("down", "hang") or self._closed.is_set():
            return None
        # Like real servers, the errors quote the key and the input.
        if isinstance(mode, int):
            return mode, {"error": {"message": f"Failed on {texts}"}}
        if self.key and authorization != f"Bearer {self.key}":
            return 401, {"error": {"message": f"Wrong key {authorization}"}}
        over_cap = self.token_cap is not None and sum(map(_tokens, texts)) > self.token_cap
        if over_cap or any(BAD_MARK in text for text in texts):
            return 400, {"error": {"message": f"Cannot embed {texts}"}}
        if any(CRASH_MARK in text for text in texts):
            return 500, {"error": {"message": f"Crashed on {texts}"}}
        if mode == "garbage":
            return 200, {"hello": "world"}
        assert mode in MODES, mode
        if mode == "ok":
            self.embedded.extend(text for text in texts if text != PROBE_TEXT)
        rows = [_spoil(mode, (row / (row @ row) ** 0.5).tolist()) for row in hash_texts(texts)]
        data = [{"object": "embedding", "index": index, "embedding": row} for index, row in enumerate(rows)]
        return 200, {"object": "list", "data": data[::-1]}


def _tokens(text):
    return len(text.split()) + sum(character >= "\u3040" for character in text)


def _spoil(mode, row):
    return {"wrong_dimension": row[:-1], "nan": [float("nan"), *row[1:]], "changed": row[::-1]}.get(mode, row)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        endpoint = self.server.endpoint
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        found = self.path == "/v1/embeddings"
        answer = endpoint.answer(request["input"], self.headers["Authorization"]) if found else (404, {})
        if answer is None:
            self.close_connection = True
            return
        body = json.dumps(answer[1]).encode()
        try:
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            if endpoint.retry_after is not None:
                self.send_header("Retry-After", str(endpoint.retry_after))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            self.close_connection = True

    def log_message(self, *arguments):
        pass
