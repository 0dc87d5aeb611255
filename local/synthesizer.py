"""The Python API that speaks with no server."""

import weakref
from collections.abc import Generator, Iterable
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from ..cli.options.setup import Setup
from ..cli.options.values import check_names, check_options
from ..common.errors import RequestError
from ..engine.interface.config import explain
from ..engine.interface.slots import SAMPLE_RATE
from ..engine.models.registry import FAMILIES
from ..gateway.api.native.wire import Open
from ..gateway.session.gateway import Gateway
from .events import Audio, Word
from .gateway_thread import GatewayThread
from .utterance import Utterance

# A program has no other server to try, so its calls wait their turn.
DEFAULTS = {"queue_timeout": 24 * 3600, "max_queue": 100_000}


def load(model: str | PathLike[str] | None = None, **options: Any) -> "Synthesizer":
    """Starts a model, and returns once it is warm. It takes the options of `voxtick serve` as keywords."""
    return Synthesizer(Setup(check_options({"model": model, **options}), DEFAULTS))


class Synthesizer:
    """Get one from `load`. Any thread may call it, and calls at the same time share the batch."""

    sample_rate = SAMPLE_RATE

    def __init__(self, setup: Setup) -> None:
        models, settings = setup.resolve()
        self._thread = GatewayThread()
        self._stop = weakref.finalize(self, self._thread.stop)  # It also runs at the program's end.
        try:
            self._gateway = self._thread.start(lambda: Gateway(models, settings, FAMILIES))
        except BaseException:
            self.close()
            raise

    def synthesize(self, text: str | Iterable[str], **fields: Any) -> NDArray[np.float32]:
        """The whole speech, as mono samples. It takes the fields of `speak`, except for `encoding`."""
        if "encoding" in fields:
            raise RequestError("synthesize always gives float32: for another encoding, use speak")
        pcm = bytearray()
        for event in self.speak(text, **{"background": True, **fields}, encoding="pcm_f32le"):
            if isinstance(event, Audio):
                pcm += event.data
        return np.frombuffer(pcm, "<f4")

    def speak(self, text: str | Iterable[str], **fields: Any) -> Generator[Audio | Word, None, None]:
        """Yields audio as it is made, and each word with its times. It takes the fields of `open`.

        To interrupt it, leave the loop or close the generator.
        """
        check_names(fields, Open.model_fields.keys() - {"type"})
        try:
            message = Open.model_validate({name: each for name, each in fields.items() if each is not None})
        except ValidationError as error:
            raise RequestError(explain(error)) from None
        return self._events(iter([text] if isinstance(text, str) else text), message)

    def _events(self, deltas: Iterable[str], message: Open) -> Generator[Audio | Word, None, None]:
        """As a method, it keeps the synthesizer from being collected while it speaks."""
        yield from Utterance(self._thread, self._gateway, message).events(deltas)

    def close(self) -> None:
        """Ends its processes. Calls that are under way raise `VoxtickError`."""
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
