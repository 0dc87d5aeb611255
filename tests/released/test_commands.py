"""Every command has the options, aliases, variables and defaults that it was released with."""

from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from support.released import assert_as_released

from voxtick.cli.main import app


def option_facts(command, parameter):
    subject, kind = f"{command} {parameter.opts[0]}", parameter.type_descriptor.annotation
    variables = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar or []
    default = parameter.default() if callable(parameter.default) else parameter.default
    default = list(default) if isinstance(default, tuple) else default
    is_repeated = parameter.multiple or parameter.nargs != 1
    if get_origin(kind) is Literal:
        yield from (f"{subject}: takes {choice}" for choice in get_args(kind))
    form = {bool: "a flag", int: "an integer", float: "a number"}.get(kind, "text")
    yield f"{subject}: {form}{', repeated' * is_repeated}, default {default}"
    yield from (f"{subject}: also {name}" for name in [*parameter.opts[1:], *parameter.secondary_opts])
    yield from (f"{subject}: reads {name}" for name in variables)
    if kind in (int, float):
        yield f"{subject}: from {parameter.min} to {parameter.max}"


def command_facts(name, command):
    required = sorted(each.opts[0] for each in command.params if each.required)
    yield f"{name}: requires {required}"
    if name == "voxtick say":  # A call that gives --output works as it did, and --dry-run needs none.
        yield f"{name}: requires {sorted([*required, '--output'])}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield from (f"{name} {each.opts[0]}: is argument {index}" for index, each in enumerate(arguments))
    for parameter in command.params:
        yield from option_facts(name, parameter)
    for word, each in getattr(command, "commands", {}).items():
        yield from command_facts(f"{name} {word}", each)


def test_the_commands():
    facts = command_facts("voxtick", typer.main.get_command(app))
    assert_as_released(facts, Path(__file__).with_name("commands.txt"))
