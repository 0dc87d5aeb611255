"""CosyVoice2's S3 tokenizer v2: Whisper's log-mel, a transformer with FSMN memory, and ternary digits."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ....common.errors import SetupError
from ...interface.code_format import CodeFormat
from ..nn.encoding import HEAD_DIM, Conv, Op, Residual, rope_frequencies
from ..weights.files import S3_MARK, CodecFile
from ..weights.reading import WeightFile
from ..weights.tensors import Tensors
from .family import CodecFamily

SAMPLE_RATE, FFT, HOP = 16_000, 400, 160
HOPS_PER_TOKEN = 4
WINDOW_TOKENS, MARGIN_TOKENS = 750, 50  # The model knows clips of up to 30 s.
DIGITS = 8
PREFIX = "tokenizer."  # in Chatterbox's file
RECOMPUTED = r"^(_mel_filters|window)$"


class S3Tokenizer(CodecFamily):
    format = CodeFormat("The S3 tokenizer", SAMPLE_RATE, HOP * HOPS_PER_TOKEN, (3**DIGITS,), decodes=False)

    def __init__(self, checkpoint: WeightFile, file: CodecFile) -> None:
        self._tensors = Tensors.within(checkpoint.tensors, PREFIX)
        self._epsilons: dict[str, float] = checkpoint.settings.get("epsilons", {})

    @staticmethod
    def recognises(checkpoint: WeightFile) -> bool:
        return any(S3_MARK in name for name in checkpoint.tensors)

    def encoder(self) -> nn.Module:
        tensors = self._tensors
        first = (tensors / "encoder.conv1").affine(None, None, 3)
        width, bands, _ = first[0].shape
        if width % HEAD_DIM:
            raise SetupError(f"its width, {width}, is not a multiple of {HEAD_DIM}")

        def norm(name: str) -> nn.Module:
            eps = self._epsilons.get(name, 1e-5)
            return Op(
                lambda x, *affine: F.layer_norm(x, [width], *affine, eps=eps), *(tensors / name).affine(width)
            )

        layers = nn.Sequential(Conv(*first, stride=2, centred=True), nn.GELU())
        second = Conv(*(tensors / "encoder.conv2").affine(width, width, 3), stride=2, centred=True)
        layers.extend([second, nn.GELU(), Op(lambda x: x[0].T)])
        for index, at in enumerate((tensors / "encoder.blocks").numbered()):
            expand = (at / "mlp.0").affine(None, width)
            contract = (at / "mlp.2").affine(width, len(expand[0]))
            layers.append(Residual(norm(f"encoder.blocks.{index}.attn_ln"), _Attention(at / "attn", width)))
            feed = Op(F.linear, *expand), nn.GELU(), Op(F.linear, *contract)
            layers.append(Residual(norm(f"encoder.blocks.{index}.mlp_ln"), *feed))
        digits = Op(F.linear, *(tensors / "quantizer._codebook.project_down").affine(DIGITS, width))
        return _Tokenizer(bands, layers.extend([digits, Op(_quantize)]))

    def check_complete(self) -> None:
        self._tensors.check_all_taken(but=RECOMPUTED)


class _Tokenizer(nn.Module):
    """One clip at a time, so that neither padding nor a louder neighbour can change its tokens."""

    def __init__(self, bands: int, layers: nn.Module) -> None:
        super().__init__()
        self.log_mel = Op(_log_mel, mel_filters(bands))
        self.layers = layers

    def forward(self, pcm: Tensor) -> Tensor:
        mel = self.log_mel(pcm)[None]
        count = -(-mel.shape[2] // HOPS_PER_TOKEN)
        parts, start, done = [pcm.new_zeros(0, dtype=torch.long)], 0, 0
        while done < count:  # Windows overlap, and the tokens near a cut come from the other window.
            tokens = self.layers(mel[..., start * HOPS_PER_TOKEN : (start + WINDOW_TOKENS) * HOPS_PER_TOKEN])
            end = count if count <= WINDOW_TOKENS else min(count, start + WINDOW_TOKENS - MARGIN_TOKENS)
            parts.append(tokens[done - start : end - start])
            start, done = end - MARGIN_TOKENS, end
        return torch.cat(parts)[None]


class _Attention(nn.Module):
    def __init__(self, at: Tensors, width: int) -> None:
        super().__init__()
        self.query, self.value, self.out = (
            Op(F.linear, *(at / name).affine(width, width)) for name in ("query", "value", "out")
        )
        self.key = Op(F.linear, at.take("key.weight", width, width))
        self.memory = Residual(Conv(at.take("fsmn_block.weight", width, 1, None), None, centred=True))

    def forward(self, x: Tensor) -> Tensor:
        """[T, width]"""
        angles = torch.arange(len(x), device=x.device)[:, None] * rope_frequencies(x.device)
        cosines, sines = angles.cos(), angles.sin()

        def heads(x: Tensor) -> Tensor:
            return x.view(1, len(x), -1, HEAD_DIM).transpose(1, 2)

        def rotated(x: Tensor) -> Tensor:
            low, high = heads(x).chunk(2, 3)
            return torch.cat([low * cosines - high * sines, high * cosines + low * sines], 3)

        values = self.value(x)
        mixed = F.scaled_dot_product_attention(rotated(self.query(x)), rotated(self.key(x)), heads(values))
        return self.out(mixed[0].transpose(0, 1).flatten(1)) + self.memory(values.T[None])[0].T


def mel_filters(bands: int) -> Tensor:
    """[bands, FFT / 2 + 1]. Slaney's scale is linear up to 1 kHz, and each triangle has the same area."""
    step = math.log(6.4) / 27
    mels = torch.linspace(0, 15 + math.log(SAMPLE_RATE / 2000) / step, bands + 2, dtype=torch.float64)
    edges = torch.where(mels < 15, mels * 1000 / 15, 1000 * (step * (mels - 15)).exp())[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = torch.linspace(0, SAMPLE_RATE / 2, FFT // 2 + 1, dtype=torch.float64)
    triangles = torch.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clamp(min=0)
    return (triangles * 2 / (high - low)).float()


def _log_mel(pcm: Tensor, filters: Tensor) -> Tensor:
    padded = F.pad(pcm, (0, max(0, FFT // 2 + 1 - len(pcm))))  # Its ends are mirrored.
    window = torch.hann_window(FFT, device=pcm.device)
    power = torch.stft(padded, FFT, HOP, window=window, return_complex=True)[:, :-1].abs() ** 2
    levels = (filters @ power).clamp(min=1e-10).log10()
    return (levels.clamp(min=levels.max() - 8) / 4 + 1)[:, : len(pcm) // HOP]


def _quantize(latents: Tensor) -> Tensor:
    digits = (0.999 * latents.tanh()).round().long() + 1
    return (digits * 3 ** torch.arange(DIGITS, device=latents.device)).sum(1)
