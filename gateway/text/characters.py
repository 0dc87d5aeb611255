"""Brings characters to the forms that speech models were trained on."""

import html
import unicodedata

import regex

from .marks import MASK

_UNSPOKEN = regex.compile(
    r"\x1b\[[0-9;]*m"  # a terminal's colours
    r"|[\p{Cc}\p{Cf}\p{Co}\p{Cn}\p{Variation_Selector}\p{Emoji_Modifier}\u20e3\u3164\ufffc\ufffd]"
)
_HIDDEN = regex.compile(r"[•●·∙]{2,}")
_RATING = regex.compile(r"(?<=\d)[★⭐]")
# These stand between words, so they leave a space.
_PICTURE = regex.compile(r"[[\p{Extended_Pictographic}\p{So}•‣⁃¶]--[°℃℉\u3380-\u33df]]+", regex.V1)
# Styled and full-width letters, ligatures, and digits in circles or below the line. NFKC on everything would
# turn 10² into 102.
_VARIANT = regex.compile(
    r"[[\p{L}\p{Nl}\uff01-\uff5e\uffe0-\uffe6℃℉\u3380-\u33df]--[\0-\xff]]+|[①-⑳]|(?<=\p{L})[₀-₉]+", regex.V1
)
_OTHER_DIGIT = regex.compile(r"[^\D0-9]")
_ENTITY = regex.compile(r"&(?:[a-zA-Z]{2,8}|#[0-9]{2,6}|#x[0-9a-fA-F]{2,5});")
_PLAIN_FORM = str.maketrans(
    {
        **dict.fromkeys("’‘‚ʼ´′", "'"),
        **dict.fromkeys("“”„«»‹›″「」『』", '"'),
        **dict.fromkeys("‐‑‒−➖", "-"),
        **dict.fromkeys("➡➔➜⟶⇒", "→"),
        **{"―": "—", "⁄": "/", "№": "No.", "…": "...", "‼": "!", "⁉": "?", "。": ". ", "｡": ". ", "、": ", "},
        "🔟": "10",
    }
)


def simplify(text: str) -> str:
    """Drops emoji and what is invisible, and gives each other character its usual form."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    # On its own, a minus sign must not turn into a dash, or a chevron into a quote.
    if (text.isascii() and text.isprintable()) or text in ("−", "›"):
        return text
    text = _HIDDEN.sub(MASK, _UNSPOKEN.sub("", text.translate(_PLAIN_FORM)))
    text = _PICTURE.sub(" ", _RATING.sub("⋆", text))
    text = _VARIANT.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], "")), text)
    return " ".join(unicodedata.normalize("NFC", text).split())
