"""One text's messages, as `/v1/stream` has them, from an engine of our own or from a running server."""

from collections.abc import AsyncGenerator
from contextlib import closing

import msgpack
import websockets

from ..engine.config import Config
from ..engine.messages import loads_for
from ..gateway.models import DEFAULT
from ..gateway.native_context import Context, Message
from ..gateway.native_wire import Open, to_msgpack
from ..gateway.settings import Settings
from ..gateway.state import Gateway
from ..voices.errors import VoxtickError, first_line
from .options import server_url


async def speak_locally(config: Config, request: Open, text: str) -> AsyncGenerator[Message, None]:
    # With no wait for a restart, a worker's failure is reported at once.
    gateway = Gateway({DEFAULT: loads_for(config, 1)[:1]}, Settings(restart_wait=0))
    try:
        await gateway.load_first_models()
        with closing(Context(gateway, request)) as context:
            await context.channel.add_text(text)
            context.channel.end()
            async for message in context.messages():
                yield message
    finally:
        await gateway.models.close()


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
