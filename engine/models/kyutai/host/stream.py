"""What the host knows of an open slot."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from sentencepiece import SentencePieceProcessor
from torch import Tensor

from .....common.errors import RequestError
from .....common.sentences import ends_sentence
from ....interface.slots import SPEAKER_TOKENS, Entry, Pause, Sampling, SpeakerVoices, Word
from .lead_in import LeadIn
from .script import Line, WordScript

MAX_WORD_TOKENS = 1024
MAX_QUEUED_ENTRIES = 100_000


@dataclass(slots=True)
class CacheSegment:
    """A stretch of speech with one context. A stream has more than one only if the cache runs out."""

    script: WordScript
    prefix_key: Hashable
    prefix_steps: int
    prefix_state: list[Tensor] | None  # to restore, in place of running the prefix
    step: int  # The next step to launch, once any guessed ones are read. A prefix's steps are below 0.
    lead_in: LeadIn | None = None  # until the device's feeder takes over
    passes: int = 0  # of the backbone, before its first frame
    parked: Tensor | None = None  # its pages, in the host's memory
    has_lines: bool = False
    is_cut: bool = False  # It ends before the stream's text does.


class Pending(NamedTuple):
    line: Line
    starts_sentence: bool = False
    goes_on: bool = False  # It is the rest of a pause, whose start has been reported.


@dataclass(slots=True)
class SlotText:
    voices: SpeakerVoices
    sampling: Sampling
    segment: CacheSegment
    backlog: deque[Pending] = field(default_factory=deque)  # lines for which no pages are claimed yet
    text_ended: bool = False
    earlier_frames: int = 0  # of its finished segments
    _speaker: int | None = None  # of the last word pushed
    _after_sentence: bool = False
    _mark: int | None = None  # the last speaker token that went to a script
    _marked: CacheSegment | None = None  # the segment whose script that token went to

    def push(self, entry: Entry, tokenizer: SentencePieceProcessor, vocabulary: int) -> None:
        if self.text_ended:
            raise RequestError("text came after the end of the text")
        if len(self.backlog) + self.segment.script.queued >= MAX_QUEUED_ENTRIES:
            raise RequestError(f"more than {MAX_QUEUED_ENTRIES} words are queued", "limit")
        if isinstance(entry, Pause):
            self.backlog.append(Pending(entry.frames))
            return
        assert isinstance(entry, Word)
        tokens = tuple(tokenizer.Encode(entry.text)) if entry.tokens is None else entry.tokens
        if tokens and entry.speaker not in (None, self._speaker) and not self.segment.prefix_steps:
            self._speaker = entry.speaker
            mark = SPEAKER_TOKENS[entry.speaker or 0]
            tokens = tokens if tokens[0] == mark else (mark, *tokens)
        if len(tokens) > MAX_WORD_TOKENS:
            raise RequestError(f"a word has {len(tokens)} tokens; the limit is {MAX_WORD_TOKENS}", "limit")
        for token in tokens:
            if not 0 <= token < vocabulary:
                raise RequestError(f"token {token} is outside the vocabulary, 0 to {vocabulary - 1}")
        self.backlog.append(Pending(tokens, self._after_sentence))
        pieces = len(tokenizer)
        self._after_sentence = ends_sentence(
            entry.text or tokenizer.Decode([t for t in tokens if t < pieces])
        )

    @property
    def next_line(self) -> Line:
        """A new segment's first word says again who is speaking."""
        line = self.backlog[0].line
        if isinstance(line, int) or not line or line[0] in SPEAKER_TOKENS:
            return line
        return line if self._mark is None or self._marked is self.segment else (self._mark, *line)

    def split_pause(self, steps: int) -> None:
        """Splits the next line after `steps`, if it is a longer pause, so that its start fits the cache."""
        if isinstance(pause := self.backlog[0].line, int) and pause > steps:
            first = self.backlog.popleft()._replace(line=steps)
            self.backlog.extendleft([Pending(pause - steps, goes_on=True), first])

    def release_line(self) -> None:
        """Moves the next line from the backlog to the script."""
        line = self.next_line
        self.segment.script.add(line, self.backlog.popleft().goes_on)
        self.segment.has_lines = True
        if not isinstance(line, int) and line and line[0] in SPEAKER_TOKENS:
            self._mark, self._marked = line[0], self.segment
