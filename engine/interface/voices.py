"""Opens the library of voices that a config asks for. It needs no torch, so the gateway can do it."""

from collections.abc import Callable
from pathlib import Path

from ...common.errors import RequestError, SetupError
from ...common.hub import SNAPSHOT_SCHEME, parse_address
from ...voices.formats import ONLY_VOICE, NoVoices, Prepared, Raw, VoiceFormat
from ...voices.library import Library
from ...voices.sources import FixedFiles, Folder, open_source
from .config import Config
from .family import ModelFamily


def voice_addresses(family: ModelFamily, config: Config) -> list[str]:
    """The folders and Hub snapshots that the user has named, or else the family's own."""
    given = config.voice_folder if isinstance(config.voice_folder, list) else [config.voice_folder]
    return [str(address) for address in given if address] or family.voice_folders(config)


def check_folders(family: ModelFamily, config: Config) -> None:
    """Reports a mistyped folder at once, rather than after the model has loaded."""
    for address in voice_addresses(family, config):
        if not parse_address(address, SNAPSHOT_SCHEME):
            Folder(address)


def check_stock(library: Library) -> None:
    """For a library that has only its family's stock voices. A mirror of the Hub may lack them."""
    if library.default is None:
        takes = library.format.takes
        raise SetupError(f"the Hub lists no voices for this model: pass --voices with a folder of {takes}")


def open_library(
    family: ModelFamily,
    config: Config,
    format: VoiceFormat,
    encode: Callable[[Raw], Prepared],
    may_be_empty: bool,
) -> Library:
    """Returns once the default voice is prepared: a broken one should stop the start, not each stream."""
    sources = list(map(open_source, voice_addresses(family, config)))
    if isinstance(format, NoVoices):
        sources.append(FixedFiles(Path(ONLY_VOICE)))
    library = Library(format, sources, encode)
    if library.default is None and (stock := family.stock_voices(config)):
        library = Library(format, [*sources, stock], encode)
        if not sources:  # No voice could be added later either.
            check_stock(library)
    library.choose_default(config.default_voice, ("default", *family.usual_voices))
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
