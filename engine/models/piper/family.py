"""Piper, as the registry knows it."""

from pathlib import Path

from ....common.errors import SetupError
from ....voices.formats import VoiceFormat
from ....voices.traits import SPEAKER_MARK
from ...interface.config import Config
from ...interface.family import ModelFamily
from ...interface.slots import SlotModel
from .voices import PIPER_VOICE, PiperFormat, download_piper_voice


class PiperFamily(ModelFamily):
    name = "piper"
    is_built_in = is_suggested = cpu_only = True
    usual_voices = (PIPER_VOICE,)

    def voice_format(self, config: Config) -> VoiceFormat:
        return PiperFormat()

    def fetch_stock_voice(self, config: Config) -> Path:
        return download_piper_voice((config.default_voice or PIPER_VOICE).partition(SPEAKER_MARK)[0])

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
