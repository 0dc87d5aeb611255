"""HTML, XML and the tags of other speech services. A tag that parts blocks leaves a pause."""

import html

import regex

from ..languages.tables import word_set
from ..rules import Match, Rule, one_of, preceded

MAX_VALUE_WORDS = 20  # so that a quote that is never closed holds up little
_QUOTED = "{0}[^{0} ]*+(?: [^{0} ]*+){{0,{1}}}{0}"
_VALUE = (
    rf"""(?:\\?{_QUOTED.format('"', MAX_VALUE_WORDS)}|{_QUOTED.format("'", MAX_VALUE_WORDS)}|[^ "'<>]+)"""
)
_FLAGS = one_of("async checked controls defer disabled hidden open readonly required selected")
# An attribute needs its value, so that "a <c and d> e" is no tag and waits for one word at most.
_NAME = r"""(?!time=["'][^"' ]* [^"' ]* )[a-zA-Z][\w:.-]{0,40}"""  # A break's time has two words at most.
ATTRIBUTES = rf"(?: (?:{_NAME} ?= ?{_VALUE}|{_FLAGS})){{0,24}} ?"
_ATTRIBUTE = regex.compile(rf"([\w:.-]+) ?= ?({_VALUE})")

STOPS = """
    article aside blockquote caption dd details div dl figcaption figure footer form h1 h2 h3 h4 h5 h6
    header hr li main nav ol p pre s section summary table tbody tfoot thead title tr ul
"""
PAUSES = {**dict.fromkeys(STOPS.split(), " . "), **dict.fromkeys(["br", "td", "th", "dt", "option"], " , ")}
STYLES = word_set("b i u em strong kbd span sub mark emphasis")
INLINE = word_set("""
    a abbr answer b big body button center cite code del em emphasis font html i img ins kbd label lang mark
    output phoneme prosody q response small span speak spell strike strong sub sup u voice
""")


def attributes(text: str) -> dict[str, str]:
    return {name.lower(): html.unescape(value.strip("\\\"'")) for name, value in _ATTRIBUTE.findall(text)}


def _tag(match: Match) -> str:
    name = match["name"].lower()
    if (
        preceded(match, r"`|\b(?i:press|select|enter) ")
        and match[0] == f"<{match['name']}>"
        and name not in STYLES
    ):
        return match["name"]  # The text is about the tag.
    if name in PAUSES:
        return PAUSES[name]
    # "Press <Enter>" and "type <username>" need their words.
    is_placeholder = name not in INLINE and not (match["closes"] or match["rest"].strip())
    return match["name"] if is_placeholder and preceded(match, r"\w |\w\+") else ""


RULES = [
    Rule(r"<\|start\|>\w{1,20}|<\|channel\|>\w{1,20}|<\|im_start\|>(?:assistant)?|<\|[\w ]{1,40}\|>", ""),
    Rule(r"<(?:\|turn|start_of_turn)>(?: ?model)?|<(?:turn\||end_of_turn)>", ""),
    Rule(r"<(?:!(?i:doctype)|\?xml) [^<>]{1,200}>", ""),
    Rule(r"<(?P<address>https?://[^<> ]+|[^<>@ ]{1,64}@[^<> ]+)>", lambda match: match["address"]),
    # Not "<b ", which is more often a comparison.
    Rule(
        rf"<(?!b )(?P<closes>/)?(?P<name>[a-zA-Z][\w:-]{{0,40}})(?P<rest>(?:={_VALUE})?{ATTRIBUTES}/?)>", _tag
    ),
    Rule(r"<(?P<words>(?i:your|insert|enter)(?: [\w'-]{1,20}){1,4})>", lambda match: match["words"]),
]
