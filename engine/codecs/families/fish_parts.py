"""Reads the parts that the encoder and the decoder of Fish's codec have in common."""

from typing import NamedTuple

import torch
from torch import Tensor

from ....common.errors import SetupError
from ...kernels.linear import Norm
from ..nn.encoding import HEAD_DIM
from ..weights.tensors import Tensors

# The file does not state these.
DILATIONS = (1, 3, 9)
WINDOW, ENCODER_WINDOW = 128, 512  # steps of attention, next to the codes and inside the encoder
EXACT_FROM = 2**16  # steps
Affine = tuple[Tensor, Tensor]


class Quantizer(NamedTuple):
    book: Tensor  # [codes, 8]
    reduce: Affine
    expand: Affine


class FishLayer(NamedTuple):
    attention_norm: Norm
    qkv: Tensor
    out: Tensor
    attention_scale: Tensor
    feed_norm: Norm
    gates: Tensor
    values: Tensor
    contract: Tensor
    feed_scale: Tensor


def quantizers(tensors: Tensors) -> list[Quantizer]:
    found, width, narrow = [], None, None
    for group in ("semantic_quantizer", "quantizer"):
        for at in (tensors / "quantizer" / group / "quantizers").numbered():
            expand = (at / "out_proj").affine(width, narrow, 1)
            width, narrow, _ = expand[0].shape
            reduce = (at / "in_proj").affine(narrow, width, 1)
            found.append(Quantizer(at.take("codebook.weight", None, narrow), reduce, expand))
    return found


def transformer(tensors: Tensors, width: int) -> tuple[list[FishLayer], Norm]:
    if width % HEAD_DIM:
        raise SetupError(f"its transformer's width, {width}, is not a multiple of {HEAD_DIM}")

    def norm(at: Tensors) -> Norm:
        return Norm(at.weight(width), None, 1e-5)

    def layer(at: Tensors) -> FishLayer:
        inner = len(gates := at.take("feed_forward.w1.weight", None, width))
        return FishLayer(
            norm(at / "attention_norm"),
            at.take("attention.wqkv.weight", 3 * width, width),
            at.take("attention.wo.weight", width, width),
            at.take("attention_layer_scale.gamma", width),
            norm(at / "ffn_norm"),
            gates,
            at.take("feed_forward.w3.weight", inner, width),
            at.take("feed_forward.w2.weight", width, inner),
            at.take("ffn_layer_scale.gamma", width),
        )

    return list(map(layer, (tensors / "layers").numbered())), norm(tensors / "norm")


def convnext(at: Tensors, width: int) -> tuple[Affine, Norm, Affine, Affine]:
    """A depthwise convolution, a norm and two linear layers, the last with the block's scale folded in."""
    expand, scale = (at / "pwconv1").affine(None, width), at.take("gamma", width)
    weight, bias = (at / "pwconv2").affine(width, len(expand[0]))
    norm = Norm(*(at / "norm").affine(width), 1e-6)
    return (at / "dwconv.conv").affine(width, 1, None), norm, expand, (scale[:, None] * weight, scale * bias)


def rotations(positions: Tensor, frequencies: Tensor) -> Tensor:
    """[..., HEAD_DIM / 2, 2], rounded to bfloat16 as the model's own table is. Made anew, they never run out.

    That table's angles are float32. Far along they would lose the distances between steps, so there they are
    exact instead.
    """
    angles = positions[..., None] * frequencies.double()
    angles = torch.where(positions[..., None] < EXACT_FROM, angles, angles % (2 * torch.pi)).float()
    return torch.view_as_real(torch.polar(torch.ones_like(angles), angles)).bfloat16().float()
