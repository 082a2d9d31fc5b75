"""What can happen to an index beside writes. None of it may change what a search shows, except an erase."""

import shutil

from kappadex.replay.collections import refill
from kappadex.service.restoring import restore as restore_index


def restart(machine):
    stop(machine)
    machine.driver.start()


def outage(machine):
    """Requests that are under way fail, and what is pending stays so until the next recovery."""
    machine.rig.endpoint.chunks = "down"


def erase(machine):
    if machine.sent:
        name = machine.sent[-1]["entity_id"]
        machine.driver.do("erase", tenant=machine.tenant, source="app", entity_ids=[name])
        machine.histories[name].add({"op": "erase"})


def compact(machine):
    refill(machine.driver.index, machine.driver.index.generation().number)


def rebuild(machine, switch=True):
    """With the other chunker."""
    driver = machine.driver
    tokens = 80 if driver.settings.chunker.max_tokens == 32 else 32
    stop(machine)
    driver.configure(chunker={"max_tokens": tokens}).start()
    machine.rig.recover()
    assert driver.do("rebuild", switch=switch).switched == switch
    machine.settled = machine.settled or switch


def switch(machine):
    """To a generation that stood still while a document was changed and another's readers were."""
    rebuild(machine, switch=False)
    draft = {"op": "upsert", "ahead": 1, "acl": None, "shared": ["x"], "own": "new"}
    machine.write(
        [draft | {"entity_id": "a"}, draft | {"entity_id": "b", "op": "acl", "acl": ["ann"]}], False
    )
    machine.check_other_generations()
    assert machine.driver.do(
        "generations switch", generation=max(machine.driver.index.generations())
    ).switched
    machine.settled = True


def rollback(machine):
    if not any(each.served_until for each in machine.driver.do("generations list").generations):
        rebuild(machine)
    machine.rig.recover()
    assert machine.driver.do("generations rollback").switched
    machine.settled = True


def restore(machine):
    """All is lost but the store."""
    driver, fixture = machine.driver, machine.rig.more_resources
    stop(machine)
    machine.rig.recover()
    if "catalog" in driver.config:
        log, catalog = fixture("kafka").new_topic_url(), fixture("postgres").new_database_url()
        driver.configure(log={"url": log}, catalog={"url": catalog})
    else:
        shutil.rmtree(driver.settings.data_dir / "chroma")
        for file in driver.settings.data_dir.glob("*.db*"):
            file.unlink()
    assert restore_index(driver.settings).new_epoch
    driver.start()
    machine.settled = True


def stop(machine):
    """A clean stop would wait for a request that hangs."""
    if machine.rig.endpoint.chunks == "hang":
        outage(machine)
    machine.driver.stop()


UPHEAVALS = [restart, outage, erase, compact, rebuild, switch, rollback, restore]
