import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappadex.schema import limits
from kappadex.schema.errors import BadInput, Refused
from kappadex.schema.positions import Position, decode_token, encode_token


def token_of(body):
    return "k1." + base64.urlsafe_b64encode(body).decode()


@given(st.lists(st.builds(Position, st.integers(0, 1), st.integers(0, 2), st.integers(0, 9)), unique=True))
def test_a_token_names_exactly_its_writes(positions):
    runs = decode_token(encode_token(positions))
    named = [Position(*run.stream, offset) for run in runs for offset in range(run.start, run.end)]
    assert sorted(named) == sorted(positions)


def test_the_token_of_a_full_batch_is_short():
    token = encode_token(Position(0, n % 4, 10**12 + n // 4) for n in range(limits.BATCH_CHANGES))
    assert len(token) < 200


@pytest.mark.parametrize(
    "token",
    [
        "",
        "k1",
        "k1.!",
        "令牌.令牌",
        "k1.令牌",
        token_of(b"{}"),
        token_of(b"[[0,0,1]]"),
        token_of(b"[[0,0,-1,1]]"),
        token_of(b"[[0,0,0,%d]]" % 2**63),
        token_of(b"[" * 10_000),
    ],
    ids=lambda token: token[:30],
)
def test_anything_else_is_bad_input(token):
    with pytest.raises(BadInput, match="not a token"):
        decode_token(token)


def test_a_token_of_a_newer_format_is_refused():
    with pytest.raises(Refused, match="Upgrade"):
        decode_token("k2.anything")
