"""Reads the JSON file beside a Piper voice. The gateway does this too, so it does not import `piper`."""

from pathlib import Path
from typing import Any, NamedTuple

from ....common.errors import RequestError
from ....voices.traits import Traits, language_tag, read_settings

REQUIRED_SETTINGS = {"audio", "espeak", "phoneme_id_map", "num_symbols", "num_speakers"}
MAX_SPEAKERS = 100_000


class PhonemeKind(NamedTuple):
    package: str = "piper-tts"  # that turns text into such phonemes
    language: str | None = None  # if it reads only one
    sample_text: str | None = None  # in that language
    is_isolated: bool = True  # Plain Python and ONNX networks need no process of their own.


PHONEME_TYPES = {
    "espeak": PhonemeKind(),
    "text": PhonemeKind(is_isolated=False),
    "hebrew": PhonemeKind("piper-tts", "he", "בוקר טוב, ההזמנה שלך בדרך ותגיע מחר בבוקר.", is_isolated=False),
    "japanese": PhonemeKind("piper-tts[ja]", "ja", "おはようございます、ご注文は明日の朝に届きます。"),
    "thai": PhonemeKind("piper-tts[th]", "th", "สวัสดีตอนเช้า สินค้าของคุณจะมาถึงพรุ่งนี้เช้า"),
}
NO_PINYIN = (
    "pinyin voices are not supported, because they need a second model that reads Chinese characters: "
    "use a Chinese voice whose phoneme_type is espeak"
)


def read_piper_settings(file: Path) -> dict[str, Any]:
    """Checked, and with `phoneme_type` as Piper reads it."""
    settings = read_settings(file)
    if not settings.keys() >= REQUIRED_SETTINGS:
        raise RequestError(f"{file.name} is incomplete, or not a Piper voice's settings")
    # Some trainers write the member of Python's enum, as in PhonemeType.ESPEAK, in place of its value.
    kind = str(settings.get("phoneme_type") or "espeak").removeprefix("PhonemeType.").lower()
    if kind == "pinyin":
        raise RequestError(NO_PINYIN)
    if kind not in PHONEME_TYPES:
        raise RequestError(
            f"phoneme_type in {file.name} is {kind!r:.40}, not one of {', '.join(PHONEME_TYPES)}"
        )
    count = settings["num_speakers"]
    if not (isinstance(count, int) and 0 <= count <= MAX_SPEAKERS):
        raise RequestError(f"num_speakers in {file.name} is not a whole number up to {MAX_SPEAKERS}")
    return settings | {"phoneme_type": kind}


def traits_of(settings: dict[str, Any]) -> Traits:
    return Traits(_language(settings), _speakers(settings))


def _speakers(settings: dict[str, Any]) -> tuple[str, ...]:
    count, numbers = settings["num_speakers"], settings.get("speaker_id_map")
    named = numbers.items() if isinstance(numbers, dict) else ()
    names = {number: name for name, number in named if isinstance(number, int)}
    return tuple(names.get(number) or str(number) for number in range(count)) if count > 1 else ()


def _language(settings: dict[str, Any]) -> str | None:
    """`language` is added when a voice is published, so a voice that comes from a trainer lacks it."""
    # An espeak voice may be given with its folder and a variant, as in gmw/en-US+f3.
    espeak = str(_member(settings["espeak"], "voice") or "").rpartition("/")[2].partition("+")[0]
    stated = language_tag(_member(settings.get("language"), "code"))
    return stated or PHONEME_TYPES[settings["phoneme_type"]].language or language_tag(espeak)


def _member(value: object, key: str) -> object:
    return value.get(key) if isinstance(value, dict) else value
