"""`voxtick voices search` and `voxtick voices get`"""

from collections.abc import Iterator
from multiprocessing.pool import ThreadPool
from typing import Annotated, NamedTuple

import typer
from rapidfuzz import fuzz, process

from ...common.errors import SetupError, VoxtickError
from ...common.hub import SNAPSHOT_SCHEME
from ...common.paths import expand
from ...engine.interface.config import Config, parse_config
from ...engine.interface.family import ModelFamily
from ...engine.models.registry import FAMILIES
from ...voices.catalog import MAX_NAME_CHARACTERS
from ...voices.formats import canonical_name, without_audio_suffix
from ...voices.published import PublishedVoice, download_voice, licence_of, matches
from ...voices.sources import DOWNLOAD_THREADS
from ..options.shared import option, voice_folders

DEFAULT_FOLDER = "voices"
SIMILAR_ENOUGH = 70  # of 100, for a name to be suggested
PublisherOption = Annotated[
    str | None, option("model", "Only this model's voices. Default: those of every model.")
]


class Found(NamedTuple):
    family: ModelFamily
    config: Config
    voice: PublishedVoice


def search(
    words: Annotated[list[str], typer.Argument(help="A language, a country, or a part of a name.")],
    model: PublisherOption = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="The most to print for each model.")] = 50,
) -> None:
    """Find published voices. Prints the name, model, language and licence of each, with tabs between."""
    query = _checked(" ".join(words), "the words")
    is_empty = True
    for listed in _listings(model):
        found = [each for each in listed if matches(each.voice, query) and not each.voice.refusal]
        with ThreadPool(DOWNLOAD_THREADS) as pool:  # A licence may take a download.
            licences = pool.imap(licence_of, [each.voice for each in found[:limit]])
            for (_, config, voice), licence in zip(found, licences, strict=False):
                columns = voice.name, str(config.hf_repo), voice.language or "", licence
                typer.echo("\t".join(map(shown, columns)))
        if len(found) > limit:
            more = f"{len(found) - limit} more for {found[0].config.hf_repo}"
            typer.echo(f"There are {more}: add a word, or raise --limit", err=True)
        is_empty = is_empty and not found
    if is_empty:
        raise VoxtickError(f"no published voice matches {query!r}: try a language, such as French or fr")


def get(
    name: Annotated[str, typer.Argument(help="As `voxtick voices search` prints it.")],
    model: PublisherOption = None,
    voices: Annotated[
        list[str] | None,
        typer.Option("--voices", help=f"The folder for it. Also VOXTICK_VOICES. Default: {DEFAULT_FOLDER}."),
    ] = None,
) -> None:
    """Download a published voice into a folder, in place of any of the same name, and print its file."""
    addresses = voice_folders(voices) or [DEFAULT_FOLDER]
    if not (folder := next((each for each in addresses if not each.startswith(SNAPSHOT_SCHEME)), None)):
        raise VoxtickError("there is no folder to store voices in: pass one with --voices")
    family, config, voice = _find(canonical_name(_checked(name, "a name")), model)
    typer.echo(shown(str(download_voice(voice, family.voice_format(config), expand(folder)))))
    typer.echo(shown(f"Licence: {licence_of(voice)}"), err=True)
    usage = f"--model {config.hf_repo} --voices {folder}"
    typer.echo(shown(f"With {usage}, it is the voice {voice.name}"), err=True)


def shown(text: str) -> str:
    """A file's name can hold what a terminal would obey."""
    return text if text.isprintable() else ascii(text)


def _checked(text: str, what: str) -> str:
    if len(text) > MAX_NAME_CHARACTERS or not any(map(str.isalnum, text)):
        raise VoxtickError(
            f"{what} must have a letter or a digit, and up to {MAX_NAME_CHARACTERS} characters"
        )
    return text


def _find(name: str, model: str | None) -> Found:
    """As on a server, the name may be given with or without its suffixes."""
    names: list[str] = []
    for listed in _listings(model):
        bare = listed[0].family.voice_format(listed[0].config).bare_name(name)
        for each in listed:
            if bare in (each.voice.name, without_audio_suffix(each.voice.name)):
                return each
        names += [each.voice.name for each in listed]
    best = process.extractOne(
        name, names, scorer=fuzz.WRatio, processor=str.casefold, score_cutoff=SIMILAR_ENOUGH
    )
    advice = f"did you mean {best[0]!r}?" if best else "look for one with voxtick voices search"
    raise VoxtickError(f"no published voice is named {name!r}: {advice}")


def _listings(model: str | None) -> Iterator[list[Found]]:
    """Each model's voices, if it has any. One that cannot be listed does not hide the others'."""
    failures: list[SetupError] = []
    any_listed = False
    for family, config in _models(model):
        try:
            listed = [Found(family, config, voice) for voice in family.published_voices(config)]
        except SetupError as error:
            failures.append(error)
            continue
        if listed:
            any_listed = True
            yield listed
    if not any_listed:
        raise failures[0] if failures else VoxtickError(f"the Hub lists no voices for {model or 'any model'}")
    for error in failures:
        typer.echo(f"Some voices are left out: {error}", err=True)


def _models(model: str | None) -> list[tuple[ModelFamily, Config]]:
    """A family's name stands for its usual model."""
    usual = [
        (family, Config(hf_repo=family.name) if family.is_built_in else Config())
        for family in FAMILIES
        if model in (None, family.name)
    ]
    if usual:
        return usual
    config = parse_config({"hf_repo": model})
    return [(FAMILIES.recognise(config), config)]
