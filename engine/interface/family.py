"""What is known about a kind of model before it is loaded, and how a source is told to be of that kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...common.errors import SetupError
from ...common.hub import SNAPSHOT_SCHEME, parse_address
from ...voices.formats import NoVoices, VoiceFormat
from ...voices.published import PublishedVoice
from ...voices.repositories import voices_in
from ...voices.sources import Source
from .config import Config
from .slots import SlotModel
from .source import ModelSource


class ModelFamily(ABC):
    """Each kind of model has one subclass, whose instance is listed in the registry.

    The gateway holds it and pickles it for the worker. So its class must be importable in both, and its
    module must leave torch and other heavy or optional packages for `load` to import.
    """

    name: str
    is_built_in: bool = False  # It has no checkpoint to point to, so its source is simply its name.
    is_suggested: bool = False  # Its name is offered to a user whose source names no model.
    cpu_only: bool = False
    usual_voices: tuple[str, ...] = ()  # The first that exists is the default, unless one is named "default".

    def recognises(self, source: ModelSource, config: Config) -> bool:
        """Whether the source holds a model of this family, even one that is damaged or lacks files."""
        return False

    def voice_format(self, config: Config) -> VoiceFormat:
        """For tools that check voices without a worker. A server asks the loaded model instead."""
        return NoVoices()

    def voice_folders(self, config: Config) -> list[str]:
        """Where the voices are if the user names no folder."""
        return []

    def stock_voices(self, config: Config) -> Source | None:
        """What to speak with if the folders hold no voice. It may ask the Hub."""
        return None

    def published_voices(self, config: Config) -> list[PublishedVoice]:
        """What `voxtick voices` can find and download for this model. It may ask the Hub."""
        on_hub = filter(None, (parse_address(each, SNAPSHOT_SCHEME) for each in self.voice_folders(config)))
        return [voice for address in on_hub for voice in voices_in(address, self.voice_format(config))]

    @abstractmethod
    def load(self, slots: int | None, config: Config) -> SlotModel:
        """Runs in the worker. Without `slots`, the model takes as many as fit."""


class FamilyRegistry:
    def __init__(self, families: Iterable[ModelFamily], fallback: ModelFamily) -> None:
        """`fallback` gets the folders and repositories that no family recognises, and says what they lack."""
        self._families = list(families)
        self._fallback = fallback

    def __iter__(self) -> Iterator[ModelFamily]:
        return iter(self._families)

    def add(self, family: ModelFamily) -> None:
        """It is asked before the families that were already there, so that none can claim its sources."""
        if any(each.name == family.name for each in self._families):
            raise ValueError(f"there is already a family of models named {family.name!r}")
        self._families.insert(0, family)

    def built_in(self, source: str) -> ModelFamily | None:
        """The family whose name this is. It reads no file and does not ask the Hub."""
        return next((each for each in self._families if each.is_built_in and each.name == source), None)

    def recognise(self, config: Config) -> ModelFamily:
        """It may ask the Hub, so it must not run on an event loop."""
        if family := self.built_in(address := str(config.hf_repo)):
            return family
        source = ModelSource(address)
        if not (source.is_folder or source.is_file or source.is_repo):
            names = " or ".join(repr(each.name) for each in self._families if each.is_suggested)
            raise SetupError(
                f"the model {address!r} is neither a folder, a Hub id such as OWNER/NAME, nor {names}"
            )
        with suppress(SetupError):  # Loading a source that cannot be read will say why.
            for family in self._families:
                if family.recognises(source, config):
                    return family
        return self._fallback
