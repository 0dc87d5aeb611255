"""The websocket's short ways in and out, and the parts of uvicorn that they lean on."""

import asyncio
import inspect
import math
import random
import re
from importlib.metadata import requires
from unittest import mock

import pytest
import uvicorn
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from uvicorn.server import ServerState
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from voxtick.gateway.streams.caller import Pool
from voxtick.gateway.web.transport import SocketLink

CONFIG = {"lifespan": "off", "log_config": None, "ws_per_message_deflate": False, "ws_max_size": 100_000}
SHORTCUTS = []


async def received_by(protocol_class, parts):
    """The messages, and the bytes in reply, for a client whose frames arrive in these parts."""
    messages, is_open = [], asyncio.Event()

    def shortcut(message):
        if is_taken := len(message) != 15:
            messages.append(message)
            SHORTCUTS.append(message)
        return is_taken

    async def app(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        is_open.set()
        while None not in messages:
            if isinstance(protocol, SocketLink):
                messages.append(await protocol.next_message(shortcut))
            else:
                messages.append((event := await receive()).get("bytes", event.get("text")))

    transport = mock.Mock(get_extra_info=lambda name, default=None: default)
    transport.is_closing = lambda: transport.close.called
    protocol = protocol_class(uvicorn.Config(app, **CONFIG), state := ServerState(), {})
    protocol.connection_made(transport)
    protocol.data_received(ClientProtocol(parse_uri("ws://test/")).connect().serialize())
    await is_open.wait()
    transport.write.reset_mock()
    for part in parts:
        if not transport.is_closing():
            protocol.data_received(part)
            await asyncio.sleep(0)
    protocol.connection_lost(None)
    await asyncio.wait(state.tasks)
    return messages, b"".join(call.args[0] for call in transport.write.call_args_list)


def random_frames(rng):
    """Whole messages of each size of header, fragments and pings, and at the end perhaps a fault."""
    frames = []
    for _ in range(rng.randint(1, 12)):
        data = "é".encode() * rng.choice([0, 1, 2, 7, 62, 63, 64, 400, 33_000])
        opcode = rng.choice([Opcode.TEXT, Opcode.BINARY])
        if rng.random() < 0.7:
            frames.append(Frame(opcode, data + b"x" * rng.randrange(2)))
        else:
            cut = rng.randint(0, len(data))
            frames += [
                Frame(opcode, data[:cut], False),
                Frame(Opcode.PING, b"?"),
                Frame(Opcode.CONT, data[cut:]),
            ]
    small = Frame(Opcode.BINARY, b"small")
    endings = [
        b"",
        small.serialize(mask=False),
        Frame(Opcode.TEXT, b"\xff").serialize(mask=True),
        Frame(Opcode.TEXT, b"", fin=False).serialize(mask=True) + small.serialize(mask=True),
        Frame(Opcode.BINARY, bytes(100_001)).serialize(mask=True),
        Frame(Opcode.CLOSE, b"\x03\xe8").serialize(mask=True),
    ]
    return [frame.serialize(mask=True) for frame in frames] + [rng.choice(endings)]


def test_frames_mean_what_they_do_to_uvicorn_however_they_are_cut():
    async def compare(rng):
        data = b"".join(frames := random_frames(rng))
        starts = [data.index(frame) for frame in frames]
        cuts = sorted(start + rng.randrange(12) for start in starts if rng.random() < 0.6)
        parts = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        ours = await received_by(
            lambda *given: SocketLink(*given, patience=1, pool=Pool(math.inf)), filter(None, parts)
        )
        assert ours == await received_by(WebSocketsSansIOProtocol, filter(None, frames))

    async def main():
        for seed in range(150):
            await compare(random.Random(seed))

    asyncio.run(main())
    assert {type(each) for each in SHORTCUTS} == {str, bytes}


def test_uvicorn_has_an_upper_bound_and_every_name_that_the_link_uses():
    assert any(re.match(r"uvicorn.*<", each) for each in requires("voxtick"))
    ours, theirs = inspect.getsource(SocketLink), inspect.getsource(WebSocketsSansIOProtocol)
    own = {"_header", "_owed", "_shortcut", "_offer_small_messages", "_unread_pongs"}
    own |= {"_budget", "_arriving", "_whole", "_charge", "_give_back_memory", "owes_key"}
    used = set(re.findall(r"(?:self|super\(\))\.(\w+)", ours)) - own
    assert len(used) > 10
    assert {name for name in used if not re.search(rf"def {name}\(|self\.{name}\b", theirs)} == set()


@pytest.mark.parametrize("wire", ["msgpack", "json"])
def test_messages_of_every_size_of_header_arrive_whole(hum_server, wire):
    with hum_server.native(wire=wire) as socket:
        for length in range(1, 100):  # Their `done` messages pass 125 bytes.
            socket.speak("", "c" * (length + 40))
        socket.start(("🙂" * 1900 + " ") * 10 + "Hi ", "long")
        socket.until("status", "long")
        socket.send("cancel", "long")
        assert len(socket.until("done", "long")[-1]["heard"].encode()) > 2**16
