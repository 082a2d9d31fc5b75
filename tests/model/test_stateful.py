"""Random histories and upheavals on a real index, with every search checked against the oracle.

For a long run, set KAPPADEX_MODEL_EXAMPLES and a KAPPADEX_MODEL_SEED, and pick a set-up:

    KAPPADEX_MODEL_EXAMPLES=200 KAPPADEX_MODEL_SEED=7 pytest tests/model -k cluster -s
"""

import itertools
import os
import random
from collections import Counter, defaultdict

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.embed.endpoint import BAD_MARK
from tests.model.oracle import History
from tests.model.upheavals import UPHEAVALS
from tests.promises.endpoint import ChunkEndpoint
from tests.promises.helpers import SMALL_CHUNKS, WAIT, accepted, by_entity, prose

EXAMPLES = int(os.environ.get("KAPPADEX_MODEL_EXAMPLES", 0))
SEED = int(os.environ.get("KAPPADEX_MODEL_SEED", 0))
STEPS_AN_UPHEAVAL = 12
CALLERS = [], ["ann"], ["bob"], ["bob", "cy"]
NOTHING = -2, 0
"""Below every rank."""

CHANGES = st.fixed_dictionaries(
    {
        "entity_id": st.sampled_from("abc"),
        "op": st.sampled_from([*["upsert"] * 6, "acl", "acl", "delete"]),
        "ahead": st.sampled_from([1, 1, 2, 3, None, None, 0, -1, -2]),  # of the highest version so far
        "acl": st.sampled_from([None, None, None, ["ann"], ["bob"], ["ann", "bob"], ["cy"], ["*"], []]),
        "shared": st.lists(st.sampled_from("xyz"), max_size=3),
        "own": st.sampled_from(["new", "new", "new", "none", "bad"]),
    }
)


def buildable(step):
    return BAD_MARK not in step.change["text"]


class Rig:
    """One index serves all examples, each as a tenant of its own."""

    def __init__(self, driver, endpoint, more_resources):
        self.driver, self.endpoint, self.more_resources = driver, endpoint, more_resources
        self.numbers = itertools.count(1)
        self.counts = Counter()
        chance = random.Random(SEED)
        # Upheavals are slow, so they are dealt from a deck: even a short run has each of them.
        self.deck = (each for _ in itertools.count() for each in chance.sample(UPHEAVALS, len(UPHEAVALS)))

    def recover(self):
        self.endpoint.chunks = "ok"


class Machine(RuleBasedStateMachine):
    def __init__(self, rig):
        super().__init__()
        self.rig, self.driver, self.tenant = rig, rig.driver, f"t{next(rig.numbers)}"
        self.histories = defaultdict(History)
        self.sent = []
        self.bodies = {}
        self.reached = defaultdict(lambda: NOTHING)
        """The newest version of each entity that is known to have been published."""
        self.settled = True

    @rule(drafts=st.lists(CHANGES, min_size=1, max_size=4), wait=st.booleans())
    def write(self, drafts, wait):
        token = self.send([self.record(self.change(**draft)) for draft in drafts])
        if wait:
            self.rig.recover()
            assert not self.driver.search("few", tenant=self.tenant, after=token, **WAIT).pending
            self.settle()

    @rule(drafts=st.lists(CHANGES, min_size=1, max_size=3))
    def write_during_an_outage(self, drafts):
        self.rig.endpoint.chunks = "hang"
        self.write(drafts, wait=False)

    @rule(picks=st.lists(st.integers(0, 100), min_size=1, max_size=3))
    def redeliver(self, picks):
        if self.sent:  # no precondition: an upheaval sends too, at steps that Hypothesis does not choose
            self.send([self.record(self.sent[pick % len(self.sent)]) for pick in picks])

    def settle(self):
        self.rig.recover()
        self.driver.sync()
        self.settled = True

    @invariant()
    def searches_agree_with_the_oracle(self):
        self.check()
        self.rig.counts["steps"] += 1
        if self.rig.counts["steps"] % STEPS_AN_UPHEAVAL == 0:
            self.upheave()

    def upheave(self):
        upheaval = next(self.rig.deck)
        upheaval(self)
        self.rig.counts[upheaval.__name__] += 1
        self.check()
        self.check_other_generations()

    def teardown(self):
        self.settle()
        self.check()
        self.send([{"entity_id": name, "op": "delete"} for name in self.histories])

    def change(self, entity_id, op, ahead, acl, shared, own):
        number, change = next(self.rig.numbers), {"entity_id": entity_id, "op": op}
        if ahead is None:
            change["event_id"] = f"e{number}"
        else:
            highest = max((step.rank[0] for step in self.histories[entity_id].steps), default=0)
            change["version"] = max(0, highest + ahead)
        if acl is not None or op == "acl":
            change["acl"] = acl or []
        if op == "upsert":
            names = {"new": [f"own{number}"], "none": [], "bad": [BAD_MARK]}[own] + shared
            body = {"text": prose(*names), "metadata": {"number": number}}
            # One version has one content, as a sound producer has it.
            change |= self.bodies.setdefault((entity_id, change.get("version", -number)), body)
        return change

    def record(self, change):
        self.histories[change["entity_id"]].add(change)
        self.sent.append(change)
        return change

    def send(self, changes):
        token = self.driver.write(*(change | {"tenant": self.tenant} for change in changes))
        accepted(self.driver)
        self.rig.counts["changes"] += len(changes)
        self.settled = False
        return token

    def search(self, principals, **request):
        """The upsert that each entity's hits are, which must be whole and readable."""
        hits = self.driver.search("few", k=100, tenant=self.tenant, principals=principals, **request).hits
        self.rig.counts["searches" if self.settled else "searches while pending"] += 1
        shown = {}
        for name, found in by_entity(hits).items():
            history = self.histories[name]
            (revision,) = {hit.revision for hit in found}
            # A running count and a later version can read alike, so the metadata tells them apart.
            alike = (s for s in history.steps if s.revision == revision and s.change["op"] == "upsert")
            step = next(s for s in alike if s.change["metadata"] == found[0].metadata)
            assert history.shows(step, principals), (principals, step, history.steps)
            assert " ".join(hit.text for hit in found).split() == step.change["text"].split()
            assert all(hit.metadata == step.change["metadata"] for hit in found)
            self.rig.counts["superseded versions shown"] += step.rank < history.standing()[-1].rank
            shown[name] = step
        return shown

    def check(self):
        for principals in CALLERS:
            shown = self.search(principals)
            for name, history in self.histories.items():
                good = [step for step in history.standing() if buildable(step)]
                if self.settled and good:
                    self.reached[name] = max(self.reached[name], good[-1].rank)
                # Publication never goes back, and what it has reached stays until something replaces it.
                possible = [step for step in good if step.rank >= self.reached[name]]
                ranks = {
                    step.rank if step.change["text"] and history.shows(step, principals) else None
                    for step in possible
                }
                if all(step.rank != self.reached[name] for step in possible):
                    ranks.add(None)
                rank = shown[name].rank if name in shown else None
                assert rank in ranks, (name, principals, self.settled, history.steps)
                self.reached[name] = rank or self.reached[name]
        if self.settled:
            self.check_failures()

    def check_failures(self):
        failed = self.driver.do("failed list").documents
        standing = {name: history.standing() for name, history in self.histories.items()}
        expected = {name for name, steps in standing.items() if steps and not buildable(steps[-1])}
        assert {each.entity_id for each in failed if each.tenant == self.tenant} == expected

    def check_other_generations(self):
        """They may be behind, but show nothing that is deleted or unreadable today."""
        for number, principals in itertools.product(self.driver.index.generations(), CALLERS):
            self.search(principals, generation=number)


@pytest.mark.timeout(0 if EXAMPLES else 600)
def test_every_search_agrees_with_the_oracle_through_any_history_and_upheaval(anywhere, request):
    on_cluster = "catalog" in anywhere.config
    with ChunkEndpoint() as endpoint:
        anywhere.configure(embedder=endpoint.settings, chunker=SMALL_CHUNKS, index={"keep_generations": 3})
        rig = Rig(anywhere.start(), endpoint, request.getfixturevalue)
        options = settings(
            max_examples=EXAMPLES or (4 if on_cluster else 10),
            stateful_step_count=30,
            phases=[Phase.generate],  # a shared index cannot go back, so there is no shrinking
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(seed(SEED)(lambda: Machine(rig)), settings=options)
        last = Machine(rig)
        while not all(rig.counts[upheaval.__name__] for upheaval in UPHEAVALS):
            last.write(
                [{"entity_id": "a", "op": "upsert", "ahead": 1, "acl": None, "shared": [], "own": "new"}],
                False,
            )
            last.upheave()
        last.teardown()
        report = anywhere.do("verify")
        assert report.passed, report.differences
    print(dict(rig.counts))
    assert rig.counts["superseded versions shown"]
