"""Reads the JSON file beside a Piper voice. The gateway does this too, so it does not import `piper`."""

from pathlib import Path
from typing import Any

from ....common.errors import RequestError
from ....voices.traits import Traits, language_tag, read_settings

REQUIRED_SETTINGS = {"audio", "espeak", "phoneme_id_map", "num_symbols", "num_speakers"}


def read_piper_settings(file: Path) -> dict[str, Any]:
    settings = read_settings(file)
    if not settings.keys() >= REQUIRED_SETTINGS:
        raise RequestError(f"{file.name} is incomplete, or not a Piper voice's settings")
    return settings


def traits_of(settings: dict[str, Any]) -> Traits:
    return Traits(_language(settings))


def _language(settings: dict[str, Any]) -> str | None:
    """`language` is added when a voice is published, so a voice that comes from a trainer lacks it."""
    # An espeak voice may be given with its folder and a variant, as in gmw/en-US+f3.
    espeak = str(_member(settings["espeak"], "voice") or "").rpartition("/")[2].partition("+")[0]
    return language_tag(_member(settings.get("language"), "code")) or language_tag(espeak)


def _member(value: object, key: str) -> object:
    return value.get(key) if isinstance(value, dict) else value
