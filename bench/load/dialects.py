"""A client's side of each websocket. On moshi-server's it uses only what that server has."""

from dataclasses import dataclass, field
from typing import Any, get_args
from urllib.parse import urlencode, urlsplit

import msgpack

from ...engine.interface.slots import SAMPLE_RATE
from ...gateway.api.moshi.wire import Format
from ...gateway.audio.format import Encoding
from .ogg import OggClock

NATIVE_FORMATS: tuple[str, ...] = get_args(Encoding)
MOSHI_FORMATS: tuple[str, ...] = get_args(Format)
NATIVE_ROUTE, MOSHI_ROUTE = "/v1/stream", "/api/tts_streaming"
SAMPLE_BYTES = {"pcm_s16le": 2, "pcm_f32le": 4, "Pcm": 4, "mulaw": 1, "alaw": 1}
# How both servers start an `Audio` message. Unpacking its floats would cost more than all else here.
_AUDIO_START = b"\x82\xa4type\xa5Audio\xa3pcm\xdc"
_pack = msgpack.Packer().pack


class Failed(Exception):
    """The stream ended in some other way than it should."""


class Refused(Failed):
    """The server had no room."""


@dataclass(frozen=True)
class Target:
    url: str  # with its route
    format: str
    timeout: float  # for a connection, and for the next audio
    sample_rate: int = SAMPLE_RATE
    voice: str | None = None
    key: str | None = field(default=None, repr=False)

    @property
    def shown(self) -> str:
        """The URL without the parts that may hold a key."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def dialect(self) -> "Native | Moshi":
        return Native(self) if self.format in NATIVE_FORMATS else Moshi(self)


class _Dialect:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._ogg = None if target.format in SAMPLE_BYTES else OggClock()
        self.done = False

    def _seconds(self, data: bytes) -> float:
        if self._ogg:
            return self._ogg.seconds(data)
        return len(data) / SAMPLE_BYTES[self._target.format] / self._target.sample_rate


class Native(_Dialect):
    keeps_socket = True  # for the next turn

    def address(self) -> tuple[str, dict[str, str]]:
        return self._target.url, {"Authorization": f"Bearer {self._target.key}"} if self._target.key else {}

    def opening(self) -> list[bytes]:
        target = self._target
        return [
            self._message("open", encoding=target.format, sample_rate=target.sample_rate, voice=target.voice)
        ]

    def text(self, delta: str) -> list[bytes]:
        return [self._message("text", text=delta)]

    def end(self) -> list[bytes]:
        return [self._message("end")]

    def cancel(self, played_s: float) -> bytes | None:
        return self._message("cancel", played_s=played_s)

    def read(self, frame: bytes) -> float:
        """Returns the seconds of audio in a message."""
        message = _unpack(frame)
        if message["type"] == "error" and "context" in message:  # Otherwise a close follows, and says why.
            raise (Refused if message["code"] == "overloaded" else Failed)(message["message"])
        self.done = message["type"] == "done"
        return self._seconds(message["data"]) if message["type"] == "audio" else 0

    def closed(self, code: int | None, reason: str) -> None:
        raise Failed(reason or "the connection closed before the stream was done")

    def _message(self, type: str, **fields: object) -> bytes:
        return _pack({"type": type, "context": 0, **fields})


class Moshi(_Dialect):
    keeps_socket = False

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._sends_maps = target.format.endswith("MessagePack")
        self._partial_word = ""
        self._text_ended = self._heard_from = False

    def address(self) -> tuple[str, dict[str, str]]:
        target, parts = self._target, urlsplit(self._target.url)
        ours = urlencode({"format": target.format} | ({"voice": target.voice} if target.voice else {}))
        url = parts._replace(query="&".join(filter(None, (parts.query, ours)))).geturl()
        return url, {"kyutai-api-key": target.key} if target.key else {}

    def opening(self) -> list[bytes]:
        return []

    def text(self, delta: str) -> list[bytes]:
        """A message ends a word, so only whole words can be sent."""
        *words, self._partial_word = (self._partial_word + delta).split(" ")
        return [_pack({"type": "Text", "text": word}) for word in words if word]

    def end(self) -> list[bytes]:
        self._text_ended = True
        return [*self.text(" "), _pack({"type": "Eos"})]

    def cancel(self, played_s: float) -> bytes | None:
        return None  # Closing is the barge-in.

    def read(self, frame: bytes) -> float:
        self._heard_from = True
        if not self._sends_maps:
            return self._seconds(frame)
        if frame.startswith(_AUDIO_START):
            return int.from_bytes(frame[len(_AUDIO_START) : len(_AUDIO_START) + 2]) / SAMPLE_RATE
        match _unpack(frame):
            case {"type": "Error", "message": message}:
                raise (Refused if "no free channels" in message else Failed)(message)
            case {"type": "Audio", "pcm": pcm}:
                return len(pcm) / SAMPLE_RATE
            case {"type": "OggOpus", "data": data}:
                return self._seconds(bytes(data))  # moshi-server sends a list of integers.
        return 0

    def closed(self, code: int | None, reason: str) -> None:
        """`code` is `None` if no close frame came. moshi-server's close frames have no code: 1005."""
        if code == 1013:
            raise Refused(reason or "no free channels")
        if code is None and not (self._sends_maps or self._heard_from):
            raise Refused("dropped without a word, as moshi-server does when it is full")
        if code not in (1000, 1005):
            raise Failed(reason or (f"closed with code {code}" if code else "the connection was lost"))
        if not self._text_ended:
            raise Failed("the connection closed before the text ended")
        self.done = True


def _unpack(frame: bytes) -> dict[str, Any]:
    try:
        message = msgpack.unpackb(frame)
    except (ValueError, msgpack.UnpackException):
        message = None
    if not (isinstance(message, dict) and "type" in message):
        raise Failed("a message is not a msgpack map with a type")
    return message
