"""The encoder of Fish's codec."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...kernels.linear import Norm
from ..nn.encoding import HEAD_DIM, Conv, InPieces, Op, Residual, rope_frequencies, whole_frames
from ..weights.tensors import Tensors
from .fish_parts import DILATIONS, ENCODER_WINDOW, WINDOW, Quantizer, convnext, rotations, transformer


def fish_encoder(tensors: Tensors, quantizers: list[Quantizer], frame_samples: int) -> nn.Module:
    first, *stages, last_snake, last = (tensors / "encoder.block").numbered()
    weight, bias = (first / "conv").affine(None, 1, None)
    convolutions = InPieces(Conv(weight, bias))
    layers = nn.Sequential(Op(partial(whole_frames, frame_samples=frame_samples)), convolutions)
    channels, width = len(weight), len(quantizers[0].expand[0])

    def activation(at: Tensors) -> nn.Module:
        return Op(_snake, at.take("alpha", 1, channels, 1))

    def conv(at: Tensors, outputs: int, dilation: int = 1) -> nn.Module:
        return Conv(*(at / "conv").affine(outputs, channels, None), dilation=dilation)

    for stage in stages:
        for index, dilation in enumerate(DILATIONS):
            at = stage / "block" / index / "block"
            unit = (
                activation(at / 0),
                conv(at / 1, channels, dilation),
                activation(at / 2),
                conv(at / 3, channels),
            )
            convolutions.append(Residual(*unit))
        weight, bias = (stage / "block.4.conv").affine(2 * channels, channels, None)
        convolutions.extend([activation(stage / "block.3"), Conv(weight, bias, weight.shape[2] // 2)])
        channels *= 2
        if stage / "block.5":
            layers.extend(
                [_transformer(stage / "block.5", channels, ENCODER_WINDOW), convolutions := InPieces()]
            )
    convolutions.extend([activation(last_snake), conv(last, width)])

    for at in (tensors / "quantizer.downsample").numbered():
        weight, bias = (at / "0.conv").affine(width, width, None)
        mix, norm, expand, contract = convnext(at / 1, width)
        inner = _norm(norm), Op(F.linear, *expand), nn.GELU(), Op(F.linear, *contract)
        convolutions.extend([Conv(weight, bias, weight.shape[2]), Residual(Conv(*mix), _time_first(*inner))])
    parts = (tensor for each in quantizers for tensor in (each.book, *each.reduce, *each.expand))
    return layers.extend(
        [_transformer(tensors / "quantizer.pre_module", width, WINDOW), Op(_quantize, *parts)]
    )


def _snake(x: Tensor, alpha: Tensor) -> Tensor:
    return x.addcdiv((x * alpha).sin_().square_(), alpha + 1e-9)


def _norm(norm: Norm) -> nn.Module:
    eps = norm.eps
    return Op(lambda x, weight, bias: Norm(weight, bias, eps)(x), norm.weight, norm.bias)


def _time_first(*layers: nn.Module) -> nn.Module:
    """For layers that take [time, channels]."""
    return nn.Sequential(Op(lambda x: x[0].T), *layers, Op(lambda x: x.T[None]))


def _transformer(tensors: Tensors, width: int, window: int) -> nn.Module:
    layers, last_norm = transformer(tensors, width)
    blocks = []
    for each in layers:
        attention = Op(F.linear, each.qkv), Op(partial(_attend, window=window)), Op(F.linear, each.out)
        feed = Op(_gated, each.gates, each.values), Op(F.linear, each.contract)
        blocks.append(Residual(_norm(each.attention_norm), *attention, Op(torch.mul, each.attention_scale)))
        blocks.append(Residual(_norm(each.feed_norm), *feed, Op(torch.mul, each.feed_scale)))
    return _time_first(*blocks, _norm(last_norm))


def _gated(x: Tensor, gates: Tensor, values: Tensor) -> Tensor:
    return F.silu(F.linear(x, gates)).mul_(F.linear(x, values))


def _attend(qkv: Tensor, window: int) -> Tensor:
    """[T, 3 * width] -> [T, width], a window's worth of steps at a time, so that no mask grows with T."""
    steps = torch.arange(len(qkv), device=qkv.device)
    turns = torch.view_as_complex(rotations(steps, rope_frequencies(qkv.device)))
    queries, keys, values = qkv.view(len(qkv), 3, -1, HEAD_DIM).permute(1, 2, 0, 3)[:, None]
    queries, keys = (
        torch.view_as_real(torch.view_as_complex(x.unflatten(3, (-1, 2))) * turns).flatten(3)
        for x in (queries, keys)
    )
    parts = []
    for start in range(0, len(qkv), window):
        new, seen = slice(start, start + window), slice(max(0, start - window), start + window)
        age = steps[new, None] - steps[seen]
        inputs = queries[:, :, new], keys[:, :, seen], values[:, :, seen]
        parts.append(F.scaled_dot_product_attention(*inputs, (age >= 0) & (age < window)))
    return torch.cat(parts, 2)[0].transpose(0, 1).flatten(1)


def _quantize(latents: Tensor, *parts: Tensor) -> Tensor:
    """Each codebook gives the nearest direction to what the earlier ones have left."""
    left, codes = latents[0].T, []
    for start in range(0, len(parts), 5):
        book, reduce, reduce_bias, expand, expand_bias = parts[start : start + 5]
        codes.append((F.linear(left, reduce[..., 0], reduce_bias) @ F.normalize(book).T).argmax(1))
        left = left - F.linear(book[codes[-1]], expand[..., 0], expand_bias)
    return torch.stack(codes)
