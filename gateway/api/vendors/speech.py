"""What a client of a hosted service asks for, as a stream on a websocket or as an HTTP response."""

from dataclasses import dataclass

from fastapi import Request

from ....engine.interface.slots import Sampling
from ...audio.format import AudioFormat
from ...models.admission import Admission
from ...models.loaded import LoadedModel
from ...session.gateway import Gateway
from ...session.request import StreamRequest
from ...web.audio_body import AudioBody
from ...web.dialect import gateway_of
from ...web.speech_response import SpeechResponse


@dataclass(frozen=True)
class Speech:
    model: LoadedModel
    voice: str | None
    language: str | None = None
    seed: int | None = None

    def on_socket(self, gateway: Gateway, format: AudioFormat) -> StreamRequest:
        settings = gateway.settings
        admission = Admission(
            max_wait=min(settings.queue_timeout, settings.vendor_queue_timeout),
            max_ahead=settings.max_queue,
            leaves_when_unread=True,
        )
        options = settings.text_options(self.language)
        return StreamRequest(self.model, options, admission, [self.voice], Sampling(seed=self.seed), format)

    def as_response(
        self,
        request: Request,
        text: str,
        body: AudioBody,
        headers: dict[str, str],
        id_header: str = "x-request-id",
    ) -> SpeechResponse:
        return SpeechResponse(
            request,
            self.model,
            text,
            gateway_of(request).settings.text_options(self.language),
            body,
            headers,
            background=None,
            id_header=id_header,
            voices=[self.voice],
            sampling=Sampling(seed=self.seed),
        )
