"""Answers a Twilio media stream with voxtick's speech, and stops as soon as the caller interrupts.

python examples/twilio_bridge.py [PORT]
"""

import asyncio
import base64
import json
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from websockets import ConnectionClosed
from websockets.asyncio.server import ServerConnection, serve

from voxtick_client import AsyncClient, AsyncContext, Audio, VoxtickError

logger = logging.getLogger("bridge")

SAMPLE_RATE = 8000  # Twilio's audio is always µ-law at this rate, with one byte for a sample.
LOUD = 32  # of µ-law's 127 steps, which is about -38 dBFS
SPEECH_SECONDS, PAUSE_SECONDS = 0.2, 0.7  # of sound to start the caller's turn, and of quiet to end it
KEY_NAMES = {"*": "star", "#": "pound"}
GREETING = "Hello, you have reached voxtick. Speak or press a key at any time, and I will stop talking."


async def write_reply(text: str) -> AsyncIterator[str]:
    """Put your language model here."""
    for word in text.split():
        yield word + " "


class Call:
    def __init__(self, twilio: ServerConnection, voxtick: AsyncClient) -> None:
        self.twilio, self.voxtick = twilio, voxtick
        self.stream_sid = ""
        self.context: AsyncContext | None = None  # until all of its audio has played
        self.tasks: list[asyncio.Task[None]] = []
        self.turn, self.played_s = 0, 0.0
        self.loud_s = self.quiet_s = 0.0

    async def run(self) -> None:
        async for frame in self.twilio:
            match json.loads(frame):
                case {"event": "start", "streamSid": sid}:
                    self.stream_sid = sid
                    await self.say(GREETING)
                case {"event": "media", "media": {"track": "inbound", "payload": payload}}:
                    await self.listen(base64.b64decode(payload))
                case {"event": "dtmf", "dtmf": {"digit": digit}}:
                    await self.say(f"You pressed {KEY_NAMES.get(digit, digit)}.")
                case {"event": "mark", "mark": {"name": name}}:
                    await self.note_played(name)
                case {"event": "stop"}:
                    break

    async def listen(self, audio: bytes) -> None:
        """Loudness stands in for a real detector of speech, and for speech recognition."""
        seconds, was_speaking = len(audio) / SAMPLE_RATE, self.loud_s >= SPEECH_SECONDS
        if sum(~byte & 0x7F for byte in audio) > LOUD * len(audio):
            self.loud_s, self.quiet_s = self.loud_s + seconds, 0
        else:
            self.quiet_s += seconds
        if self.loud_s >= SPEECH_SECONDS:
            await self.interrupt()
        if self.quiet_s >= PAUSE_SECONDS:
            self.loud_s = 0
            if was_speaking:
                await self.say("I heard you speak.")

    async def say(self, text: str) -> None:
        await self.interrupt()
        self.context = context = await self.voxtick.open(encoding="mulaw", sample_rate=SAMPLE_RATE)
        self.tasks = [asyncio.create_task(self.write(context, text)), asyncio.create_task(self.play(context))]

    async def write(self, context: AsyncContext, text: str) -> None:
        with suppress(VoxtickError):  # `play` gets the same error.
            async for delta in write_reply(text):
                await context.send(delta)
            await context.end()

    async def play(self, context: AsyncContext) -> None:
        """Twilio buffers the audio, and returns each mark once the audio before it has played."""
        with suppress(ConnectionClosed):
            try:
                async for event in context:
                    if isinstance(event, Audio):
                        await self.send("media", media={"payload": base64.b64encode(event.data).decode()})
                        await self.send("mark", mark={"name": f"{self.turn} {event.stop_s}"})
                await self.send("mark", mark={"name": f"{self.turn} end"})
            except VoxtickError as error:
                logger.error("Hanging up, since voxtick failed: %s", error)
                await self.twilio.close()

    async def note_played(self, mark: str) -> None:
        turn, position = mark.split()
        if int(turn) != self.turn:
            return  # `clear` also returns the marks of the audio that it dropped.
        if position == "end":
            await self.end_turn()
        else:
            self.played_s = float(position)

    async def interrupt(self) -> None:
        if self.context:
            await self.end_turn()  # First, so that no audio follows the `clear`.
            await self.send("clear")

    async def end_turn(self) -> None:
        for task in self.tasks:
            task.cancel()
        if self.context:
            # Only these words belong in the conversation's history.
            logger.info("The caller heard: %r", await self.context.cancel(self.played_s))
        self.context, self.turn, self.played_s = None, self.turn + 1, 0

    async def send(self, event: str, **fields: Any) -> None:
        await self.twilio.send(json.dumps({"event": event, "streamSid": self.stream_sid, **fields}))


async def answer(twilio: ServerConnection) -> None:
    url = os.environ.get("VOXTICK_URL", "ws://127.0.0.1:8080")
    call = Call(twilio, AsyncClient(url, api_key=os.environ.get("VOXTICK_API_KEY")))
    try:
        with suppress(ConnectionClosed):
            await call.run()
    except VoxtickError as error:
        logger.error("Hanging up, since voxtick failed: %s", error)
    finally:
        await call.end_turn()
        await call.voxtick.close()


async def main(port: int) -> None:
    async with serve(answer, "127.0.0.1", port) as server:
        logger.info("Listening on ws://127.0.0.1:%d", next(iter(server.sockets)).getsockname()[1])
        await server.serve_forever()


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 8765))
