"""What the catalog needs of psycopg itself: COPY, and connections that give up on a frozen server."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from typing import Any

import psycopg
import sqlalchemy as sa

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


def copy_rows(connection: sa.Connection, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
    driver: Any = connection.connection.driver_connection
    columns = ", ".join(f'"{column.name}"' for column in table.c)
    try:
        with driver.cursor() as cursor, cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    except psycopg.Error as error:  # SQLAlchemy has no COPY, so it does not see its errors either
        if driver.closed:
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(None, None, error, psycopg.Error) from error


class _Watched(psycopg.Connection[Any]):
    """After some silence, a second connection asks whether the server lives.

    A frozen server's kernel still answers, so TCP notices nothing, and a long statement is silent too.
    """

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
