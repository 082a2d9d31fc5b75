"""Any order or repetition of the same versioned events gives the same index."""

import itertools

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.model.oracle import History
from tests.promises.helpers import SMALL_CHUNKS, by_entity, prose, texts, visible

READERS = st.sampled_from([[], ["*"], ["ann"], ["bob"], ["ann", "bob"]])
VERSIONS = st.integers(0, 5)
BODIES = {"text": st.lists(st.sampled_from("abcd"), max_size=3).map(lambda names: prose(*names))}
CHANGES = st.one_of(
    st.fixed_dictionaries(
        {"op": st.just("upsert"), "version": VERSIONS, **BODIES},
        optional={"acl": READERS, "metadata": st.fixed_dictionaries({"tag": st.integers(0, 2)})},
    ),
    st.fixed_dictionaries({"op": st.just("upsert"), "version": st.integers(3, 7), **BODIES}),
    st.fixed_dictionaries({"op": st.just("delete"), "version": VERSIONS}, optional={"acl": READERS}),
    st.fixed_dictionaries({"op": st.just("acl"), "version": VERSIONS, "acl": READERS}),
)


@st.composite
def deliveries(draw):
    """One history, and three ways in which it arrives: shuffled, with repeats, in two parts."""
    history = draw(st.lists(CHANGES, min_size=2, max_size=7))
    orders = [
        draw(st.permutations(history + draw(st.lists(st.sampled_from(history), max_size=3))))
        for _ in range(3)
    ]
    return history, [(order[:cut], order[cut:]) for order in orders for cut in [draw(st.integers(0, 5))]]


def test_shuffled_and_repeated_histories_end_as_the_model_says(anywhere):
    anywhere.configure(chunker=SMALL_CHUNKS).start()
    tenants = itertools.count()

    @settings(max_examples=30, phases=[Phase.generate])
    @given(st.lists(deliveries(), min_size=3, max_size=3))
    def check(cases):
        tenant = f"t{next(tenants)}"
        for part in 0, 1:  # the first part is built before the second arrives
            anywhere.write(
                *(
                    change | {"tenant": tenant, "entity_id": f"{case}/{way}"}
                    for case, (_, ways) in enumerate(cases)
                    for way, parts in enumerate(ways)
                    for change in parts[part]
                )
            )
            anywhere.sync()
        exported = {each.pop("entity_id"): each for each in anywhere.export() if each["tenant"] == tenant}
        seen = {who: visible(anywhere, who, tenant=tenant) for who in ("ann", "bob")}
        for case, (changes, _) in enumerate(cases):
            history, names = History(changes), [f"{case}/{way}" for way in range(3)]
            first, *others = [exported.get(name) for name in names]
            assert others == [first, first]
            if not (standing := history.standing()):
                assert first is None
                assert not [name for found in seen.values() for name in names if name in found]
                continue
            # Which of two payloads at one version wins is not promised, only that it is always the same.
            newest = [step.change for step in standing if step.rank == standing[-1].rank]
            text = "\n\n".join(first["chunks"])
            assert (text, first["metadata"]) in [(each["text"], each.get("metadata", {})) for each in newest]
            assert (first["version"], first["acl"]) == (newest[0]["version"], history.readers())
            for who, found in seen.items():
                expected = text if history.shows(standing[-1], [who]) else ""
                assert [found.get(name, "") for name in names] == [expected] * 3

    check()


def test_changes_without_a_version_take_their_place_in_the_log_and_a_retry_has_no_effect(embedded):
    def shown():
        embedded.sync()
        hits = embedded.search("few").hits
        return texts(hits)["a"], by_entity(hits)["a"][0].revision

    embedded.put("a", prose("seven"), version=7)
    embedded.put("a", prose("edited"), event_id="first")
    embedded.put("a", prose("again"))
    assert shown() == (prose("again"), "7+2")
    embedded.restart()
    embedded.put("a", prose("edited"), event_id="first")
    embedded.put("a", prose("seven"), version=7)
    assert shown() == (prose("again"), "7+2")
    embedded.put("a", prose("eight"), version=8)
    assert shown() == (prose("eight"), "8")
