"""Writes codecs with random weights, in their published layouts. They make noise, not speech.

Each layer keeps its signal's size, so that every weight matters and an encoder yields many codes.
"""

import io
import math
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor

from ..engine.codecs.weights.tensors import WEIGHT_NORMS
from .shapes import NANO_VARIANTS

NEMO_MODULES = "nemo.collections.tts.modules.audio_codec_modules"
NEW_NORM, OLD_NORM = WEIGHT_NORMS


@torch.no_grad()
def write_codec(folder: Path, codec: str, size: str, seed: int = 0) -> Path:
    """`size` is `full` for the published one. Only Mimi has two smaller ones. Returns the file."""
    folder.mkdir(parents=True, exist_ok=True)
    full = size == "full"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if codec == "fish":
            torch.save(_fish(full), file := folder / "codec.pth")
        elif codec == "s3":
            torch.save(_s3(full), file := folder / "s3.pt")
        elif codec == "mimi":
            from .synthetic import write_mimi

            file = write_mimi(folder, size)
        else:
            variant = codec.removeprefix("nano-")
            write_nemo(file := folder / f"nemo-nano-codec-22khz-{variant}.nemo", *_nano(variant, full))
    return file


def write_nemo(file: Path, config: dict[str, Any], state: dict[str, Tensor]) -> None:
    torch.save(state, weights := io.BytesIO())
    members = {"model_config.yaml": yaml.safe_dump(config).encode(), "model_weights.ckpt": weights.getvalue()}
    with tarfile.open(file, "w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


class _State(dict[str, Tensor]):
    def vector(self, name: str, shape: Iterable[int], low: float, high: float) -> None:
        self[name] = torch.empty(tuple(shape)).uniform_(low, high)

    def layer(
        self,
        name: str,
        *shape: int,
        gain: float = 1,
        norm: tuple[str, str] | None = None,
        biases: int | None = None,  # if not one for each row
        fan_in: int | None = None,
    ) -> None:
        weight = torch.randn(shape) * (gain / math.sqrt(fan_in or math.prod(shape[1:])))
        if norm:
            self[f"{name}.{norm[0]}"] = weight.norm(dim=(1, 2), keepdim=True)
            self[f"{name}.{norm[1]}"] = weight * (0.5 + torch.rand(len(weight), 1, 1))
        else:
            self[f"{name}.weight"] = weight
        if biases != 0:
            self.vector(f"{name}.bias", [biases or len(weight)], -0.02 * gain, 0.02 * gain)

    def norm(self, name: str, width: int, bias: bool = True) -> None:
        self.vector(f"{name}.weight", [width], 0.8, 1.2)
        if bias:
            self.vector(f"{name}.bias", [width], -0.1, 0.1)

    def snake(self, name: str, channels: int) -> None:
        self.vector(f"{name}.alpha", [1, channels, 1], 0.5, 1.5)


def _nano(variant: str, full: bool) -> tuple[dict[str, Any], dict[str, Tensor]]:
    groups, levels, rates = NANO_VARIANTS[variant]
    wide, narrow, width, state = 864 if full else 96, 24 if full else 4, groups * len(levels), _State()
    config = {
        "sample_rate": 22_050,
        "samples_per_frame": math.prod(rates),
        "audio_encoder": {"_target_": f"{NEMO_MODULES}.HiFiGANEncoder", "down_sample_rates": rates[::-1]}
        | {"encoded_dim": width, "base_channels": narrow, "activation": "lrelu", "pad_mode": "replicate"},
        "audio_decoder": {"_target_": f"{NEMO_MODULES}.CausalHiFiGANDecoder", "up_sample_rates": rates}
        | {"input_dim": width, "base_channels": wide, "activation": "half_snake", "pad_mode": "zeros"}
        | {"output_activation": "clamp", "n_groups_equal_to_out_channels": True},
        "vector_quantizer": {"_target_": f"{NEMO_MODULES}.GroupFiniteScalarQuantizer"}
        | {"num_groups": groups, "num_levels_per_group": levels},
    }

    def conv(name: str, *shape: int, **options: Any) -> None:
        state.layer(f"audio_{name}.conv", *shape, norm=NEW_NORM, **options)

    def snake(name: str, channels: int) -> None:
        state.snake(f"audio_{name}.activation.snake_act", channels // 2)

    conv("decoder.pre_conv", wide, width, 7)
    conv("encoder.pre_conv", narrow, 1, 7, gain=4)
    for stage, (up, down) in enumerate(zip(rates, rates[::-1], strict=True)):
        snake(f"decoder.activations.{stage}", wide)
        conv(f"decoder.up_sample_conv_layers.{stage}", wide, 1, 2 * up, biases=(wide := wide // 2), fan_in=4)
        conv(f"encoder.down_sample_conv_layers.{stage}", 2 * narrow, narrow, 2 * down, gain=1.3)
        for branch, taps in enumerate((3, 7, 11)):
            for unit in range(3):
                for part in ("input", "skip"):
                    at = f"res_layers.{stage}.res_blocks.{branch}.res_blocks.{unit}.{part}"
                    snake(f"decoder.{at}_activation", wide)
                    conv(f"decoder.{at}_conv", wide, wide, taps, gain=0.7)
                    conv(f"encoder.{at}_conv", narrow, narrow, taps)
        narrow *= 2
    snake("decoder.post_activation", wide)
    conv("decoder.post_conv", 1, wide, 3, gain=0.1)
    conv("encoder.post_conv", width, narrow, 7)
    for group in range(groups):
        for name, values in (
            ("num_levels", levels),
            ("dim_base_index", [math.prod(levels[:n]) for n in range(4)]),
        ):
            state[f"vector_quantizer.fsqs.{group}.{name}"] = torch.tensor(values).int().view(1, -1, 1)
    state.layer("discriminator.discriminators.0.conv", 4, 1, 3)
    return config, dict(state)


def _fish(full: bool) -> dict[str, Tensor]:
    width, wide, layers, state = (1024, 1536, 8, _State()) if full else (64, 64, 2, _State())
    narrow = width // 16

    def conv(name: str, *shape: int, **options: Any) -> None:
        state.layer(f"{name}.conv", *shape, norm=NEW_NORM, **options)

    def units(block: str, first: int, channels: int) -> None:
        for at in (f"{block}.{index}.block" for index in range(first, first + 3)):
            for index, taps in ((0, 7), (2, 1)):
                state.snake(f"{at}.{index}", channels)
                conv(f"{at}.{index + 1}", channels, channels, taps, gain=0.5)

    def transformer(name: str, layers: int, steps: int) -> None:
        shapes = {"attention.wqkv": (3, 1), "attention.wo": (1, 1)}
        shapes |= {"feed_forward.w1": (3, 1), "feed_forward.w3": (3, 1), "feed_forward.w2": (1, 3)}
        for at in (f"{name}.layers.{index}" for index in range(layers)):
            for part, (outputs, inputs) in shapes.items():
                state.layer(f"{at}.{part}", outputs * width, inputs * width, gain=1.3, biases=0)
            for part in ("attention", "ffn"):
                state.norm(f"{at}.{part}_norm", width, bias=False)
                state.vector(f"{at}.{part}_layer_scale.gamma", [width], 0.1, 0.5)
        state.norm(f"{name}.norm", width, bias=False)
        steps = steps if full else 16  # They are never read.
        state[f"{name}.causal_mask"] = torch.ones(steps, steps, dtype=torch.bool).tril()
        state[f"{name}.freqs_cis"] = torch.zeros(steps, 32, 2, dtype=torch.bfloat16)

    conv("encoder.block.0", narrow, 1, 7, gain=4)
    conv("decoder.model.0", wide, width, 7, gain=0.5)
    for stage, (up, down) in enumerate(zip((8, 8, 4, 2), (2, 4, 8, 8), strict=True), 1):
        units(at := f"encoder.block.{stage}.block", 0, narrow)
        state.snake(f"{at}.3", narrow)
        conv(f"{at}.4", 2 * narrow, narrow, 2 * down, gain=0.7)
        state.snake(f"decoder.model.{stage}.block.0", wide)
        conv(f"decoder.model.{stage}.block.1", wide, wide // 2, 2 * up, biases=wide // 2, fan_in=4 * wide)
        narrow, wide = 2 * narrow, wide // 2
        units(f"decoder.model.{stage}.block", 2, wide)
    transformer("encoder.block.4.block.5", layers // 2, 16_384)
    state.snake("encoder.block.5", narrow)
    conv("encoder.block.6", width, narrow, 3)
    state.snake("decoder.model.5", wide)
    conv("decoder.model.6", 1, wide, 7, gain=0.15)

    for at in (f"quantizer.{way}sample.{index}" for way in ("up", "down") for index in range(2)):
        state.layer(f"{at}.0.conv", width, width, 2)
        state.layer(f"{at}.1.dwconv.conv", width, 1, 7)
        state.norm(f"{at}.1.norm", width)
        state.layer(f"{at}.1.pwconv1", 4 * width, width)
        state.layer(f"{at}.1.pwconv2", width, 4 * width)
        state.vector(f"{at}.1.gamma", [width], 0.1, 0.5)
    for name in ("pre", "post"):
        transformer(f"quantizer.{name}_module", layers, 4096)
    for book, at in enumerate(
        ["semantic_quantizer.quantizers.0", *(f"quantizer.quantizers.{n}" for n in range(9))]
    ):
        state.layer(f"quantizer.{at}.in_proj", 8, width, 1, norm=OLD_NORM)
        state.layer(f"quantizer.{at}.out_proj", width, 8, 1, gain=0.3, norm=OLD_NORM)
        state[f"quantizer.{at}.codebook.weight"] = torch.randn(1024 if book else 4096, 8)
    return dict(state)


def _s3(full: bool) -> dict[str, Tensor]:
    width, layers, state = (1280, 6, _State()) if full else (128, 2, _State())
    state.layer("encoder.conv1", width, 128, 3)
    state.layer("encoder.conv2", width, width, 3, gain=2)
    for at in (f"encoder.blocks.{index}" for index in range(layers)):
        for name in ("query", "key", "value", "out"):
            state.layer(
                f"{at}.attn.{name}",
                width,
                width,
                gain=0.5 if name == "value" else 1.3,
                biases=0 if name == "key" else None,
            )
        state.layer(f"{at}.attn.fsmn_block", width, 1, 31, gain=0.5, biases=0)
        state.layer(f"{at}.mlp.0", 4 * width, width)
        state.layer(f"{at}.mlp.2", width, 4 * width, gain=0.5)
        state.norm(f"{at}.attn_ln", width)
        state.norm(f"{at}.mlp_ln", width)
    state.layer("quantizer._codebook.project_down", 8, width)
    return dict(state)
