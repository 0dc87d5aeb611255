"""Prints how soon Kokoro's speech begins, how true its word times are, and how loud it is.

`python tests/figures/kokoro_figures.py FOLDER VOICE...`, with `tests` on `PYTHONPATH`. No figure depends on
the machine's speed. A word's onset is audible where sound follows a silence, so that is where it is checked.
The words in between are compared with the times at which wav2vec2 hears their first letters.
"""

import sys
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
from support.listening import decode_raw
from support.serving import running_server
from transformers import pipeline

from voxtick.bench.quality_texts import SENTENCES

COMMAND = [sys.executable, "-P", "-m", "voxtick.cli"]
RATE, AUDIBLE = 24_000, 0.02
SILENCE_SECONDS = 0.12  # A shorter one may be the closure of a consonant inside a word.
PAUSES = (
    "Well, yes, it is. No, thanks, not now. Sorry, Anna, eight, please.",
    "First, open it. Then, wait. Oh, good, all done.",
)


def onsets(pcm):
    loud = np.flatnonzero(np.abs(pcm) > AUDIBLE) / RATE
    return loud[np.diff(loud, prepend=-1) > SILENCE_SECONDS]


def lags(reply, recognise):
    """For each word that is recognised, the milliseconds from its start until it is heard."""
    heard = recognise(decode_raw(reply.data, "pcm_s16le", RATE, 16_000), return_timestamps="word")["chunks"]
    said = reply.of_type("word")
    texts = [each["text"].strip(".,?").upper() for each in said], [each["text"] for each in heard]
    for ours, theirs, count in SequenceMatcher(None, *texts, autojunk=False).get_matching_blocks():
        for index in range(count):
            yield 1000 * (heard[theirs + index]["timestamp"][0] - said[ours + index]["start_s"])


def decibels(level):
    return f"{20 * np.log10(level):.1f}"


def measure(server, voice, recognise):
    replies = [server.speak(text, voice=voice) for text in (*SENTENCES, *PAUSES)]
    errors = []
    for reply in replies:
        starts = np.array([word["start_s"] for word in reply.of_type("word")])
        errors += [1000 * np.abs(starts - onset).min() for onset in onsets(reply.pcm)]
    clips = [reply.pcm for reply in replies[: len(SENTENCES)]]
    levels, whole = [clip.std() for clip in clips], np.concatenate(clips)
    print(
        f"{voice}: speech begins after at most {1000 * max(onsets(each.pcm)[0] for each in replies):.0f} ms; "
        f"{len(errors)} onsets are off by p50 {np.median(errors):.0f}, at most {max(errors):.0f} ms; "
        f"RMS {decibels(whole.std())} dBFS, of one sentence {decibels(min(levels))} to "
        f"{decibels(max(levels))}, highest sample {decibels(np.abs(whole).max())}"
    )
    late = np.array([lag for reply in replies for lag in lags(reply, recognise)])
    print(
        f"{voice}: wav2vec2 hears {len(late)} words, p50 {np.median(late):.0f} ms after their start "
        f"({late.min():.0f} to {late.max():.0f}), and {(np.abs(late) <= 100).sum()} within 100 ms"
    )


def main(folder, *voices):
    options = "--model", "kokoro", "--voices", Path(folder).absolute(), "--default-voice", voices[0]
    recognise = pipeline("automatic-speech-recognition", "facebook/wav2vec2-base-960h", device="cpu")
    with running_server(*options, command=COMMAND) as server:
        for voice in voices:
            measure(server, voice, recognise)


if __name__ == "__main__":
    main(*sys.argv[1:])
