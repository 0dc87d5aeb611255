"""LaTeX's formulas. They become ordinary symbols, which the language's rules then read."""

import regex

from ..rules import Match, Rule, enclosed

SYMBOLS = {
    **{"times": "×", "cdot": "×", "div": "÷", "pm": "±", "approx": "≈", "sim": "≈", "ne": "≠", "neq": "≠"},
    **{"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "lt": "<", "gt": ">", "sqrt": "√", "infty": "∞"},
    **{"to": "→", "rightarrow": "→", "Rightarrow": "→", "circ": "°", "degree": "°"},
    **dict.fromkeys(["left", "right", "quad", "qquad", "text", "textbf", "mathrm", "mathbf", "boxed"], ""),
}
_FRACTION = regex.compile(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}")
_COMMAND = regex.compile(r"\\([a-zA-Z]+|.)")
# Between dollars there are no words, so "$5 and $10" is no formula and waits no longer than a price does.
_TERM = (
    r"(?:\\text\{[^{}]{0,40}\}|\\[a-zA-Z]{2,12}+|\\[$%, ]"  # a command
    r"|[a-zA-Z]{1,2}+(?![a-zA-Z])|[.,](?=\d)|[\d+=^_{}()/*<>-])"
)
_FORMULA = rf"(?:{_TERM}| (?![a-zA-Z]{{2}}| ?\$)){{1,120}}+"


def _plain(match: Match) -> str:
    text = _FRACTION.sub(_fraction, match["inside"].replace("{,}", ",").replace(r"^\circ", "°"))
    text = _COMMAND.sub(_command, text)
    text = regex.sub(r"(?<=[\w)}]) ?- ?", " − ", regex.sub(r"\^\{(-?\w+)\}", r"^\1", text))
    return regex.sub(r"[{}_]", " ", text)


def _fraction(match: Match) -> str:
    is_simple = match[1].isdecimal() and match[2].isdecimal() and int(match[1][:4]) < int(match[2][:4]) < 10
    return f" {match[1]}/{match[2]} " if is_simple else f" ({match[1]}) ÷ ({match[2]}) "


def _command(match: Match) -> str:
    name = match[1]
    return name if name in "$%" else f" {SYMBOLS.get(name, name if name.isalpha() else '')} "


def _between(opener: str, closer: str) -> Rule:
    return enclosed(opener, closer, _plain, most=300)


RULES = [
    _between(r"\\\(", r"\\\)"),
    _between(r"\\\[(?= |\\|\w[\^_ =])", r"\\\]"),  # not markdown's escaped bracket
    Rule(rf"(?<!\$)\$\$ ?(?P<inside>{_FORMULA}) ?\$\$", _plain),
    Rule(rf"(?<![\w$\\])\$(?! )(?P<inside>{_FORMULA})(?<![-/(+=])\$(?![\w-])", _plain),
]
