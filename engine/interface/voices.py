"""Opens the library of voices that a config asks for. It needs no torch, so the gateway can do it."""

import re
from collections.abc import Callable
from pathlib import Path

from ..voices.errors import RequestError, SetupError
from ..voices.formats import ONLY_VOICE, Prepared, Raw, VoiceFormat
from ..voices.hub import download_file
from ..voices.library import Library
from ..voices.sources import SNAPSHOT_SCHEME, FixedFiles, Folder, open_source
from .codecs.files import is_codec
from .config import BUILT_IN_MODELS, Config
from .dsm.files import expand

KYUTAI_VOICES = "hf-snapshot://kyutai/tts-voices"
PIPER_VOICES, PIPER_VOICE = "rhasspy/piper-voices", "en_US-ljspeech-medium"
USUAL_DEFAULTS = ("default", "unmute-prod-website/default_voice.wav", PIPER_VOICE)


def addresses(config: Config) -> list[str]:
    given = config.voice_folder if isinstance(config.voice_folder, list) else [config.voice_folder]
    if any(given) or config.hf_repo in BUILT_IN_MODELS or is_codec(config, ask_hub=False):
        return [str(address) for address in given if address]
    folder = expand(config.hf_repo)
    return [str(folder / "voices") if folder.is_dir() else KYUTAI_VOICES]


def check_folders(config: Config) -> None:
    """So that a mistyped one does not wait for the model to load."""
    for address in addresses(config):
        if not address.startswith(SNAPSHOT_SCHEME):
            Folder(address)


def open_library(
    config: Config, format: VoiceFormat, encode: Callable[[Raw], Prepared], may_be_empty: bool
) -> Library:
    """Returns once the default voice is prepared: a broken one should stop the start, not each stream."""
    sources = list(
        map(open_source, addresses(config) if format.kind != "none" or config.voice_folder else [])
    )
    if format.kind == "none":
        sources.append(FixedFiles(Path(ONLY_VOICE)))
    library = Library(format, sources, encode)
    if format.kind == "piper" and library.default is None:
        stock = download_piper_voice(config.default_voice or PIPER_VOICE)
        library = Library(format, [*sources, FixedFiles(stock)], encode)
    library.choose_default(config.default_voice, USUAL_DEFAULTS)
    if config.prefetch_voices:
        library.prefetch()
    try:
        if library.default or not may_be_empty:
            library.request(library.find(None)).result()
    except RequestError as error:
        rejected = [] if library.default else library.describe()["rejected"]
        example = "".join(f". Of {each['file']!r}: {each['reason']}" for each in rejected[:1])
        raise SetupError(f"{error}{example}") from None
    library.watch()
    return library


def download_piper_voice(name: str) -> Path:
    match = re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", name)
    if match is None:
        raise SetupError(f"{name!r} is not the name of a Piper voice, such as {PIPER_VOICE!r}")
    locale, language, speaker, quality = match.groups()
    path = f"{language}/{locale}/{speaker}/{quality}/{name}.onnx"
    download_file(PIPER_VOICES, f"{path}.json")
    return download_file(PIPER_VOICES, path)
