"""Checks options of `serve` that come from a file or from Python, as typer checks the command line's."""

import os
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import cache
from inspect import Parameter
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from ...common.errors import SetupError
from ...engine.interface.config import explain
from .serve import ServeOptions


def check_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns them with the types that they would have from the command line. `None` is the default."""
    check_names(values, option_names())
    try:
        checked = _shape().model_validate({name: each for name, each in values.items() if each is not None})
    except ValidationError as error:
        raise SetupError(explain(error)) from None
    return checked.model_dump(exclude_unset=True)


def option_names() -> list[str]:
    return list(_shape().model_fields)


def check_names(given: Collection[str], known: Collection[str], prefix: str = "") -> None:
    for name in given:
        if name not in known:
            (nearest,) = get_close_matches(name[:100].lower(), known, n=1, cutoff=0)
            raise SetupError(f"unknown key {prefix + name[:100]!r}: the nearest is {prefix + nearest!r}")


@cache
def _shape() -> type[BaseModel]:
    fields: dict[str, Any] = {each.name: (_type_of(each), None) for each in ServeOptions.parameters()}
    config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, protected_namespaces=())
    return create_model("Options", __config__=config, **fields)


def _type_of(option: Parameter) -> Any:
    kind, flag = get_args(option.annotation)
    is_list = any(get_origin(each) is list for each in get_args(kind))
    return Annotated[
        kind, Field(ge=flag.min, le=flag.max), BeforeValidator(_as_list if is_list else _as_typed)
    ]


def _as_list(value: object) -> list[object]:
    return list(map(_as_typed, value if isinstance(value, list | tuple) else [value]))


def _as_typed(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
