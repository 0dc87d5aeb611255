"""A real `voxtick serve` process, and a client for it."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

import httpx
import msgpack
import numpy as np
from support import quick
from support.forking import Forked, start_template
from support.native import Socket
from websockets import ConnectionClosed
from websockets.sync.client import connect

# The client's tests run in an environment that has no server, and take the checkout's.
VOXTICK = [
    shutil.which("voxtick", path=f"{Path(sys.executable).parent}:{Path(__file__).parents[2]}/.venv/bin")
]
# For a checkpoint behind routes that do not care about codebooks. moshi takes half the time over these.
TWO_CODEBOOKS = {"n_q": 2, "dep_q": 2, "delays": [0, 0, 2], "depformer_weights_per_step_schedule": [0, 1]}
NOTHING = Path(os.devnull)
KEY, ADMIN = "public_token", "admin_token"
PATIENCE = 60  # Seconds. Only a hang takes this long.
# One client, since making one takes 20 ms. It keeps no connections, since servers come and go.
HTTP = httpx.Client(timeout=4 * PATIENCE, limits=httpx.Limits(max_keepalive_connections=0))


def environment(**changes):
    """A user's."""
    # Compiling the source anew would add half to each start.
    ours = ("VOXTICK_", "NO_TORCH_COMPILE", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return kept | changes


def start(command, arguments, env, stdout, stderr, stdin=NOTHING, cwd=None, own_children=False):
    """Without a command it is forked, which is quicker. Give `VOXTICK` to test a start, an exit or memory.

    With `own_children`, a forked server starts its workers as usual, so that they are its children.
    """
    if command is None and "PYTHONPATH" in env:
        command = VOXTICK  # It has to change what is imported.
    arguments, env = list(map(str, arguments)), environment(**env)
    with stdin.open("rb") as source, stdout.open("ab") as output, stderr.open("ab") as errors:
        if command is not None:
            return subprocess.Popen(
                [*command, *arguments], stdin=source, stdout=output, stderr=errors, cwd=cwd, env=env
            )
        start_template(environment())
        streams = dict(enumerate(each.fileno() for each in (source, output, errors)))
        return Forked("voxtick.cli", arguments, env, cwd or Path.cwd(), streams, not own_children)


def run(*arguments, env=None, input=b"", cwd=None, command=None):
    with tempfile.TemporaryDirectory() as folder:
        stdin, *outputs = (Path(folder, name) for name in ("in", "out", "errors"))
        stdin.write_bytes(input)
        process = start(command, arguments, env or {}, *outputs, stdin, cwd)
        try:
            code = process.wait(280)
        finally:
            process.kill()
        done = subprocess.CompletedProcess(arguments, code, *(file.read_bytes().decode() for file in outputs))
    if quick.REASON in done.stderr:
        quick.needs_a_model()
    return done


def assert_fails(done, *phrases):
    lines = [line for line in done.stderr.splitlines() if not line.startswith("Model: ")]
    assert done.returncode == 1
    assert len(lines) == 1, done.stderr
    assert all(phrase in lines[0] for phrase in phrases), lines[0]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")


def wait_until(condition, patience=PATIENCE):
    deadline, pause = time.monotonic() + patience, 0.002
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause := min(1.5 * pause, 0.05))  # Most waits are short, and each look takes the CPU.
    return result


@dataclass
class Reply:
    messages: list = field(default_factory=list)  # maps, or bytes in the bare formats
    close_code: int | None = None
    close_reason: str | None = None

    def of_type(self, kind):
        return [message for message in self.messages if message["type"] == kind]

    @property
    def pcm(self):
        return np.array([message["pcm"] for message in self.of_type("Audio")], np.float32).ravel()

    @property
    def words(self):
        return [message["text"] for message in self.of_type("Text")]


class Client:
    def __init__(self, socket, sends_maps):
        self.socket = socket
        self.reply = Reply()
        self._sends_maps = sends_maps

    def send(self, **message):
        self.socket.send(msgpack.packb(message))

    def say(self, text, end=True):
        for word in text.split():
            self.send(type="Text", text=word)
        if end:
            self.send(type="Eos")

    def receive(self):
        frame = self.socket.recv(PATIENCE)
        self.reply.messages.append(msgpack.unpackb(frame) if self._sends_maps else frame)
        return self.reply.messages[-1]

    def receive_until(self, **fields):
        while not fields.items() <= self.receive().items():
            pass

    def finish(self):
        with suppress(ConnectionClosed):
            while True:
                self.receive()
        self.reply.close_code, self.reply.close_reason = self.socket.close_code, self.socket.close_reason
        return self.reply


@dataclass
class Server:
    process: subprocess.Popen | Forked
    log_file: Path
    port: int = 0

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def http(self, method, path, key=KEY, headers=None, **options):
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        return HTTP.request(method, self.url + path, headers=headers, **options)

    def status(self):
        return self.http("GET", "/v1/status").json()

    def code(self, path):
        return self.http("GET", path, key=None).status_code

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        from prometheus_client.parser import text_string_to_metric_families  # The client's tests lack it.

        families = text_string_to_metric_families(self.http("GET", "/metrics", key=None).text)
        samples = [each for family in families for each in family.samples if each.name == name]
        assert samples, name
        return sum(each.value for each in samples if labels.items() <= each.labels.items())

    def load(self, name, key=ADMIN, **body):
        return self.http("PUT", f"/v1/models/{name}", key, json=body)

    def unload(self, name, key=ADMIN):
        return self.http("DELETE", f"/v1/models/{name}", key)

    def invoke(self, name, **body):
        return self.http("POST", f"/v1/models/{name}/invoke", json=body)

    def voices(self):
        return HTTP.get(f"{self.url}/v1/voices?api_key={KEY}").json()

    def voice_names(self):
        return [voice["name"] for voice in self.voices()["voices"]]

    def wait_for(self, used, queued=0):
        wait_until(lambda: ((status := self.status())["slots"]["used"], status["queued"]) == (used, queued))

    @contextmanager
    def connect(self, key=KEY, options=None, path="/api/tts_streaming", **query):
        query = {
            name: value for name, value in ({"format": "PcmMessagePack"} | query).items() if value is not None
        }
        url = f"ws://127.0.0.1:{self.port}{path}?{urlencode(query)}"
        options = {"max_queue": None, "close_timeout": 1} | (options or {})
        with connect(url, additional_headers={"kyutai-api-key": key} if key else {}, **options) as socket:
            yield Client(socket, query.get("format", "").endswith("MessagePack"))

    @contextmanager
    def native(self, key=KEY, options=None, **query):
        url = f"ws://127.0.0.1:{self.port}/v1/stream?{urlencode(query)}"
        options = {"max_queue": None, "close_timeout": 1} | (options or {})
        with connect(
            url, additional_headers={"Authorization": f"Bearer {key}"} if key else {}, **options
        ) as socket:
            yield Socket(socket, PATIENCE)

    def speak(self, text, **settings):
        with self.native() as socket:
            return socket.speak(text, **settings)

    def say(self, text, **query):
        with self.connect(**query) as client:
            client.say(text)
            return client.finish()

    def post(self, **options):
        return HTTP.post(f"{self.url}/api/tts_streaming?auth_id={KEY}", **options)


@contextmanager
def running_server(
    *arguments, command=None, patience=280, overload=False, verb="serve", key=KEY, own_children=False, **env
):
    """Admission is on, as it is for users.

    A stream that would be alone always gets in, and hum and Piper admit as many as they have slots. What
    Kyutai's model and the codecs admit depends on how busy the machine is, so a test that needs several of
    their streams to run at once asks for `overload`.
    """
    if "hum" not in arguments:
        quick.needs_a_model()
    with tempfile.TemporaryDirectory() as folder:
        log_file = Path(folder, "log")
        arguments = [
            verb,
            "--device",
            "cpu",
            "--port",
            "0",
            *["--api-key", key] * bool(key),
            *arguments,
        ]
        arguments += ["--overload"] if overload else []
        process = start(command, arguments, env, log_file, log_file, cwd=folder, own_children=own_children)
        server = Server(process, log_file)

        def ready():
            assert process.poll() is None, server.log
            return re.search(r"Ready: ws://127.0.0.1:(\d+)", server.log)

        try:
            server.port = int(wait_until(ready, patience)[1])
            yield server
            assert "Traceback" not in server.log, server.log
        finally:
            process.terminate()
            process.wait(PATIENCE)
