"""A comment in a JSON file is told as such."""

import pytest

from voxtick.cli.files.codes import read_codes
from voxtick.cli.files.text import read_pronunciations
from voxtick.common.errors import VoxtickError
from voxtick.engine.interface.source import ModelSource
from voxtick.voices.traits import read_settings

READERS = [
    read_settings,
    read_pronunciations,
    read_codes,
    lambda file: ModelSource(str(file.parent)).settings(),
]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('// mine\n{"a": "b"}', 1),
        ('# mine\n{"a": "b"}', 1),
        ('{\n"a": "b", /* mine */\n"c": "d"}', 2),
        ('{"a": "b"\n\n # mine\n}', 3),
        ('{"a": "http://b"}\n// mine', 2),
    ],
)
def test_the_line_of_a_comment_is_named(tmp_path, read, text, line):
    (file := tmp_path / "config.json").write_text(text)
    with pytest.raises(VoxtickError, match=f"line {line} has a comment"):
        read(file)


def test_other_faults_and_tomls_comments_are_not_taken_for_one(tmp_path):
    (file := tmp_path / "a").write_text('{"a": "http://b", "c": "#')
    with pytest.raises(VoxtickError, match="incomplete"):
        read_settings(file)
    file.write_text('# {mine}\nSQL = "sequel"')
    assert read_pronunciations(file) == {"SQL": "sequel"}
