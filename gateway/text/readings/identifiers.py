"""Codes and passwords, which are read character by character in their groups."""

from collections.abc import Callable
from functools import partial

import regex

from ..languages.language import NUMBER_END, Language
from ..marks import MASK
from ..rules import END, Match, Reading, Rule, one_of, preceded

_GROUP = regex.compile(r"[^\W_]+(?:_[^\W_]+)*")
# "Your code is INVALID" has no code in it.
_STATUS = one_of("""
    (?:IN|UN)?(?:VALID|ACTIVE|CORRECT|CONFIRMED|USED|AVAILABLE|LOCKED) NEVER EXPIRED REQUIRED MISSING PENDING
    CANCELL?ED BLOCKED WRONG READY STILL ALWAYS [A-Z]+LY BELOW ABOVE AGAIN BEFORE
""")
_JOINED = r"[A-Z\d]{1,40}+(?:[-/.][A-Z\d]{1,40}+){0,7}+"
# A group after a space has a digit, or is a bank's four letters before one that does.
_SPACED = rf"(?: (?:[A-Z]{{4}}(?= \d)|(?=[A-Z]{{0,6}}\d)(?=[A-Z\d]{{2}}){_JOINED})){{0,8}}"
_CLOSING = r"""[.,;:)"'?]"""
# COVID-19, 30-DAY and USB-C3 are names.
_NAME = regex.compile(r"[A-Z]{1,20}-\d\d?|\w{1,3}-[A-Z]{3,20}")
_COMPOUND = regex.compile(r"(?:\d+(?:[hms]|min))+|\d+(?:-\p{Ll}+)+")  # 1h30m, 10000-mile


def passwords(language: Language) -> list[Rule]:
    cues = language.cues
    # With only small letters, it may be a word of the sentence.
    is_odd = r"(?=[\p{L}-]{0,40}(?:[\d_*#@$%&^+=]|\p{Ll}\p{Lu}|[!?.]\w))"
    is_other = rf"""[("']|[\d+-]+ {cues.counted}|\S{{1,64}}(?:@\S+\.\w|://)"""  # "8-20 characters"
    return [
        Rule(
            rf"{is_odd}(?!{is_other})[^ ]{{4,64}}(?<!{_CLOSING})(?={_CLOSING}* )",
            # A last ! may be the password's or the sentence's, so it is both said and paused after.
            lambda match: language.spell(match[0]) + "," * match[0].endswith("!"),
            after=rf"{_label(language, cues.password)}|\b(?i:{cues.password}) (?:\w+ ){{0,3}}to ",
        )
    ]


def labelled(language: Language) -> list[Rule]:
    cues, read = language.cues, partial(in_groups, language.spell)
    label, flight = _label(language, cues.code), r"\b(?i:flight|vol|vuelo|flug)"
    ends = rf"(?![^\W_]|[.,:]\d| ?[%€]|-\p{{Ll}}| (?:{cues.counted}|(?i:[ap]\.?m)\b))"
    has_digit = r"(?=[A-Z]{1,6} \d|[A-Z-]{0,30}\d)(?=[A-Z\d-]{3}|\w\w \d)"
    is_other = r"\d+\.\d\d?(?![\d.])|NOT?\b"  # an amount, or a negation
    before_label = rf"(?= {cues.is_} (?:[\w-]{{1,20}} ){{1,4}}(?i:code|pin|otp|passcode){END})"
    masks = rf"(?:(?:{MASK}|[xX]{{3,12}}+|[xX]{{2}}(?=-))[ -]?){{1,5}}"
    return [
        Rule(rf"(?<![a-z]){has_digit}(?!{is_other}){_JOINED}{_SPACED}{ends}", read, after=label),
        Rule(rf"(?!{_STATUS}\b)[A-Z]{{5,12}}{END}(?![-']| [A-Z]{{2}})", read, after=label),
        # order 48213, #4821
        Rule(
            rf"(?=\d{{4}})(?!\d+000\b){_JOINED}{_SPACED}{ends}",
            read,
            rf"\b(?i:{cues.numbered}):? \(?|[#°º] ?",
        ),
        Rule(rf"\d{{3}}(?: \d{{3}}){{1,4}}{ends}", read, after=r"\b[nN]\.?[°º] ?"),
        Rule(rf"\d{{3,4}}{ends}(?!-)", read, after=rf"{flight} (?:[A-Z\d]{{2}} ?)?|\b[Ee]rror "),
        Rule(rf"\d{{3,8}}(?: \d{{3,4}})?{before_label}", read),  # 482913 is your code
        Rule(rf"{masks}(?P<digits>\d{{2,6}}){NUMBER_END}", partial(_masked, language)),  # ****1234
        Rule(rf"x(?P<digits>\d{{2,5}}){NUMBER_END}", partial(_extension, language), after=r"\d{4},? "),
        Rule(rf"(?:\.\.\.|x)(?P<digits>\d{{4}}){NUMBER_END}", partial(_masked, language), after="[ (]"),
    ]


def unlabelled(language: Language) -> list[Rule]:
    read, not_counted = partial(in_groups, language.spell), rf"(?! {language.cues.counted})"
    is_mixed = r"(?=[\w-]{0,60}\d)(?=[\w-]{0,60}[A-Za-z])"
    return [
        Rule(rf"0[xX][\da-fA-F]{{2,32}}{END}", read),
        Rule(rf"[\da-fA-F]{{2}}(?::[\da-fA-F]{{2}}){{5,7}}{END}", read),  # a network card's address
        Rule(rf"\d\d[1-46-9]-\d\d[1-46-8]{END}(?![%-]){not_counted}", read),  # A range has rounder ends.
        # A card's groups of four, which are not a list of years.
        Rule(rf"(?!(?:19|20)\d\d )\d{{4}}(?: \d{{4}}){{1,4}}{NUMBER_END}{not_counted}", read),
        Rule(rf"[A-Z]{{2}}\d\d(?: [A-Z\d]{{4}}){{2,7}}(?: [A-Z\d]{{1,3}}(?<=\d))?{END}", read),  # an IBAN
        Rule(rf"(?<![\w-]){is_mixed}[^\W_][\w-]{{3,80}}+(?<![-_])", partial(_mixed, language)),
        Rule(rf"[B-DF-HJ-NP-TV-XZ]{{5,8}}{END}", read),
    ]


def in_groups(spell: Callable[[str], str], match: Match) -> dict[int, str]:
    groups = list(_GROUP.finditer(match.string, match.start(), match.end()))
    return {group.start(): spell(group[0]) + "," * (group is not groups[-1]) for group in groups}


def _label(language: Language, cue: str) -> str:
    """The label and what may part it from its value, as in "the code for your trip is: #"."""
    about = one_of("for on to from at with you we I of(?=~(?:your|the)) de del du für")
    aside = rf"(?: {about}(?: [^ ]{{1,20}}(?<![.!?])){{1,7}})?"
    return rf"""\b(?i:{cue})(?:{aside} {language.cues.is_})?(?: ?[:,])? (?:[("']|\# ?)?"""


def _masked(language: Language, match: Match) -> Reading:
    is_said = preceded(match, r"\b(?i:ending|ends|with|in|par|en|auf):? \(?")
    words = "" if is_said else language.words["ending in"]
    return {match.start(): words, match.start("digits"): language.spell(match["digits"])}


def _extension(language: Language, match: Match) -> str:
    return f"{language.words['extension']} {language.spell(match['digits'])}"


def _mixed(language: Language, match: Match) -> Reading | None:
    """Letters and digits together are a code, unless they are a name with a number."""
    text = match[0]
    if text.isupper():
        is_code = (len(text) > 4 or text[1:].isdecimal()) and not _NAME.fullmatch(text)
    else:
        runs = [len(regex.findall(r"\d+|\D+", group)) for group in regex.findall(r"[^\W_]{5,}", text)]
        is_jumbled = max(runs, default=0) > 2 and not regex.search(r"[g-z]\p{Ll}{3}", text)  # not iPhone15Pro
        is_code = (is_jumbled or regex.search(r"\d{5}", text)) and not _COMPOUND.fullmatch(text)
    return in_groups(language.spell, match) if is_code else None
