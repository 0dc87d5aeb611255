"""The codec of Fish Audio's S1 and S2-Pro: residual codebooks, a windowed transformer and convolutions."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...interface.code_format import CodeFormat
from ...runtime.paged_cache import AttentionShape
from ..nn.encoding import HEAD_DIM, rope_frequencies
from ..nn.layers import CausalConv, CausalUpsample, Chain, Codebooks, GroupedUpsample, Snake, stateless
from ..nn.network import CodecNetwork, Layer
from ..nn.transformer import Block, Transformer
from ..weights.files import FISH_MARK, CodecFile
from ..weights.reading import WeightFile
from ..weights.tensors import Tensors
from .family import CodecFamily
from .fish_encoder import fish_encoder
from .fish_parts import DILATIONS, WINDOW, convnext, quantizers, rotations, transformer

SAMPLE_RATE = 44_100
PREFIX = "generator."  # in a checkpoint from training
UNUSED = r"\.(causal_mask|freqs_cis)$"


class FishCodec(CodecFamily):
    suits_16_bits = True

    def __init__(self, checkpoint: WeightFile, file: CodecFile) -> None:
        self._tensors = tensors = Tensors.within(checkpoint.tensors, PREFIX)
        self._quantizers = quantizers(tensors)
        self._width = len(self._quantizers[0].expand[0])
        self._doublers = (tensors / "quantizer.upsample").numbered()
        self._stages = (tensors / "decoder.model").numbered()[1:-2]
        rates = [(at / "0.conv").weight(None, None, None).shape[2] for at in self._doublers]
        rates += [(at / "block.1.conv").weight(None, None, None).shape[2] // 2 for at in self._stages]
        sizes = tuple(len(each.book) for each in self._quantizers)
        self.format = CodeFormat("Fish's codec", SAMPLE_RATE, math.prod(rates), sizes)

    @staticmethod
    def recognises(checkpoint: WeightFile) -> bool:
        return any(FISH_MARK in name for name in checkpoint.tensors)

    def decoder(self, network: CodecNetwork) -> list[Layer]:
        weights, biases = zip(*(each.expand for each in self._quantizers), strict=True)
        return [
            Codebooks(network, [each.book for each in self._quantizers]),
            stateless(lambda x: x.flatten(2)),
            CausalConv(network, torch.cat(weights, 1), torch.stack(biases).sum(0)),
            *self._transformer(network),
            *(layer for at in self._doublers for layer in self._doubler(network, at)),
            *self._synthesizer(network),
        ]

    def _transformer(self, network: CodecNetwork) -> list[Layer]:
        place, (layers, last_norm) = (
            network.place,
            transformer(self._tensors / "quantizer.post_module", self._width),
        )
        blocks = [
            Block(
                network.linear(each.qkv, norm=each.attention_norm),
                network.linear(each.attention_scale[:, None] * each.out),
                network.linear(torch.cat([each.gates, each.values]), norm=each.feed_norm, gated=True),
                network.linear(each.feed_scale[:, None] * each.contract),
            )
            for each in layers
        ]
        shape = AttentionShape(len(blocks), self._width // HEAD_DIM, HEAD_DIM, WINDOW, 10_000)
        frequencies = rope_frequencies(place.device)
        return [
            Transformer(network, blocks, shape, rotations=lambda steps: rotations(steps, frequencies)),
            stateless(place.norm(last_norm)),
        ]

    def _doubler(self, network: CodecNetwork, at: Tensors) -> list[Layer]:
        weight, bias = (at / "0.conv").affine(self._width, self._width, None)
        mix, norm, expand, contract = convnext(at / 1, self._width)
        block = [
            GroupedUpsample(network, mix[0].flip(2), mix[1], stride=1),  # a depthwise convolution
            CausalConv(network, expand[0][..., None], expand[1], norm=norm),
            stateless(F.gelu),
            CausalConv(network, contract[0][..., None], contract[1]),
        ]
        return [CausalUpsample(network, weight, bias, weight.shape[2]), Chain(block, residual=True)]

    def _synthesizer(self, network: CodecNetwork) -> list[Layer]:
        first, *_, last_snake, last = (self._tensors / "decoder.model").numbered()
        weight, bias = (first / "conv").affine(None, self._width, None)
        layers: list[Layer] = [CausalConv(network, weight, bias)]
        channels = len(weight)

        def snake(at: Tensors) -> Layer:
            return Snake(network, at.take("alpha", 1, channels, 1), channels)

        def conv(at: Tensors, outputs: int, dilation: int = 1) -> Layer:
            return CausalConv(network, *(at / "conv").affine(outputs, channels, None), dilation)

        for stage in self._stages:
            layers.append(snake(stage / "block.0"))
            weight, channels = (stage / "block.1.conv").weight(channels, channels // 2, None), channels // 2
            bias = stage.take("block.1.conv.bias", channels)
            layers.append(CausalUpsample(network, weight, bias, weight.shape[2] // 2))
            for index, dilation in enumerate(DILATIONS, 2):
                at = stage / "block" / index / "block"
                unit = [
                    snake(at / 0),
                    conv(at / 1, channels, dilation),
                    snake(at / 2),
                    conv(at / 3, channels),
                ]
                layers.append(Chain(unit, residual=True))
        return [*layers, snake(last_snake), conv(last, 1), stateless(Tensor.tanh)]

    def encoder(self) -> nn.Module:
        return fish_encoder(self._tensors, self._quantizers, self.format.frame_samples)

    def check_complete(self) -> None:
        self._tensors.check_all_taken(but=UNUSED)
