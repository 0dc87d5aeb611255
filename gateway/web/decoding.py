"""Decodes a client's JSON or MessagePack. Its contents are counted first, as one byte can make a list."""

import json
import re
from collections.abc import Sized
from contextlib import suppress
from typing import Any

import msgpack

from ...common.errors import RequestError

# They leave room for two hours of codes, or for all the pronunciations that a client may send.
MAX_VALUES, MAX_CONTAINERS, MAX_STRINGS = 750_000, 100_000, 10_000
LISTS = "lists and maps"
SMALL_MESSAGE_BYTES = 1024  # Nothing this short can cost much.
FIELDS_SEARCHED, LONGEST_FIELD_BYTES = 32, 4096
# The closing quote is optional, or each quote after an unclosed one would start a search to the end.
_JSON_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)


def check_size(frame: str | bytes, limit: int) -> None:
    size = len(frame) if isinstance(frame, bytes) or frame.isascii() else len(frame.encode())
    if size > limit:
        raise RequestError(f"a message has {size} bytes; the limit is {limit}", "limit")


def check_json(data: bytes) -> None:
    if len(data) > SMALL_MESSAGE_BYTES:
        outline, strings = _JSON_STRING.subn(b"", data, MAX_STRINGS + 1)
        _check_count(strings, MAX_STRINGS, "strings")
        _check_count(outline.count(b"[") + outline.count(b"{"), MAX_CONTAINERS, LISTS)
        _check_count(outline.count(b","), MAX_VALUES, "values")
        # These take several times as long to read as integers. Each has one or two of these characters.
        _check_count(max(map(outline.count, b".eE")), MAX_STRINGS, "decimals")


def decode(frame: str | bytes) -> Any:
    """JSON from text, and MessagePack from bytes. It is `None` if they are malformed."""
    with suppress(ValueError, RecursionError, msgpack.UnpackException):
        if isinstance(frame, bytes):
            return _unpack_large(frame) if len(frame) > SMALL_MESSAGE_BYTES else msgpack.unpackb(frame)
        if len(frame) > SMALL_MESSAGE_BYTES:
            check_json(frame.encode())
        return json.loads(frame)


def field_of(frame: str | bytes, name: str) -> Any:
    """One short field of a message that must not be decoded, or `None`. In JSON, the first at any depth."""
    with suppress(ValueError, msgpack.UnpackException):
        if isinstance(frame, str):
            found = re.search(rf'"{name}" {{0,8}}: {{0,8}}(?=["\d-])', frame)
            return found and json.JSONDecoder().raw_decode(frame[found.end() :][:LONGEST_FIELD_BYTES])[0]
        reader, key = _reader(frame), msgpack.Packer().pack(name)
        for _ in range(min(reader.read_map_header(), FIELDS_SEARCHED)):
            is_wanted = frame.startswith(key, reader.tell())
            reader.skip()
            start = reader.tell()
            reader.skip()
            if is_wanted and reader.tell() - start <= SMALL_MESSAGE_BYTES + 8:
                return msgpack.unpackb(frame[start : reader.tell()])


def _unpack_large(frame: bytes) -> Any:
    _reader(frame).skip()  # A list is made at the length that its header claims, so that has to be true.
    values = containers = keys = 0

    def count(container: Sized) -> Sized:
        nonlocal values, containers
        values += len(container)
        containers += 1
        if containers > MAX_CONTAINERS or values > MAX_VALUES:
            raise _too_many(MAX_VALUES, "values") if values > MAX_VALUES else _too_many(MAX_CONTAINERS, LISTS)
        return container

    def count_map(map: Sized) -> Sized:
        nonlocal keys
        _check_count(keys := keys + len(map), MAX_STRINGS, "strings")
        return count(map)

    def refuse(code: int, data: bytes) -> None:
        raise ValueError

    limits = {"max_array_len": MAX_VALUES, "max_map_len": MAX_STRINGS, "max_ext_len": 0}
    try:
        return msgpack.unpackb(frame, list_hook=count, object_hook=count_map, ext_hook=refuse, **limits)
    except ValueError as error:
        for limit, what in (("max_array_len", "values"), ("max_map_len", "strings")):
            if limit in str(error):
                raise _too_many(limits[limit], what) from None
        raise


def _reader(frame: bytes) -> msgpack.Unpacker:
    reader = msgpack.Unpacker(max_buffer_size=len(frame))
    reader.feed(frame)
    return reader


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise _too_many(limit, what)


def _too_many(limit: int, what: str) -> RequestError:
    return RequestError(f"a message may hold at most {limit} {what}", "limit")
