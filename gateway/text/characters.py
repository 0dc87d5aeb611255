"""Brings characters to the forms that speech models were trained on."""

import html
import unicodedata

import regex

from .marks import MASK, NO, YES

_UNSPOKEN = regex.compile(
    r"\x1b\[[0-9;]*m"  # a terminal's colours
    r"|(?!(?<=\p{Arabic})\u200c\p{Arabic})"  # Persian spells with the non-joiner.
    r"[\p{Cc}\p{Cf}\p{Co}\p{Cn}\p{Variation_Selector}\p{Emoji_Modifier}\u20e3\u3164\ufffc\ufffd]"
)
_HIDDEN = regex.compile(r"[•●·∙]{2,}")
_TICK = regex.compile(r"(?:(?P<yes>[✅✓✔☑])|[❌✗✘❎🚫])\ufe0f?")
_RATING = regex.compile(r"(?<=\d)[★⭐]|[★⭐]{2,5}(?=☆)|[★⭐]{3,5}")
# These stand between words, so they leave a space.
_PICTURE = regex.compile(r"[[\p{Extended_Pictographic}\p{So}•‣⁃¶]--[°℃℉№\u3380-\u33df]]+", regex.V1)
_JAPANESE_MINUS = regex.compile(r"(?<=[\p{Han}\p{Hiragana}\p{Katakana}：])[▲△](?=\d)")
_CIRCLED = regex.compile("[①-⑳]")
# Styled and full-width letters, ligatures, and digits below the line. NFKC on everything would turn 10² into
# 102, and take a Thai vowel apart.
_VARIANT = regex.compile(
    r"[[\p{L}\p{Nl}\uff01-\uff5e\uffe0-\uffe6℃℉\u3380-\u33df]--[\0-\xff\p{Thai}\p{Lao}]]+|(?<=\p{L})[₀-₉]+",
    regex.V1,
)
_OTHER_DIGIT = regex.compile(r"[^\D0-9]")
_ENTITY = regex.compile(r"&(?:[a-zA-Z]{2,8}|#[0-9]{2,6}|#x[0-9a-fA-F]{2,5});")
_PLAIN_FORM = str.maketrans(
    {
        **dict.fromkeys("’‘‚ʼ´′", "'"),
        **dict.fromkeys("“”„«»‹›″「」『』", '"'),
        **dict.fromkeys("‐‑‒−➖", "-"),
        **dict.fromkeys("➡➔➜⟶⇒", "→"),
        **{"―": "—", "⁄": "/", "…": "...", "‼": "!", "⁉": "?", "。": ". ", "｡": ". ", "、": ", "},
        **{"⌘": "Command", "⌥": "Option", "🔟": "10", "✖": "×", "➕": "+", "➗": "÷"},
    }
)


def simplify(text: str) -> str:
    """Drops emoji and what is invisible, and gives each other character its usual form."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    # On its own, a minus sign must not turn into a dash, or a chevron into a quote.
    if (text.isascii() and text.isprintable()) or text in ("−", "›"):
        return text
    if tick := _TICK.fullmatch(text):
        return YES if tick["yes"] else NO
    text = _HIDDEN.sub(MASK, _UNSPOKEN.sub("", text.translate(_PLAIN_FORM)))
    text = _CIRCLED.sub(lambda number: f" {unicodedata.numeric(number[0]):.0f}, ", text)
    text = _PICTURE.sub(" ", _RATING.sub(lambda stars: "⋆" * len(stars[0]), _JAPANESE_MINUS.sub("-", text)))
    text = _VARIANT.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], "")), text)
    return " ".join(unicodedata.normalize("NFC", text).split())
