"""One stream's text, through each stage in turn. The result never depends on where deltas were cut."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from ...common.errors import RequestError
from ...common.sentences import ends_sentence
from ...common.turns import Steps
from ...engine.interface.slots import FRAME_SECONDS, SPEAKER_TOKENS, Pause, Word
from .characters import simplify
from .languages.registry import common_languages, language_of
from .marks import SPEAKERS
from .markup.blocks import BlockSilencer
from .markup.kinds import MarkupKind, markup_rules
from .markup.layout import Layout
from .pronunciations import Pronunciations
from .punctuation import has_pause, is_punctuation, model_words, part_sentences, punctuate
from .readings.verbalizer import verbalizer
from .rewriter import Draft, Rewriter
from .scanner import Break, Scanner

CHARACTERS_PER_STEP, WORDS_PER_STEP = 64, 256
# Plain forms and respellings may make a piece this much longer than the limit on what is written.
MAX_GROWTH = 10_000
_SPEAKER_MARK = re.compile(r"\[S([12])\]:?", re.IGNORECASE)
_UNFINISHED_NUMBER = re.compile(r"\d\.$")
_LETTER_AND_STOP = re.compile(r"[A-HJ-Z]\.")


@dataclass(slots=True)
class Piece:
    text: str  # as the client wrote it
    words: tuple[Word, ...] = ()  # none, one or several for the model
    spoken: str = ""  # their text
    is_silent: bool = True  # They are at most punctuation.


# Each `None` is a point at which the work may be put down, as between `Steps`.
Parts = Iterator[Piece | Pause | None]


def compile_languages() -> None:
    """This takes a moment, which should not fall in the middle of other clients' audio."""
    markup_rules(frozenset(), None)
    for language in common_languages():
        verbalizer(language)


@dataclass(frozen=True)
class TextOptions:
    max_word: int
    max_pause: float
    shorten_pauses_to: float | None = None
    languages: tuple[str | None, ...] = ()  # tags, by speaker. With none, the voices decide.
    pronunciations: Pronunciations | None = None
    keep_markup: frozenset[MarkupKind] = frozenset()
    dialogue: bool = False

    def for_voices(self, languages: Sequence[str | None]) -> Self:
        return self if self.languages else replace(self, languages=tuple(languages))


class FrontEnd:
    def __init__(self, options: TextOptions) -> None:
        self._options = options
        languages = [language_of(tag) for tag in options.languages or (None,)]
        self._scanner = Scanner(options.max_word, finds_pauses="pauses" not in options.keep_markup)
        self._markup = Rewriter(markup_rules(options.keep_markup, languages[0]))
        self._blocks = BlockSilencer()
        self._layout = Layout()
        self._respeller = Rewriter(options.pronunciations) if options.pronunciations else None
        rewriters = {language: Rewriter(verbalizer(language)) for language in languages if language}
        self._verbalizers = [rewriters[each] if each else None for each in (languages[0], languages[-1])]
        self._verbalizer = self._verbalizers[0]
        # Kyutai's model knows no colons, and no language for which there are no rules.
        self._keeps_times = any(options.languages) and not any(languages)
        self._last_word = ""  # since the last flush
        self._speaker = 0

    @property
    def holds_text(self) -> bool:
        return bool(self._scanner.held) or self._last_held() is not None

    @property
    def ends_sentence(self) -> bool:
        """Whether all the text so far does. "$4." may be the start of "$4.75", so it does not."""
        if held := simplify(self._scanner.held):
            return ends_sentence(held) and not _UNFINISHED_NUMBER.search(held)
        draft = self._last_held()
        return ends_sentence(draft.speech if draft else self._last_word)

    def feed(self, delta: str, final: bool = False) -> list[Piece | Pause]:
        """All of `read` at once."""
        return list(filter(None, self.read(delta, final)))

    def read(self, delta: str, final: bool = False) -> Parts:
        """With `final`, nothing is held back. Take all of the parts before giving it more."""
        for start in range(0, len(delta) or 1, CHARACTERS_PER_STEP):
            end = start + CHARACTERS_PER_STEP
            if start:
                yield None
            for found in self._scanner.feed(delta[start:end], final and end >= len(delta)):
                if isinstance(found, Break):
                    yield from self._rewrite([], final=True)
                    yield from [] if self._blocks.is_open else self._pause(found.seconds)
                else:
                    if self._options.dialogue:
                        found.speech = _mark_speakers(found.speech)
                    self._check_growth(found)
                    yield from self._rewrite([found], final=False)
        if final:
            yield from self._rewrite([], final=True)

    def read_tokens(self, tokens: tuple[int, ...], text: str) -> Parts:
        if max(len(tokens), len(text)) > (limit := self._options.max_word):
            raise RequestError(f"a word is too long: the limit is {limit} characters or tokens", "limit")
        yield from self.read("", final=True)
        self._last_word = text
        if tokens[:1] and tokens[0] in SPEAKER_TOKENS:
            self._speaker = SPEAKER_TOKENS.index(tokens[0])
        yield Piece(text, (Word(text, tokens, self._speaker),), text, False) if tokens else Piece(text)

    def flush(self) -> Parts:
        yield from self.read("", final=True)
        self._last_word = ""

    def _last_held(self) -> Draft | None:
        stages = (self._markup, self._layout, self._respeller, self._verbalizer)
        return next((stage.held[-1] for stage in stages if stage and stage.held), None)

    def _check_growth(self, draft: Draft) -> None:
        if len(draft.speech) > (limit := self._options.max_word + MAX_GROWTH):
            raise RequestError(
                f"a word is too long in plain form or when respelled: the limit is {limit} characters",
                "limit",
            )

    def _rewrite(self, drafts: list[Draft], final: bool) -> Parts:
        """One piece can release hundreds that were held, so each later stage takes them a step at a time."""
        drafts = self._layout.feed(self._blocks.feed(self._markup.feed(drafts, final)), final)
        yield None
        for draft in drafts:
            draft.speech = part_sentences(draft.speech)
        if self._respeller:
            drafts = yield from self._respell(self._respeller, drafts, final)
        if any(self._verbalizers):
            drafts = yield from self._verbalize(drafts, final)
        yield from self._pieces(drafts)

    def _respell(self, respeller: Rewriter, drafts: list[Draft], final: bool) -> Steps[list[Draft]]:
        done: list[Draft] = []
        for draft in drafts:
            done += respeller.feed([draft], final=False)
            yield
        done += respeller.feed([], final)
        for draft in done:
            self._check_growth(draft)
        return done

    def _verbalize(self, drafts: list[Draft], final: bool) -> Steps[list[Draft]]:
        """Each speaker of a dialogue may have a language of their own."""
        done: list[Draft] = []
        for draft in drafts:
            for mark, rewriter in zip(SPEAKERS, self._verbalizers, strict=True):
                if mark in draft.speech and rewriter is not self._verbalizer:
                    done += self._verbalizer.feed([], final=True) if self._verbalizer else []
                    self._verbalizer = rewriter
            done += self._verbalizer.feed([draft], final=False) if self._verbalizer else [draft]
            yield
        return done + self._verbalizer.feed([], final=True) if final and self._verbalizer else done

    def _pieces(self, drafts: list[Draft]) -> Parts:
        said: list[list[str]] = []
        for draft in drafts:
            said.append(model_words(draft.speech, self._keeps_times))
            yield None
        # Punctuation joins the word before it, if that has not gone to the model yet.
        before: list[str] = []
        held = self._verbalizer.held if drafts and self._verbalizer else ()
        for words in [*said, [","]] if held and held[0].speech.startswith("(") else said:
            if before and words and is_punctuation(words[0]) and before[-1] not in SPEAKERS:
                before[-1] = punctuate(before[-1], words.pop(0))
            before = words or before
        for draft, texts in zip(drafts, said, strict=True):
            words = self._words(texts[:WORDS_PER_STEP])
            for start in range(WORDS_PER_STEP, len(texts), WORDS_PER_STEP):
                yield None
                words += self._words(texts[start : start + WORDS_PER_STEP])
            spoken = " ".join([word.text for word in words])
            yield Piece(draft.written, tuple(words), spoken, is_punctuation(spoken))

    def _words(self, said: list[str]) -> list[Word]:
        words: list[Word] = []
        for word in said:
            if word[0] in SPEAKERS:
                self._speaker, self._last_word = SPEAKERS.index(word[0]), ""
            elif self._verbalizer and _LETTER_AND_STOP.fullmatch(word):
                # Initials have lost their stops by now. Apart from its letter, a model sees what this one is.
                words += [Word(part, None, self._speaker) for part in word]
                self._last_word = "."
            # Punctuation on its own shapes the word before it, as in "Ça va ?", and otherwise says nothing.
            elif not is_punctuation(word) or (self._last_word and not has_pause(self._last_word)):
                words.append(Word(word, None, self._speaker))
                self._last_word = word
        return words

    def _pause(self, seconds: float) -> list[Pause]:
        options = self._options
        seconds = min(seconds, options.shorten_pauses_to or seconds)
        if seconds > options.max_pause:
            raise RequestError(
                f"a pause of {seconds:g} s is too long: the limit is {options.max_pause:g} s", "limit"
            )
        return [Pause(max(1, round(seconds / FRAME_SECONDS)))] if seconds else []


def _mark_speakers(text: str) -> str:
    return _SPEAKER_MARK.sub(lambda mark: f" {SPEAKERS[int(mark[1]) - 1]} ", text).strip()
