"""The fold against the oracle, and its algebra."""

import hashlib
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappadex.schema import limits
from kappadex.schema.events import Event
from kappadex.schema.fold import Fold, conflicts, fold, place, rank_for, rank_of, revision_of, version_of
from tests.model.oracle import History

READERS = st.sampled_from([[], ["*"], ["ann"], ["bob"], ["ann", "bob"]])
VERSIONS = st.integers(0, 4) | st.just(limits.VERSION)
WHAT = st.one_of(
    st.fixed_dictionaries(
        {"op": st.just("upsert"), "text": st.sampled_from("ab")}, optional={"acl": READERS}
    ),
    st.fixed_dictionaries({"op": st.sampled_from(["delete", "erase"])}, optional={"acl": READERS}),
    st.fixed_dictionaries({"op": st.just("acl"), "acl": READERS}),
)
VERSIONED = st.builds(lambda what, version: what | {"version": version}, WHAT, VERSIONS)


def event(text=None, **change):
    payload_ref = text and hashlib.sha256(text.encode()).hexdigest()
    return Event(source="s", entity_id="e", occurred_at=datetime.now(UTC), payload_ref=payload_ref, **change)


def folded(changes):
    state = Fold()
    for each in (event(**change) for change in changes):
        state = fold(state, each, place(state, each))
    return state


@given(st.lists(VERSIONED, min_size=1, max_size=8), st.data())
def test_order_and_repetition_of_versioned_events_do_not_matter(changes, data):
    repeats = data.draw(st.lists(st.sampled_from(changes), max_size=3))
    assert folded(data.draw(st.permutations(changes + repeats))) == folded(changes)


@given(st.lists(VERSIONED | WHAT, max_size=8))
def test_the_fold_agrees_with_the_oracle(changes):
    state, history = folded(changes), History(changes)
    served = revision_of(rank_of(state.content)) if state.allows(state.content) else None
    assert served == next((step.revision for step in reversed(history.standing())), None)
    assert (None if state.readers is None else list(state.readers)) == history.readers()


@given(st.integers(0, limits.VERSION - 1))
def test_a_change_without_a_version_ranks_between_the_last_version_and_the_next(version):
    rank = place(folded([{"op": "delete", "version": version}]), event(op="delete"))
    assert rank_for(version) < rank < rank_for(version + 1)
    assert (version_of(rank), revision_of(rank)) == (version, f"{version}+1")


@pytest.mark.parametrize(
    ("second", "conflict"),
    [
        ({"op": "upsert", "text": "a", "acl": ["ann"]}, False),
        ({"op": "upsert", "text": "b", "version": 2}, False),
        ({"op": "acl", "acl": ["ann"]}, False),
        ({"op": "upsert", "text": "b"}, True),
        ({"op": "acl", "acl": ["bob"]}, True),
        ({"op": "delete"}, True),
    ],
)
def test_disagreement_at_one_version_is_a_conflict(second, conflict):
    state = folded([{"op": "upsert", "text": "a", "acl": ["ann"], "version": 1}])
    second = event(**{"version": 1} | second)
    assert conflicts(state, second, place(state, second)) == conflict
