"""Starts moshi-server's own Python service, from a copy of its `tts.py`."""

import atexit
import contextlib
import functools
import json
import shutil
import sys
import tempfile
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, cast
from unittest import mock

from moshi.models.tts import TTSModel

from ..common.errors import SetupError, first_line
from ..engine.interface.config import Config
from ..engine.interface.voices import open_library
from ..engine.models.kyutai.checkpoint.files import locate
from ..engine.models.kyutai.checkpoint.voices import EmbeddingFormat
from ..engine.models.kyutai.family import KYUTAI
from ..engine.runtime.device import choose_placement


def start_baseline(script: Path, slots: int, config: Config) -> Any:
    try:
        return _start(_import(script), slots, config)
    except Exception as error:  # It is someone else's program.
        raise SetupError(f"cannot start {script} as moshi-server's tts.py: {first_line(error)}") from None


def _import(script: Path) -> ModuleType:
    loader = SourceFileLoader("moshi_server_tts", str(script))
    module = sys.modules[loader.name] = ModuleType(loader.name)
    loader.exec_module(module)
    return module


def _start(module: ModuleType, slots: int, config: Config) -> Any:
    files = locate(config)
    if not isinstance(files.voices, EmbeddingFormat):
        raise SetupError("the baseline runs only models that take a speaker embedding")
    voice = open_library(
        KYUTAI, config, files.voices, lambda voice: cast(Any, voice), may_be_empty=False
    ).find(None)
    # It has no setting for the type, and would otherwise use bfloat16 even on a CPU.
    load = functools.partial(TTSModel.from_checkpoint_info, dtype=choose_placement(config).dtype)
    # It lasts as long as the process, since a service may watch its voices.
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="voxtick-"))
    with (
        mock.patch.object(TTSModel, "from_checkpoint_info", load),
        contextlib.redirect_stdout(None),
    ):
        # Only the voice in use, since it prepares each one that it finds on the device.
        Path(folder, f"voice{files.voices.suffix}").symlink_to(voice.source.fetch(voice.path).resolve())
        settings = {
            "config_path": files.config,
            "moshi_weight": files.language_model,
            "mimi_weight": files.mimi,
            "tokenizer": files.tokenizer,
            "voice_folder": folder,
            "default_voice": "voice",
            "log_folder": folder,
            "device": config.device,
            "n_q": json.loads(files.config.read_bytes())["dep_q"],
            # With one client, it is quickest when it never runs the depth model during the delay.
            "interleaved_text_only": 16 if slots == 1 else config.interleaved_text_only,
        }
        return module.init(slots, settings)
