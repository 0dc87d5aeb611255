"""What the text that has been heard leaves in force: the speaker, and any block that is not to be spoken.

A new connection knows neither, so it is first sent the marks and tags that set them. These make no sound.
"""

import re

from .types import Word

SPEAKER_OF_TOKEN = {1: "[S1]", 2: "[S2]"}
_SPEAKER = re.compile(r"\[S[12]\]", re.IGNORECASE)
_TAG = re.compile(r"<\|channel\|?>\w+(?: to=)?|<[^<>#\s][^<>]{0,500}>|\[/?THINK\]|```(?:tool_\w+|(?!\w))")
_SPEAKER_OR_TAG = re.compile(rf"(?i:{_SPEAKER.pattern})|{_TAG.pattern}")
_CLOSED_BLOCK = re.compile(
    r"<([\w:]+)[^<>]*>.*?</\1 ?>|\[THINK\].*?\[/THINK\]|<\|channel\|>analysis.*?<\|end\|>|<!--.*?-->"
)
_NAME = re.compile(r"[a-z]+")


class Recap:
    def __init__(self, is_dialogue: bool) -> None:
        self._is_dialogue = is_dialogue
        self._speaker = ""  # the mark in force at the last speech
        self._silent: list[str] = []  # what has come since then

    @property
    def text(self) -> str:
        """The server decides which of the tags open a block, so that the client need not know them all."""
        marks = _SPEAKER_OR_TAG if self._is_dialogue else _TAG
        found = [self._speaker, *marks.findall(" ".join(self._silent))]
        return "".join(f"{each} " for each in found if each)

    def add(self, word: Word) -> None:
        self._silent.append(word.text)
        if not word.spoken:
            return
        # Speech shows that the earlier blocks have closed, but one may open in this word: "Sure.<think>".
        if self._is_dialogue and (marks := _SPEAKER.findall(_CLOSED_BLOCK.sub("", " ".join(self._silent)))):
            self._speaker = marks[-1]
        self._silent = [tag for tag in _TAG.findall(word.text) if not _was_read_aloud(tag, word)]

    def add_tokens(self, tokens: list[int]) -> None:
        if self._is_dialogue and tokens and tokens[0] in SPEAKER_OF_TOKEN:
            self._silent.append(SPEAKER_OF_TOKEN[tokens[0]])


def _was_read_aloud(tag: str, word: Word) -> bool:
    """As in "Remove the <script> tag"."""
    name = _NAME.search(tag.lower())
    return bool(name) and word.spoken.lower().count(name[0]) >= word.text.lower().count(name[0])
