"""The gateway's limits and timings. A field that is marked with `Option` is an option of `serve` too."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

from ..common.options import Option
from ..common.turns import finish
from ..engine.interface.messages import Slots
from .text.front_end import TextOptions
from .text.languages.registry import language_of
from .text.markup.kinds import MarkupKind
from .text.pronunciations import Pronunciations

MOSHI_PATH = "/api/tts_streaming"


@dataclass(frozen=True)
class Settings:
    """Times are in seconds."""

    api_keys: tuple[str, ...] = ()
    admin_keys: tuple[str, ...] = ()
    allow_origins: tuple[str, ...] = ()
    model_roots: tuple[str, ...] = ()
    hub_owners: tuple[str, ...] = ()
    moshi_paths: Mapping[str, str | None] = field(default_factory=lambda: {MOSHI_PATH: None})  # to a model
    aliases: Mapping[str, str] = field(default_factory=dict)  # from other services' names to ours
    slots: Slots | None = None  # for models that are loaded later
    log_text: Annotated[bool, Option("Log what users' streams say.")] = False
    honor_cfg_alpha: Annotated[bool, Option("Let clients set guidance.")] = False
    overload: Annotated[bool, Option("Admit streams up to the slots, even if they will stutter.")] = False
    language: str | None = None
    pronunciations: Pronunciations | None = None
    keep_markup: frozenset[MarkupKind] = frozenset()
    fade: Annotated[float, Option("Seconds of fade at each end of speech.", min=0, max=0.08)] = 0.005

    max_lead: Annotated[
        float, Option("Seconds that MessagePack audio may run ahead of real time.", min=0.08)
    ] = 0.32
    reserve_for: Annotated[float, Option("Seconds that a silent client keeps its slot.", min=0)] = 10.0
    flush_after_sentence: Annotated[float, Option("Seconds to wait for words after a sentence.", min=0)] = 0.5
    flush_after_word: Annotated[float, Option("Seconds to wait for words within a sentence.", min=0)] = 2.0

    # The default leaves room for a `Voice` message of doubles, which has 576 KB.
    max_message_bytes: Annotated[int, Option("The size of a message or a body.", min=256)] = 2 * 2**20
    # The default holds ten minutes of stereo WAV.
    max_upload_bytes: Annotated[int, Option("The size of an uploaded voice or clip.", min=1)] = 128 * 2**20
    # The default holds an hour and a half of WAV.
    max_file_mb: Annotated[int, Option("Megabytes of a file that is kept until it is whole.", min=1)] = 256
    max_encode: Annotated[float, Option("Seconds of audio that a codec encodes in one request.", min=0.1)] = (
        300.0
    )
    max_word: Annotated[int, Option("Characters without a space.", min=1)] = 2000
    # The default is about four hours of speech.
    max_queued_text: Annotated[
        int, Option("Characters, or frames of codes, that a stream has waiting.", min=1)
    ] = 200_000
    socket_budget_mb: Annotated[
        int, Option("Megabytes that one socket may have waiting, of input and again of audio.", min=1)
    ] = 16
    server_budget_mb: Annotated[int, Option("The same, for all sockets and requests together.", min=1)] = 256
    max_pause: Annotated[float, Option("Seconds in one break tag.", min=0.08, max=600)] = 30.0
    max_contexts: Annotated[int, Option("Open contexts on one socket.", min=1)] = 64
    max_sockets: Annotated[int, Option("Websockets and speech requests at once.", min=1)] = 8192
    max_queue: Annotated[int, Option("Contexts that may wait for a slot.", min=0)] = 64
    queue_timeout: Annotated[float, Option("Seconds that a context waits for a slot.", min=0)] = 10.0
    # Pipecat gives up on a context after 3 s, and would take late audio for that of its next turn.
    vendor_queue_timeout: Annotated[
        float, Option("The same, if it is less, on the websockets of other services.", min=0)
    ] = 2.5
    max_live_text: Annotated[
        int, Option("Characters up to which other services' HTTP requests may be live streams.", min=0)
    ] = 1000
    max_buffered: Annotated[float, Option("Seconds of unsent audio at which a stream pauses.", min=0.08)] = (
        60.0
    )
    send_timeout: Annotated[
        float, Option("Seconds after which a client that does not read is dropped.", min=0.1)
    ] = 30.0
    header_timeout: Annotated[
        float, Option("Seconds in which a connection must send the headers of a request.", min=0.1)
    ] = 10.0
    idle_timeout: Annotated[
        float, Option("Seconds after which a socket with nothing to do is closed.", min=0.1)
    ] = 600.0
    max_models: Annotated[int, Option("Models at once, with those that load or retire.", min=1)] = 8

    tick_timeout: Annotated[float, Option("Seconds after which a silent worker is replaced.", min=1)] = 5.0
    load_timeout: Annotated[float, Option("Seconds that a model may take to download and warm.", min=1)] = (
        1800.0
    )
    restart_wait: Annotated[float, Option("Seconds that a stream waits for a new worker.", min=0)] = 180.0
    drain_timeout: Annotated[float, Option("Seconds that streams have to finish after SIGTERM.", min=0)] = (
        30.0
    )

    def text_options(
        self,
        language: str | None = None,
        respellings: dict[str, str] | None = None,
        keep_markup: Iterable[MarkupKind] | None = None,
    ) -> TextOptions:
        """A client may choose its own language and markup, and add to the server's pronunciations."""
        language = self.language if language is None else language
        language_of(language)  # A mistake in it should refuse the stream before it takes a slot.
        return TextOptions(
            self.max_word,
            self.max_pause,
            languages=() if language is None else (language,),
            keep_markup=self.keep_markup if keep_markup is None else frozenset(keep_markup),
            pronunciations=finish(Pronunciations.of_client(respellings, self.pronunciations))
            if respellings
            else self.pronunciations,
        )

    def moshi_text_options(self, language: str | None) -> TextOptions:
        """moshi-server shortens a long pause, so its clients expect no error."""
        return replace(self.text_options(language), shorten_pauses_to=min(10, self.max_pause))
