"""Piper, as the registry knows it."""

from ....common.errors import SetupError
from ....voices.formats import VoiceFormat
from ....voices.published import PublishedVoice
from ....voices.sources import FixedFiles, Source
from ....voices.traits import SPEAKER_MARK
from ...interface.config import Config
from ...interface.family import ModelFamily
from ...interface.slots import SlotModel
from .published import published_voices
from .voices import PIPER_VOICE, PiperFormat, download_piper_voice


class PiperFamily(ModelFamily):
    name = "piper"
    is_built_in = is_suggested = cpu_only = True
    usual_voices = (PIPER_VOICE,)

    def voice_format(self, config: Config) -> VoiceFormat:
        return PiperFormat()

    def stock_voices(self, config: Config) -> Source:
        file = download_piper_voice((config.default_voice or PIPER_VOICE).partition(SPEAKER_MARK)[0])
        return FixedFiles(file, file.with_name(f"{file.name}.json"))

    def published_voices(self, config: Config) -> list[PublishedVoice]:
        return published_voices()

    def load(self, slots: int | None, config: Config) -> SlotModel:
        from ..phrase.model import PhraseModel

        try:
            from .speaker import PiperSpeaker
        except ImportError as error:
            raise SetupError(
                f"the extra 'piper' is missing (cannot import {error.name}): "
                "pip install 'piper-tts[alignment]'"
            ) from error
        return PhraseModel(slots, config, PiperFormat(), PiperSpeaker, "ONNX Runtime", reads_phonemes=True)


PIPER = PiperFamily()
