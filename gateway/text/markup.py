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
_ATTRIBUTE = regex.compile(r"""^(?:[\w:-]+=(?:"[^"]*"|'[^']*'|[^>]*))?(?P<close>/?>)?""")
_LINE_MARK = regex.compile(
    r"(?P<item>#{1,6}|[-*+–—•‣◦]|\d{1,3}[.)])|>+|\[[xX]\]|\[|\]|(?:```+|~~~+)[\w+#-]{0,20}"
)
_RULE = regex.compile(r"[-=_*|:]{3,}")  # across a page or a table
_TARGET = regex.compile(r"\]\((?:[^()]|\([^()]*\))*\)?|!(?=\[)|\[\^\w{1,20}\]|【[^】]{0,60}†[^】]{0,60}】")
_AUTOLINK = regex.compile(r"<(https?://[^<>]+|[^<>@]+@[^<>]+)>")
_EMPHASIS = regex.compile(
    r"\\(?=[^\w\s])|`+|~~|\*{2,}|(?<!\d)\*|\*(?!\d)|(?<![^\W_])_+|(?<!_)_++(?![^\W_]|@)"
)
_UNPUNCTUATED = regex.compile(r"(?<=[\w%)\]])$|^$")


class MarkupStripper:
    def __init__(self) -> None:
        self._before_content = True  # The line has had only marks so far.
        self._in_item = False  # a heading or a list item
        self._in_tag = False
        self._after_digit = False

    def strip(self, text: str, written: Written) -> str:
        if written.starts_line:
            self._before_content, self._in_item = True, False
        if self._before_content and (mark := _LINE_MARK.fullmatch(text or written.text)):
            self._in_item |= bool(mark["item"])
            return text.replace(")", ".") if text[:1].isdigit() else ""
        self._before_content = False
        if self._in_tag or not text.isalpha():
            text = self._strip_inline(text)
        self._after_digit = text[-1:].isdigit()
        # Without a stop, the items of a list would run together. Other lines may just be wrapped.
        return _UNPUNCTUATED.sub(".", text) if written.ends_line and self._in_item else text

    def _strip_inline(self, text: str) -> str:
        if self._in_tag and (attribute := _ATTRIBUTE.match(text)):
            self._in_tag = bool(attribute[0]) and not attribute["close"]
            text = text[attribute.end() :]
        if text == "|":
            return ","  # between the cells of a table
        if text == "*" and self._after_digit:
            return text
        if _RULE.fullmatch(text):
            return ""
        text, opened = _TAG_START.subn("", _TAG.sub(" ", text))
        self._in_tag |= bool(opened)
        return _EMPHASIS.sub("", _AUTOLINK.sub(r"\1", _TARGET.sub("", text))).strip()
