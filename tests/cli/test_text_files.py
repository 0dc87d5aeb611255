"""Text files are read as people save them."""

import gzip

import pytest

from voxtick.cli.files.text import read_text
from voxtick.common.errors import VoxtickError

FRENCH = "Sa sœur était déjà là. «\xa0Ça coûte 12\xa0€, c’est terminé\xa0», dit-elle.\n"
ENGLISH = "We’ll call at five o’clock — that’s “soon” — about the £20 refund.\n"
TEXTS = ["", "Hi", "Où?", "We’ll try\r\nthe café.", "«\xa0Voilà\xa0»", FRENCH * 200, ENGLISH * 200]
TEXTS += ["Plain words. " * 20_000 + "café"]


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "text").write_bytes(data)
        return read_text(tmp_path / "text")

    return read


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_short_and_long_texts_in_each_encoding(read, encoding):
    for text in TEXTS:
        assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(("byte", "character"), [(b"\x92", "’"), (b"\xe9", "é"), (b"\x81", "\ufffd")])
def test_one_stray_byte_leaves_the_rest_of_a_utf_8_file_alone(read, byte, character):
    for text in (*TEXTS, "Привет, 日本語 👍🏽"):
        for encoding in ("utf-8", "utf-8-sig"):
            assert read(text.encode(encoding) + b" it" + byte + b"s") == f"{text} it{character}s"


@pytest.mark.parametrize(
    "data",
    [
        b"RIFF\x24\x08\0\0WAVEfmt \x10\0\0\0",
        gzip.compress(FRENCH.encode(), mtime=0),
        bytes(100),
        bytes(range(1, 256)),
        "Half a letter".encode("utf-16")[:-1],
    ],
    ids=range(5),
)
def test_what_is_not_text_is_refused(read, data):
    with pytest.raises(VoxtickError, match="is not plain text"):
        read(data)
