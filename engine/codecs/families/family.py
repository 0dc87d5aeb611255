"""What each kind of codec provides."""

from typing import Protocol

from torch import nn

from .checkpoint import Checkpoint
from .files import CodecFile
from .format import CodeFormat
from .network import Layer, Network


class Family(Protocol):
    """Its methods raise `SetupError` for a checkpoint that is not as published."""

    format: CodeFormat
    suits_16_bits: bool = False  # Then its decoder's default on a GPU is bfloat16.

    def __init__(self, checkpoint: Checkpoint, file: CodecFile) -> None: ...

    @staticmethod
    def recognises(checkpoint: Checkpoint) -> bool: ...

    def decoder(self, network: Network) -> list[Layer]:
        return []

    def encoder(self) -> nn.Module:
        """From pcm [samples] to codes [codebooks, frames]. Its tensors may still be the file's."""
        ...

    def check_complete(self) -> None:
        """Once both halves have been made."""
