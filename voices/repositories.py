"""The voices of a Hub repository that has no index, with what its README says of each folder."""

from typing import NamedTuple

from ..common.hub import HubAddress, list_published
from .formats import VoiceFormat
from .published import PublishedVoice


class Collection(NamedTuple):
    licence: str | None = None
    language: str | None = None


CC0, CC_BY, CC_BY_NC = "CC0-1.0", "CC-BY-4.0", "CC-BY-NC-4.0 (non-commercial use only)"
# By repository, and by how a path starts. The longest start that fits counts.
COLLECTIONS = {
    "kyutai/tts-voices": {
        "alba-mackenna/": Collection(CC_BY, "en"),
        "cml-tts/fr/": Collection(CC_BY, "fr"),
        "ears/": Collection(CC_BY_NC, "en"),
        "expresso/": Collection(CC_BY_NC, "en"),
        "unmute-prod-website/": Collection(CC0),
        "unmute-prod-website/degaulle-2.": Collection(None, "fr"),  # Kyutai is not sure of its licence.
        "unmute-prod-website/ex04_narration_longform_00001.": Collection(CC_BY_NC, "en"),
        "unmute-prod-website/p329_022.": Collection(CC_BY, "en"),
        "vctk/": Collection(CC_BY, "en"),
        "voice-donations/": Collection(CC0),
        "voice-zero/": Collection(CC0, "en"),
    }
}


def voices_in(address: HubAddress, format: VoiceFormat) -> list[PublishedVoice]:
    """Those that the format takes, under the names that a server gives them."""
    known, (_, paths) = COLLECTIONS.get(address.repo, {}), list_published(address.repo, address.path or "*")
    usable = sorted((each, path) for path in paths if (each := format.classify(path)) and not each.refusal)
    voices: dict[str, PublishedVoice] = {}
    for candidate, path in usable:
        start = max(filter(path.startswith, known), key=len, default="")
        licence, language = known.get(start, Collection())
        voice = PublishedVoice(candidate.name, address.repo, {path: path}, language, licence=licence)
        voices.setdefault(voice.name, voice)
    return list(voices.values())
