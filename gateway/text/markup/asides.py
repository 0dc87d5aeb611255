"""Comments, citations and tool calls that have no tags around them. One that never closes is text."""

import regex

from ..rules import Match, Rule, enclosed, one_of

COMMENTS = [enclosed("<!--", "-->", "", most=400)]

# After these, "[1]" is a key or a choice.
_CHOOSING = one_of("""
    press dial enter type reply text select choose pick tap click option key button number step item or is
    now take appuyez~sur tapez pulse marque premi prima digite нажмите drücken~Sie wählen~Sie
""")
_BEFORE_CHOICE = rf"\b(?i:{_CHOOSING}):? (?:\[\d\] [^.]{{1,70}})?|`\w{{1,30}}|: "
_NUMBERS = r"[1-9]\d?(?:(?:, ?|[-–])\d\d?){0,12}"
_SOURCE = r"(?i:sources?|cite|citation|ref|doc|web)(?:(?:: ?| ?\d)[^\[\]]{0,120})?|citation needed|cite_start"
_TARGET = r"(?:\([^() ]{1,1000}\))?"
CITATIONS = [
    # Not a menu's "Billing [2] Sales".
    Rule(
        rf"(?!(?<=\w )\[\d\] \p{{Lu}})\[\[?{_NUMBERS}\]\]?{_TARGET}", "", after=rf"\S ?(?<!{_BEFORE_CHOICE})"
    ),
    Rule(rf"\[(?:\^\w{{1,20}}\^?|{_SOURCE})\]{_TARGET}", ""),
    Rule(
        r"【[^】 ]{0,60}†[^】]{0,60}】|:contentReference\[oaicite:\d{1,3}\](?:\{index=\d{1,3}\})?",
        "",
    ),
    Rule(r"cite(?:turn\d{1,3}[a-z]{1,12}\d{1,3}){1,20}", ""),
    Rule(r"[¹²³⁴-⁹][⁰¹²³⁴-⁹]?", "", after=r"\p{L}{3}|[.,;!?%]|[$€£][\d.,]{1,12}"),  # not m² or 10³
    Rule(r"<sup>\[?\d\d?\]?</sup>", "", after=r"\p{L}{4}|[.,;!?]"),
]

MAX_DEPTH = 12  # Without a limit, each of many unclosed objects would be read to the end of the text.
_OBJECT = r"\{(?:[^{}]++|" * MAX_DEPTH + "(?!)" + r")*+\}" * MAX_DEPTH
_FIRST_KEY = one_of(
    "name tool tool_name tool_calls? function function_call action type id arguments parameters"
)
_ARGUMENTS = regex.compile(
    r'"(?:arguments|parameters|params|args|input|action_input|tool\w*|function\w*)" ?:'
)


def _json_call(match: Match) -> str | None:
    return "" if _ARGUMENTS.search(match[0]) else None


TOOL_CALLS = [
    enclosed(r"""\[[a-zA-Z_][\w.]{0,60}\((?=\w{1,40} ?=|["'{\d)])""", r"\)\]", "", most=400),
    Rule(r"\[(?i:tool[ _]call|function[ _]call|calling tool|tool)(?:: [^\[\]]{1,200})?\]", ""),
    Rule(r"<\|python_tag\|>[\w.]{1,60}\([^()]{0,400}\)", ""),
    Rule(r"functions\.\w{1,60}\([^()]{0,400}\)", ""),
    Rule(rf"\[TOOL_CALLS\](?:\w{{1,60}}(?:\[CALL_ID\]\w{{1,20}})?(?:\[ARGS\])?{_OBJECT})?", ""),
    Rule(rf'(?=\{{ ?"{_FIRST_KEY}"){_OBJECT}', _json_call),
]
