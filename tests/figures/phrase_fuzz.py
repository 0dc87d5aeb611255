"""Sends odd texts through the text front end and Piper's model, in this process, and counts what happens.

`python tests/figures/phrase_fuzz.py [SECONDS [SEED]]`, with `tests` on `PYTHONPATH`. Most voices are a tiny
network with the phonemizer of a real language, so that the time goes to the text. It exits with 1 if a stream
fails other than by a refusal, loses a word, or changes how a later text is read.
"""

import logging
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from support.phrases.speaking import speak_all
from support.phrases.tiny_voice import write_voice

from voxtick.common.errors import RequestError
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.slots import Word
from voxtick.engine.models.piper.family import PIPER
from voxtick.engine.models.piper.voices import PIPER_VOICE, download_piper_voice
from voxtick.gateway.text.front_end import FrontEnd, Piece, TextOptions
from voxtick.voices.formats import VoiceFile

LANGUAGES = "en-us en-gb-x-rp de fr es ru ar cmn hi vi fa el ko tr hu pl ka".split()  # noqa: SIM905
STOCK_SHARE = 0.002
MOST_ENTRIES = 12  # of a text. Further words would mostly repeat those.
# Controls, Latin, accents, Greek, Cyrillic, Hebrew, Arabic, India's scripts, Thai, Jamo, punctuation,
# symbols, kana, Han, Hangul, surrogates, ligatures, mathematical letters, emoji and tags.
BLOCKS = (0, 0x20, 0xA0, 0x300, 0x380, 0x400, 0x590, 0x620, 0x900, 0x980, 0xB80, 0xD00, 0xE00, 0x1100, 0x2000)
BLOCKS += (0x2150, 0x2460, 0x2800, 0x3040, 0x4E00, 0xAC00, 0xD800, 0xFB00, 0xFDC0, 0x1D400, 0x1F600, 0xE0000)
BITS = [*"aAwWxI019.,'-:;!?/%$€&#@_()[]<>*\n", "a.", "A.", "1.", "1,", "000", "th", "'s", "Dr.", "XIV", "ing"]
BITS += ["[[", "]]", "\x01", "\u200d", "\u0301", "\u00ad", "ß", "İ", "½", "ﷺ", "日", "👍🏽", "🇫🇷", "hello"]


def odd_text(chance):
    def bit():
        if chance.random() < 0.55:
            return chance.choice(BITS)
        return chr(block + chance.randrange(128) if chance.random() < 0.9 else chance.randrange(0x110000))

    words = []
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        block = chance.choice(BLOCKS)
        unit = "".join(bit() for _ in range(chance.choice([1, 1, 2, 2, 3, 5, 20, 100])))
        length = chance.choice([len(unit), 10, 40, 100, 160, 200, 200, 600])
        words += [(unit * length)[:length]] * chance.choice([1, 1, 1, 3])
    return " ".join(words)


def entries_of(text, language):
    front_end = FrontEnd(TextOptions(max_word=2000, max_pause=30, languages=(language,)))
    parts = front_end.feed(text, final=True)
    return [entry for part in parts for entry in (part.words if isinstance(part, Piece) else [part])]


def main(folder, seconds=600, seed=0):
    chance, counts, slowest = random.Random(seed), Counter(), (0, "", "")
    voices = {each: VoiceFile(write_voice(folder, each, espeak={"voice": each}), 0) for each in LANGUAGES}
    voices["he"] = VoiceFile(write_voice(folder, "he", phoneme_type="hebrew"), 0)
    stock, model = VoiceFile(download_piper_voice(PIPER_VOICE), 0), PIPER.load(1, Config(device="cpu"))
    loaded = [model._load(voice) for voice in (*voices.values(), stock)]
    model._alive.update(zip((*voices.values(), stock), loaded, strict=True))
    logging.getLogger("voxtick.engine.models.phrase.phonemizer").addFilter(
        lambda _: counts.update(["contained crashes"])
    )

    def usual():
        return speak_all(model, voices["en-us"], map(Word, ["Room", "42,", "Dr.", "Lee."])).pcm.tobytes()

    expected, end = usual(), time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        language, text = chance.choice(list(voices)), odd_text(chance)
        is_stock, crashes = chance.random() < STOCK_SHARE, counts["contained crashes"]
        counts.update(["texts"] + ["in the stock voice"] * is_stock)
        try:
            entries = entries_of(text, chance.choice([language.partition("-")[0], None]))[:MOST_ENTRIES]
            heard = speak_all(model, stock if is_stock else voices[language], entries)
        except RequestError as error:
            counts["faults" if error.code == "engine_failed" else "refusals"] += 1
            print(f"{error}: {language} {text!a}", flush=True)
            continue
        times = [time for word in heard.words for time in word]
        is_in_order = all(later > time - 1e-6 for time, later in zip([0, *times], times, strict=False))
        is_whole = len(heard.words) == sum(isinstance(entry, Word) for entry in entries)
        if counts["contained crashes"] > crashes:
            print(f"spoken after a crash: {language} {text!a}", flush=True)
        if not is_stock:
            slowest = max(slowest, (time.monotonic() - began, language, text))
        if not (is_in_order and is_whole) or (counts["texts"] % 20 == 0 and usual() != expected):
            counts["faults"] += 1
            print(f"wrong words or audio: {language} {text!a}", flush=True)
    print(f"slowest: {slowest!a}")
    print(dict(counts), f"peak MB: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}")
    return bool(counts["faults"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder), *map(int, sys.argv[1:])))
