"""Loads a codec: its decoder at once, and its encoder when that is first used."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from ...common.errors import RequestError, SetupError, first_line
from ...common.garbage import return_freed_memory
from ..interface.config import Config
from ..runtime.device import choose_placement, explain_out_of_memory
from ..runtime.graphs import Capture, CudaCapture
from ..runtime.tuning import tuning_for
from .families.family import CodecFamily
from .families.fish import FishCodec
from .families.nano import NanoCodec
from .families.s3 import S3Tokenizer
from .nn.network import CodecNetwork
from .nn.staging import Staged
from .stepper import Stepper
from .weights.files import CODECS, locate
from .weights.reading import WeightFile, read_weight_file


class LoadedCodec:
    def __init__(self, config: Config, keep_encoder: bool = False) -> None:
        if config.dtype in ("int8", "int4"):
            raise SetupError(f"a codec cannot run in {config.dtype}: leave out the dtype")
        place = choose_placement(config)
        self._config, self._file = config, locate(str(config.hf_repo))
        with self._reading():
            self._version = self._file_version()
            family = self._read()
            if config.dtype is None and not family.suits_16_bits:
                place = replace(place, dtype=torch.float32)
            if family.format.decodes and not config.eager:
                place = replace(place, tuning=tuning_for(place.device, place.dtype))
            family.encoder()  # only to check it. It takes no memory until it is first used.
            self.network = network = CodecNetwork(place)
            with explain_out_of_memory(place, None), torch.inference_mode():
                network.layers = family.decoder(network)
            family.check_complete()
        self.format = format = family.format
        self._keeps_encoder = keep_encoder or not format.decodes
        self._encoder: Staged | None = None
        self._making_encoder = threading.Lock()
        del family
        return_freed_memory()

        if format.decodes:
            trial = Stepper(network, format, 1)
            if not np.isfinite(trial.rehearse()).all():
                raise SetupError(
                    f"the codec {self._file.path} gives audio that is not finite, in {place.type_name}"
                )
            trial.warm_up(None)

    def stepper(
        self, slots: int, frames: int = 1, max_rows: int | None = None, capture: Capture | None = None
    ) -> Stepper:
        """`capture` defaults to the device's own."""
        self.format.check_decodes()
        place = self.network.place
        if place.device.type == "cuda" and not self._config.eager:
            capture = capture or CudaCapture(place.device)
        with explain_out_of_memory(place, slots):
            stepper = Stepper(self.network, self.format, slots, frames, max_rows)
            if capture:
                stepper.warm_up(capture)
        return stepper

    def encode(self, pcm: np.ndarray) -> np.ndarray:
        """[samples] -> [codebooks, frames]. Always in float32: in 16 bits, many of the codes change."""
        if not np.isfinite(pcm).all():
            raise RequestError("the audio has samples that are not finite")
        if not len(pcm):
            return np.zeros((len(self.format.sizes), 0), np.int64)
        signal = torch.from_numpy(pcm.astype(np.float32))
        return self._staged_encoder()(signal).contiguous().numpy()

    def _staged_encoder(self) -> Staged:
        with self._making_encoder:
            if self._encoder is None:
                with self._reading():
                    if self._file_version() != self._version:
                        raise SetupError("it has changed since it was loaded: load it again")
                    module = self._read().encoder().eval()
                for tensor in (*module.parameters(), *module.buffers()):  # Nothing keeps the file mapped.
                    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
                    tensor.data = tensor.data.to(dtype, copy=True)
                self._encoder = Staged(module, self.network.place.device, stays=self._keeps_encoder)
            return self._encoder

    def _read(self) -> CodecFamily:
        checkpoint = read_weight_file(self._file.path)
        family = _family_of(checkpoint)(checkpoint, self._file)
        format, n_q = family.format, self._config.n_q
        if n_q and n_q != len(format.sizes):
            if n_q > len(format.sizes) or not format.takes_fewer:
                raise SetupError(f"n_q is {n_q}, but it has {len(format.sizes)} codebooks")
            family.format = replace(format, sizes=format.sizes[:n_q])
        return family

    def _file_version(self) -> tuple[int, int]:
        status = self._file.path.stat()
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with torch.inference_mode(False), torch.no_grad():
                yield
        except Exception as error:  # Damaged files fail in each reader's own way.
            cause = (
                error
                if isinstance(error, SetupError)
                else f"it is damaged or incomplete ({first_line(error)})"
            )
            cause = error.strerror if isinstance(error, OSError) and error.strerror else cause
            raise SetupError(f"cannot load the codec {self._file.path}: {cause}") from error


def _family_of(checkpoint: WeightFile) -> type[CodecFamily]:
    for family in (NanoCodec, FishCodec, S3Tokenizer):
        if family.recognises(checkpoint):
            return family
    from .families.mimi import Mimi  # Only it needs moshi, which is slow to import.

    if Mimi.recognises(checkpoint):
        return Mimi
    raise SetupError(f"it is not {CODECS}")
