"""The Twilio bridge, against a mock of https://www.twilio.com/docs/voice/media-streams/websocket-messages."""

import base64
import itertools
import json
import re
import subprocess
import sys
from collections import deque
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.serving import KEY, PATIENCE, environment
from websockets import ConnectionClosed
from websockets.sync.client import connect

ROOT = Path(__file__).parents[2]
STREAM, CALL = "MZ" + "1" * 32, {"accountSid": "AC" + "2" * 32, "callSid": "CA" + "3" * 32}
PACKET_BYTES = 160  # 20 ms
SILENCE, HISS, VOICE = b"\xff\xff", b"\xf0\x70", b"\xb0\x30"  # in µ-law
WORD_BYTES = 2560  # hum's 0.32 s


class Twilio:
    """Its audio plays only when the test says so."""

    def __init__(self, socket):
        self.socket, self.played, self.clears = socket, b"", 0
        self._buffer = deque()  # of audio, and the names of marks
        self._sequence, self._chunks = itertools.count(1), itertools.count(1)
        socket.send(json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
        format = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
        self.send(
            "start", **CALL, streamSid=STREAM, tracks=["inbound"], mediaFormat=format, customParameters={}
        )

    def send(self, event, **fields):
        number = str(next(self._sequence))
        self.socket.send(
            json.dumps({"event": event, "sequenceNumber": number, "streamSid": STREAM, event: fields})
        )

    def caller_makes(self, sound, seconds):
        payload = base64.b64encode(sound * (PACKET_BYTES // len(sound))).decode()
        for chunk in itertools.islice(self._chunks, round(seconds * 50)):
            self.send("media", track="inbound", chunk=str(chunk), timestamp=str(20 * chunk), payload=payload)

    def receive(self):
        frame = self.socket.recv(PATIENCE)
        assert isinstance(frame, str)
        message = json.loads(frame)
        assert message.pop("streamSid") == STREAM
        match message.pop("event"), message:
            case "media", {"media": {"payload": str(payload), **more}, **others} if not more | others:
                self._buffer.append(base64.b64decode(payload, validate=True))
            case "mark", {"mark": {"name": str(name), **more}, **others} if not more | others:
                self._buffer.append(name)
            case "clear", {**others} if not others:
                self._buffer = deque(each for each in self._buffer if isinstance(each, str))
                self.played, self.clears = b"", self.clears + 1
            case unknown:
                pytest.fail(f"Twilio has no such message: {unknown}")
        self._return_marks()

    def hold(self, size):
        """Receives until that much audio is waiting to be played."""
        while sum(len(each) for each in self._buffer if isinstance(each, bytes)) < size:
            self.receive()

    def play(self, size):
        while len(self.played) < size:
            self.hold(1)
            self.played += self._buffer.popleft()
            self._return_marks()

    def until_cleared(self):
        before = self.clears
        while self.clears == before:
            self.receive()

    def _return_marks(self):
        while self._buffer and isinstance(self._buffer[0], str):
            self.send("mark", name=self._buffer.popleft())


class Bridge:
    def __init__(self, process):
        self.next_line = process.stderr.readline
        self.url = re.fullmatch(r"Listening on (\S+)\n", self.next_line())[1]

    def heard(self):
        return re.fullmatch(r"The caller heard: '(.*)'\n", self.next_line())[1]

    @contextmanager
    def call(self):
        with connect(self.url, max_queue=None) as socket:
            yield Twilio(socket)


@contextmanager
def running_bridge(server, key):
    url = f"ws://127.0.0.1:{server.port}"
    env = environment(VOXTICK_URL=url, VOXTICK_API_KEY=key, PYTHONPATH=str(ROOT / "client"))
    command = [sys.executable, ROOT / "examples" / "twilio_bridge.py", "0"]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Bridge(process)
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()


@pytest.fixture
def bridge(hum_server):
    with running_bridge(hum_server, KEY) as bridge:
        yield bridge


def test_speech_interrupts_the_greeting_where_it_had_played_to(bridge, hum_server):
    with bridge.call() as twilio:
        twilio.caller_makes(HISS, 1)
        twilio.caller_makes(VOICE, 0.1)  # a click on the line
        twilio.caller_makes(SILENCE, 1)
        twilio.hold(10 * WORD_BYTES)
        twilio.play(3 * WORD_BYTES)
        assert twilio.clears == 0
        twilio.caller_makes(VOICE, 0.5)
        twilio.until_cleared()
        assert bridge.heard() == "Hello, you have"

        twilio.caller_makes(SILENCE, 1)
        reply = hum_server.speak("I heard you speak.", encoding="mulaw", sample_rate=8000).data
        twilio.play(len(reply))
        assert twilio.played == reply and twilio.clears == 1
        twilio.send("stop", **CALL)
        assert bridge.heard() == "I heard you speak."


def test_the_marks_that_a_clear_returns_do_not_count_as_heard(bridge):
    with bridge.call() as twilio:
        twilio.hold(10 * WORD_BYTES)
        twilio.send("dtmf", track="inbound_track", digit="#")
        twilio.until_cleared()
        assert bridge.heard() == ""
        twilio.hold(3 * WORD_BYTES)
        twilio.send("dtmf", track="inbound_track", digit="5")
        twilio.until_cleared()
        assert bridge.heard() == ""
        twilio.play(3 * WORD_BYTES)
        twilio.socket.close()  # with no `stop`
        assert bridge.heard() == "You pressed 5."


def test_it_hangs_up_and_says_why_if_voxtick_refuses(hum_server):
    with running_bridge(hum_server, "wrong") as bridge, bridge.call() as twilio:
        with pytest.raises(ConnectionClosed):
            twilio.receive()
        assert "key" in bridge.next_line()
