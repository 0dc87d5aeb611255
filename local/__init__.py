"""`voxtick.load`: a gateway in the caller's program, with no port."""

from ..common.errors import VoxtickError
from .events import Audio, Word
from .synthesizer import Synthesizer, load

__all__ = ["Audio", "Synthesizer", "VoxtickError", "Word", "load"]
