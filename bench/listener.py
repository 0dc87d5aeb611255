"""Has Whisper read speech, and counts the words that it got wrong."""

import io
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from ..common.errors import SetupError, first_line
from ..common.hub import download_file
from ..gateway.audio.encoding import to_s16le
from ..gateway.audio.headers import wav_header
from ..voices.audio_file import read_audio

WHISPER = "openai/whisper-base"
FEATURES_FILE = "preprocessor_config.json"
RATE = 16_000
WINDOW = 30 * RATE
PAUSE = RATE // 5
# Twice what quick speech needs. On noise Whisper repeats itself for as long as it is allowed to.
TOKENS_PER_SECOND = 10


def check_whisper(name: str) -> None:
    """Checks the model's name before a long run. This takes a moment, where loading takes seconds."""
    if not find_spec("transformers"):
        raise SetupError(
            "the extra 'quality' is missing (cannot import transformers): pip install transformers"
        )
    if not (Path(name).is_dir() or name.startswith((".", "/"))):
        download_file(name, FEATURES_FILE)
    elif not Path(name, FEATURES_FILE).is_file():
        raise SetupError(f"{name} is not the folder of a Whisper model: it has no {FEATURES_FILE}")


class WhisperListener:
    def __init__(self, name: str = WHISPER, language: str = "en") -> None:
        from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

        logging.set_verbosity_error()  # From version 5, it warns at each clip.
        logging.disable_progress_bar()
        try:
            self._processor: Any = WhisperProcessor.from_pretrained(name)
            self._model: Any = WhisperForConditionalGeneration.from_pretrained(name)
        except (OSError, TypeError, ValueError) as error:
            raise SetupError(f"cannot load {name} as a Whisper model: {first_line(error)}") from None
        self._language = language
        # The models for English alone refuse to be told a language.
        self._options = {"language": language} if self._model.generation_config.is_multilingual else {}

    def hear(self, pcm: np.ndarray) -> str:
        """`pcm` is at 24 kHz, and of any length."""
        if not len(pcm):
            return ""
        audio = read_audio(io.BytesIO(wav_header() + to_s16le(pcm)), RATE)
        return " ".join(map(self._read, windows(audio)))

    def errors(self, texts: Sequence[str], heard: Sequence[str]) -> tuple[int, int]:
        """The words that were changed, dropped or added, and the words in the texts."""
        pairs = [(self._words(text), self._words(each)) for text, each in zip(texts, heard, strict=True)]
        return sum(Levenshtein.distance(*pair) for pair in pairs), sum(len(words) for words, _ in pairs)

    def _words(self, text: str) -> list[str]:
        """Without case and punctuation. In English, "twenty" and "20" are also the same."""
        tokenizer = self._processor.tokenizer
        return (tokenizer.normalize if self._language == "en" else tokenizer.basic_normalize)(text).split()

    def _read(self, audio: np.ndarray) -> str:
        inputs = self._processor(audio, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
        limit = TOKENS_PER_SECOND * (1 + len(audio) // RATE)
        tokens = self._model.generate(**inputs, **self._options, max_new_tokens=limit)
        return self._processor.decode(tokens[0], skip_special_tokens=True).strip()


def windows(audio: np.ndarray) -> Iterator[np.ndarray]:
    """Cuts at the quietest moment in the last third of each window.

    Whisper's own way with long audio follows its timestamps, which on bad speech skip ahead or crawl.
    """
    while len(audio) > WINDOW:
        first = 2 * WINDOW // 3
        energy = np.square(audio[first:WINDOW], dtype=np.float64).cumsum()
        cut = first + int((energy[PAUSE:] - energy[:-PAUSE]).argmin()) + PAUSE // 2
        yield audio[:cut]
        audio = audio[cut:]
    yield audio
