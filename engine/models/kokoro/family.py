"""Kokoro, as the registry knows it."""

from ....common.errors import SetupError
from ....common.hub import SNAPSHOT_SCHEME, list_published
from ....common.paths import expand
from ....voices.formats import VoiceFormat
from ....voices.published import PublishedVoice
from ....voices.sources import Source, open_source
from ...interface.config import Config
from ...interface.family import ModelFamily
from ...interface.slots import SlotModel
from ...interface.source import ModelSource
from .languages import SEXES, language_by_name, name_letters
from .voices import VOICE_FOLDER, KokoroFormat

REPO, LICENCE = "onnx-community/Kokoro-82M-v1.0-ONNX", "Apache-2.0"
MODEL_TYPE = "style_text_to_speech_2"  # in its config.json
VOICE_PATTERN = f"{VOICE_FOLDER}??_*.bin"  # This leaves out `af.bin`, which is for an earlier network.


class KokoroFamily(ModelFamily):
    name = "kokoro"
    is_built_in = is_suggested = cpu_only = True
    usual_voices = ("af_heart",)

    def recognises(self, source: ModelSource, config: Config) -> bool:
        return source.address == REPO or source.settings().get("model_type") == MODEL_TYPE

    def voice_format(self, config: Config) -> VoiceFormat:
        return KokoroFormat()

    def voice_folders(self, config: Config) -> list[str]:
        folder = expand(self._source(config)) / VOICE_FOLDER
        return [str(folder)] if folder.is_dir() else []

    def stock_voices(self, config: Config) -> Source:
        return open_source(f"{SNAPSHOT_SCHEME}{REPO}/{VOICE_PATTERN}")

    def published_voices(self, config: Config) -> list[PublishedVoice]:
        format = KokoroFormat()
        return [
            PublishedVoice(
                format.bare_name(path),
                REPO,
                {path.removeprefix(VOICE_FOLDER): path},
                language=None if format.refusal(path) else language_by_name(path).tag,
                keywords=SEXES.get(name_letters(path)[1], ""),
                licence=LICENCE,
                refusal=format.refusal(path),
            )
            for path in list_published(REPO, VOICE_PATTERN)[1]
            if path.endswith(format.suffix)
        ]

    def load(self, slots: int | None, config: Config) -> SlotModel:
        try:
            from .model import KokoroModel
        except ImportError as error:
            raise SetupError(
                f"the extra 'kokoro' is missing (cannot import {error.name}): "
                "pip install onnxruntime espeakng-loader"
            ) from error
        return KokoroModel(slots, config, self._source(config))

    def _source(self, config: Config) -> str:
        return REPO if str(config.hf_repo) == self.name else str(config.hf_repo)


KOKORO = KokoroFamily()
