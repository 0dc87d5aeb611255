"""Keeps track of how much of a context's text has become audio, so that a new connection can take over."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .recap import Recap
from .types import DEFAULT_SAMPLE_RATE, Audio, Event, Flushed, Options, Status, Word

Message = dict[str, Any]
BYTES_PER_SAMPLE = {"pcm_s16le": 2, "pcm_f32le": 4, "mulaw": 1, "alaw": 1}
IS_EOS = 2
MAX_REPEATED_WORDS = 12  # so that a long row of numbers is not said again from its start
_NOT_WORDS = re.compile(r"(?:\s|</?break\b[^<>]{0,120}>)*", re.IGNORECASE)
_AROUND_WORDS = "\"'*_.,;:!?"
_SPACE = re.compile(r"\s*")


@dataclass
class _Text:
    text: str
    start: int = 0  # of what has yet to be spoken

    @property
    def next_word_at(self) -> int:
        return _skip(_NOT_WORDS, self.text, self.start)


class Ledger:
    def __init__(self, options: Options) -> None:
        self._options = options
        sample_bytes = BYTES_PER_SAMPLE.get(options.get("encoding") or "pcm_s16le", 0)
        self._bytes_per_second = sample_bytes * (options.get("sample_rate") or DEFAULT_SAMPLE_RATE)
        self._unspoken: deque[_Text | Message] = deque()
        self._ahead: deque[Word] = deque()  # of the audio
        self._under_way: deque[Word] = deque()  # given out, but a new connection would have to say them
        self._recap = Recap(is_dialogue=len(options.get("voices") or ()) > 1)
        self._recap_to_come = ""  # back as words, without its spaces
        self._repeats = 0  # words that were given out before the connection was lost
        self._bytes = 0
        self._has_codes = False
        self._received_s = 0.0
        self._offset_s = 0.0  # at which this connection's audio starts
        self.replays = 0  # since the last progress

    @property
    def has_unspoken_text(self) -> bool:
        return any(
            entry.next_word_at < len(entry.text) if isinstance(entry, _Text) else entry["type"] != "flush"
            for entry in self._unspoken
        )

    @property
    def has_audio(self) -> bool:
        return bool(self._bytes)

    @property
    def can_replay(self) -> bool:
        """A second Ogg stream cannot be joined to half of one, and a codec's state is lost with its slot."""
        return not self._bytes or (bool(self._bytes_per_second) and not self._has_codes)

    def record(self, message: Message) -> None:
        self._has_codes |= message["type"] == "codes"
        if message["type"] == "codes" and self._bytes:
            return  # They could not be replayed.
        if message["type"] != "text":
            self._unspoken.append(message)
        elif self._unspoken and isinstance(last := self._unspoken[-1], _Text):
            last.text, last.start = last.text[last.start :] + message["text"], 0
        else:
            self._unspoken.append(_Text(message["text"]))

    def replay(self) -> Iterator[Message]:
        """The messages that carry on from the word in which the audio stopped, or from just before it."""
        self.replays += self.has_unspoken_text
        self._repeats += len(self._under_way)
        self._ahead.clear()
        self._under_way.clear()
        self._offset_s = self._received_s
        yield {"type": "open", **self._options}
        if recap := self._recap.text:
            yield {"type": "text", "text": recap}
        self._recap_to_come = "".join(recap.split())
        for entry in self._unspoken:
            yield {"type": "text", "text": entry.text[entry.start :]} if isinstance(entry, _Text) else entry

    def receive(self, message: Message) -> list[Event]:
        """The server sends words early. Here each comes just before the audio in which it starts."""
        match message["type"]:
            case "audio":
                return self._receive_audio(message["data"], message["flags"])
            case "word" if self._recap_to_come:
                self._recap_to_come = self._recap_to_come[len(message["text"]) :]
            case "word":
                times = (round(self._offset_s + message[name], 3) for name in ("start_s", "stop_s"))
                self._ahead.append(Word(message["text"], message["spoken"], *times))
                return self._reach(self._received_s)
            case "status":
                return [Status(message["flags"])]
            case "flushed":
                words = self._reach(float("inf"), ends_segment=True)
                while self._unspoken and self._unspoken.popleft() != {"type": "flush"}:
                    pass
                return [*words, Flushed()]
            case "done":
                return self._reach(float("inf"), ends_segment=True)
        return []  # A newer server may send more kinds.

    def _receive_audio(self, data: bytes, flags: int) -> list[Event]:
        if self._has_codes and not self._bytes:
            self._unspoken.clear()
        self._bytes += len(data)
        if self._bytes_per_second:
            self._received_s = self._bytes / self._bytes_per_second
        else:
            self._received_s = max(self._received_s, _ogg_seconds(data))
        words = self._reach(self._received_s, ends_segment=bool(flags & IS_EOS))
        if flags & IS_EOS and self._unspoken and isinstance(entry := self._unspoken[0], _Text):
            entry.start = entry.next_word_at  # The pauses that ended the segment have been heard.
        return [*words, Audio(data, flags, self._received_s)]

    def _reach(self, seconds: float, ends_segment: bool = False) -> list[Event]:
        words: list[Event] = []
        while self._ahead and self._ahead[0].start_s <= seconds:
            self._under_way.append(self._ahead.popleft())
            if self._repeats:
                self._repeats -= 1
            else:
                words.append(self._under_way[-1])
        for _ in range(_count_finished(self._under_way, seconds, ends_segment)):
            word = self._under_way.popleft()
            self._strike(word.text)
            self._recap.add(word)
            self.replays = 0
        if words:
            self.replays = 0
        return words

    def _strike(self, word: str) -> None:
        while self._unspoken:
            entry = self._unspoken[0]
            if not isinstance(entry, _Text):
                self._unspoken.popleft()  # a word of tokens
                self._recap.add_tokens(entry.get("tokens", []))
                return
            # The second try is for a malformed break tag, which the server speaks.
            for start in (entry.next_word_at, entry.start):
                if word and entry.text.startswith(word, at := _skip(_SPACE, entry.text, start)):
                    entry.start = at + len(word)
                    return
            if entry.next_word_at < len(entry.text):
                return  # It is better to repeat a word after a reconnection than to lose one.
            self._unspoken.popleft()


def _count_finished(words: deque[Word], seconds: float, ends_segment: bool) -> int:
    """How many of these words a new connection could leave out, and still read the rest in the same way.

    A reading may depend on the words before it, as in "$5 million" or "account number 1234". So speech
    resumes at two words in a row that are read as they are written, or at the start of a sentence.
    """
    count = 0
    for index, word in enumerate(words):
        if index > count and _is_plain(word) and _is_plain(words[index - 1]):
            count = index - 1
        if word.stop_s > seconds:
            break
        is_first_and_silent = index == count and not word.spoken
        is_far_back = len(words) - index > MAX_REPEATED_WORDS
        if ends_segment or is_first_and_silent or is_far_back or word.spoken.endswith((".", "!", "?")):
            count = index + 1
    return count


def _is_plain(word: Word) -> bool:
    return bool(word.spoken) and word.text.strip(_AROUND_WORDS) == word.spoken.strip(_AROUND_WORDS)


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _ogg_seconds(pages: bytes) -> float:
    """A page's header counts the samples so far, at 48 kHz, and ends with the lengths of its segments."""
    samples = start = 0
    while start + 27 <= len(pages):
        samples = max(samples, int.from_bytes(pages[start + 6 : start + 14], "little", signed=True))
        body = start + 27 + pages[start + 26]
        start = body + sum(pages[start + 27 : body])
    return samples / 48_000
