"""What the callers do and when. It all follows from the seed, whatever the server does."""

import random
import re
from dataclasses import dataclass
from itertools import accumulate

# A model that speaks whole phrases starts later on a long one. These have their first mark after 3, 6, 12
# and 22 words. They are few, so that a probe can find out how much of each a server needs before it speaks.
OPENINGS = (
    "Thanks for holding, I have your details in front of me now.",
    "Let me look into that now.",
    "I have found the booking you made with us on Monday evening.",
    "The replacement for the lamp you reported last week will leave our northern warehouse with the first "
    "van early on Thursday morning.",
)
SENTENCES = (
    "Your parcel left our depot this morning and should reach you by Thursday.",
    "I can move the appointment to a later day, if that suits you better.",
    "The card on the account has expired, so the last payment did not go through.",
    "Would you like me to send a copy of the receipt?",
    "There are two seats left on the evening train, both by the window.",
    "That sounds frustrating, and I am sorry about the wait.",
    "A technician can come tomorrow, any time between nine and noon.",
    "Please check that the small light on the back is green.",
    "Is there anything else that I can help with today?",
)
_TOKEN = re.compile(r" ?\w{1,6}|\S")  # A space goes with the next word, and a long word is cut.
# A client connects while its language model is working on the first token.
CONNECT_SECONDS = 0.2
SPREAD = 0.5  # of a text's length around the mean
BARGE_IN_WITHIN = 0.5  # of a text's expected speech


@dataclass(frozen=True)
class Script:
    """One turn. Times are seconds from its first delta, and the text ends with the last."""

    deltas: list[tuple[float, str]]
    barge_in: float | None = None  # seconds into playback
    opening: int = 0  # in `OPENINGS`

    def words_known(self) -> list[float]:
        """When each word is known to be whole: at the space after it, or at the end."""
        return [due for due, delta in self.deltas for _ in range(delta.count(" "))] + [self.deltas[-1][0]]


@dataclass(frozen=True)
class Workload:
    words: int  # in a turn, on average
    tokens_per_second: float  # 0 for all at once
    barge_in_share: float
    seed: int
    spread: float = SPREAD

    def script(self, index: int, seconds_per_word: float) -> Script:
        rng = random.Random(f"{self.seed} turn {index}")
        count = max(1, round(self.words * rng.uniform(1 - self.spread, 1 + self.spread)))
        opening = index % len(OPENINGS)
        text = " ".join(choose_words(count, rng, opening))
        barge_in = rng.uniform(0, BARGE_IN_WITHIN * count * seconds_per_word)
        barges = rng.random() < self.barge_in_share
        if not self.tokens_per_second:
            return Script([(0, text)], barge_in if barges else None, opening)
        tokens = _TOKEN.findall(text)
        gaps = [rng.uniform(0.5, 1.5) / self.tokens_per_second for _ in tokens[1:]]
        deltas = list(zip(accumulate(gaps, initial=0), tokens, strict=True))
        return Script(deltas, barge_in if barges else None, opening)

    @property
    def most_words(self) -> int:
        return round(self.words * (1 + self.spread))

    @property
    def writing_seconds_per_word(self) -> float:
        text = " ".join(SENTENCES)
        tokens_per_word = len(_TOKEN.findall(text)) / len(text.split())
        return tokens_per_word / self.tokens_per_second if self.tokens_per_second else 0


@dataclass(frozen=True)
class LoadPlan:
    """One level of load. Streams that arrive from `start` to `stop` are measured; the rest only add load."""

    workload: Workload
    streams: int  # that should be playing at once
    seconds: float
    seconds_per_word: float

    @property
    def start(self) -> float:
        """Once the longest turn could have ended, so that the load is steady."""
        pace = max(self.seconds_per_word, self.workload.writing_seconds_per_word)
        return CONNECT_SECONDS + (1 + self.workload.spread) * self.workload.words * pace

    @property
    def stop(self) -> float:
        return self.start + self.seconds

    @property
    def arrivals_per_second(self) -> float:
        played_share = 1 - self.workload.barge_in_share * (1 - BARGE_IN_WITHIN / 2)
        return self.streams / (self.workload.words * self.seconds_per_word * played_share)

    def arrivals(self) -> list[float]:
        """A Poisson process, given its count in each phase: a short run then gets the load it asked for."""
        rng = random.Random(f"{self.workload.seed} arrivals")
        phases = [(0, self.start), (self.start, self.stop), (self.stop, self.stop + self.start)]
        return sorted(
            rng.uniform(begin, end)
            for begin, end in phases
            for _ in range(max(1, round(self.arrivals_per_second * (end - begin))))
        )


def choose_words(count: int, rng: random.Random, opening: int = 0) -> list[str]:
    words = OPENINGS[opening].split()
    while len(words) < count:
        words += rng.choice(SENTENCES).split()
    return [*words[: count - 1], words[count - 1].rstrip(",.?") + "."]
