"""Which files are voices for a model, what they are called, and how they are read."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple

import numpy as np

from ..common.errors import RequestError
from .audio_file import AUDIO_SUFFIXES
from .embedding import VOICE_FRAMES, Embedding, check_embedding
from .recording import Prefix, Recording
from .traits import Traits, language_tag, read_settings

ONLY_VOICE = "default"  # of a model that takes none. It has no file.
TENSOR_SUFFIX = re.compile(r"(\.\w+@\d+)?\.safetensors$")


@dataclass(frozen=True)
class VoiceFile:
    """A voice that is too large to send to a worker, so each worker loads it from its file and keeps it."""

    path: Path
    version: object  # changes when the file or its settings do
    speaker: int | None = None  # if one of several was asked for


Raw = Embedding | Recording | VoiceFile  # as read from a file
Prepared = Embedding | Prefix | VoiceFile  # as a model takes it


class Candidate(NamedTuple):
    """A file that may be a voice. Of several with one name, the one that sorts first is the voice."""

    refusal: str
    rank: int
    name: str


class Upload(NamedTuple):
    """A voice that a user has sent, and that the format has read and accepted."""

    name: str
    voice: Embedding | Recording
    data: BinaryIO  # as it was sent
    replaces: str | None  # the full name of a voice that already answers to `name`


def canonical_name(name: str) -> str:
    """macOS stores accents decomposed, and clients type them composed."""
    return unicodedata.normalize("NFC", name)


def without_model_suffix(name: str) -> str:
    return TENSOR_SUFFIX.sub("", name).removesuffix(".onnx")


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)


def without_audio_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_audio(name) else name


@dataclass(frozen=True)
class VoiceFormat(ABC):
    """The kind of voice that a model takes. Each family of models supplies a subclass.

    A worker sends it to the gateway, so it must be picklable and must not import torch. Its methods raise
    `RequestError` with a reason that a user can act on.
    """

    # Whether an upload deletes an older file of the same voice that has another suffix.
    removes_replaced_file: ClassVar[bool] = False
    # Whether bad settings reject a voice. Otherwise a JSON file of the same name may be anything.
    needs_settings: ClassVar[bool] = False

    @property
    @abstractmethod
    def takes(self) -> str:
        """Completes the sentence "this model takes ..."."""

    @abstractmethod
    def refusal(self, path: str) -> str:
        """Why a file with this name is not this model's kind of voice. Empty if it is."""

    @abstractmethod
    def parse(self, file: Path, version: object) -> Raw:
        """Reads and checks a file whose name was not refused. It should be opened with `open_file`."""

    @property
    def other_kind(self) -> str:
        """The usual refusal."""
        return f"it is for another model: this one takes {self.takes}"

    def bare_name(self, path: str) -> str:
        return without_model_suffix(path)

    def settings_paths(self, path: str) -> tuple[str, ...]:
        """Where the JSON file that describes this voice may be. The first that exists counts."""
        name = self.bare_name(path)
        return f"{name}.json", f"{without_audio_suffix(name)}.json"

    def settings_file(self, file: Path) -> Path | None:
        return next(filter(Path.is_file, map(file.with_name, self.settings_paths(file.name))), None)

    def traits_by_name(self, path: str) -> Traits:
        """Those of a voice that has no settings."""
        return Traits()

    def read_traits(self, settings_file: Path) -> Traits:
        """It must be quick, because it is done for every voice before the voice is listed."""
        stated = read_settings(settings_file).get("language")
        if (language := language_tag(stated)) is None and stated not in (None, ""):
            raise RequestError(
                f'"language" in {settings_file.name} must be a tag such as "fr" or "en-US", '
                f"not {stated!r:.40}"
            )
        return Traits(language)

    def rank(self, path: str) -> int | None:
        """`None` for a file that is no model's voice, which is ignored rather than listed as rejected.

        The lowest rank wins a name, so that an embedding is used and not the audio that it was made from.
        """
        if match := TENSOR_SUFFIX.search(path):
            return 0 if match[1] else 1
        if path.endswith(".onnx"):
            return 0
        return 2 if is_audio(path) else None

    def classify(self, path: str) -> Candidate | None:
        if (rank := self.rank(path)) is None:
            return None
        return Candidate(self.refusal(path), rank, canonical_name(self.bare_name(path)))

    def read(self, file: Path, version: object = None) -> Raw:
        candidate = self.classify(file.name)
        if candidate is None or candidate.refusal:
            raise RequestError(candidate.refusal if candidate else f"this model takes {self.takes}")
        try:
            voice = self.parse(file, version)
            if self.needs_settings and (settings := self.settings_file(file)):
                self.read_traits(settings)
            return voice
        except OSError as error:
            raise RequestError(f"it cannot be read: {error.strerror}") from None

    def read_upload(self, data: BinaryIO) -> Embedding | Recording:
        """An upload has no file name, so its content decides."""
        raise RequestError(f"this model takes {self.takes}")

    def file_for(self, upload: Upload, encode: Callable[[Raw], Prepared]) -> tuple[str, bytes]:
        """The path and the content under which to store what `read_upload` has accepted."""
        raise RequestError(f"this model takes {self.takes}")

    def inline(self, array: np.ndarray) -> Embedding:
        """A voice that a client sends as numbers, for one stream."""
        raise RequestError("this model takes voices by name, not as embeddings")

    def prompt(self, codes: list[list[int]]) -> Prefix:
        """A voice that a client sends as a list of frames for each codebook, for one stream."""
        raise RequestError("this model takes voices by name, not as codes")


@dataclass(frozen=True)
class NoVoices(VoiceFormat):
    """Every stream needs a voice to open with, so a model that takes none gets one placeholder."""

    @property
    def takes(self) -> str:
        return "no voices"

    def settings_paths(self, path: str) -> tuple[str, ...]:
        return ()

    def rank(self, path: str) -> int | None:
        return 0 if path == ONLY_VOICE else super().rank(path)

    def refusal(self, path: str) -> str:
        return "" if path == ONLY_VOICE else self.other_kind

    def parse(self, file: Path, version: object) -> Raw:
        return check_embedding(np.ones((1, 1, VOICE_FRAMES)), 1)


@dataclass(frozen=True)
class FileFormat(VoiceFormat):
    """Voices that a worker loads from their own files. A subclass may check a file sooner, in `parse`."""

    title: str  # the model's, for messages
    suffix: str

    @property
    def takes(self) -> str:
        return f"{self.title} voices, named NAME{self.suffix}"

    def bare_name(self, path: str) -> str:
        return path.removesuffix(self.suffix) if path.endswith(self.suffix) else super().bare_name(path)

    def rank(self, path: str) -> int | None:
        return 0 if path.endswith(self.suffix) else super().rank(path)

    def refusal(self, path: str) -> str:
        return "" if path.endswith(self.suffix) else self.other_kind

    def parse(self, file: Path, version: object) -> Raw:
        return VoiceFile(file, version)
