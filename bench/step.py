"""Measures one service at one batch size, in a fresh process so that the peak memory is its own."""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean
from typing import Any, TypeVar

from safetensors import SafetensorError

from ..common.errors import SetupError, first_line
from ..engine.interface.config import Config
from .workload import ServiceWorkload

T = TypeVar("T")
PROFILED_TICKS = 5


@dataclass(frozen=True)
class Job:
    config: Config
    slots: int
    frames: int
    words: int
    baseline: Path | None = None  # moshi-server's script, to measure in place of voxtick
    trace: Path | None = None
    codec_frames: int | None = None  # in a step, if the model is a codec


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            raise SetupError("the benchmark's process was killed, probably for lack of memory") from None


def make_checkpoint(folder: Path, size: str, codec: str | None) -> None:
    from .synthetic import write_checkpoint
    from .synthetic_codecs import write_codec

    try:
        if codec:
            write_codec(folder, codec, size)
        else:
            write_checkpoint(folder, size)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise SetupError(f"cannot write a checkpoint to {folder}: {first_line(error)}") from None


def measure(job: Job) -> dict[str, Any]:
    import torch

    from ..engine.codecs.loading import LoadedCodec
    from ..engine.interface.voices import check_folders
    from ..engine.models.kyutai.family import KYUTAI
    from ..engine.models.kyutai.model import KyutaiModel
    from ..engine.runtime.device import choose_placement, explain_out_of_memory
    from ..engine.runtime.warm_up import path_name
    from ..engine.serving.service import Service
    from . import roofline
    from .baseline import start_baseline
    from .codec_workload import CodecWorkload

    place = choose_placement(job.config)
    on_gpu = place.device.type == "cuda"
    with explain_out_of_memory(place, job.slots):
        model, ours = None, {}
        if job.baseline:
            workload = ServiceWorkload(
                start_baseline(job.baseline, job.slots, job.config), job.slots, job.words
            )
        elif job.codec_frames:
            model = LoadedCodec(job.config).stepper(job.slots, job.codec_frames)
            place, workload = model.place, CodecWorkload(model)
            ours["step_ms"] = 1000 * workload.step_seconds
        else:
            check_folders(KYUTAI, job.config)
            model = KyutaiModel(job.slots, job.config.model_copy(update={"max_rows": job.slots}))
            workload = ServiceWorkload(Service(model), job.slots, job.words)
        timing = workload.measure(job.frames)
        if isinstance(model, KyutaiModel):
            ours["passes_per_start"] = mean(model.stages.start_passes.elements())
    peak = torch.cuda.max_memory_reserved(place.device) if on_gpu else _peak_resident_bytes()
    if job.trace:
        kinds = torch.profiler.ProfilerActivity
        with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA] if on_gpu else [kinds.CPU]) as profile:
            workload.run_frames(PROFILED_TICKS)
        profile.export_chrome_trace(str(job.trace))
    if model:
        with explain_out_of_memory(place, job.slots):
            ours |= asdict(roofline.achieved(model, job.slots)) | {
                "limits": asdict(roofline.limits(model.place))
            }
        ours["path"] = path_name(model.place.kernels, model.uses_graphs)
    return (
        asdict(timing)
        | ours
        | {
            "peak_memory_mb": peak / 2**20,
            "hardware": torch.cuda.get_device_name(place.device)
            if on_gpu
            else f"CPU, {torch.get_num_threads()} threads",
            "dtype": place.type_name,
        }
    )


def _peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
