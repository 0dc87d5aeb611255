"""Compares a part of the public surface with a record of it that was made from a release.

A surface is a set of facts, each one line of text. Every recorded fact must still hold, so an addition passes
and a removal or a change fails. To record a release, put its packages first on `PYTHONPATH` and run the tests
with `VOXTICK_TEST_RECORD=1`.
"""

import dataclasses
import inspect
import os
import re
from typing import is_typeddict


def assert_as_released(facts, record):
    facts = set(facts)
    if os.environ.get("VOXTICK_TEST_RECORD"):
        record.write_text("".join(f"{fact}\n" for fact in sorted(facts)), "utf-8")
    released = set(record.read_text("utf-8").splitlines())
    assert released
    lost = sorted(released - facts)
    subjects = {fact.partition(": ")[0] for fact in lost}
    instead = sorted(fact for fact in facts - released if fact.partition(": ")[0] in subjects)
    assert not lost, "\n".join(
        [*(f"released: {each}" for each in lost), *(f"now: {each}" for each in instead)]
    )


def function_facts(name, function):
    """What a call depends on. Annotations are left out, since they name internal modules."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    yield f"{name}(): requires {[each.name for each in named if each.default is each.empty]}"
    yield f"{name}(): {'is' if inspect.iscoroutinefunction(function) else 'is not'} a coroutine function"
    for position, each in enumerate(parameters):
        place = f" at {position}" if each.kind <= each.POSITIONAL_OR_KEYWORD else ""
        default = "" if each.default is each.empty else f", default {each.default!r}"
        yield f"{name}({each.name}): {each.kind.description}{place}{re.sub(' at 0x[0-9a-f]+', '', default)}"


def member_facts(name, value, members):
    for member in members:
        if inspect.isroutine(found := getattr(value, member)):
            yield from function_facts(f"{name}.{member}", found)
        else:
            yield f"{name}.{member}: is an attribute"


def class_facts(name, kind):
    """Its constructor, its foreign bases, and the public members that our own classes give it."""
    if is_typeddict(kind):
        yield f"{name}: requires {sorted(kind.__required_keys__)}"
        yield from (f"{name}[{key}]: is a key" for key in kind.__annotations__)
        return
    ours = [each for each in kind.__mro__ if each.__module__.startswith("voxtick")]
    yield from (f"{name}: extends {each.__name__}" for each in kind.__bases__ if each not in ours)
    members = {member for each in ours for member, value in vars(each).items() if value is not None}
    if "__init__" in members:
        yield from function_facts(name, kind.__init__)
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}: is an attribute" for field in dataclasses.fields(kind))
    protocols = members & {f"__{a}{each}__" for a in ("", "a") for each in ("enter", "exit", "iter", "next")}
    yield from (f"{name}: has {each}" for each in protocols)
    yield from member_facts(name, kind, public(members))


def public(names):
    return [name for name in names if not name.startswith("_")]
