"""What each kind of codec provides."""

from typing import Protocol

from torch import nn

from ...interface.code_format import CodeFormat
from ..nn.network import CodecNetwork, Layer
from ..weights.files import CodecFile
from ..weights.reading import WeightFile


class CodecFamily(Protocol):
    """Its methods raise `SetupError` for a checkpoint that is not as published."""

    format: CodeFormat
    suits_16_bits: bool = False  # If so, the decoder's default type on a GPU is bfloat16.

    def __init__(self, checkpoint: WeightFile, file: CodecFile) -> None: ...

    @staticmethod
    def recognises(checkpoint: WeightFile) -> bool: ...

    def decoder(self, network: CodecNetwork) -> list[Layer]:
        return []

    def encoder(self) -> nn.Module:
        """From pcm [samples] to codes [codebooks, frames]. Its tensors may still be the file's."""
        ...

    def check_complete(self) -> None:
        """Refuses tensors that were left over. It is called once the decoder and the encoder are made."""
