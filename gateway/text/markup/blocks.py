"""Blocks of any length that are not spoken. Rules mark where each opens and closes, and nothing is held."""

from itertools import count

import regex

from ..marks import FIRST_CLOSER, FIRST_OPENER
from ..rewriter import Draft
from ..rules import Rule
from .tags import ATTRIBUTES

_MARK = regex.compile(f"([{chr(FIRST_OPENER)}-{chr(FIRST_CLOSER + 0xFF)}])")
_kinds = count()
# "Remove the <script> tag" is about a block, and opens none.
_NOT_MENTIONED = r"(?<![`]|\b(?:[Tt]he|an?) )"
_NOT_NAMED = r"(?! (?:tags?|blocks?|elements?|tokens?)\b)"


def _block(opener: str, closer: str) -> list[Rule]:
    kind = next(_kinds)
    return [
        Rule(f"{_NOT_MENTIONED}{opener}{_NOT_NAMED}", chr(FIRST_OPENER + kind)),
        Rule(closer, chr(FIRST_CLOSER + kind)),
    ]


def _elements(names: str) -> list[Rule]:
    blocks = (
        _block(rf"<(?i:{name})(?:=[\w.-]+)?{ATTRIBUTES}>", rf"</(?i:{name}) ?>") for name in names.split()
    )
    return [rule for block in blocks for rule in block]


REASONING = [
    *_elements(
        "(?:seed:)?think(?:ing)? thoughts? reasoning reflection analysis scratch_?pad inner_monologue"
    ),
    *_block(rf'<details type="reasoning"{ATTRIBUTES}>', "</details>"),
    *_block(r"\[THINK\]", r"\[/THINK\]"),
    *_block(r"<\|(?:begin_of_thought|START_THINKING)\|>", r"<\|(?:end_of_thought|END_THINKING)\|>"),
    *_block(r"<\|channel\|>analysis", r"<\|end\|>"),
    *_block(r"<\|channel>thought", r"<channel\|>"),
]
TOOL_CALLS = [
    *_elements(
        "(?:minimax:)?tool_?calls? tool_(?:use|code) tool_(?:response|result) function_(?:calls?|results?)"
    ),
    *_elements("function invoke"),
    *_block(r"<\|channel\|>commentary to=", r"<\|call\|>"),
    *_block(r"<\|tool[ _]calls[ _](?:section_)?begin\|>", r"<\|tool[ _]calls[ _](?:section_)?end\|>"),
    *_block(r"<\|tool_call(?:_start\|)?>", r"<(?:\|tool_call_end|tool_call)\|>"),
    *_block(r"```tool_(?:code|calls?|outputs?)", r"```(?![\w`])"),
]
SCRIPTS = _elements("script style head svg")


class BlockSilencer:
    """A flush does not close a block, since a model may stall in the middle of its reasoning."""

    def __init__(self) -> None:
        self._closer = ""

    @property
    def is_open(self) -> bool:
        return bool(self._closer)

    def feed(self, drafts: list[Draft]) -> list[Draft]:
        for draft in drafts:
            if self._closer:
                draft.line_breaks = 0
            if self._closer or not draft.speech.isascii():
                draft.speech = " ".join(filter(self._is_spoken, _MARK.split(draft.speech))).strip()
        return drafts

    def _is_spoken(self, part: str) -> bool:
        if not _MARK.fullmatch(part):
            return not self._closer
        if part == self._closer:
            self._closer = ""
        elif not self._closer and ord(part) < FIRST_CLOSER:
            self._closer = chr(ord(part) - FIRST_OPENER + FIRST_CLOSER)
        return False
