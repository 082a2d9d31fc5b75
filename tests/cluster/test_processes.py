"""Several indexing processes, on the real services."""

import socket
from contextlib import closing

import pytest

from devtools.services.process import has_ended
from kappadex.schema.errors import BadInput
from tests.cluster.running import JOINED, addresses, built, changes, family, holders, says, stop
from tests.support.driver import Driver, eventually


def index_process(driver, number):
    return driver.spawn("run", "--role", "index", "--role", "mirror", "--process", number)


def test_two_processes_give_the_export_of_one_also_when_one_is_killed(cluster, embedded, tmp_path):
    def both_get(round):
        embedded.write(*changes(round))
        cluster.write(*changes(round))

    def same():
        embedded.sync()
        built(cluster)
        assert cluster.export() == embedded.export() != []

    cluster.configure(index={"processes": addresses(2)}).start(roles=())
    first, second = index_process(cluster, 0), index_process(cluster, 1)
    says(first, JOINED)
    says(second, JOINED)
    both_get(1)
    same()

    # Commands come from a folder that no process of the cluster has seen.
    with closing(Driver(tmp_path / "elsewhere", **cluster.config)) as elsewhere:
        assert elsewhere.json("rebuild")["switched"]
        both_get(2)
        assert elsewhere.json("drill")["passed"]
        assert elsewhere.json("generations", "rollback")["generation"]["generation"] == 1
        assert elsewhere.json("search", "Edition 2 of 4")["hits"][0]["entity_id"] == "文档-4"
    same()

    standby, orphans = index_process(cluster, 0), family(first)
    says(standby, "Standing by")
    both_get(3)
    first.kill()
    both_get(4)
    same()
    eventually(lambda: all(map(has_ended, orphans)))
    says(standby, JOINED)
    both_get(5)
    same()

    stop(standby)  # the other takes over its share
    both_get(6)
    same()
    stop(second)
    assert holders(cluster) == {}

    both_get(7)
    cluster.configure(index={"processes": None}).restart().sync()
    same()
    assert cluster.do("verify").passed


def test_a_paused_process_holds_up_no_other_and_harms_nothing_when_it_wakes(cluster, embedded):
    cluster.configure(index={"processes": addresses(2), "grace_seconds": 0.5}).start(roles=())
    stale, survivor = index_process(cluster, 0), index_process(cluster, 1)
    says(stale, JOINED)
    says(survivor, JOINED)
    cluster.write(*changes(1))
    built(cluster)
    before, paused = holders(cluster), family(stale)
    cluster.write(*changes(2, 200))
    eventually(lambda: cluster.status().pending or cluster.status().documents > 24)
    try:
        for process in paused:
            process.suspend()
        successor = index_process(cluster, 0)
        cluster.write(*changes(3, 200))
        built(cluster)
        says(successor, JOINED)
        assert holders(cluster)[0] != before[0]
    finally:
        for process in paused:
            process.resume()
    says(stale, "Standing by")
    stop(stale)

    for round, count in (1, 24), (2, 200), (3, 200):
        embedded.write(*changes(round, count))
    embedded.sync()
    assert cluster.export() == embedded.export()
    # A write to Chroma that was under way can leave rows that no search shows.
    assert set(cluster.do("verify").counts) <= {"orphan", "unfound"}
    stop(survivor, successor)


def test_processes_that_cannot_join_say_so_and_index_all_the_same(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mine = f"127.0.0.1:{taken.getsockname()[1]}"
        cluster.configure(index={"processes": [mine, *addresses(1)]}).start(roles=())
        processes = index_process(cluster, 0), index_process(cluster, 1)
        says(processes[0], "Cannot join the Bytewax cluster")
        cluster.write(*changes(1, 3))
        built(cluster)
        assert cluster.status().documents == 3
        workers = [each for process in processes for each in family(process)]
        stop(*processes)
    eventually(lambda: all(map(has_ended, workers)))


def test_wrong_process_settings_are_refused(embedded):
    with pytest.raises(BadInput, match="no process 1"):
        embedded.start(standing=True, process=1)
    embedded.configure(index={"processes": addresses(2)})
    with pytest.raises(BadInput, match=r"embedded \[log\], \[store\], \[catalog\], \[vectors\]"):
        embedded.start(standing=True)
    for wrong in ["host"], ["host:70000"], ["0.0.0.0:2101"], ["[::]:2101"], ["host:1", "host:1"]:
        with pytest.raises(BadInput, match="processes"):
            _ = embedded.configure(index={"processes": wrong}).settings
