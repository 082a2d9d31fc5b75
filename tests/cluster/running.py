"""Helpers for an index that other processes run."""

import signal

import psutil
import sqlalchemy as sa

from devtools.services.process import HOST, free_port
from kappadex.projections.catalog.tables import leases
from kappadex.replay.catching_up import await_built
from kappadex.schema.errors import Outage
from tests.support.driver import eventually

JOINED = "Joined the Bytewax cluster"


def addresses(count):
    return [f"{HOST}:{free_port()}" for _ in range(count)]


def changes(round, count=24):
    """Each round edits, restricts or deletes the same documents, so the order of rounds shows."""
    for number in range(count):
        change = {"entity_id": f"文档-{number}"}
        if (number + round) % 7 == 0:
            yield change | {"op": "delete"}
        elif (number + round) % 5 == 0:
            yield change | {"op": "acl", "acl": ["*", f"group-{round}"]}
        else:
            yield change | {"text": f"# Document {number}\n\n第{round}版。 Edition {round} of {number}."}


def says(process, text, times=1):
    def said():
        output = process.output.read_text()
        assert process.poll() is None, output
        return output.count(text) >= times

    try:
        eventually(said)
    except AssertionError as error:
        error.add_note(process.output.read_text())
        raise


def built(driver):
    """Wait until other processes have built all that the log holds."""

    def done():
        try:
            await_built(driver.index, None, driver.index.ends())
        except Outage:
            return False
        return True

    eventually(done)


def holders(driver):
    with driver.index.catalog.read() as connection:
        return dict(connection.execute(sa.select(leases.c.slot, leases.c.holder)).all())


def family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def stop(*processes):
    for process in processes:
        process.send_signal(signal.SIGTERM)
    for process in processes:
        assert process.wait(60) == 0, process.output.read_text()
        assert "Traceback" not in process.output.read_text()
        assert "panicked" not in process.output.read_text()
