"""`voxtick serve`"""

import ipaddress
from dataclasses import fields
from typing import Annotated, Any

import typer

from ..engine.config import Config, parse_config
from ..engine.messages import Load
from ..engine.slots import MAX_SLOTS
from ..gateway.settings import Settings
from ..gateway.text.front_end import language_of
from ..gateway.text.pronunciations import Pronunciations
from ..voices.errors import SetupError
from .options import (
    Codebooks,
    Device,
    Dtype,
    Eager,
    Language,
    Model,
    PronunciationsFile,
    VoiceEncoder,
    Voices,
    choose_model,
    option,
    voice_folders,
)
from .text_files import read_pronunciations

CPU_SLOTS = 8
ENGINE = Config()


def serve(
    context: typer.Context,
    model: Model = None,
    voices: Voices = None,
    default_voice: Annotated[str | None, option("default-voice", "For clients that name none.")] = None,
    voice_encoder: VoiceEncoder = None,
    prefetch_voices: Annotated[
        bool, option("prefetch-voices", "Download Hub voices before serving.")
    ] = False,
    slots: Annotated[
        str | None,
        option(
            "slots",
            f"Streams at once, or auto for as many as fit. Default: auto on a GPU, {CPU_SLOTS} on a CPU.",
            metavar="N|auto",
        ),
    ] = None,
    max_rows: Annotated[
        int | None,
        option(
            "max-rows", "Streams that one tick advances. Default: the slots, up to 512.", min=1, max=MAX_SLOTS
        ),
    ] = None,
    cache_mb: Annotated[
        int | None,
        option("cache-mb", "The most memory for the model's attention cache. Default: what is free.", min=1),
    ] = None,
    overload: Annotated[
        bool, option("overload", "Admit streams up to the slots, even if they will stutter.")
    ] = False,
    device: Device = None,
    dtype: Dtype = None,
    n_q: Codebooks = None,
    eager: Eager = False,
    temperature: Annotated[float, option("temperature", "For clients that set none.")] = ENGINE.temp,
    cfg: Annotated[float, option("cfg", "Strength of guidance.")] = ENGINE.cfg_coef,
    padding_bonus: Annotated[
        float, option("padding-bonus", "Above 0, speech is slower.")
    ] = ENGINE.padding_bonus,
    host: Annotated[str, option("host", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, option("port", "0 picks a free one.", min=0, max=65535)] = 8080,
    api_key: Annotated[
        list[str] | None, option("api-key", "A key that clients must send. Repeatable.")
    ] = None,
    admin_key: Annotated[
        list[str] | None, option("admin-key", "A key that may change voices. Repeatable.")
    ] = None,
    no_auth: Annotated[bool, option("no-auth", "Serve other machines without a key.")] = False,
    honor_cfg_alpha: Annotated[bool, option("honor-cfg-alpha", "Let clients set guidance.")] = False,
    language: Language = None,
    pronunciations: PronunciationsFile = None,
    fade: Annotated[
        float, option("fade", "Seconds of fade at each end of speech.", min=0, max=0.08)
    ] = Settings.fade,
    max_lead: Annotated[
        float, option("max-lead", "Seconds that MessagePack audio may run ahead of real time.", min=0.08)
    ] = Settings.max_lead,
    reserve_for: Annotated[
        float, option("reserve-for", "Seconds that a silent client keeps its slot.", min=0)
    ] = Settings.reserve_for,
    flush_after_sentence: Annotated[
        float, option("flush-after-sentence", "Seconds to wait for words after a sentence.", min=0)
    ] = Settings.flush_after_sentence,
    flush_after_word: Annotated[
        float, option("flush-after-word", "Seconds to wait for words within a sentence.", min=0)
    ] = Settings.flush_after_word,
    max_message_bytes: Annotated[
        int, option("max-message-bytes", "The size of a message or a body.", min=256)
    ] = Settings.max_message_bytes,
    max_upload_bytes: Annotated[
        int, option("max-upload-bytes", "The size of an uploaded voice.", min=1)
    ] = Settings.max_upload_bytes,
    max_word: Annotated[int, option("max-word", "Characters without a space.", min=1)] = Settings.max_word,
    max_queued_text: Annotated[
        int, option("max-queued-text", "Characters that a stream has yet to speak.", min=1)
    ] = Settings.max_queued_text,
    max_pause: Annotated[
        float, option("max-pause", "Seconds in one break tag.", min=0.08, max=600)
    ] = Settings.max_pause,
    max_contexts: Annotated[
        int, option("max-contexts", "Open contexts on one socket.", min=1)
    ] = Settings.max_contexts,
    max_sockets: Annotated[
        int, option("max-sockets", "Websockets and speech requests at once.", min=1)
    ] = Settings.max_sockets,
    max_queue: Annotated[
        int, option("max-queue", "Contexts that may wait for a slot.", min=0)
    ] = Settings.max_queue,
    queue_timeout: Annotated[
        float, option("queue-timeout", "Seconds that a context waits for a slot.", min=0)
    ] = Settings.queue_timeout,
    max_buffered: Annotated[
        float, option("max-buffered", "Seconds of unsent audio at which a stream pauses.", min=0.08)
    ] = Settings.max_buffered,
    send_timeout: Annotated[
        float, option("send-timeout", "Seconds after which a client that does not read is dropped.", min=0.1)
    ] = Settings.send_timeout,
    idle_timeout: Annotated[
        float, option("idle-timeout", "Seconds after which a socket with nothing to do is closed.", min=0.1)
    ] = Settings.idle_timeout,
) -> None:
    """Serve speech over websockets and HTTP."""
    from ..gateway import runtime, server  # FastAPI takes half a second to import.

    model, device = choose_model(model, device)
    sizes = {"max_rows": max_rows, "cache_mb": cache_mb}
    config = parse_config(
        {
            "hf_repo": model,
            "voice_folder": voice_folders(voices),
            "default_voice": default_voice,
            "voice_encoder": voice_encoder,
            "prefetch_voices": prefetch_voices,
            "device": device,
            "dtype": dtype,
            "n_q": n_q,
            "eager": eager,
            "temp": temperature,
            "cfg_coef": cfg,
            "padding_bonus": padding_bonus,
        }
        | {key: value for key, value in sizes.items() if value is not None}
    )
    request = Load(_parse_slots(slots, device), config)
    if not all([*(api_key or ()), *(admin_key or ())]):
        raise SetupError("a key is empty: check the variable that it comes from")
    language_of(language)  # An unknown one should stop the start, not each stream.
    given: dict[str, Any] = {field.name: context.params.get(field.name) for field in fields(Settings)}
    given["api_keys"], given["admin_keys"] = tuple(api_key or ()), tuple(admin_key or ())
    given["pronunciations"] = Pronunciations(read_pronunciations(pronunciations)) if pronunciations else None
    settings = Settings(**given)
    with server.listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not (api_key or no_auth or ipaddress.ip_address(address).is_loopback):
            raise SetupError(
                f"{host} is open to other machines: pass --api-key, or --no-auth to serve anyone"
            )
        place = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"

        def ready(slots: int) -> None:
            typer.echo(f"Ready: ws://{place} with {slots} slots. Try it at http://{place}/", err=True)

        runtime.run(server.serve(listener, request, settings, ready))


def _parse_slots(text: str | None, device: str) -> int | None:
    if text is None:
        return None if device.startswith("cuda") else CPU_SLOTS
    if text == "auto":
        return None
    if not (text.isdecimal() and 1 <= int(text) <= MAX_SLOTS):
        raise SetupError(f"--slots takes auto or a number from 1 to {MAX_SLOTS}, not {text!r}")
    return int(text)
