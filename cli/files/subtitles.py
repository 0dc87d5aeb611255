"""Writes the words of some speech as they come: as SubRip, WebVTT or JSON."""

import html
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .cues import CueCutter, TimedWord, Words, lines
from .output import whole_file


class SubRip:
    def __init__(self, target: BinaryIO) -> None:
        self._target, self._cutter = target, CueCutter()
        self._count = self._stop_ms = 0

    def add(self, word: TimedWord) -> None:
        self._write_cues(self._cutter.add(word))

    def finish(self) -> None:
        self._write_cues(self._cutter.flush())

    def _write_cues(self, cues: list[Words]) -> None:
        for words in cues:
            # Words that are not spoken, such as code, take no time. But a cue must have some.
            start_ms = max(round(1000 * words[0].start_s), self._stop_ms)
            self._stop_ms = max(round(1000 * words[-1].stop_s), start_ms + 1)
            self._count += 1
            self._write(self._cue(f"{_clock(start_ms)} --> {_clock(self._stop_ms)}", words))

    def _cue(self, times: str, words: Words) -> str:
        return "\n".join([str(self._count), times, *lines(words), "\n"])

    def _write(self, text: str) -> None:
        self._target.write(text.encode(errors="replace"))


class WebVtt(SubRip):
    def __init__(self, target: BinaryIO) -> None:
        super().__init__(target)
        self._write("WEBVTT\n\n")

    def _cue(self, times: str, words: Words) -> str:
        speaker = f"<v {html.escape(name, quote=False)}>" if (name := words[0].speaker) else ""
        text = html.escape("\n".join(lines(words)), quote=False)
        return f"{times.replace(',', '.')}\n{speaker}{text}\n\n"


class WordList:
    def __init__(self, target: BinaryIO) -> None:
        self._target, self._separator = target, ""
        target.write(b"[")

    def add(self, word: TimedWord) -> None:
        fields = {name: value for name, value in word._asdict().items() if value is not None}
        line = f"{self._separator}\n{json.dumps(fields, ensure_ascii=False)}"
        self._target.write(line.encode(errors="replace"))
        self._separator = ","

    def finish(self) -> None:
        self._target.write(b"\n]\n")


SUBTITLE_FORMATS = {".srt": SubRip, ".vtt": WebVtt, ".json": WordList}


@contextmanager
def subtitle_file(output: Path) -> Iterator[SubRip | WordList]:
    with whole_file(output) as target:
        writer = SUBTITLE_FORMATS[output.suffix.lower()](target)
        yield writer
        writer.finish()


def _clock(milliseconds: int) -> str:
    seconds = milliseconds // 1000
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},{milliseconds % 1000:03}"
