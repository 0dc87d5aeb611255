"""NVIDIA's NanoCodec: a HiFi-GAN either side of finite scalar quantisation (FSQ)."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from ....common.errors import SetupError
from ...interface.code_format import CodeFormat
from ..nn.encoding import Conv, InPieces, Mean, Op, Residual, whole_frames
from ..nn.layers import CausalConv, Chain, Codebooks, GroupedUpsample, Snake, mean_of, stateless
from ..nn.network import CodecNetwork, Layer
from ..weights.files import CodecFile
from ..weights.reading import WeightFile
from ..weights.tensors import Tensors
from .family import CodecFamily
from .nano_config import NanoConfig

KANI_ID_OFFSET = 64410  # in KaniTTS's first version
FOR_TRAINING = r"^[^.]*(discriminator|loss|slm_|speaker_encoder)"


class NanoCodec(CodecFamily):
    def __init__(self, checkpoint: WeightFile, file: CodecFile) -> None:
        self._config = config = NanoConfig.read(checkpoint.settings)
        self._tensors = Tensors(checkpoint.tensors)
        quantizer = config.vector_quantizer
        self._levels = levels = torch.tensor(quantizer.num_levels_per_group)
        self._places = levels.cumprod(0) // levels  # of a code's digits
        self._width = len(levels) * quantizer.num_groups
        for group in range(quantizer.num_groups):
            fsq = self._tensors / "vector_quantizer.fsqs" / group
            for name, expected in (("num_levels", levels), ("dim_base_index", self._places)):
                if fsq.take(name, 1, len(levels), 1).flatten().tolist() != expected.tolist():
                    raise SetupError("its quantiser's levels are not those of its config")
        sizes = (math.prod(quantizer.num_levels_per_group),) * quantizer.num_groups
        self.format = CodeFormat(
            "NanoCodec", config.sample_rate, config.frame_samples, sizes, id_offset=KANI_ID_OFFSET
        )

    @staticmethod
    def recognises(checkpoint: WeightFile) -> bool:
        return "audio_decoder" in checkpoint.settings

    def decoder(self, network: CodecNetwork) -> list[Layer]:
        config, tensors = self._config.audio_decoder, self._tensors / "audio_decoder"
        channels = config.base_channels

        def snake(at: Tensors) -> Layer:
            return Snake(network, at.take("activation.snake_act.alpha", 1, channels // 2, 1), channels)

        def conv(at: Tensors, outputs: int, inputs: int, taps: int, dilation: int = 1) -> Layer:
            return CausalConv(network, *(at / "conv").affine(outputs, inputs, taps), dilation)

        def unit(at: Tensors, taps: int, dilation: int) -> Layer:
            first = [
                snake(at / "input_activation"),
                conv(at / "input_conv", channels, channels, taps, dilation),
            ]
            second = [snake(at / "skip_activation"), conv(at / "skip_conv", channels, channels, taps)]
            return Chain(first + second, residual=True)

        digits = torch.arange(self.format.sizes[0])[:, None] // self._places % self._levels
        layers = [
            Codebooks(network, [digits / (self._levels // 2) - 1] * len(self.format.sizes)),
            stateless(lambda x: x.flatten(2)),
            conv(tensors / "pre_conv", channels, self._width, config.in_kernel_size),
        ]
        for stage, rate in enumerate(config.up_sample_rates):
            layers.append(snake(tensors / "activations" / stage))
            at, channels = tensors / "up_sample_conv_layers" / stage / "conv", channels // 2
            weight, bias = at.weight(2 * channels, 1, 2 * rate), at.take("bias", channels)
            layers.append(GroupedUpsample(network, weight, bias, rate, group=2))
            branches = config.branches(tensors / "res_layers" / stage)
            layers.append(mean_of([Chain([unit(*each) for each in branch]) for branch in branches]))
        return [
            *layers,
            snake(tensors / "post_activation"),
            conv(tensors / "post_conv", 1, channels, config.out_kernel_size),
            stateless(lambda x: x.clamp_(-1, 1)),
        ]

    def encoder(self) -> nn.Module:
        config, tensors = self._config.audio_encoder, self._tensors / "audio_encoder"
        channels = config.base_channels

        def conv(
            at: Tensors, outputs: int, inputs: int, taps: int, stride: int = 1, dilation: int = 1
        ) -> Conv:
            return Conv(*(at / "conv").affine(outputs, inputs, taps), stride, dilation, True, "replicate")

        def unit(at: Tensors, taps: int, dilation: int) -> nn.Module:
            first = conv(at / "input_conv", channels, channels, taps, dilation=dilation)
            return Residual(
                nn.LeakyReLU(), first, nn.LeakyReLU(), conv(at / "skip_conv", channels, channels, taps)
            )

        layers = InPieces(conv(tensors / "pre_conv", channels, 1, config.in_kernel_size))
        for stage, rate in enumerate(config.down_sample_rates):
            branches = config.branches(tensors / "res_layers" / stage)
            layers.append(Mean(*(nn.Sequential(*(unit(*each) for each in branch)) for branch in branches)))
            down = conv(tensors / "down_sample_conv_layers" / stage, 2 * channels, channels, 2 * rate, rate)
            layers.extend([nn.LeakyReLU(), down])
            channels *= 2
        layers.extend(
            [nn.LeakyReLU(), conv(tensors / "post_conv", self._width, channels, config.out_kernel_size)]
        )
        return nn.Sequential(
            Op(partial(whole_frames, frame_samples=self.format.frame_samples)),
            layers,
            Op(partial(_quantize, eps=self._config.vector_quantizer.eps), self._levels, self._places),
        )

    def check_complete(self) -> None:
        self._tensors.check_all_taken(but=FOR_TRAINING)


def _quantize(latents: Tensor, levels: Tensor, places: Tensor, eps: float) -> Tensor:
    """[1, groups * digits, T] -> [groups, T]. An even number of levels is centred between two of them."""
    latents = latents[0].unflatten(0, (-1, len(levels))).mT
    reach, off_centre = (levels - 1) / 2 * (1 - eps), (1 - levels % 2) / 2
    digits = (reach * (latents + (off_centre / reach).tan()).tanh() - off_centre).round().long() + levels // 2
    return (digits * places).sum(2)
