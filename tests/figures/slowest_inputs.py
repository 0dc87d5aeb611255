"""Searches for input whose cost grows faster than its size: `slowest_inputs.py [MINUTES] [SEED]`.

Each candidate is run at a tenth of a limit and at the limit. The worst so far are mutated, by the ratio of
the two costs and by their longest step, which is how long they keep every other caller waiting.
"""

import json
import random
import re
import sys
import time
from contextlib import suppress
from itertools import count as count_up
from itertools import islice, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import msgpack
from support.streams import new_stream

from voxtick.common.errors import RequestError
from voxtick.common.garbage import collect_rarely, freeze_startup_objects
from voxtick.engine.interface.code_format import CodeFormat
from voxtick.engine.interface.slots import Sampling
from voxtick.gateway.api.moshi import wire as moshi_wire
from voxtick.gateway.api.native import wire
from voxtick.gateway.settings import Settings
from voxtick.gateway.streams.caller import Caller, Shared
from voxtick.gateway.streams.code_input import CodeOptions
from voxtick.gateway.streams.stream import Stream
from voxtick.gateway.text.front_end import compile_languages
from voxtick.gateway.text.pronunciations import Pronunciations

MOST_RATIO, KEPT = 20, 12
LEAST_SECONDS = 0.0005  # A smaller cost is mostly noise.
TEXT = Path(__file__).parents[1] / "gateway/text"
CORPUS = "\n".join(file.read_text() for file in (TEXT / "readings.txt", TEXT / "kinds.json"))
FRAGMENTS = sorted({*re.findall(r"\w+|\S", CORPUS), *re.findall(r"\S{2,24}", CORPUS)})
MARKS = [
    *"[]()<>{}*_`~\\/|$€£%&#@.,:;!?'\"-–—+=^1071aAxXé。、\n \u0301\ufdfa①🙂",
    "<!--",
    "\\(",
    '{"name":',
    "<a b=",
]
VALUES = [[], {}, [[]], [1, 2, 3, 4], 0, 300, 2**40, 1.5, None, True, "", "ab", '"\\', {"a": 1}]
FIELDS = {
    "open": "voices keep_markup pronunciations voice seed type",
    "codes": "codes",
    "tokens": "tokens text",
}
FIELDS |= {"text": "text more", "cancel": "played_s context", "Voice": "embeddings shape"}
NUMBERS = count_up()
CODES = CodeFormat("any", 24_000, 1920, (4000,) * 4, id_offset=0)


def fragments(rng, most):
    return "".join(rng.choice(rng.choice([FRAGMENTS, MARKS, MARKS])) for _ in range(rng.randint(0, most)))


def mutate(rng, text):
    start = rng.randint(0, len(text))
    return (text[:start] + fragments(rng, 1) + text[start + rng.randrange(3) :])[:40]


def filled(unit, length):
    return (unit * (length // (len(unit) or 1)))[:length]


def new_keys(count):
    """msgpack interns keys, and a few hundred that repeat would stay in the processor's cache."""
    return (f"{number % 16**5:x}" for number in islice(NUMBERS, count))


class Text(NamedTuple):
    """A word that grows, a text of many words, or a dictionary with a text that nearly matches its keys."""

    kind: str
    before: str
    unit: str
    after: str
    language: str
    key: str = ""
    respelling: str = ""

    @classmethod
    def new(cls, rng):
        kind, unit = "word", fragments(rng, 3) or "a"
        language = rng.choice(["", "en", "en", "fr", "de", "es"])
        respelled = (unit[: rng.randint(1, 3)], fragments(rng, 3)) if rng.random() < 0.2 else ()
        return cls(kind, fragments(rng, 2), unit, fragments(rng, 2), language, *respelled)

    def mutated(self, rng):
        field = rng.choice(["before", "unit", "unit", "after", *["key", "respelling"] * bool(self.key)])
        return self._replace(**{field: mutate(rng, getattr(self, field))})

    def steps(self, scale):
        entries = (
            {self.key: filled(self.respelling, 200 if self.kind == "dictionary" else 5)}
            if self.key.strip()
            else {}
        )
        text = self.before + filled(self.unit, 190 * scale) + self.after
        if self.kind == "words":
            text = self.before + filled(f"{self.unit} ", 1500 * scale) + self.after
        elif self.kind == "dictionary":
            entries = {f"{filled(self.unit, n % 95)}{n}": filled(self.after, 200) for n in range(200 * scale)}
        yield
        dictionary = (yield from Pronunciations.of_client(entries, None)) if entries else None
        stream = new_stream(language=self.language, pronunciations=dictionary)
        yield from stream.text.add_text(text)
        yield from stream.text.end()


class Message(NamedTuple):
    """One field that grows, as a list or as a map, up to the limit on a message or on what it holds."""

    type: str
    field: str
    value: object
    is_map: bool
    is_json: bool
    most: int
    kind: str = "message"

    @classmethod
    def new(cls, rng):
        type = rng.choice(list(FIELDS))
        field, most = rng.choice(FIELDS[type].split()), rng.choice([2000, 9000, 99_000, 740_000, 2_000_000])
        return cls(type, field, rng.choice(VALUES), rng.random() < 0.3, rng.random() < 0.5, most)

    def mutated(self, rng):
        name = rng.choice(["value", "is_map", "is_json", "most"])
        return self._replace(**{name: getattr(self.new(rng), name)})

    def steps(self, scale):
        encode = (lambda each: json.dumps(each, separators=",:")) if self.is_json else msgpack.packb
        size = len(encode(self.value)) + self.is_json + 9 * self.is_map
        count = min(self.most, 2_090_000 // size) * scale // 10
        grown = dict.fromkeys(new_keys(count), self.value) if self.is_map else [self.value] * count
        frame = encode(
            {
                "context": 0,
                "type": self.type,
                **(grown if self.is_map and self.field == "type" else {self.field: grown}),
            }
        )
        del grown
        yield
        if self.type == "Voice":
            if isinstance(voice := moshi_wire.parse(frame), moshi_wire.InlineVoice):
                voice.array()
            return
        _, fields = wire.decode(frame, Settings().max_message_bytes)
        if isinstance(fields, dict) and isinstance(message := wire.parse(fields), wire.Codes):
            settings = Settings()
            stream = Stream(0, Sampling(), CodeOptions(CODES), settings, Caller(Shared(settings)))
            yield
            yield from stream.codes.add_codes(message.codes)


def cost(candidate, scale):
    """Its seconds, its longest step, and whether it was refused. The first step only builds the input."""
    steps, is_refused = candidate.steps(scale), True
    next(steps)
    times = [time.thread_time()]
    with suppress(RequestError):
        for _ in steps:
            times.append(time.thread_time())
        is_refused = False
    times.append(time.thread_time())
    return times[-1] - times[0], max(b - a for a, b in pairwise(times)), is_refused


def score(candidate, tries=1):
    """The ratio of its costs, and its longest step.

    A shared core's speed can double from one moment to the next. So each large run is compared with the
    quicker of the small runs on either side of it, and the middle one of those ratios counts.
    """
    small, large = [cost(candidate, 1)[0]], []
    for _ in range(tries):
        large.append(cost(candidate, 10))
        small.append(cost(candidate, 1)[0])
    ratios = [
        seconds / max(min(around), LEAST_SECONDS)
        for (seconds, _, _), around in zip(large, pairwise(small), strict=True)
    ]
    return median(ratios), min(step for _, step, _ in large)


def search(minutes, seed):
    compile_languages()
    freeze_startup_objects()
    collect_rarely()
    rng, ends_at, count = random.Random(seed), time.monotonic() + 60 * minutes, 0
    worst = {(kind, measure): [] for kind in ("word", "words", "dictionary", "message") for measure in (0, 1)}
    spent = dict.fromkeys(("word", "words", "dictionary", "message"), 0.0)
    while (began := time.monotonic()) < ends_at:
        kind = min(spent, key=lambda each: spent[each] / (3 if each == "word" else 1))
        if (parents := worst[kind, rng.randrange(2)]) and rng.random() < 0.5:
            candidate = rng.choice(parents)[1].mutated(rng)
        else:
            candidate = Message.new(rng) if kind == "message" else Text.new(rng)._replace(kind=kind)
        lists = [worst[kind, measure] for measure in (0, 1)]
        if all(candidate != other for best in lists for _, other in best):
            scores, count = score(candidate), count + 1
            if any(
                len(best) < KEPT or value > best[-1][0] for best, value in zip(lists, scores, strict=True)
            ):
                for best, value in zip(lists, score(candidate, tries=3), strict=True):
                    best[:] = sorted([*best, (value, candidate)], key=lambda each: -each[0])[:KEPT]
        spent[kind] += time.monotonic() - began
    print(f"{count} candidates in {minutes:g} minutes, with seed {seed}")
    for (kind, measure), best in worst.items():
        for value, candidate in best[:4]:
            print(
                kind,
                f"step of {1000 * value:.0f} ms" if measure else f"ratio of {value:.1f}",
                ascii(candidate),
            )
    return max(best[0][0] for (_, measure), best in worst.items() if not measure)


if __name__ == "__main__":
    minutes, seed = [*sys.argv[1:], None, None][:2]
    sys.exit(search(float(minutes or 10), int(seed or 0)) > MOST_RATIO)
