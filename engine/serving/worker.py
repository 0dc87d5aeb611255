"""The worker process: `python -m voxtick.engine.worker SOCKET_FD PCM_FD`."""

import logging
import math
import os
import pickle
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from ..voices.errors import RequestError, SetupError, VoxtickError, first_line
from . import logs
from .child import become_child
from .codecs.files import is_codec
from .config import HUM_MODEL, PIPER_MODEL
from .garbage import settle
from .messages import (
    HEADER,
    LOADING_STALL_SECONDS,
    Acknowledge,
    Alive,
    Close,
    Command,
    Encode,
    Encoded,
    End,
    Forget,
    Hold,
    Load,
    Open,
    Push,
    Report,
    map_pcm,
    pack,
)
from .scheduler import Scheduler
from .slots import Flag, SlotModel

logger = logging.getLogger(__spec__.name)

POLL_SECONDS = 0.004  # while a model computes outside the tick
ALIVE_SECONDS = 0.25
SLOWEST_TICK_FACTOR = 10  # over the widest tick's usual time


@dataclass
class _Stream:
    id: int
    slot: int
    entries: int = 0
    starved_at: int | None = None  # `entries` at the last report of hunger


class Worker:
    def __init__(
        self,
        model: SlotModel,
        pcm: np.ndarray,
        send: Callable[[Report | Encoded | Alive], None],
        overlap: bool,
    ) -> None:
        self._scheduler = Scheduler(model, overlap)
        self._model = model
        self._encoder = ThreadPoolExecutor(1, "encoder")
        self._pcm = pcm
        self._send = send
        self._free_slots = list(reversed(range(model.slots)))
        self._by_id: dict[int, _Stream] = {}
        self._by_slot: dict[int, _Stream] = {}
        self._kept: dict[int, object] = {}  # for each stream, between its segments
        self._report = Report(bank=0)
        self._unacknowledged = 0
        self._capacity = model.slots

    def run(self, inbox: "queue.SimpleQueue[list[Command]]") -> None:
        wait = 0.0  # The first report has the capacity.
        alive_at = -math.inf
        while True:
            if (now := time.monotonic()) - alive_at >= ALIVE_SECONDS:
                alive_at = now
                self._send(Alive(SLOWEST_TICK_FACTOR * self._scheduler.pace.tick(self._model.max_rows)))
            try:
                commands = inbox.get(timeout=wait)
            except queue.Empty:
                commands = []
            for _ in range(inbox.qsize()):
                commands += inbox.get()
            for command in commands:
                self._obey(command)
            if self._unacknowledged == len(self._pcm):
                wait = ALIVE_SECONDS
            elif self._tick():
                wait = 0
            else:
                wait = POLL_SECONDS if self._scheduler.computing else ALIVE_SECONDS

    def _obey(self, command: Command) -> None:
        if isinstance(command, Acknowledge):
            self._unacknowledged -= 1
            return
        if isinstance(command, Encode):
            self._encoder.submit(self._encode, command)
            return
        if isinstance(command, Forget):
            self._kept.pop(command.stream, None)
            return
        if isinstance(command, Open):
            stream = _Stream(command.stream, self._free_slots.pop())
            self._by_id[stream.id] = self._by_slot[stream.slot] = stream
        elif (stream := self._by_id.get(command.stream)) is None:
            return  # It has ended, and the gateway does not know yet.
        try:
            match command:
                case Open(_, voices, sampling, background):
                    self._kept[stream.id] = self._scheduler.open(stream.slot, voices, sampling, background)
                case Push(_, entries):
                    stream.entries += len(entries)
                    for entry in entries:
                        self._scheduler.push(stream.slot, entry)
                case End():
                    self._scheduler.end(stream.slot)
                case Hold(_, held):
                    self._scheduler.hold(stream.slot, held)
                case Close():
                    self._remove(stream)
        except RequestError as error:
            self._report.failed[stream.id] = error
            self._remove(stream)

    def _encode(self, command: Encode) -> None:
        try:
            result = self._model.encode(command.voice)
        except RequestError as error:
            result = error
        except Exception as error:  # such as a lack of memory, which must not stop the streams
            task = "encode the audio" if self._model.info.codes else "prepare the voice"
            result = RequestError(f"cannot {task}: {first_line(error)}", "engine_failed")
        self._send(Encoded(command.job, result))

    def _remove(self, stream: _Stream) -> None:
        self._scheduler.free(stream.slot)
        del self._by_id[stream.id], self._by_slot[stream.slot]
        self._free_slots.append(stream.slot)

    def _tick(self) -> bool:
        """Returns whether there may be more to do at once."""
        tick, report = self._scheduler.tick(), self._report
        if tick.voiced:
            self._pcm[report.bank, : len(tick.voiced)] = tick.pcm
        report.voiced = [self._by_slot[slot].id for slot in tick.voiced]
        report.tick_seconds = tick.seconds
        report.flags = [int(tick.flags[slot]) for slot in tick.voiced]
        report.words = [(self._by_slot[slot].id, word) for slot, word in tick.words]
        for slot, flags in tick.flags.items():
            stream = self._by_slot[slot]
            if slot in tick.failures:
                report.failed[stream.id] = tick.failures[slot]
                self._remove(stream)
            elif Flag.IS_EOS in flags:
                report.finished.append(stream.id)
                self._remove(stream)
            elif Flag.MISSING_WORDS in flags and stream.starved_at != stream.entries:
                report.starved[stream.id] = stream.starved_at = stream.entries
        if (capacity := self._scheduler.capacity) != self._capacity:
            report.capacity = self._capacity = capacity
        if report != Report(report.bank):
            self._send(report)
            self._unacknowledged += 1
            self._report = Report((report.bank + 1) % len(self._pcm))
        return self._scheduler.busy


def load_model(request: Load) -> SlotModel:
    if request.config.hf_repo == HUM_MODEL:
        from .hum import HumModel

        return HumModel(request.slots, request.config)
    if is_codec(request.config):
        from .codecs.model import CodecModel

        return CodecModel(request.slots, request.config)
    if request.config.hf_repo != PIPER_MODEL:
        from .dsm.model import DsmModel

        return DsmModel(request.slots, request.config)
    try:
        from .piper.model import PiperModel
    except ImportError as error:
        raise SetupError(
            f"the extra 'piper' is missing (cannot import {error.name}): pip install 'piper-tts[alignment]'"
        ) from error
    return PiperModel(request.slots, request.config)


def _read(source: BinaryIO, inbox: "queue.SimpleQueue[Any]") -> None:
    """The worker lives as long as the gateway's end of the socket, even in the middle of a download."""
    try:
        while header := source.read(HEADER.size):
            inbox.put(pickle.loads(source.read(*HEADER.unpack(header))))
    finally:
        os._exit(0)


def main(socket_descriptor: int, pcm_descriptor: int) -> None:
    become_child()
    gateway = socket.socket(fileno=socket_descriptor)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(gateway.makefile("rb"), inbox), daemon=True).start()
    sending = threading.Lock()

    def send(message: object) -> None:
        try:
            with sending:
                gateway.sendall(pack(message))
        except OSError:
            os._exit(0)

    def show_life() -> None:
        while not loaded.wait(ALIVE_SECONDS):
            send(Alive(LOADING_STALL_SECONDS))

    request: Load = inbox.get()
    loaded = threading.Event()
    (showing := threading.Thread(target=show_life, daemon=True)).start()
    try:
        model = load_model(request)
    except VoxtickError as error:
        send(SetupError(str(error)))
        return
    if request.warm_voice is not None:
        with suppress(RequestError):  # Its file may have gone, which only its own streams need to know.
            model.encode(request.warm_voice)
    # On a CPU a tick is over once it is launched, so overlapping would only delay its frames.
    worker = Worker(model, map_pcm(pcm_descriptor, model.info), send, overlap=model.info.device != "cpu")
    settle()
    loaded.set()
    showing.join()
    send(model.info)
    worker.run(inbox)


if __name__ == "__main__":
    try:
        main(*map(int, sys.argv[1:]))
    except Exception:
        logger.exception("the engine failed")
        logs.flush()
        os._exit(1)  # A plain exit would wait for the model's threads.
