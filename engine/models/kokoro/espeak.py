"""Calls espeak-ng as Kokoro's makers do. It can crash, so it must only run inside a `Phonemizer`.

This build can tie the symbols of one phoneme together, which tells the sound in "church" from the two in
"courtship". Kokoro has a token for the first.
"""

import ctypes
import os
from functools import cache

import espeakng_loader
import regex

TIE = "^"
NO_SOUND, DO_NOT_EXIT, UTF8 = 2, 0x8000, 1  # espeak-ng's constants
TIED_IPA = 0x02 | 0x80 | ord(TIE) << 8

# espeak-ng drops punctuation, so it is given the text between the marks that end a word.
_MARKS = regex.compile(r"""(?<![.,;!?…।])([.,;!?…।])[.,;!?…।]*+["'”’»)]*+(?: |$)""")
_FULL_STOPS = str.maketrans("…।", "..")
_LANGUAGE_SWITCH = regex.compile(r"\([^()]*\)")  # around a word that it takes for another language's


def to_ipa(voice: str, text: str) -> list[list[str]]:
    """The symbols of each clause, with the mark that ends it."""
    library = _library()
    if library.espeak_SetVoiceByName(voice.encode()):
        raise ValueError(f"espeak-ng has no voice {voice!r}")
    pieces = [*_MARKS.split(text.replace("\0", " ")), ""]
    clauses = zip(pieces[::2], pieces[1::2], strict=True)
    return [
        list(ipa) for clause, mark in clauses if (ipa := _read(library, clause) + mark.translate(_FULL_STOPS))
    ]


def _read(library: ctypes.CDLL, text: str) -> str:
    data = ctypes.create_string_buffer(text.encode(errors="replace"))
    position, parts = ctypes.c_void_p(ctypes.addressof(data)), []
    while position.value:  # Each call reads on to a pause, and the last one clears the pointer.
        parts.append(library.espeak_TextToPhonemes(ctypes.byref(position), UTF8, TIED_IPA) or b"")
    return " ".join(_LANGUAGE_SWITCH.sub("", b" ".join(parts).decode(errors="ignore")).split())


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(espeakng_loader.get_library_path())
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    # It cuts a path off at 160 bytes. The process is the phonemizer's own, so it may change its folder.
    os.chdir(folder := espeakng_loader.get_data_path())
    if library.espeak_Initialize(NO_SOUND, 0, b".", DO_NOT_EXIT) <= 0:
        raise ValueError(f"espeak-ng cannot read its data in {folder}")
    return library
