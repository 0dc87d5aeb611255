"""A message's size and contents are checked before anything is made of it."""

import json
import tracemalloc

import msgpack
import pytest

from voxtick.common.errors import RequestError
from voxtick.gateway.api.native import wire
from voxtick.gateway.web.decoding import decode

MB = 2**20
ENCODINGS = [msgpack.packb, lambda fields: json.dumps(fields, separators=",:")]


@pytest.mark.parametrize("encode", ENCODINGS, ids=["msgpack", "json"])
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (lambda: [[]] * 2_500_000, "bytes; the limit is 2097152"),
        (lambda: [[]] * 600_000, "100000 lists and maps"),
        (lambda: [0] * 900_000, "750000 values"),
        (lambda: [[0] * 1000] * 900, "750000 values"),
        (lambda: dict.fromkeys(map(str, range(100_000))), "10000 strings"),
        (lambda: [dict.fromkeys("abcdefgh")] * 10_000, "10000 strings"),
    ],
)
def test_too_much_is_refused_in_little_memory_and_its_context_is_still_found(encode, value, cause):
    frame = encode({"type": "codes", "codes": value(), "context": 'turn "7"'})
    tracemalloc.start()
    context, error = wire.decode(frame, 2 * MB)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (context, error.code) == ('turn "7"', "limit") and cause in str(error)
    assert peak < 20 * MB


@pytest.mark.parametrize("encode", ENCODINGS, ids=["msgpack", "json"])
def test_the_largest_messages_of_use_and_text_that_looks_like_lists_are_decoded(encode):
    for fields in (
        {"codes": [[1, 2]] * 99_000},
        {"pronunciations": {str(index): "x" for index in range(2000)}},
        {"text": '[{,"\\' * 250_000},
    ):
        assert decode(encode(fields)) == fields


def test_lengths_that_are_only_claimed_take_no_memory():
    tracemalloc.start()
    assert decode((b"\xdd" + (700_000).to_bytes(4)) * 500 + bytes(700_000)) is None
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * MB


@pytest.mark.parametrize(
    "frame", ['"' + '\\"' * 500_000, b"\xdc\x10\x00" + b"\xd4\x01\x00" * 4096, b"\x91" * 2000]
)
def test_a_large_message_that_is_malformed(frame):
    with pytest.raises(RequestError, match="bad message"):
        wire.decode(frame, 2 * MB)


@pytest.mark.parametrize("number", ["1.5", "1e5", "1E5"])
def test_json_may_hold_few_decimals(number):
    with pytest.raises(RequestError, match="10000 decimals"):
        decode(f"[{f'{number},' * 20_000}1]")
