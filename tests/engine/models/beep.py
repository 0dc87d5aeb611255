"""A phrase model from outside the package. Each word is a beep, at the pitch that a voice's file states."""

import numpy as np

from voxtick.engine.interface.family import ModelFamily
from voxtick.engine.interface.slots import SAMPLE_RATE, WordTime
from voxtick.engine.models.phrase.model import PhraseModel
from voxtick.engine.models.phrase.speaker import Phrase
from voxtick.engine.models.registry import FAMILIES
from voxtick.voices.formats import FileFormat

WORD_SECONDS = 0.25


class BeepSpeaker:
    def __init__(self, file):
        self.pitch = float(file.read_text())

    def speak(self, words, random, variation):
        seconds = np.arange(len(words) * WORD_SECONDS * SAMPLE_RATE, dtype=np.float32) / SAMPLE_RATE
        times = [WordTime(index * WORD_SECONDS, (index + 1) * WORD_SECONDS) for index in range(len(words))]
        return Phrase.of(0.3 * np.sin(2 * np.pi * self.pitch * seconds), times, words[-1])


class BeepFamily(ModelFamily):
    name = "beep"
    is_built_in = cpu_only = True
    usual_voices = ("low",)

    def voice_format(self, config):
        return FileFormat("Beep", ".pitch")

    def load(self, slots, config):
        return PhraseModel(slots, config, self.voice_format(config), BeepSpeaker, "NumPy")


def main():
    from voxtick.cli.main import main

    FAMILIES.add(BeepFamily())
    main()
