"""Numbers that are names: of forms, services, flights and errors."""

from ...rules import END, Match, Rule, any_of, one_of
from ..language import NUMBER_END, Language
from ..tables import table

FIXED = table("""
    401(k) 401k 401K 401(K): four oh one K; 403(b) 403b: four oh three B; 457(b): four fifty-seven B
    501(c)(3): five oh one C three; 50/50: fifty fifty; 20/20: twenty twenty; 1080p: ten eighty P
    720p: seven twenty P; 1-on-1: one on one; 24x7: twenty-four seven; M-F M–F: Monday to Friday
    24/7/365: twenty-four seven, three sixty-five
""")
_CALL = one_of("call calling dial dialing text texting ring")
# A quantity may follow each of these.
_NOT_PREFIXES = one_of("[AP]M OR TO OF IS AT AND FOR THE BP LDL HDL MAX PAY GET OWE")


def rules(language: Language) -> list[Rule]:
    def in_pairs(match: Match) -> str:
        return language.year(match[0])

    labelled = rf"\b(?i:{language.cues.numbered}|{language.cues.code}|phone|room|seat) "
    return [
        Rule(rf"(?<![\w$€£.,/-]){any_of(FIXED)}(?![\w/])", lambda match: FIXED[match[0]]),
        Rule(rf"10\d\d{NUMBER_END}", in_pairs, after=r"\b(?i:form) "),
        Rule(rf"109[589](?=-[A-Z]{{1,4}}{END})|529(?= (?:plan|account|college))", in_pairs),
        Rule(rf"[1-5]\d\d(?= (?:error|status){END})", in_pairs),
        Rule(
            r"(?P<karats>\d\d)[Kk](?= (?:(?:white|rose|yellow) )?gold)",
            lambda m: f"{language.number(m['karats'])} karat",
        ),
        Rule(r"(\d\d?)W-(\d\d)\b", lambda match: " W ".join(map(language.number, match.groups()))),  # an oil
        Rule(r"(?P<fixed>\d\d?)/(?P<then>\d)(?= ARM)", lambda m: " ".join(map(language.number, m.groups()))),
        # "No." may also be an answer, and a negation must not be lost.
        Rule(r"No\.(?= ?#?\d| [A-Z]{1,4}-?\d)", "number", after=r"\w |\("),
        Rule(r"[Nn]o\.(?=\d|:? #?\d{4})", "number"),
        Rule(r"[Nn][Oo]\.(?=:| #?[A-Z]{0,4}-?\d| is\b)", "number", after=labelled),
    ]


def last_rules(language: Language) -> list[Rule]:
    def spelled(match: Match) -> str:
        return language.spell(match[0])

    ends = rf"{NUMBER_END}(?![%-]| {language.cues.counted})"
    return [
        Rule(
            rf"\d{{3,6}}{ends}",
            spelled,
            after=rf"\b(?i:{_CALL})(?: us)?(?: at| on| or text| [A-Z]{{2,12}} to)? ",
        ),
        Rule(rf"(?<![\w.,$-])(?:911|988){ends}", spelled),
        # DL 2207, NSW 2150
        Rule(rf"(?!(?:19|20)\d\d|\d+00\b)\d{{3,4}}{ends}", spelled, rf"\b(?!{_NOT_PREFIXES} )[A-Z]{{2,3}} "),
    ]
