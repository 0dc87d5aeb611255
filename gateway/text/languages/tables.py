"""Reads the compact tables in which the languages are written."""

from collections.abc import Mapping

import regex

Forms = Mapping[str, tuple[str, str]]  # symbol -> singular, plural


def table(text: str) -> dict[str, str]:
    """Entries are `KEY KEY: value`, parted by line breaks or by "; ". A ~ inside a key stands for a space."""
    entries = (entry.strip().rpartition(": ") for entry in regex.split(r"; |\n", text.strip()))
    return {regex.sub(r"(?<=.)~(?=.)", " ", key): value for keys, _, value in entries for key in keys.split()}


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def forms(text: str) -> dict[str, tuple[str, str]]:
    """A table whose values are `singular | plural`, or have a ~ for each s of the plural."""
    found: dict[str, tuple[str, str]] = {}
    for key, value in table(text).items():
        singular, _, plural = value.partition(" | ")
        found[key] = singular.replace("~", ""), (plural or singular).replace("~", "s")
    return found
