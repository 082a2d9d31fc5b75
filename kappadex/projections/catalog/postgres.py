"""Connections to PostgreSQL that give up on a frozen server. Its kernel still answers, so TCP notices nothing."""

import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import psycopg

_STATEMENT_SECONDS = 600
_SILENCE_SECONDS = 5
_OPTIONS: dict[str, Any] = {
    "connect_timeout": 5,
    "tcp_user_timeout": 30_000,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
}
# A plan that was kept from when a table was empty would scan it.
_LIMITS = (
    f"-c statement_timeout={_STATEMENT_SECONDS}s -c lock_timeout=60s -c plan_cache_mode=force_custom_plan"
)


def connect(parameters: dict[str, Any]) -> psycopg.Connection[Any]:
    """What the URL sets wins."""
    parameters = _OPTIONS | parameters | {"options": f"{_LIMITS} {parameters.get('options', '')}"}
    connection = _Watched.connect(**parameters)
    connection.parameters = parameters
    return connection


class _Watched(psycopg.Connection[Any]):
    """A long statement is silent too, so after some silence a second connection asks whether the server lives."""

    parameters: dict[str, Any]

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._watch(gen), *arguments, **options)

    def _watch(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        started = asked = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                if not ready and time.monotonic() - asked > _SILENCE_SECONDS:
                    if asked - started > _STATEMENT_SECONDS + _SILENCE_SECONDS or self._frozen():
                        self.pgconn.finish()
                        raise psycopg.OperationalError("the server does not answer")
                    asked = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value

    def _frozen(self) -> bool:
        with suppress(psycopg.OperationalError):  # a refusal is an answer
            try:
                psycopg.connect(**self.parameters).close()
            except psycopg.errors.ConnectionTimeout:
                return True
        return False
