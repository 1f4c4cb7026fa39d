from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.test_fuzzing import damaged, fuzzed, saved
from tuner import InputError
from tuner.service.access import Access, User
from tuner.service.app import _token as first_token


@pytest.fixture(autouse=True)
def _from_the_file(monkeypatch, _token):
    monkeypatch.delenv("TUNER_TOKEN")


@settings(fuzzed, max_examples=60)
@given(st.data(), st.sampled_from(["utf-8", "utf-8-sig"]), st.sampled_from(["", "\r\n", " \n\n"]))
def test_a_token_admits_its_holder_and_no_other_text_does(data, encoding, end):
    saved(f"a tökén{end}".encode(encoding), "token")
    access = Access(Path(), first_token(Path()))
    name = f"user{len(access.users())}"
    tokens = {"a tökén": User("admin", True), access.add(name, False): User(name, False)}
    for token, user in tokens.items():
        assert access.by_token(token + end) == access.by_session(access.sign_in(token)) == user
        other = data.draw(damaged(token))
        assert access.by_token(other) == (user if other.strip() == token else None)


@pytest.mark.parametrize("content", ["secret".encode("utf-16"), b"# ours\nsecret\n", b"caf\xe9"])
def test_a_token_file_that_no_client_could_match_is_refused(content):
    saved(content, "token")
    with pytest.raises(InputError, match="one token, on one line"):
        first_token(Path())
