"""The options of `voxtick serve`, and the settings that they come to."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

import typer

from ...common.errors import SetupError
from ...common.options import Option
from ...common.paths import expand
from ...engine.interface.config import Config
from ...engine.interface.messages import CPU_SLOTS, Slots
from ...engine.interface.slots import MAX_SLOTS
from ...gateway.settings import Settings
from ...gateway.text.languages.registry import language_of
from ...gateway.text.pronunciations import Pronunciations
from ..files.text import read_pronunciations
from .moshi_config import MoshiConfig
from .shared import (
    CodebooksOption,
    DtypeOption,
    EagerOption,
    KeepMarkupOption,
    LanguageOption,
    MimiDtypeOption,
    ModelOption,
    PronunciationsOption,
    VoiceEncoderOption,
    VoicesOption,
    markup_kinds,
    option,
)

ENGINE = Config()
LogLevel = Literal["trace", "debug", "info", "warn", "warning", "error"]  # with moshi-server's spellings
# The help lists the gateway's own options last, except that each of these goes before a related one.
LISTED_BEFORE = {"overload": "device", "log_text": "language", "honor_cfg_alpha": "language"}
# An option that is named like a key of the engine's `Config` sets that key. These four have other names.
ENGINE_KEYS = {"model": "hf_repo", "voices": "voice_folder", "temperature": "temp", "cfg": "cfg_coef"}


@dataclass(frozen=True)
class ServeOptions:
    """Each field but `gateway` is an option. `Settings` declares those that reach the gateway unchanged."""

    config: Annotated[Path | None, Option("A TOML file, ours or moshi-server's. Options override it.")] = None
    honor_n_q: Annotated[bool, Option("Use the n_q in moshi-server's file, which that ignores.")] = False
    model: ModelOption = None
    name: Annotated[str | None, Option("The model's name. Default: the last part of --model.")] = None
    voices: VoicesOption = None
    default_voice: Annotated[str | None, Option("For clients that name none.")] = None
    alias: Annotated[
        list[str] | None,
        Option(
            "What another service's name of a voice or model stands for. Repeatable.", metavar="NAME=VOICE"
        ),
    ] = None
    voice_encoder: VoiceEncoderOption = None
    prefetch_voices: Annotated[bool, Option("Download Hub voices before serving.")] = False
    slots: Annotated[
        str | None,
        Option(
            f"Streams at once, or auto for as many as fit. Default: auto on a GPU, {CPU_SLOTS} on a CPU.",
            metavar="N|auto",
        ),
    ] = None
    max_rows: Annotated[
        int | None,
        Option("Streams that one tick advances. Default: the slots, up to 512.", min=1, max=MAX_SLOTS),
    ] = None
    cache_mb: Annotated[
        int | None, Option("The most memory for the model's attention cache. Default: what is free.", min=1)
    ] = None
    device: Annotated[
        str | None, Option("cpu, cuda, or a list such as cuda:0,cuda:1. Default: cuda if there is a GPU.")
    ] = None
    cpu: Annotated[bool, typer.Option("--cpu", hidden=True)] = False
    dtype: DtypeOption = None
    codec_dtype: MimiDtypeOption = None
    n_q: CodebooksOption = None
    eager: EagerOption = False
    temperature: Annotated[float | None, Option(f"For clients that set none. Default: {ENGINE.temp}.")] = None
    cfg: Annotated[float | None, Option(f"Strength of guidance. Default: {ENGINE.cfg_coef}.")] = None
    padding_bonus: Annotated[float | None, Option("Above 0, speech is slower.")] = None
    host: Annotated[
        str | None,
        Option("Default: 127.0.0.1, or 0.0.0.0 for a worker that has keys.", aliases=("--addr", "-a")),
    ] = None
    port: Annotated[int, Option("0 picks a free one.", aliases=("-p",), min=0, max=65535)] = 8080
    api_key: Annotated[list[str] | None, Option("A key that clients must send. Repeatable.")] = None
    admin_key: Annotated[list[str] | None, Option("A key that may change voices and models. Repeatable.")] = (
        None
    )
    no_auth: Annotated[bool, Option("Serve other machines without a key.")] = False
    allow_origin: Annotated[list[str] | None, Option("A site whose pages may call, or *. Repeatable.")] = None
    model_root: Annotated[
        list[Path] | None, Option("A folder that the model API may load from. Repeatable.")
    ] = None
    hub_owner: Annotated[
        list[str] | None, Option("An owner on the Hub that it may load from. Repeatable.")
    ] = None
    log_format: Annotated[Literal["text", "json"], Option("Of each line.")] = "text"
    log_level: Annotated[LogLevel, Option("The least that is logged.", aliases=("--log", "-l"))] = "info"
    silent: Annotated[bool, typer.Option("--silent", hidden=True)] = False
    language: LanguageOption = None
    pronunciations: PronunciationsOption = None
    keep_markup: KeepMarkupOption = None
    gateway: Mapping[str, Any] = field(default_factory=dict)  # the values of the options in `Settings`

    @classmethod
    def parameters(cls) -> list[Parameter]:
        """Every option, as a parameter of a command's function."""
        declared = [each for each in fields(cls) if each.name != "gateway"]
        for each in filter(_option_of, fields(Settings)):
            names = [other.name for other in declared]
            place = names.index(LISTED_BEFORE[each.name]) if each.name in LISTED_BEFORE else len(names)
            declared.insert(place, each)
        return list(map(_parameter, declared))

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """`values` are named as in `parameters`. Those that are left out keep their defaults."""
        own = {each.name for each in fields(cls)}
        gateway = {name: value for name, value in values.items() if name not in own}
        return cls(**{name: values[name] for name in values.keys() & own}, gateway=gateway)

    def engine_settings(self) -> dict[str, Any]:
        """Only what the user has set, so that the rest can come from a config file."""
        options = replace(self, device="cpu") if self.cpu else self
        given = {
            ENGINE_KEYS.get(each.name, each.name): value
            for each in fields(options)
            if (value := getattr(options, each.name)) is not each.default
        }
        return {key: value for key, value in given.items() if key in Config.model_fields}

    def slot_count(self) -> Slots | None:
        if self.slots is None or self.slots == "auto":
            return self.slots
        if not (self.slots.isdecimal() and 1 <= int(self.slots) <= MAX_SLOTS):
            raise SetupError(f"--slots takes auto or a number from 1 to {MAX_SLOTS}, not {self.slots!r}")
        return int(self.slots)

    def gateway_settings(self, file: MoshiConfig, moshi_paths: Mapping[str, str | None]) -> Settings:
        api_keys, admin_keys = (*(self.api_key or ()), *file.keys), tuple(self.admin_key or ())
        if not all([*api_keys, *admin_keys]):
            raise SetupError("a key is empty: check the variable that it comes from")
        for root in self.model_root or ():
            if not expand(root).is_dir():
                raise SetupError(f"the model root {root} is not a folder")
        language_of(self.language)  # An unknown one should stop the start, not each stream.
        origins = [each for text in self.allow_origin or () for each in text.split(",") if each]
        return Settings(
            api_keys=api_keys,
            admin_keys=admin_keys,
            allow_origins=tuple(map(_parse_origin, origins)),
            model_roots=tuple(map(str, self.model_root or ())),
            hub_owners=tuple(self.hub_owner or ()),
            moshi_paths=moshi_paths,
            aliases=dict(map(_parse_alias, self.alias or ())),
            slots=self.slot_count() or file.modules[0].slots,
            language=self.language,
            pronunciations=self.pronunciations and Pronunciations(read_pronunciations(self.pronunciations)),
            keep_markup=frozenset(markup_kinds(self.keep_markup)),
            **self.gateway,
        )


def _option_of(declared: Field[Any]) -> Option | None:
    return next((each for each in get_args(declared.type) if isinstance(each, Option)), None)


def _parameter(declared: Field[Any]) -> Parameter:
    """A field without an `Option` has typer's own annotation, as those shared with other commands do."""
    annotation = declared.type
    if spec := _option_of(declared):
        name = declared.name.replace("_", "-")
        flag = option(name, spec.help, *spec.aliases, min=spec.min, max=spec.max, metavar=spec.metavar)
        annotation = Annotated[get_args(annotation)[0], flag]
    return Parameter(declared.name, Parameter.KEYWORD_ONLY, default=declared.default, annotation=annotation)


def _parse_alias(text: str) -> tuple[str, str]:
    name, _, target = map(str.strip, text.partition("="))
    if not (name and target):
        raise SetupError(f"an alias is NAME=VOICE, such as alloy=alice, and not {text!r}")
    return name, target


def _parse_origin(text: str) -> str:
    """As a browser sends it: in lower case, with no path and no default port."""
    if text in ("*", "null"):
        return text
    try:
        parts = urlsplit(text.strip().lower())
    except ValueError:
        parts = urlsplit("")
    if not (parts.scheme and parts.netloc) or "*" in text:
        raise SetupError(f"--allow-origin takes * or an address such as https://app.example, not {text!r}")
    usual_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"
