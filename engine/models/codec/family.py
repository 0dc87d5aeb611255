"""The codecs, as the registry knows them."""

from ...codecs.weights.files import holds_codec
from ...interface.config import Config
from ...interface.family import ModelFamily
from ...interface.slots import SlotModel
from ...interface.source import ModelSource
from ...runtime.installed import require_torch


class ServedCodecs(ModelFamily):
    """One family serves every codec. Which codec it is shows only when its file is read."""

    name = "codec"

    def recognises(self, source: ModelSource, config: Config) -> bool:
        return source.is_file or holds_codec(source)

    def load(self, slots: int | None, config: Config) -> SlotModel:
        require_torch()
        from .model import CodecModel

        return CodecModel(slots, config)


CODEC = ServedCodecs()
