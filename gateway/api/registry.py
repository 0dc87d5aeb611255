"""The dialects that a server speaks. To add one, append it here, or from outside before the server starts."""

from .. import playground
from ..web.dialect import Dialect
from . import codecs, health, invoke, models, openai, voices
from .moshi import routes as moshi
from .native import socket as native

# Where two have the same path, the earlier one gets it.
DIALECTS = [
    Dialect(native.router),
    Dialect(openai.router, error_body=openai.error_body),
    Dialect(invoke.router),
    Dialect(codecs.router),
    Dialect(models.router),
    Dialect(voices.router),
    Dialect(health.router),
    Dialect(playground.router),
    Dialect(moshi.router_for),
]
