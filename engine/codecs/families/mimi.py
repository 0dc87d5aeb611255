"""Kyutai's Mimi. moshi holds the weights and runs the encoder, and the decoder is ours."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from moshi.modules.conv import StreamingConv1d, StreamingConvTranspose1d
from moshi.modules.seanet import SEANetResnetBlock
from moshi.utils.compile import no_compile
from torch import Tensor, nn

from ....common.errors import SetupError
from ...interface.code_format import CodeFormat
from ...runtime.paged_cache import AttentionShape
from ..nn.encoding import PIECE_SAMPLES, in_pieces, whole_frames
from ..nn.layers import CausalConv, CausalUpsample, Chain, Codebooks, GroupedUpsample, stateless
from ..nn.network import CodecNetwork, Layer
from ..nn.transformer import Block, Transformer
from ..weights.files import MIMI_MARK, CodecFile
from ..weights.reading import WeightFile
from .family import CodecFamily
from .mimi_weights import read_mimi

CONVOLUTIONS_REACH = 4  # frames
TRANSFORMER_PIECE = 2000  # steps


class Mimi(CodecFamily):
    def __init__(self, checkpoint: WeightFile, file: CodecFile) -> None:
        self._mimi = mimi = read_mimi(checkpoint.tensors, file)
        sizes = (mimi.cardinality,) * mimi.total_codebooks
        self.format = CodeFormat("Mimi", mimi.sample_rate, mimi.frame_size, sizes, takes_fewer=True)

    @staticmethod
    def recognises(checkpoint: WeightFile) -> bool:
        return any(name.startswith(MIMI_MARK) for name in checkpoint.tensors)

    def decoder(self, network: CodecNetwork) -> list[Layer]:
        return mimi_decoder(network, self._mimi, len(self.format.sizes))

    def encoder(self) -> nn.Module:
        return MimiEncoder(self._mimi, len(self.format.sizes))


def mimi_decoder(network: CodecNetwork, mimi: Any, codebooks: int) -> list[Layer]:
    # The semantic and the acoustic codebooks are summed apart, since each group has its own projection.
    groups, semantic = (mimi.quantizer.rvq_first, mimi.quantizer.rvq_rest), mimi.quantizer.n_q_semantic
    books = [layer.embedding for group in groups for layer in group.vq.layers][:codebooks]
    upsample, transformer = mimi.upsample.convtr.convtr.convtr, mimi.decoder_transformer.transformer
    blocks = [_block(network, layer) for layer in transformer.layers]
    return [
        Codebooks(network, books),
        stateless(lambda x: torch.cat([x[:, :, :semantic].sum(2), x[:, :, semantic:].sum(2)], 2)),
        CausalConv(network, torch.cat([group.output_proj.weight for group in groups], 1), None),
        GroupedUpsample(network, upsample.weight, None, upsample.stride[0]),
        Transformer(network, blocks, AttentionShape.of(transformer), upsample.stride[0]),
        *_convert_all(network, mimi.decoder.model),
    ]


def _block(network: CodecNetwork, layer: Any) -> Block:
    expand = network.linear(layer.linear1.weight, norm=layer.norm2)
    return Block(
        network.linear(layer.self_attn.in_projs[0].weight, norm=layer.norm1),
        network.linear(layer.layer_scale_1.scale[:, None] * layer.self_attn.out_projs[0].weight),
        lambda x: F.gelu(expand(x)),
        network.linear(layer.layer_scale_2.scale[:, None] * layer.linear2.weight),
    )


def _convert_all(network: CodecNetwork, modules: Iterable[Any]) -> list[Layer]:
    """Each ELU becomes part of the convolution after it."""
    return [
        _convert(network, module, elu=_is_elu(before))
        for before, module in pairwise([None, *modules])
        if not _is_elu(module)
    ]


def _is_elu(module: Any) -> bool:
    return isinstance(module, nn.ELU) and module.alpha == 1


def _convert(network: CodecNetwork, module: Any, elu: bool) -> Layer:
    if isinstance(module, StreamingConv1d) and module.pad_mode == "constant":
        conv: Any = module.conv.conv
        return CausalConv(network, conv.weight, conv.bias, conv.dilation[0], elu=elu)
    if isinstance(module, StreamingConvTranspose1d):
        conv = module.convtr.convtr
        return CausalUpsample(network, conv.weight, conv.bias, conv.stride[0], elu)
    if isinstance(module, SEANetResnetBlock) and isinstance(module.shortcut, nn.Identity) and not elu:
        return Chain(_convert_all(network, module.block), residual=True)
    raise SetupError(f"this checkpoint's Mimi has a {type(module).__name__} layer that voxtick cannot run")


class MimiEncoder(nn.Module):
    """pcm [samples] -> codes [codebooks, frames], or without `codebooks`, latents [channels, frames]"""

    def __init__(self, mimi: Any, codebooks: int | None) -> None:
        super().__init__()
        self.convolutions, self.transformer = mimi.encoder, mimi.encoder_transformer
        self.downsample, self.quantizer = mimi.downsample, mimi.quantizer if codebooks else None
        self._frame_samples: int = mimi.frame_size
        if codebooks:
            mimi.set_num_codebooks(codebooks)

    def forward(self, pcm: Tensor) -> Tensor:
        frame, shape = self._frame_samples, AttentionShape.of(self.transformer.transformer)
        hop, reach = self.convolutions.hop_length, CONVOLUTIONS_REACH * frame
        with no_compile():  # Compiling would take a minute, and a compiler.
            x = in_pieces(self.convolutions, whole_frames(pcm, frame), hop, reach, 0, PIECE_SAMPLES)
            x = in_pieces(
                lambda x: self.transformer(x)[0], x, 1, shape.layers * shape.context, 0, TRANSFORMER_PIECE
            )
            x = self.downsample(x)
            return (self.quantizer.encode(x) if self.quantizer else x)[0]
