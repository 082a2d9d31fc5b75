"""The Bytewax cluster by itself, without the flow that stands in for it."""

import threading
from contextlib import ExitStack

import psutil

from kappadex.projections.catalog.leases import Seat, hold
from kappadex.service.cluster import Worker
from kappadex.service.loops import start
from tests.cluster.running import addresses, changes
from tests.support.driver import eventually


def test_workers_accept_the_log_between_them_and_rejoin_after_one_is_paused_and_killed(embedded):
    index = embedded.configure(index={"processes": addresses(2)}).start(roles=()).index
    with index.catalog.write() as connection:
        leases = [hold(connection, Seat(slot, 2), f"holder {slot}") for slot in (0, 1, 0)][1:]
    workers, ended = [Worker(index, lease) for lease in leases], threading.Event()

    def children():
        return [each for each in psutil.Process().children() if "kappadex.service.cluster" in each.cmdline()]

    def accepts(round):
        embedded.write(*changes(round))
        assert all(index.ends().values())
        eventually(lambda: embedded.status().lag_events == 0)
        eventually(lambda: all(worker.working() for worker in workers))

    with ExitStack() as stack:
        for worker in workers:
            stack.callback(start("worker", lambda worker=worker: worker.keep(ended)).join)
        stack.callback(ended.set)
        accepts(1)
        victim = children()[0]
        victim.suspend()
        eventually(lambda: not any(worker.working() for worker in workers))
        victim.kill()
        accepts(2)
    assert children() == []
    assert len(embedded.do("history", source="app", entity_id="文档-1").events) == 2
