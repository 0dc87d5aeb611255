"""Which kinds of layer keep more bits than the model's type. docs/cpu.md has the measurements behind it."""

from dataclasses import replace
from typing import Literal

from ....kernels.quantization import Storage
from ....runtime.placement import Placement

Kind = Literal[
    "attention in",
    "attention out",
    "voice query",
    "voice keys",
    "voice values",
    "voice out",
    "feed-forward in",
    "feed-forward out",
    "text head",
    "depth inputs",
    "depth attention in",
    "depth attention out",
    "depth feed-forward in",
    "depth feed-forward out",
    "audio heads",
]

# int4 keeps the kinds whose rounding costs the most accuracy for each byte that it would save a tick.
INT8_BESIDE_INT4: tuple[Kind, ...] = (
    "attention in",
    "attention out",
    "voice query",
    "voice keys",
    "voice out",
    "text head",
    "depth inputs",
    "audio heads",
)
# The voice values' entries for the voice and for positions differ too much in size to share a scale.
EXCEPTIONS: dict[Storage | None, dict[Kind, Storage]] = {
    "int8": {"voice values": "bfloat16"},
    "int4": {"voice values": "bfloat16", **dict.fromkeys(INT8_BESIDE_INT4, "int8")},
}


def place_of(kind: Kind, place: Placement) -> Placement:
    return replace(place, storage=EXCEPTIONS.get(place.storage, {}).get(kind, place.storage))
