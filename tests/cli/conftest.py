import io
import json
import logging
import signal
import sys
from typing import NamedTuple

import pytest

from kappadex.cli.main import run


class Result(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(embedded, monkeypatch, capsys):
    """Runs a command in this process, in the folder of `embedded`, and undoes what commands set for a process."""

    def command(*arguments, input=b"", code=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(input)))
        status = run([str(argument) for argument in arguments])
        result = Result(*capsys.readouterr())
        assert status == code, result
        return result

    monkeypatch.chdir(embedded.folder)
    logger = logging.getLogger("kappadex")
    for owner, name in (logger, "propagate"), (logging, "lastResort"):
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setattr(logger, "handlers", [])
    level, handlers = (
        logger.level,
        {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)},
    )
    yield command
    logger.setLevel(level)
    for number, handler in handlers.items():
        signal.signal(number, handler)
