"""A bare client for `/v1/stream`."""

import json
from collections import defaultdict

import msgpack
import numpy as np


class Messages(list):
    def of_type(self, kind):
        return [message for message in self if message["type"] == kind]

    @property
    def data(self):
        return b"".join(message["data"] for message in self.of_type("audio"))

    @property
    def pcm(self):
        return np.frombuffer(self.data, "<i2") / np.float32(32767)

    @property
    def words(self):
        return [message["text"] for message in self.of_type("word")]

    @property
    def spoken(self):
        return " ".join(message["spoken"] for message in self.of_type("word") if message["spoken"])


class Socket:
    def __init__(self, socket, patience):
        self.raw = socket
        self.contexts = defaultdict(Messages)  # `None` has the messages of no context.
        self._patience = patience
        self.ready = self.receive()

    def send(self, kind, context="c", **fields):
        self.raw.send(msgpack.packb({"type": kind, "context": context, **fields}))

    def start(self, text, context="c", **settings):
        self.send("open", context, **settings)
        for delta in [text] if isinstance(text, str) else text:
            self.send("text", context, text=delta)

    def receive(self):
        frame = self.raw.recv(self._patience)
        message = json.loads(frame) if isinstance(frame, str) else msgpack.unpackb(frame)
        self.contexts[message.get("context")].append(message)
        return message

    def until(self, kind, context="c", count=1):
        """Reads until the context has had that many of a kind of message, and returns all that it has had."""
        messages = self.contexts[context]
        while len(messages.of_type(kind)) < count:
            assert not messages or messages[-1]["type"] not in ("done", "error") or context is None, messages[
                -1
            ]
            self.receive()
        return messages

    def speak(self, text, context="c", **settings):
        self.start(text, context, **settings)
        self.send("end", context)
        self.until("done", context)
        return self.contexts.pop(context)

    def sync(self):
        """Returns once the server has obeyed all that was sent, and its answers have come."""
        self.speak("", "sync")
