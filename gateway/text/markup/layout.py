"""Makes lines, lists, headings and tables heard, by ending each with a stop. A wrapped line gets none."""

from dataclasses import dataclass

import regex

from ....common.sentences import CLOSERS, ends_sentence
from ..languages.registry import LINKING_WORDS, SENTENCE_STARTERS
from ..marks import NO, YES
from ..punctuation import has_pause
from ..rewriter import Draft
from .inline import InlineMarks

WRAPPED_LINE_CHARACTERS = 40  # A shorter line was probably ended on purpose.
_LINE_MARK = regex.compile(
    r"(?P<heading>#{1,6})|[-*+–—•‣◦·→]|>+|\[[xX]\]|\[|\]|\||(?:```+|~~~+)[\w+#-]{0,20}"
    r"|(?:\*\*)?\(?(?P<label>\d\d?|(?<!\()\d{3}|[a-hA-E]|i{1,3}|iv)[.)](?:\*\*)?|\[(?P<label>\d\d?)\]"
)
_PARTICLES = ("in", "on", "off", "over", "no", "not", "next", "more")  # They end short lines: "Check in".
_RULE = regex.compile(r"[-=_|:]{3,}|:-|-:")  # across a page or a table


@dataclass(slots=True)
class _Line:
    is_heading: bool = False
    is_row: bool = False  # of a table
    is_item: bool = False  # It has a list's mark, or a label such as "Total:".
    is_quote: bool = False
    words: int = 0
    characters: int = 0
    last_word: str = ""


class Layout:
    def __init__(self) -> None:
        # A line's last word, if it has no punctuation. The next line shows whether it needs a stop.
        self.held: list[Draft] = []
        self._inline = InlineMarks()
        self._line = _Line()
        self._in_list = False  # A line of this paragraph has ended with a colon.

    def feed(self, drafts: list[Draft], final: bool) -> list[Draft]:
        done: list[Draft] = []
        for draft in drafts:
            if draft.line_breaks == 1 and draft.speech == ">" and self._quote_goes_on:
                draft.speech, draft.line_breaks, self._line.characters = "", 0, 0
            stop = self._begin_line(draft) if draft.line_breaks else ""
            speech = self._strip(draft)
            if self.held:
                self.held[0].speech += stop
                done.append(self.held.pop())
            elif stop:
                speech = f"{stop} {speech}"
            draft.speech = speech.strip()
            (self.held if draft.ends_line and speech and self._owes_stop else done).append(draft)
        if final and self.held:
            self.held[0].speech += "." * (self._line.is_heading or self._line.is_item or self._line.is_row)
            done.append(self.held.pop())
        return done

    @property
    def _owes_stop(self) -> bool:
        word = self._line.last_word
        return bool(word) and not (has_pause(word) or word.rstrip(CLOSERS).endswith(":"))

    @property
    def _quote_goes_on(self) -> bool:
        line = self._line
        return line.is_quote and (
            line.last_word in LINKING_WORDS or line.characters >= WRAPPED_LINE_CHARACTERS
        )

    def _begin_line(self, draft: Draft) -> str:
        """Returns the stop that the last line needs, if any."""
        line, owes_stop = self._line, self._owes_stop
        if draft.line_breaks == 1 and self._is_wrapped(draft):
            draft.line_breaks, line.characters = 0, 0
            return ""
        self._in_list = line.last_word.endswith(":") or (self._in_list and draft.line_breaks == 1)
        self._line, self._inline = _Line(), InlineMarks()
        return "." * owes_stop

    def _is_wrapped(self, first: Draft) -> bool:
        line, word = self._line, first.speech.lstrip("\"'(*_[`")
        if line.is_heading or line.is_row or line.last_word.endswith(":") or not line.words:
            return False
        if (
            word in ("", YES, NO)
            or _LINE_MARK.fullmatch(first.speech)
            or _RULE.fullmatch(word)
            or word.startswith("|")
        ):
            return False
        is_long, last = line.characters >= WRAPPED_LINE_CHARACTERS, line.last_word
        if last in LINKING_WORDS and (is_long or last not in _PARTICLES):
            return True
        if last.endswith(".") and not ends_sentence(last):  # Dr.
            return True
        if word[0].islower():
            return is_long or not (self._in_list or line.is_item)
        starts_anew = (
            word.rstrip("*_").endswith(":") or word.partition("'")[0].rstrip(",") in SENTENCE_STARTERS
        )
        return is_long and not (starts_anew or line.is_item or self._in_list or first.speech.startswith("**"))

    def _strip(self, draft: Draft) -> str:
        line, text = self._line, draft.speech
        if not text.isalpha():
            if not line.words and (mark := _LINE_MARK.fullmatch(text)):
                return self._line_mark(mark)
            line.is_item |= not line.words and text in ("", YES, NO)  # An emoji or a bullet starts it.
            line.is_row |= not line.words and text.startswith("|")
            text = self._tick(draft) if text in (YES, NO) else self._strip_marks(draft)
            line.is_item |= line.words < 3 and text.endswith(":")
        if text:
            line.words, line.characters = line.words + 1, line.characters + len(text) + 1
            line.last_word = text
        return text

    def _line_mark(self, mark: regex.Match[str]) -> str:
        """Of a line's marks, only an item's number or letter is spoken."""
        line, label = self._line, mark["label"]
        line.is_heading |= bool(mark["heading"])
        line.is_row |= mark[0] == "|"
        line.is_quote |= mark[0].startswith(">")
        line.is_item |= not mark[0].startswith((">", "`", "~"))
        if not label:
            return ""
        return f"{label}." if label.isdecimal() else f"{label.upper()},"

    def _tick(self, draft: Draft) -> str:
        """A cross negates what it stands for. A tick is often only a decoration: "Status: ✅ Paid"."""
        line, is_cross = self._line, draft.speech == NO
        if line.last_word.endswith("," if line.is_row else ":"):
            return draft.speech if is_cross or line.is_row or draft.ends_line else ""
        return f"{NO}," if is_cross and not line.words else ""

    def _strip_marks(self, draft: Draft) -> str:
        line, text = self._line, draft.speech
        if _RULE.fullmatch(text) or (not line.words and not text.strip("*")):
            return ""
        if text == "|":
            return "." if draft.ends_line else ","
        if text == "*":
            return text
        return self._inline.strip(text.replace("|", " , ").strip() if line.is_row else text)
