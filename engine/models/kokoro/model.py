"""Kokoro as a phrase model. It makes each phrase whole, at several times the cost of a small model."""

import json
from functools import partial
from pathlib import Path

from ....common.errors import SetupError, first_line
from ....common.garbage import return_freed_memory
from ....common.hub import download_file
from ....common.paths import expand
from ...interface.capacity import BUSY_SHARE
from ...interface.config import Config
from ..phrase.cores import CORES
from ..phrase.model import PhraseModel
from .network import Network
from .speaker import KokoroSpeaker
from .voices import KokoroFormat

NETWORK_FILE, TOKENS_FILE = "onnx/model.onnx", "tokenizer.json"


class KokoroModel(PhraseModel):
    settings = frozenset({"seed"})  # Any seed repeats, since there is no noise.
    starts_short = True
    voices_kept = 128  # Each is half a megabyte, and measuring its loudness again would take seconds.

    def __init__(self, slots: int | None, config: Config, source: str) -> None:
        """`source` is a folder or a Hub repository."""
        super().__init__(slots, config, KokoroFormat(), self._speaker, "ONNX Runtime", reads_phonemes=True)
        fetch = partial(_fetch, source)
        file = fetch(TOKENS_FILE)
        try:
            self._tokens = dict(json.loads(file.read_bytes())["model"]["vocab"])
            self._network = Network(file := fetch(NETWORK_FILE))
        except SetupError:
            raise
        except Exception as error:  # Damaged files fail in each loader's own way.
            raise SetupError(f"{file} is damaged, or not Kokoro's ({first_line(error)})") from error
        return_freed_memory()

    @property
    def most_streams(self) -> float:
        """The warm-up tells what speech costs, so a burst of first callers is not all let in."""
        by_processor = int(BUSY_SHARE * CORES / self._network.cost.per_audio_second)
        return min(super().most_streams, max(1, by_processor))

    def _speaker(self, file: Path) -> KokoroSpeaker:
        return KokoroSpeaker(self._network, self._tokens, file)


def _fetch(source: str, name: str) -> Path:
    if not (folder := expand(source)).is_dir():
        return download_file(source, name)
    if not (folder / name).is_file():
        raise SetupError(f"the checkpoint file {folder / name} does not exist")
    return folder / name
