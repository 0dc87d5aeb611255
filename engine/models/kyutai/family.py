"""Kyutai's text-to-speech models, as the registry knows them."""

from fnmatch import filter as matching

from ....common.paths import expand
from ....voices.formats import VoiceFormat
from ...interface.config import KYUTAI_MODEL, Config
from ...interface.family import ModelFamily
from ...interface.slots import SlotModel
from ...interface.source import ModelSource
from ...runtime.installed import require_torch
from .checkpoint.files import voice_format
from .checkpoint.voices import CLONING_MODEL, EmbeddingFormat, PrefixFormat

PUBLISHED_VOICES = "hf-snapshot://kyutai/tts-voices"
# The language model and the text tokenizer. They give away a checkpoint that has lost its config.json.
OWN_FILES = ("dsm_tts_*.safetensors", "tokenizer_spm_*.model")


class KyutaiFamily(ModelFamily):
    name = "kyutai"
    usual_voices = ("unmute-prod-website/default_voice.wav",)

    def recognises(self, source: ModelSource, config: Config) -> bool:
        return (
            source.address in (KYUTAI_MODEL, CLONING_MODEL)
            or bool(config.config_path)
            or any(matching(source.names, pattern) for pattern in OWN_FILES)
            or "tts_config" in source.settings()
        )

    def voice_format(self, config: Config) -> VoiceFormat:
        """Those of the published models are known, so their voices can be checked without a download."""
        if str(config.hf_repo) == KYUTAI_MODEL:
            return EmbeddingFormat(".1e68beda@240.safetensors", 512, config.voice_encoder is not None)
        return PrefixFormat() if str(config.hf_repo) == CLONING_MODEL else voice_format(config)

    def voice_folders(self, config: Config) -> list[str]:
        folder = expand(config.hf_repo)
        return [str(folder / "voices") if folder.is_dir() else PUBLISHED_VOICES]

    def load(self, slots: int | None, config: Config) -> SlotModel:
        require_torch()
        from .model import KyutaiModel

        return KyutaiModel(slots, config)


KYUTAI = KyutaiFamily()
