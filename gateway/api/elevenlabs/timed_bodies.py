"""The bodies of the two routes that give the times of characters with the audio."""

import json
from collections import defaultdict

from ...audio.format import AudioFormat
from ...session.request import Chunk, Output
from ...session.session import Session
from ...streams.events import Spoken
from ...web.audio_body import AudioBody
from ..vendors.wire import Fields, encode, in_base64
from .alignment import Aligner, Alignment, TextAligner


class _TimedBody(AudioBody):
    def __init__(self, text: str, format: AudioFormat, is_wav: bool, is_whole: bool = False) -> None:
        super().__init__(format, is_wav, is_whole)
        self.media_type = "application/json"
        self._written, self._spoken = TextAligner(text), Aligner()

    def _note(self, word: Spoken) -> None:
        self._written.follow(word)
        self._spoken.add_word(word.spoken, word)

    def _alignments(self) -> dict[str, Alignment | None]:
        return {"alignment": self._written.take(), "normalized_alignment": self._spoken.take()}


class TimedLines(_TimedBody):
    """A line for each frame, since aiohttp reads no line of over 128 KB."""

    def translate(self, outputs: list[Output]) -> list[bytes]:
        for output in outputs:
            if isinstance(output, Spoken):
                self._note(output)
        frames = [self.file_bytes([output]) for output in outputs if isinstance(output, Chunk)]
        return [line for frame in frames or [b""] if (line := self._line(frame))]

    def ending(self, session: Session) -> bytes:
        self._written.finish(session.seconds)
        return self._line(b"")

    def _line(self, audio: bytes) -> bytes:
        times: Fields = {key: each and each.in_seconds() for key, each in self._alignments().items()}
        if not (audio or any(times.values())):
            return b""
        return f"{encode({'audio_base64': in_base64(audio), **times})}\n".encode()


class TimedObject(_TimedBody):
    """One JSON object, written bit by bit, so that a long text costs the event loop no long turn."""

    def __init__(self, text: str, format: AudioFormat, is_wav: bool) -> None:
        super().__init__(text, format, is_wav, is_whole=is_wav)
        self._opening = '{"audio_base64":"'
        self._odd_bytes = b""  # Base64 can be cut only after each third byte.
        self._lists: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))  # as JSON

    def file_bytes(self, outputs: list[Output]) -> bytes:
        for output in outputs:
            if isinstance(output, Spoken):
                self._note(output)
        self._keep_times()
        return super().file_bytes(outputs)

    def wrap(self, data: bytes) -> bytes:
        data = self._odd_bytes + data
        cut = len(data) - len(data) % 3
        opening, self._opening, self._odd_bytes = self._opening, "", data[cut:]
        return f"{opening}{in_base64(data[:cut])}".encode()

    def ending(self, session: Session) -> bytes:
        self._written.finish(session.seconds)
        self._keep_times()
        ending = f'{self._opening}{in_base64(self._odd_bytes)}"'
        for key, lists in self._lists.items():
            members = (f'"{name}":[{",".join(parts)}]' for name, parts in lists.items())
            ending += f',"{key}":{{{",".join(members)}}}'
        return f"{ending}}}".encode()

    def _keep_times(self) -> None:
        for key, alignment in self._alignments().items():
            for name, values in (alignment or Alignment()).in_seconds().items():
                self._lists[key][name] += [json.dumps(values)[1:-1]] if values else []
