"""One text's events, from an engine of our own or from a running server."""

import asyncio
from collections.abc import AsyncGenerator
from urllib.parse import urlencode, urlsplit

import msgpack
import numpy as np
import websockets

from ..engine.config import Config
from ..engine.messages import Load
from ..engine.slots import Sampling
from ..gateway.dispatcher import Dispatcher
from ..gateway.engine_process import start_engine
from ..gateway.settings import Settings
from ..gateway.stream import Audio, Event, Spoken
from ..voices.errors import VoxtickError, first_line

ROUTE = "/api/tts_streaming"


async def speak_locally(config: Config, text: str, sampling: Sampling) -> AsyncGenerator[Event, None]:
    async with start_engine(Load(1, config)) as engine:
        dispatcher = Dispatcher(engine, 1, Settings())
        await dispatcher.load()
        running = asyncio.create_task(dispatcher.run())
        try:
            with dispatcher.open(None, sampling, reserve=False) as channel:
                await channel.add_text(text)
                channel.end()
                async for event in channel.events():
                    yield event
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)  # Its failure has reached the stream.


async def speak_remotely(
    url: str, key: str | None, text: str, voice: str | None, seed: int | None
) -> AsyncGenerator[Event, None]:
    query = {"format": "PcmMessagePack", "paced": "false", "voice": voice, "seed": seed}
    query = urlencode({name: value for name, value in query.items() if value is not None})
    headers = {"kyutai-api-key": key} if key else {}
    try:
        async with websockets.connect(_socket_url(url, query), additional_headers=headers) as socket:
            async for frame in socket:
                message = msgpack.unpackb(frame)
                if message["type"] == "Error":
                    raise VoxtickError(f"the server says: {message['message']}")
                if message["type"] == "Audio":
                    yield Audio(np.array(message["pcm"], np.float32))
                elif message["type"] == "Text":
                    yield Spoken(message["text"], message["start_s"], message["stop_s"])
                elif "warning" in message:
                    raise VoxtickError(f"the server has no voice {voice!r}")
                else:
                    await socket.send(text.encode(errors="ignore"), text=True)
                    await socket.send(b"\0")
    except websockets.InvalidStatus as error:
        status = error.response.status_code
        advice = "pass its key with --api-key" if status == 401 else "check --url"
        raise VoxtickError(f"{url} answered HTTP {status}: {advice}") from None
    except (OSError, ValueError, websockets.WebSocketException) as error:
        raise VoxtickError(
            f"cannot speak through {url} ({first_line(error)}): is a server running there?"
        ) from None


def _socket_url(url: str, query: str) -> str:
    """Takes the server's address with or without a scheme and the route."""
    parts = urlsplit(url if "://" in url else f"ws://{url}")
    path = parts.path.rstrip("/").removesuffix(ROUTE) + ROUTE
    query = f"{parts.query}&{query}".lstrip("&")
    return parts._replace(scheme=parts.scheme.replace("http", "ws"), path=path, query=query).geturl()
