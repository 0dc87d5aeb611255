"""The two kinds of voice that Kyutai's models take: speaker embeddings, and recordings to continue."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar

import numpy as np

from .....common.errors import RequestError
from .....voices.embedding import Embedding, check_embedding, looks_like_embedding, read_embedding
from .....voices.files import open_file
from .....voices.formats import TENSOR_SUFFIX, Prepared, Raw, Upload, VoiceFormat, is_audio
from .....voices.recording import MAX_PREFIX_FRAMES, Prefix, Recording, read_recording

CLONING_MODEL = "kyutai/tts-0.75b-en-public"
NO_ENCODER = (
    "this model needs a voice encoder to turn audio into a voice, and Kyutai has not published it. "
    f"Pass one with --voice-encoder, or clone with --model {CLONING_MODEL}"
)


@dataclass(frozen=True)
class EmbeddingFormat(VoiceFormat):
    suffix: str  # It names the checkpoint for which an embedding was made.
    channels: int
    has_encoder: bool = False  # With one, a recording can be made into an embedding.

    @property
    def takes(self) -> str:
        return f"embeddings, named NAME{self.suffix}"

    def refusal(self, path: str) -> str:
        if match := TENSOR_SUFFIX.search(path):
            is_anothers = match[1] and match[0] != self.suffix
            return f"it was made for another model: this one takes NAME{self.suffix}" if is_anothers else ""
        if is_audio(path):
            return "" if self.has_encoder else NO_ENCODER
        return self.other_kind

    def parse(self, file: Path, version: object) -> Raw:
        with open_file(file) as data:
            return (
                read_embedding(data, self.channels) if file.suffix == ".safetensors" else read_recording(data)
            )

    def read_upload(self, data: BinaryIO) -> Embedding | Recording:
        if _holds_embedding(data):
            return read_embedding(data, self.channels)
        recording = read_recording(data)
        if not self.has_encoder:
            raise RequestError(NO_ENCODER)
        return recording

    def file_for(self, upload: Upload, encode: Callable[[Raw], Prepared]) -> tuple[str, bytes]:
        embedding = encode(upload.voice) if isinstance(upload.voice, Recording) else upload.voice
        assert isinstance(embedding, Embedding)
        return (upload.replaces or upload.name) + self.suffix, embedding.to_file()

    def inline(self, array: np.ndarray) -> Embedding:
        return check_embedding(array, self.channels)


@dataclass(frozen=True)
class PrefixFormat(VoiceFormat):
    """The model clones a recording by going on from its codes."""

    removes_replaced_file: ClassVar[bool] = True

    codebooks: int = 0
    codes: int = 0  # in each codebook

    @property
    def takes(self) -> str:
        return "audio files"

    def refusal(self, path: str) -> str:
        return "" if is_audio(path) else self.other_kind

    def parse(self, file: Path, version: object) -> Raw:
        with open_file(file) as data:
            return read_recording(data)

    def read_upload(self, data: BinaryIO) -> Recording:
        if _holds_embedding(data):
            raise RequestError(self.other_kind)
        return read_recording(data)

    def file_for(self, upload: Upload, encode: Callable[[Raw], Prepared]) -> tuple[str, bytes]:
        """A name with a suffix such as `.mp3` promises that format, so the bytes are kept as they came."""
        if not is_audio(upload.name):
            return f"{upload.name}.wav", upload.voice.to_file()
        upload.data.seek(0)
        return upload.name, upload.data.read()

    def prompt(self, codes: list[list[int]]) -> Prefix:
        """Codebooks past the model's own are dropped."""
        lengths = set(map(len, codes))
        if len(codes) < self.codebooks or len(lengths) != 1 or not 0 < min(lengths) <= MAX_PREFIX_FRAMES:
            raise RequestError(
                f"give {self.codebooks} lists, one per codebook, each of 1 to {MAX_PREFIX_FRAMES} frames"
            )
        if not all(0 <= code < self.codes for codebook in codes for code in codebook):
            raise RequestError(f"a code is outside 0 to {self.codes - 1}")
        return Prefix.of(np.array(codes[: self.codebooks]))


def _holds_embedding(data: BinaryIO) -> bool:
    start = data.read(16)
    data.seek(0)
    return looks_like_embedding(start)
