"""`voxtick voices`: on a running server with `--url`, or else on a folder."""

import json
import logging
import urllib.error
import urllib.request
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from ...common.errors import RequestError, VoxtickError, first_line
from ...common.paths import expand
from ...engine.interface.config import KYUTAI_MODEL, Config, parse_config
from ...engine.interface.family import ModelFamily
from ...engine.interface.voices import check_stock, voice_addresses
from ...engine.models.codec.family import CODEC
from ...engine.models.kyutai.checkpoint.files import mimi_config_of
from ...engine.models.kyutai.checkpoint.voices import CLONING_MODEL, EmbeddingFormat
from ...engine.models.registry import FAMILIES
from ...engine.runtime.installed import require_torch
from ...voices.formats import FileFormat, NoVoices, Prepared, Raw, without_model_suffix
from ...voices.library import Library
from ...voices.recording import SAMPLE_RATE, Recording
from ...voices.sources import open_source
from ...voices.store import add_voice, copy_voice
from ..options.shared import VoiceEncoderOption, VoicesOption, option, server_url, voice_folders
from .published_voices import get, search, shown

app = typer.Typer(help="Find, download, list, add and check voices.", no_args_is_help=True)
app.command()(search)
app.command()(get)

HTTP_SECONDS = 300
VoicesModelOption = Annotated[
    str | None, option("model", "The model that the voices are for. Default: told by the files.")
]
UrlOption = Annotated[str | None, option("url", "Use a running server, such as localhost:8080.")]
AdminKeyOption = Annotated[str | None, option("admin-key", "The server's admin key.")]


@app.command("list")
def list_voices(
    url: UrlOption = None,
    api_key: Annotated[str | None, option("api-key", "The server's key.")] = None,
    model: VoicesModelOption = None,
    voices: VoicesOption = None,
    voice_encoder: VoiceEncoderOption = None,
    languages: Annotated[
        bool, typer.Option("--languages", help="Add a tab and each one's language.")
    ] = False,
) -> None:
    """Print each voice's name, and on standard error each rejected file with the reason."""
    if url and not voices:
        listing = _ask(url, "GET", "", api_key)
    else:
        library = _open_library(model, voices, voice_encoder, with_stock=True)
        library.check_all()
        listing = library.describe()
    for voice in listing["voices"]:
        columns = [voice["name"], voice.get("language") or ""] if languages else [voice["name"]]
        typer.echo("\t".join(map(shown, columns)))
    for rejected in listing["rejected"]:
        typer.echo(shown(f"Rejected {rejected['file']}: {rejected['reason']}"), err=True)


@app.command()
def add(
    file: Annotated[Path, typer.Argument(help="An embedding, an audio file, or a Piper or Kokoro voice.")],
    name: Annotated[str | None, typer.Option(help="Default: the file's.")] = None,
    url: UrlOption = None,
    admin_key: AdminKeyOption = None,
    model: VoicesModelOption = None,
    voices: VoicesOption = None,
    voice_encoder: VoiceEncoderOption = None,
) -> None:
    """Check a voice and store it, in place of any of the same name."""
    name = name or without_model_suffix(file.name)
    try:
        with file.open("rb") as data:
            if url and not voices:
                suffix = file.name.removeprefix(without_model_suffix(file.name))  # It names the model.
                name = _ask(
                    url, "PUT", f"/{quote(without_model_suffix(name) + suffix)}", admin_key, data.read()
                )["name"]
            elif isinstance(
                (library := _open_library(model, voices, voice_encoder, file.name)).format, FileFormat
            ):
                name = copy_voice(library, name, file)
            else:
                name, _ = add_voice(library, name, data, file.name)
    except OSError as error:
        raise VoxtickError(f"cannot read {file}: {error.strerror}") from None
    typer.echo(f"Added {name}", err=True)


@app.command()
def check(
    paths: Annotated[list[Path] | None, typer.Argument(help="Files or folders. Default: --voices.")] = None,
    model: VoicesModelOption = None,
    voices: VoicesOption = None,
    voice_encoder: VoiceEncoderOption = None,
) -> None:
    """Say for each file whether the model can use it, and if not, why. Exits with 1 if any is rejected."""
    results: list[tuple[str, str | None]] = []
    for path in paths or [None]:
        if path is None or path.is_dir():
            library = _open_library(model, [str(path)] if path else voices, voice_encoder)
            library.check_all()
            results += [(entry.path, entry.reason) for entry in library.catalog.entries.values()]
            continue
        try:
            config = _config(model or _model_for([path.name], voice_encoder), None, voice_encoder)
            voice = _family(config).voice_format(config).read(path)
            used = f" ({len(voice.pcm) / SAMPLE_RATE:.1f} s used)" if isinstance(voice, Recording) else ""
            results.append((f"{path}{used}", None))
        except RequestError as error:
            results.append((str(path), str(error)))
    for file, reason in results:
        typer.echo(shown(f"rejected  {file}: {reason}" if reason else f"ok        {file}"))
    if not results:
        raise VoxtickError("there are no voice files to check")
    raise typer.Exit(any(reason for _, reason in results))


def _model_for(files: list[str], encoder: Path | None) -> str:
    for family in filter(lambda each: each.is_built_in, FAMILIES):
        format = family.voice_format(Config(hf_repo=family.name))
        if isinstance(format, FileFormat) and any(file.endswith(format.suffix) for file in files):
            return family.name
    return KYUTAI_MODEL if encoder or any(file.endswith(".safetensors") for file in files) else CLONING_MODEL


def _config(model: str, voices: list[str] | None, encoder: Path | None) -> Config:
    return parse_config({"hf_repo": model, "voice_folder": voice_folders(voices), "voice_encoder": encoder})


def _family(config: Config) -> ModelFamily:
    if (family := FAMILIES.recognise(config)) is CODEC:
        raise VoxtickError(f"{config.hf_repo} is a codec, which has no voices")
    return family


def _open_library(
    model: str | None, voices: list[str] | None, encoder: Path | None, new: str = "", with_stock: bool = False
) -> Library:
    """`with_stock` takes the voices that a server would, if the model has no folder."""
    config = _config(model or KYUTAI_MODEL, voices, encoder)
    if not (model or config.voice_folder):
        raise VoxtickError("say where the voices are, with --voices FOLDER, --model or --url")
    family = _family(config)
    sources = list(map(open_source, voice_addresses(family, config)))
    stock = family.stock_voices(config) if with_stock and not sources else None
    if not (sources or stock):
        has_none = isinstance(family.voice_format(config), NoVoices)
        raise VoxtickError(f"{model} has no voices" if has_none else "name a folder with --voices FOLDER")
    if model is None:
        files = [new, *(path for source in sources for path in source.list())]
        config = _config(_model_for(files, encoder), voices, encoder)
        family = _family(config)
    format = family.voice_format(config)

    def encode(voice: Raw) -> Prepared:
        require_torch()
        import torch

        from ...engine.models.kyutai.voice_encoder import EmbeddingEncoder

        assert encoder and isinstance(voice, Recording) and isinstance(format, EmbeddingFormat)
        mimi_config = None if config.hf_repo == KYUTAI_MODEL else mimi_config_of(config)
        return EmbeddingEncoder(expand(encoder), format.channels, mimi_config, torch.device("cpu"))(voice)

    # The commands print the rejected files themselves, so the library need not warn of them.
    logging.getLogger(Library.__module__).setLevel(logging.ERROR)
    library = Library(format, [stock] if stock else sources, encode)
    if stock:
        check_stock(library)
    return library


def _ask(url: str, method: str, path: str, key: str | None, body: bytes | None = None) -> Any:
    headers = {"Authorization": f"Bearer {key}".encode().decode("latin-1")} if key else {}
    try:
        request = urllib.request.Request(
            server_url(url, "http", f"/v1/voices{path}"), body, headers, method=method
        )
        with urllib.request.urlopen(request, timeout=HTTP_SECONDS) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        message = (
            json.load(error).get("message") if error.headers.get_content_subtype() == "json" else error.reason
        )
        advice = f": pass --{'api' if method == 'GET' else 'admin'}-key" if error.code == 401 else ""
        raise VoxtickError(f"the server says: {message}{advice}") from None
    except (OSError, ValueError) as error:
        raise VoxtickError(f"cannot reach {url} ({first_line(error)}): is a server running there?") from None
