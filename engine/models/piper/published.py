"""The voices that Piper's makers publish, from the index in their repository."""

import json
from typing import Any

from ....common.errors import SetupError, first_line
from ....common.hub import download_file
from ....voices.published import PublishedVoice
from ....voices.traits import language_tag
from .voices import PIPER_VOICES

INDEX = "voices.json"


def published_voices() -> list[PublishedVoice]:
    file = download_file(PIPER_VOICES, INDEX)
    try:
        return [_voice(name, entry) for name, entry in json.loads(file.read_bytes()).items()]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SetupError(f"cannot read {INDEX} of {PIPER_VOICES} ({first_line(error)})") from None


def _voice(name: str, entry: dict[str, Any]) -> PublishedVoice:
    (network,) = (path for path in entry["files"] if path.endswith(".onnx"))
    return PublishedVoice(
        name,
        PIPER_VOICES,
        {f"{name}.onnx.json": f"{network}.json", f"{name}.onnx": network},
        language=language_tag(entry["language"]["code"]),
        card=f"{network.rpartition('/')[0]}/MODEL_CARD",
    )
