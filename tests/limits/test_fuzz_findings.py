"""The fuzzer's targets on their seeds, and on inputs that once broke a parser."""

import pytest

from devtools import fuzz_targets
from devtools.fuzz import TARGETS

HEADER = b'{"format":1,"epoch":1,"partition":0,"start":0,"end":3}\n'
REFUSED = [
    ("tokens", b"[[1,0,5,4]]"),
    ("segments", b""),
    ("segments", HEADER + b"no comma\n"),
    ("segments", HEADER + b"[1,2]\n"),
    ("segments", HEADER + b'{"offset":0,"event":{}}'),
    ("segments", HEADER + b'{"offset":3,"event":{}}\n'),
    ("segments", HEADER + b'{"offset":"0","base64":null}\n'),
    ("segments", HEADER + b'{"offset":0,"base64":5}\n'),
]


@pytest.mark.parametrize("name", TARGETS)
def test_each_seed_is_taken(name):
    assert {getattr(fuzz_targets, name)(seed) for seed in fuzz_targets.SEEDS[name]} == {True}


@pytest.mark.parametrize(("name", "data"), REFUSED)
def test_what_broke_a_parser_is_refused(name, data):
    assert getattr(fuzz_targets, name)(data) is False
