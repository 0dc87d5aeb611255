"""Advances slots by checked codes: in graphs for the usual number of frames, and eagerly for any other."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor

from ..interface.code_format import CodeFormat
from ..kernels.suite import PLAIN, Kernels
from ..kernels.trials import Trials
from ..runtime.graphs import Capture, Stage, running_on
from ..runtime.transfer import download, upload, write
from ..runtime.warm_up import check_audio, eagerly, lengths_to_record, path_name, step_down
from .nn.network import CodecNetwork, SlotTable

REHEARSED_STEPS = 2


class Stepper:
    @torch.inference_mode()
    def __init__(
        self,
        network: CodecNetwork,
        format: CodeFormat,
        slots: int,
        frames: int = 1,
        max_rows: int | None = None,
    ) -> None:
        self.format, self.place = format, network.place
        self.slots, self.frames, self.max_rows = slots, frames, max_rows or slots
        self._decoded = [0] * slots  # frames so far
        self._table = SlotTable(network, slots)
        # A graph's input and output, by row.
        rows, device = self.max_rows, network.place.device
        self._codes = torch.zeros(rows, frames, len(format.sizes), dtype=torch.long, device=device)
        self._pcm = torch.zeros(rows, frames * format.frame_samples, device=device)
        self._stage = Stage(self._step, slots, rows, device)

    @property
    def uses_graphs(self) -> bool:
        return self._stage.replaying

    @property
    def path(self) -> str:
        return path_name(self.place.kernels, self.uses_graphs)

    @torch.inference_mode()
    def launch(self, slots: list[int], codes: np.ndarray) -> Callable[[], np.ndarray]:
        """codes [B, T, codebooks]. The result waits for pcm [B, samples]."""
        for slot in slots:
            self._decoded[slot] += codes.shape[1]
        pages = self._table.reserve({slot: self._decoded[slot] for slot in slots})
        if codes.shape[1] == self.frames:
            write(self._codes[: len(slots)], codes)
            self._stage.run(slots, pages)
            return download(self._pcm[: len(slots)])
        rows, device = upload(slots, self.place.device), self.place.device
        with running_on(rows):
            return download(self._table.decode(rows, upload(codes, device), pages).float())

    @torch.inference_mode()
    def reset(self, slot: int) -> None:
        self._table.reset(slot)
        self._decoded[slot] = 0

    @torch.inference_mode()
    def time_tick(self, rows: int) -> float:
        """The seconds that a step of so many rows takes. It changes no slot."""
        began = time.perf_counter()
        self._stage.run([self.slots] * rows, self._table.buckets[0])
        download(self._pcm[:rows])()
        return time.perf_counter() - began

    @torch.inference_mode()
    def warm_up(self, capture: Capture | None) -> None:
        step_down(self._prepare, self._compare_with_plain, self.place.tuning, [self._stage], capture)

    def eagerly(self, kernels: Kernels) -> AbstractContextManager[None]:
        return eagerly(self.place.tuning, kernels, [self._stage])

    def rehearse(self) -> np.ndarray:
        """Decode made-up codes in the first slot, which must be free."""
        steps = np.random.default_rng(0).integers(
            self.format.sizes, size=(REHEARSED_STEPS, 1, *self._codes.shape[1:])
        )
        try:
            return np.stack([self.launch([0], codes)() for codes in steps])
        finally:
            self.reset(0)

    def _step(self, rows: Tensor, pages: int) -> None:
        self._pcm[: len(rows)] = self._table.decode(rows, self._codes[: len(rows)], pages)

    def _prepare(self, capture: Capture | None) -> None:
        self._stage.warm_up(lengths_to_record(self._table.buckets, self.place.kernels), capture)

    def _compare_with_plain(self) -> None:
        got = self.rehearse()
        with self.eagerly(PLAIN):
            check_audio(got, self.rehearse(), self.place.dtype)
        # A step of many frames is as much work as so many rows.
        with self.eagerly(Trials(self.place.kernels, max(1, self.max_rows // self.frames))):
            self.time_tick(1)
