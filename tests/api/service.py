"""An index that is served from this process, and clients with keys of every kind."""

import itertools
from contextlib import ExitStack, closing, contextmanager

import httpx

from kappadex.api.server import listen, serve
from kappadex.client import Client
from tests.support.driver import DEADLINE_SECONDS, Driver

_names = itertools.count()


def fresh(prefix):
    return f"{prefix}{next(_names)}"


class Service:
    def __init__(self, driver, owner, stack):
        self.driver = driver
        self.url = f"http://127.0.0.1:{owner.port}"
        self.admin_key = owner.key
        self._stack = stack
        self.admin = self.client(owner.key)
        self.http = self.raw(owner.key)

    def key(self, *scopes, **binding):
        response = self.http.post("/v1/keys", json={"name": fresh("key"), "scopes": scopes} | binding)
        return response.raise_for_status().json()["key"]

    def client(self, key):
        return self._stack.enter_context(Client(self.url, key, retries=0))

    def raw(self, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=DEADLINE_SECONDS)
        return self._stack.enter_context(client)

    def tenant(self):
        """A new tenant's name, and a client that writes in it and reads as anyone."""
        name = fresh("tenant")
        return name, self.client(self.key("read", "write", "impersonate", tenant=name))

    def settle(self):
        self.driver.sync()


@contextmanager
def serving(folder, **config):
    with closing(Driver(folder, **config)) as driver, ExitStack() as stack:
        owner = stack.enter_context(serve(driver.index, listen("127.0.0.1", 0)))
        yield Service(driver, owner, stack)


def ids(answer):
    return {hit.entity_id for hit in answer.hits}
