"""Addresses on the Hub."""

import pytest

from voxtick.common.hub import FILE_SCHEME, SNAPSHOT_SCHEME, parse_address

ANY = ("", FILE_SCHEME, SNAPSHOT_SCHEME)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a/b", ("", "a/b", "")),
        ("hf://a/b/c/d@1.safetensors", (FILE_SCHEME, "a/b", "c/d@1.safetensors")),
        ("hf-snapshot://a/b", (SNAPSHOT_SCHEME, "a/b", "")),
        ("hf-snapshot://a/b/**/*.wav", (SNAPSHOT_SCHEME, "a/b", "**/*.wav")),
    ],
)
def test_an_address_is_parsed_only_if_its_scheme_is_wanted(text, parts):
    address = parse_address(text, *ANY)
    assert (address, address.owner, address.is_plain) == (parts, "a", True)
    assert parse_address(text, *set(ANY) - {address.scheme}) is None


@pytest.mark.parametrize("text", ["a", "a/b/c", "./a", "/a", "~/a", "hf://a/b", "hf://a/b/", "hf://a//c"])
def test_what_is_no_address(text):
    assert parse_address(text, *ANY) is None


@pytest.mark.parametrize("text", ["a/..", "hf://a/b/../../c/d", "hf-snapshot://a/../c", "hf://a/b/c?d"])
def test_an_address_that_could_lead_to_another_owner_is_not_plain(text):
    assert not parse_address(text, *ANY).is_plain
