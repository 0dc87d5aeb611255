"""The worker process: `python -m voxtick.engine.serving.worker SOCKET_FD PCM_FD`."""

import logging
import math
import os
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from ...common import logs
from ...common.errors import RequestError, SetupError, VoxtickError, first_line
from ...common.garbage import freeze_startup_objects, share_one_heap
from ...common.ipc import READ_BYTES, MessageReader, pack
from ...common.process import become_child
from ..interface.messages import (
    LOADING_STALL_SECONDS,
    Acknowledge,
    Alive,
    Command,
    Encode,
    Encoded,
    EndInput,
    Forget,
    FreeSlot,
    Hold,
    Load,
    OpenSlot,
    Push,
    Report,
    map_pcm,
)
from ..interface.slots import IS_EOS, MISSING_WORDS, SlotModel
from .running_stream import RunningStream
from .scheduler import Scheduler

logger = logging.getLogger(__spec__.name)

POLL_SECONDS = 0.004  # while a model computes outside the tick
ALIVE_SECONDS = 0.25
SLOWEST_TICK_FACTOR = 10  # over the widest tick's usual time


class Worker:
    def __init__(
        self,
        model: SlotModel,
        pcm: np.ndarray,
        send: Callable[[Report | Encoded | Alive], None],
        overlap: bool,
    ) -> None:
        self._scheduler = Scheduler(model, overlap, retime=True)
        self._model = model
        self._encoder = ThreadPoolExecutor(1, "encoder")
        self._pcm = pcm
        self._send = send
        self._free_slots = list(reversed(range(model.slots)))
        self._by_id: dict[int, RunningStream] = {}  # also between its segments
        self._by_slot: dict[int, RunningStream] = {}
        self._report = Report(bank=0)
        self._unacknowledged = 0
        self._capacity = self._scheduler.estimate()  # as the gateway last heard it
        self._report.capacity = self._capacity

    def run(self, inbox: "queue.SimpleQueue[list[Command]]") -> None:
        wait = 0.0  # The first report has the capacity.
        alive_at = -math.inf
        while True:
            if (now := time.monotonic()) - alive_at >= ALIVE_SECONDS:
                alive_at = now
                widest = self._scheduler.pace.tick(self._model.max_rows, fill=1)
                self._send(Alive(SLOWEST_TICK_FACTOR * widest))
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
            elif self._scheduler.computing:
                wait = POLL_SECONDS
            else:
                self._model.on_idle()
                wait = ALIVE_SECONDS

    def _obey(self, command: Command) -> None:
        match command:
            case Push() | EndInput() | Hold() | FreeSlot():
                stream = self._by_id.get(command.stream)
                # Its segment may have ended, which the gateway does not know yet.
                if stream and self._by_slot.get(stream.slot) is stream:
                    self._steer(stream, command)
            case Acknowledge():
                self._unacknowledged -= 1
            case OpenSlot():
                self._open(command)
            case Forget():
                self._by_id.pop(command.stream, None)
            case Encode():
                self._encoder.submit(self._encode, command)

    def _open(self, command: OpenSlot) -> None:
        slot = self._free_slots.pop()
        try:
            stream = self._scheduler.open(
                slot, command.voices, command.sampling, command.background, command.speed
            )
        except RequestError as error:
            self._report.failed[command.stream] = error
            self._free_slots.append(slot)
        else:
            stream.id = command.stream
            self._by_id[stream.id] = self._by_slot[slot] = stream

    def _steer(self, stream: RunningStream, command: Push | EndInput | Hold | FreeSlot) -> None:
        try:
            match command:
                case Push():
                    stream.entries += len(command.entries)
                    for entry in command.entries:
                        self._scheduler.push(stream.slot, entry)
                case EndInput():
                    self._scheduler.end(stream.slot)
                case Hold():
                    self._scheduler.hold(stream.slot, command.held)
                case FreeSlot():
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

    def _remove(self, stream: RunningStream) -> None:
        self._scheduler.free(stream.slot)
        del self._by_slot[stream.slot]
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
            if not (flags := int(flags)) & (IS_EOS | MISSING_WORDS):
                continue
            stream = self._by_slot[slot]
            if slot in tick.failures:
                report.failed[stream.id] = tick.failures[slot]
                self._remove(stream)
            elif flags & IS_EOS:
                report.finished.append(stream.id)
                self._remove(stream)
            elif stream.starved_at != stream.entries:
                report.starved[stream.id] = stream.starved_at = stream.entries
        if (capacity := self._scheduler.estimate()) != self._capacity:
            report.capacity = self._capacity = capacity
        if report != Report(report.bank):
            self._send(report)
            self._unacknowledged += 1
            self._report = Report((report.bank + 1) % len(self._pcm))
        return self._scheduler.busy


def _read(gateway: socket.socket, inbox: "queue.SimpleQueue[Any]") -> None:
    """The worker lives as long as the gateway's end of the socket, even in the middle of a download."""
    reader = MessageReader()
    try:
        while data := gateway.recv(READ_BYTES):
            for message in reader.feed(data):
                inbox.put(message)
    finally:
        os._exit(0)


def main(socket_descriptor: int, pcm_descriptor: int) -> None:
    share_one_heap()
    become_child()
    gateway = socket.socket(fileno=socket_descriptor)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(gateway, inbox), daemon=True).start()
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
        model = request.family.load(request.slots, request.config)
    except VoxtickError as error:
        send(SetupError(str(error)))
        return
    if request.warm_voice is not None:
        with suppress(RequestError):  # Its file may have gone, which only its own streams need to know.
            model.encode(request.warm_voice)
    # On a CPU a tick is over once it is launched, so overlapping would only delay its frames.
    worker = Worker(model, map_pcm(pcm_descriptor, model.info), send, overlap=model.info.device != "cpu")
    freeze_startup_objects()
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
