"""The dialects that a server speaks. To add one, append it here, or from outside before the server starts."""

from .. import playground
from ..web.dialect import Dialect
from . import codecs, health, invoke, models, openai, voices
from .cartesia import routes as cartesia
from .deepgram import routes as deepgram
from .elevenlabs import routes as elevenlabs
from .moshi import routes as moshi
from .native import socket as native

# Where two have the same path, the earlier one gets it.
DIALECTS = [
    Dialect(native.router),
    Dialect(openai.router, error_body=openai.error_body),
    cartesia.DIALECT,
    deepgram.DIALECT,
    elevenlabs.DIALECT,
    Dialect(invoke.router),
    Dialect(codecs.router),
    Dialect(models.router),
    Dialect(voices.router, keys=elevenlabs.DIALECT.keys),
    Dialect(health.router),
    Dialect(playground.router),
    Dialect(moshi.router_for),
]
