"""Parses JSON that a person wrote. A comment is their usual mistake, and the parser does not name it."""

import json
from typing import Any


class CommentInJson(ValueError):
    pass


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        # The parser stops at the comment, so one inside a string, as in a URL, is never taken for one.
        if error.doc.startswith(("//", "/*", "#"), error.pos):
            raise CommentInJson(f"line {error.lineno} has a comment, which JSON does not allow") from None
        raise
