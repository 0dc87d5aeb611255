"""The architecture in a NanoCodec's YAML. A key that is left out has NeMo's default, which may be refused."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ....common.errors import SetupError
from ...interface.config import explain
from ..weights.tensors import Tensors

_Size = Annotated[int, Field(ge=1, le=2**16)]
Sizes = Annotated[list[_Size], Field(min_length=1, max_length=8)]


def _named(name: str) -> Any:
    return Field(alias="_target_", pattern=rf"\.{name}$")


class _Module(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _HiFiGan(_Module):
    in_kernel_size: _Size = 7
    resblock_kernel_sizes: Sizes = [3, 7, 11]
    resblock_dilation_sizes: Sizes = [1, 3, 5]

    def branches(self, stage: Tensors) -> list[list[tuple[Tensors, int, int]]]:
        """For each residual unit of each branch: its tensors, taps and dilation."""
        return [
            [
                (stage / "res_blocks" / branch / "res_blocks" / unit, taps, dilation)
                for unit, dilation in enumerate(self.resblock_dilation_sizes)
            ]
            for branch, taps in enumerate(self.resblock_kernel_sizes)
        ]


class _Decoder(_HiFiGan):
    target: str = _named("CausalHiFiGANDecoder")
    input_dim: _Size
    up_sample_rates: Sizes = [8, 8, 2, 2]
    base_channels: _Size = 512
    out_kernel_size: _Size = 3
    activation: Literal["half_snake"]
    output_activation: Literal["clamp"]
    pad_mode: Literal["zeros"] = "zeros"
    n_groups_equal_to_out_channels: Literal[True] = True


class _Encoder(_HiFiGan):
    target: str = _named("HiFiGANEncoder")
    encoded_dim: _Size
    down_sample_rates: Sizes = [2, 2, 8, 8]
    base_channels: _Size = 32
    out_kernel_size: _Size = 7
    activation: Literal["lrelu"] = "lrelu"
    pad_mode: Literal["replicate"]


class _Quantizer(_Module):
    target: str = _named("GroupFiniteScalarQuantizer")
    num_groups: int = Field(ge=1, le=64)
    num_levels_per_group: Annotated[
        list[Annotated[int, Field(ge=2, le=16)]], Field(min_length=1, max_length=5)
    ]
    eps: float = Field(default=1e-3, ge=0, lt=1)


class NanoConfig(BaseModel):
    sample_rate: int = Field(ge=8000, le=48_000)
    samples_per_frame: _Size | None = None
    output_sample_rate: int | None = None
    audio_decoder: _Decoder
    audio_encoder: _Encoder
    vector_quantizer: _Quantizer

    @property
    def frame_samples(self) -> int:
        return math.prod(self.audio_decoder.up_sample_rates)

    @classmethod
    def read(cls, settings: dict[str, Any]) -> "NanoConfig":
        try:
            config = cls.model_validate(settings)
        except ValidationError as error:
            raise SetupError(f"its architecture is not NanoCodec's ({explain(error)})") from None
        frames = {math.prod(config.audio_encoder.down_sample_rates), config.samples_per_frame}
        if frames - {None, config.frame_samples} or config.output_sample_rate not in (
            None,
            config.sample_rate,
        ):
            raise SetupError("its encoder and decoder have different rates")
        return config
