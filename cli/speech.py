"""One text's messages, as `/v1/stream` has them, from an engine of our own or from a running server."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import closing

import msgpack
import websockets

from ..engine.config import Config
from ..engine.messages import Load
from ..gateway.dispatcher import Dispatcher
from ..gateway.engine_process import start_engine
from ..gateway.native_context import Context, Message
from ..gateway.native_wire import Open, to_msgpack
from ..gateway.settings import Settings
from ..voices.errors import VoxtickError, first_line
from .options import server_url


async def speak_locally(config: Config, request: Open, text: str) -> AsyncGenerator[Message, None]:
    async with start_engine(Load(1, config)) as engine:
        dispatcher = Dispatcher(engine, Settings())
        await dispatcher.load()
        running = asyncio.create_task(dispatcher.run())
        try:
            with closing(Context(dispatcher, request)) as context:
                await context.channel.add_text(text)
                context.channel.end()
                async for message in context.messages():
                    yield message
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)  # Its failure has reached the stream.


async def speak_remotely(
    url: str, key: str | None, request: Open, text: str
) -> AsyncGenerator[Message, None]:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        async with websockets.connect(
            server_url(url, "ws", "/v1/stream"), additional_headers=headers
        ) as socket:
            opening = request.model_dump(exclude_defaults=True) | {"type": "open"}
            for message in (opening, {"type": "text", "text": text}, {"type": "end"}):
                await socket.send(to_msgpack(message | {"context": 0}))
            while (message := msgpack.unpackb(await socket.recv(decode=False)))["type"] != "done":
                if message["type"] == "error":
                    raise VoxtickError(f"the server says: {message['message']}")
                yield message
    except websockets.InvalidStatus as error:
        status = error.response.status_code
        advice = {401: "pass its key with --api-key", 503: "it is full or still starting"}.get(
            status, "check --url"
        )
        raise VoxtickError(f"{url} answered HTTP {status}: {advice}") from None
    except (OSError, ValueError, websockets.WebSocketException) as error:
        raise VoxtickError(
            f"cannot speak through {url} ({first_line(error)}): is a server running there?"
        ) from None
