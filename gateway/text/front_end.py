"""One stream's text, through each stage in turn. The result never depends on where deltas were cut."""

import re
from dataclasses import dataclass
from functools import cache

from ...common.errors import RequestError
from ...common.sentences import ends_sentence
from ...engine.interface.slots import FRAME_SECONDS, SPEAKER_TOKENS, Pause, Word
from .characters import model_words, part_sentences, simplify
from .english import English
from .french import French
from .markup import MarkupStripper
from .pronunciations import Pronunciations
from .rewriter import Draft, Rewriter
from .scanner import Break, Scanner
from .verbalizer import Verbalizer

LANGUAGES = {language.code: language for language in (English, French)}
MONTH_FIRST_REGIONS = (None, "us", "ca", "ph")  # in English
_SPEAKER_MARK = re.compile(r"\[S([12])\]:?", re.IGNORECASE)
# Marks travel through the stages as these words, from a private range that `simplify` drops from users' text.
_SPEAKER_WORDS = ("\ue001", "\ue002")
_UNFINISHED_NUMBER = re.compile(r"\d\.$")


@dataclass(slots=True)
class Piece:
    text: str  # as the client wrote it
    words: tuple[Word, ...] = ()  # none, one or several for the model
    spoken: str = ""  # their text
    is_silent: bool = True  # They are at most punctuation.


def language_of(tag: str | None) -> Verbalizer | None:
    if not tag:
        return None
    match = re.fullmatch(r"([a-z]+)(?:[-_](\w{2,3}))?", tag.lower())
    if not match or match[1] not in LANGUAGES:
        known = " or ".join(LANGUAGES)
        raise RequestError(
            f"unknown language {tag[:40]!r}: use {known}, or none to leave numbers as they are"
        )
    return _language(match[1], match[1] != "en" or match[2] not in MONTH_FIRST_REGIONS)


@cache
def _language(code: str, day_first: bool) -> Verbalizer:
    return Verbalizer(LANGUAGES[code](day_first))


def compile_languages() -> None:
    """This takes a moment, which should not fall in the middle of other clients' audio."""
    for tag in (*LANGUAGES, "en-GB"):
        language_of(tag)


@dataclass(frozen=True)
class TextOptions:
    max_word: int
    max_pause: float
    shorten_pauses_to: float | None = None
    language: Verbalizer | None = None
    pronunciations: Pronunciations | None = None
    dialogue: bool = False


class FrontEnd:
    def __init__(self, options: TextOptions) -> None:
        self._options = options
        self._scanner = Scanner(options.max_word)
        self._markup = MarkupStripper()
        self._rewriters = [Rewriter(rules) for rules in (options.pronunciations, options.language) if rules]
        self._last_word = ""  # since the last flush
        self._speaker = 0

    @property
    def holds_text(self) -> bool:
        return bool(self._scanner.held) or any(rewriter.held for rewriter in self._rewriters)

    @property
    def ends_sentence(self) -> bool:
        """Whether all the text so far does. "$4." may be the start of "$4.75", so it does not."""
        if held := simplify(self._scanner.held):
            return ends_sentence(held) and not _UNFINISHED_NUMBER.search(held)
        drafts = [draft.speech for rewriter in reversed(self._rewriters) for draft in rewriter.held]
        return ends_sentence(drafts[-1] if drafts else self._last_word)

    def feed(self, delta: str, final: bool = False) -> list[Piece | Pause]:
        """With `final`, nothing is held back."""
        parts: list[Piece | Pause] = []
        for found in self._scanner.feed(delta, final):
            if isinstance(found, Break):
                parts += [*self._rewrite([], final=True), *self._pause(found.seconds)]
            else:
                speech = simplify(found.text)
                speech = _mark_speakers(speech) if self._options.dialogue else speech
                speech = part_sentences(self._markup.strip(speech, found))
                parts += self._rewrite([Draft(found.text, speech, found.starts_line)], final=False)
        return parts + self._rewrite([], final=True) if final else parts

    def feed_tokens(self, tokens: tuple[int, ...], text: str) -> list[Piece | Pause]:
        if max(len(tokens), len(text)) > (limit := self._options.max_word):
            raise RequestError(f"a word is too long: the limit is {limit} characters or tokens", "limit")
        parts = self.feed("", final=True)
        self._last_word = text
        if tokens[:1] and tokens[0] in SPEAKER_TOKENS:
            self._speaker = SPEAKER_TOKENS.index(tokens[0])
        return [
            *parts,
            Piece(text, (Word(text, tokens, self._speaker),), text, False) if tokens else Piece(text),
        ]

    def flush(self) -> list[Piece | Pause]:
        parts = self.feed("", final=True)
        self._last_word = ""
        return parts

    def _rewrite(self, drafts: list[Draft], final: bool) -> list[Piece]:
        for rewriter in self._rewriters:
            drafts = rewriter.feed(drafts, final)
        return list(map(self._piece, drafts))

    def _piece(self, draft: Draft) -> Piece:
        words: list[Word] = []
        texts: list[str] = []
        for word in model_words(draft.speech):
            if word[0] in _SPEAKER_WORDS:
                self._speaker, self._last_word = _SPEAKER_WORDS.index(word[0]), ""
            else:
                words.append(Word(word, None, self._speaker))
                texts.append(word)
        spoken = " ".join(texts)
        is_silent = not spoken.strip(" .,;!?\"'")
        # Punctuation on its own shapes the word before it, as in "Ça va ?", and otherwise says nothing.
        if is_silent and not (words and self._last_word[-1:].isalnum()):
            return Piece(draft.written)
        self._last_word = words[-1].text
        return Piece(draft.written, tuple(words), spoken, is_silent)

    def _pause(self, seconds: float) -> list[Pause]:
        options = self._options
        seconds = min(seconds, options.shorten_pauses_to or seconds)
        if seconds > options.max_pause:
            raise RequestError(
                f"a pause of {seconds:g} s is too long: the limit is {options.max_pause:g} s", "limit"
            )
        return [Pause(max(1, round(seconds / FRAME_SECONDS)))] if seconds else []


def _mark_speakers(text: str) -> str:
    return _SPEAKER_MARK.sub(lambda mark: f" {_SPEAKER_WORDS[int(mark[1]) - 1]} ", text).strip()
