"""Brings characters to the forms that speech models were trained on."""

import html
import unicodedata

import regex

_UNSPOKEN = regex.compile(
    r"\x1b\[[0-9;]*m"  # a terminal's colours
    r"|[\p{Cc}\p{Cf}\p{Co}\p{Cn}\p{Variation_Selector}\p{Emoji_Modifier}\u20e3\u3164\ufffc\ufffd]"
)
# These stand between words, so they leave a space.
_PICTURE = regex.compile(r"[[\p{Extended_Pictographic}\p{So}•‣⁃¶]--[°℃℉\u3380-\u33df]]+", regex.V1)
# Styled and full-width letters, and ligatures. NFKC on everything would turn 10² into 102.
_VARIANT = regex.compile(r"[[\p{L}\p{Nl}\uff01-\uff5e\uffe0-\uffe6℃℉\u3380-\u33df]--[\0-\xff]]+", regex.V1)
_OTHER_DIGIT = regex.compile(r"[^\D0-9]")
_ENTITY = regex.compile(r"&(?:[a-zA-Z]{2,8}|#[0-9]{2,6}|#x[0-9a-fA-F]{2,5});")
_PLAIN_FORM = str.maketrans(
    {
        **dict.fromkeys("’‘‚ʼ´′", "'"),
        **dict.fromkeys("“”„«»‹›″", '"'),
        **dict.fromkeys("‐‑‒−", "-"),
        **{"―": "—", "⁄": "/", "º": "°", "№": "No.", "…": "...", "‼": "!", "⁉": "?", "。": ". ", "、": ", "},
    }
)
_ADDRESS = regex.compile(r"@|://|\bwww\.")
# A tool call between two replies leaves no space: "One moment.Your table is ready."
_GLUED_SENTENCE = regex.compile(
    r"""(?<=(?:[\w%)]{2}|\d|^(?=[!?]))[.!?]{1,3}["')]?)(?=\p{Lu}\p{Ll}|\p{Lu}'|(?:[AIÀ]|OK,?)$)"""
)
_PAUSE_MARK = regex.compile(r" ?(?:—+|(?<=\w)--(?=\w)|^--$|^[-–]$)|(?<=\p{L}),(?=\p{L})")
# As in moshi: Kyutai's model was not trained on colons or parentheses.
_MODEL_FORM = str.maketrans({"–": "-", **dict.fromkeys(":_[]{}|\\†‡", " "), "(": None, ")": None})
_LOOSE_PUNCTUATION = regex.compile(r""" +(?=[.,;!?"]+(?: |$))""")
MAX_MODEL_WORD = 200  # A longer one goes to the model as several.
_WORD = regex.compile(rf"\S{{1,{MAX_MODEL_WORD}}}")


def simplify(text: str) -> str:
    """Drops emoji and what is invisible, and gives each other character its usual form."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if text.isascii() and text.isprintable():
        return text
    text = _PICTURE.sub(" ", _UNSPOKEN.sub("", text.translate(_PLAIN_FORM)))
    text = _VARIANT.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], "")), text)
    return " ".join(unicodedata.normalize("NFC", text).split())


def part_sentences(text: str) -> str:
    return text if text.isalpha() or _ADDRESS.search(text) else _GLUED_SENTENCE.sub(" ", text)


def model_words(text: str) -> tuple[str, ...]:
    if text.isalpha() and len(text) <= MAX_MODEL_WORD:
        return (text,)
    text = _LOOSE_PUNCTUATION.sub("", _PAUSE_MARK.sub(", ", text.strip()).translate(_MODEL_FORM))
    return tuple(word for word in _WORD.findall(text) if word.strip("\"'-"))
