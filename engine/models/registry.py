"""The families of models that can be served.

A program adds one of its own with `FAMILIES.add(family)`, before it runs the command line or starts a server.
"""

from ..interface.family import FamilyRegistry
from .codec.family import CODEC
from .hum import HUM
from .kokoro.family import KOKORO
from .kyutai.family import KYUTAI
from .piper.family import PIPER

FAMILIES = FamilyRegistry(
    [
        PIPER,
        HUM,
        KYUTAI,
        KOKORO,
        CODEC,  # It comes last because other models' checkpoints often contain a codec.
    ],
    fallback=KYUTAI,
)
