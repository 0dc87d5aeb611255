"""Puts text through the front end."""

from voxtick.gateway.settings import Settings
from voxtick.gateway.text.front_end import FrontEnd, Piece


def front_end(language=None, respellings=None, keep_markup=None):
    return FrontEnd(Settings().text_options(language, respellings, keep_markup))


def read(deltas, language=None, respellings=None, keep_markup=None):
    reader = front_end(language, respellings, keep_markup)
    return [part for delta in deltas for part in reader.feed(delta)] + reader.feed("", final=True)


def spoken(parts):
    return " ".join(part.spoken for part in parts if isinstance(part, Piece) and part.words)


def written(parts):
    return [part.text for part in parts if isinstance(part, Piece)]
