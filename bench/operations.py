"""Traces a tick of the GPU's path: each launch, with the bytes that it moves and the products that it takes.

It needs no GPU and no weights, since the tensors have only shapes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from moshi.models import loaders
from sentencepiece import SentencePieceProcessor
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ..engine.interface.config import Config
from ..engine.kernels.cuda.operations import TritonKernels
from ..engine.models.kyutai.checkpoint import loading as checkpoint
from ..engine.models.kyutai.checkpoint.files import locate
from ..engine.models.kyutai.checkpoint.loading import MoshiModules
from ..engine.models.kyutai.device.network import KyutaiNetwork
from ..engine.models.kyutai.model import count_codebooks
from ..engine.runtime.placement import Placement, Tuning
from .shapes import model_config, moshi_arguments
from .synthetic import codec_config

META = torch.device("meta")
MOST_ROWS = 1024
ALLOCATIONS = ("empty", "new_empty", "empty_like")
LOOKUPS = ("index", "index_select", "gather", "embedding")  # They read only as much as they give.
SCATTERS = ("index_copy_", "index_add_")
# The place among an operation's arguments of the input [..., rows, inputs], and of the weights.
PRODUCTS = {
    "mm": (0, 1),
    "matmul": (0, 1),
    "bmm": (0, 1),
    "addmm": (1, 2),
    "addmm_": (1, 2),
    "normed_linear": (0, 2),
}


class Launch(NamedTuple):
    bytes: int
    flops: int = 0
    in_float32: bool = False
    cache_bytes: int = 0  # what it reads besides, for each step of the streams' context
    longest_context: int = 0


@dataclass
class Trace:
    operations: int = 0
    launches: list[Launch] = field(default_factory=list)  # the operations that are not views or allocations
    weights: dict[int, Any] = field(default_factory=dict)  # the storage of each matrix and table, by its id

    @property
    def weight_bytes(self) -> int:
        return sum(storage.nbytes() for storage in self.weights.values())


def weightless_network(config: Config, size: str | None) -> KyutaiNetwork:
    """As a GPU would run it, in 16 bits. With `size`, it has the synthetic checkpoint's shapes."""
    if size is None:
        files = locate(config)
        loaded, channels = checkpoint.load(files), files.voice_channels
    else:
        loaded, channels = _weightless_checkpoint(size)
    settings = config.model_copy(
        update={"codec_dtype": config.codec_dtype or "float16", "max_rows": MOST_ROWS}
    )
    place = Placement(META, torch.bfloat16, tuning=Tuning(TritonKernels()))
    with torch.inference_mode():
        network = KyutaiNetwork(loaded, settings, channels, count_codebooks(config, loaded), MOST_ROWS, place)
    network.fix_shapes(True)
    return network


def _weightless_checkpoint(size: str) -> tuple[MoshiModules, int]:
    config = model_config(size, distilled=True)
    with META:
        lm = loaders.get_moshi_lm(None, moshi_arguments(config), META)
        mimi = loaders.get_mimi(None, codec_config(size), META, num_codebooks=config["n_q"])
    lm.condition_provider = loaders.get_conditioner_provider(lm.dim, "cpu", config)  # Loading runs these.
    delay, ahead = config["tts_config"]["audio_delay"], config["tts_config"]["second_stream_ahead"]
    loaded = MoshiModules(lm, mimi, SentencePieceProcessor(), int(delay * mimi.frame_rate), ahead)
    return loaded, config["conditioners"]["speaker_wavs"]["tensor"]["dim"]


def trace_tick(network: KyutaiNetwork, rows: int, text_rows: int | None = None) -> Trace:
    """The backbone has more rows than the rest when streams are starting."""
    stages: list[tuple[Callable[[Tensor, int], None], int, int]] = [
        (network.text_stage, text_rows or rows, 1),
        (network.depth_stage, rows, network.codebooks),
        (network.codec_stage, rows, 1),
    ]
    tracer = _Tracer()
    for stage, width, size in stages:
        slots = torch.zeros(width, dtype=torch.long, device=META)
        with torch.inference_mode(), tracer:
            stage(slots, size)
    return tracer.trace


class _Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.trace = Trace()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        self.trace.operations += 1
        if not (func.is_view or name in ALLOCATIONS):
            self.trace.launches.append(_launch(name, args, result))
        if name in PRODUCTS or name == "embedding":
            storage = args[PRODUCTS[name][1] if name in PRODUCTS else 0].untyped_storage()
            self.trace.weights[id(storage)] = storage
        return result


def _launch(name: str, args: Any, result: Any) -> Launch:
    if name in PRODUCTS:
        x, matrix = (args[place] for place in PRODUCTS[name])
        return Launch(_bytes(args, result), 2 * x.shape[-2] * matrix.numel(), x.dtype == torch.float32)
    if name in LOOKUPS or name in SCATTERS:
        return Launch(2 * _bytes(result if name in LOOKUPS else args[3]))
    if name == "ring_attention":
        qkv, _, _, positions, *_, context, _ = args
        steps = positions.shape[1]  # in a frame
        return Launch(2 * qkv.nbytes, cache_bytes=qkv.nbytes * 2 // 3, longest_context=context // steps)
    if name == "depth_attention":
        qkv, cache, out, step = args
        return Launch(_bytes(qkv, out) + cache.nbytes * (step + 1) // cache.shape[1])
    if name == "voice_term":  # Each stream is taken to have a voice of its own.
        products, bank, _, out, heads = args
        voices = len(products) * bank[0].numel()
        return Launch(_bytes(products, out) + voices * bank.itemsize, 4 * heads * voices)
    if name == "sliding_windows":
        x, past, _, out, *_ = args
        return Launch(_bytes(x, out) + 2 * len(x) * past[0].nbytes)
    if name == "sample":  # It reads one of the codebooks' recent tokens.
        return Launch(_bytes(args[0]))
    return Launch(_bytes(args, result))


def _bytes(*values: Any) -> int:
    return sum(
        each.nbytes if isinstance(each, Tensor) else _bytes(*each) if isinstance(each, list | tuple) else 0
        for each in values
    )
