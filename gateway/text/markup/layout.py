"""Removes markdown, HTML and SSML piece by piece. It never waits for a closing mark."""

import regex

from .scanner import Written

_TAG_NAME = (
    r"(?i:a|b|i|p|s|u|em|h[1-6]|li|ol|ul|br|hr|div|span|code|pre|strong|sub|sup|mark|speak|voice|lang|emphasis"
    r"|prosody|phoneme|say-as)"
)
_TAG = regex.compile(rf"</?{_TAG_NAME}/?>")
# Not <b, which is more often a comparison.
_TAG_START = regex.compile(rf"<(?![bipsu]$){_TAG_NAME}$")
_ATTRIBUTE = regex.compile(r"""^(?:[\w:-]+=(?:"[^"]*"|'[^']*'|(?P<open>["'].*)|[^>]*))?(?P<close>/?>)?""")
MAX_ATTRIBUTE_PIECES = 6  # so that a quote that is never closed swallows little
_LINE_MARK = regex.compile(
    r"(?P<item>#{1,6}|[-*+–—•‣◦]|\d{1,3}[.)])|>+|\[[xX]\]|\[|\]|(?:```+|~~~+)[\w+#-]{0,20}"
)
_RULE = regex.compile(r"[-=_*|:]{3,}")  # across a page or a table
_TARGET = regex.compile(r"\]\((?:[^()]|\([^()]*\))*\)?|!(?=\[)|\[\^\w{1,20}\]|【[^】]{0,60}†[^】]{0,60}】")
_AUTOLINK = regex.compile(r"<(https?://[^<>]+|[^<>@]+@[^<>]+)>")
_EMPHASIS = regex.compile(
    r"\\(?=[^\w\s])|`+|~~|\*{2,}|(?<!\d)\*|\*(?!\d)|(?<![^\W_])_+|(?<!_)_++(?![^\W_]|@)"
)
_UNPUNCTUATED = regex.compile(r"[\w%)\]]$")


class MarkupStripper:
    def __init__(self) -> None:
        self._before_content = True  # The line has had only marks so far.
        self._in_item = False  # a heading or a list item
        self._in_tag = False
        self._quote = ""  # that an attribute has left open
        self._quoted_pieces = 0
        self._owes_stop = False

    def strip(self, text: str, written: Written) -> str:
        # Without a stop, the items of a list would run together. Other lines may just be wrapped.
        stop = ". " if written.starts_line and self._owes_stop else ""
        if written.starts_line:
            self._before_content, self._in_item, self._owes_stop = True, False, False
        if self._before_content and (mark := _LINE_MARK.fullmatch(text or written.text)):
            self._in_item |= bool(mark["item"])
            return (stop + text.replace(")", ".") * text[:1].isdigit()).strip()
        self._before_content = False
        if self._in_tag or not text.isalpha():
            text = self._strip_inline(text)
        self._owes_stop = self._in_item and (bool(_UNPUNCTUATED.search(text)) if text else self._owes_stop)
        if self._owes_stop and written.ends_line:
            text, self._owes_stop = f"{text}.", False
        return (stop + text).strip()

    def _strip_inline(self, text: str) -> str:
        if self._in_tag and self._quote:
            self._quoted_pieces += 1
            text = f"rest={self._quote}{text}"
        if self._in_tag and (attribute := _ATTRIBUTE.match(text)):
            self._quote = (attribute["open"] or "")[:1]
            self._in_tag = (
                bool(attribute[0]) and not attribute["close"] and self._quoted_pieces < MAX_ATTRIBUTE_PIECES
            )
            text = text[attribute.end() :]
        if not self._in_tag:
            self._quote, self._quoted_pieces = "", 0
        if text == "|":
            return ","  # between the cells of a table
        if text == "*":
            return text
        if _RULE.fullmatch(text):
            return ""
        text, opened = _TAG_START.subn("", _TAG.sub(" ", text))
        self._in_tag |= bool(opened)
        return _EMPHASIS.sub("", _AUTOLINK.sub(r"\1", _TARGET.sub("", text))).strip()
