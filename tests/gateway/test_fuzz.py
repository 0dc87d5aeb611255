"""Seeded nonsense on every route gives no 500, no hang and no leaked slot."""

import json
from contextlib import suppress

import msgpack
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)
from support.serving import ADMIN, KEY, running_server
from websockets import ConnectionClosed

from voxtick.gateway.api.native.wire import Open

SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.integers(-2, 9),
    st.floats(),
    st.text(max_size=8),
)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.text(max_size=3), SCALARS, max_size=2)
TEXTS = st.sampled_from(
    ["Hello ", "wor", "ld. ", '<break time="0.2s"/>', "<break", "$4.", " ", ""]
) | st.text(max_size=12)
JUNK = st.binary(max_size=12) | st.text(max_size=12) | VALUES.map(msgpack.packb)


def maps(kind, required=None, **optional):
    return st.fixed_dictionaries({"type": st.just(kind)} | (required or {}), optional=optional)


CONTEXT = {"context": st.sampled_from([0, 0, 0, 1, "a"])}
GOOD_OPENS = maps(
    "open",
    CONTEXT,
    encoding=st.sampled_from(["opus", "mulaw", "pcm_f32le"]),
    sample_rate=st.integers(8000, 48_000),
    speed=st.floats(0.5, 2),
    language=st.sampled_from(["en", "fr"]),
    background=st.booleans(),
)
NATIVE = st.one_of(
    GOOD_OPENS,
    maps("text", CONTEXT | {"text": TEXTS}),
    maps("text", CONTEXT | {"text": TEXTS}),
    maps("tokens", CONTEXT | {"tokens": st.lists(st.integers(-1, 9000), max_size=3)}),
    maps("cancel", CONTEXT, played_s=SCALARS),
    st.sampled_from(["flush", "end", "codes"]).flatmap(lambda kind: maps(kind, CONTEXT)),
    st.builds(
        lambda message, key, value: message | {key: value},
        GOOD_OPENS,
        st.sampled_from([*Open.model_fields, "context", "text"]),
        VALUES,
    ),
)
MOSHI = st.one_of(
    maps("Text", {"text": TEXTS}),
    maps("Text", {"text": TEXTS}),
    maps("Text", text=VALUES),
    maps("Voice", embeddings=VALUES, shape=VALUES),
    maps("Eos"),
)
QUERIES = st.fixed_dictionaries(
    {"format": st.sampled_from(["PcmMessagePack", "OggOpusMessagePack", "Pcm", "OggOpus"])},
    optional={
        "voice": st.text(max_size=5),
        "seed": st.integers(0, 9),
        "language": st.sampled_from(["en", "fr"]),
    },
)


@pytest.fixture(scope="module")
def server(make_checkpoint):
    """Kyutai's model at its cheapest, since it checks more of what it is given than the others."""
    folder = make_checkpoint(tts_config={"audio_delay": 0.16, "second_stream_ahead": 2})
    with running_server(
        "--model", folder, "--n-q", 1, "--slots", 2, "--padding-bonus", -50, "--admin-key", ADMIN
    ) as server:
        yield server
        server.wait_for(used=0)
        assert server.speak("Still well.").words == ["Still", "well."]
        assert server.status()["workers"][0]["restarts"] == 0


@settings(max_examples=80)
@given(
    frames=st.lists(NATIVE.map(msgpack.packb) | NATIVE.map(json.dumps) | JUNK, max_size=14),
    wire=st.sampled_from(["json", "msgpack"]),
    stays=st.booleans(),
)
def test_the_native_websocket(server, frames, wire, stays):
    with server.native(wire=wire) as socket:
        socket.send("open", 0)
        for frame in frames:
            socket.raw.send(frame)
        if stays:
            socket.sync()
            for context in (0, 1, "a"):
                socket.send("end", context)
            socket.sync()
            errors = [each for messages in socket.contexts.values() for each in messages.of_type("error")]
            assert "engine_failed" not in {error["code"] for error in errors}
    server.wait_for(used=0)


@settings(max_examples=60)
@given(
    frames=st.lists(MOSHI.map(msgpack.packb) | TEXTS | JUNK, max_size=5), query=QUERIES, stays=st.booleans()
)
def test_moshi_servers_websocket(server, frames, query, stays):
    with server.connect(paced=False, **query) as client:
        with suppress(ConnectionClosed):
            for frame in [*frames, b"\0"] if stays else frames:
                client.socket.send(frame)
        if stays:
            assert client.finish().close_code in (1000, 1008)
    server.wait_for(used=0)


@pytest.fixture(scope="module")
def document(server):
    return server.http("GET", "/openapi.json", key=None).json()


OPERATIONS = [
    *(
        ("GET", path)
        for path in ("/healthz", "/readyz", "/metrics", "/v1/status", "/v1/voices", "/v1/models")
    ),
    *(("GET", path) for path in ("/api/build_info", "/api/modules_info", "/v1/models/{name}")),
    *(("POST", path) for path in ("/api/tts_streaming", "/v1/audio/speech", "/v1/models/{name}/invoke")),
    *(("POST", f"/v1/models/{{name}}/{action}") for action in ("encode", "decode")),
    *(("GET", path) for path in ("/health", "/v1/audio/voices", "/v1/audio/models")),
    *(("GET", path) for path in ("/voices", "/voices/{id}", "/v2/voices")),
    *(("POST", path) for path in ("/tts/bytes", "/tts/sse", "/v1/speak")),
    *(
        ("POST", f"/v1/text-to-speech/{{voice}}{stream}{times}")
        for stream in ("", "/stream")
        for times in ("", "/with-timestamps")
    ),
    *((method, f"/v1/{what}/{{name}}") for method in ("PUT", "DELETE") for what in ("models", "voices")),
]
TAKE_JSON = [each for each in OPERATIONS if each[0] == "POST" and "encode" not in each[1]] + [
    ("PUT", "/v1/models/{name}")
]


def test_the_routes_are_pinned(document):
    documented = {(method.upper(), path) for path, methods in document["paths"].items() for method in methods}
    assert documented == set(OPERATIONS)


@pytest.mark.parametrize(
    ("method", "path", "mode"),
    [(*each, "positive") for each in OPERATIONS] + [(*each, "negative") for each in TAKE_JSON],
)
def test_the_openapi_document(server, hum_server, document, method, path, mode):
    # Other services' requests have nothing for a model to check that OpenAI's lack.
    is_foreign = path.startswith(("/tts", "/v1/speak", "/v1/text-to-speech"))
    server, key = (hum_server, KEY) if is_foreign else (server, ADMIN)
    operation = schemathesis.openapi.from_dict(document)[path][method]
    checks = [
        not_a_server_error,
        status_code_conformance,
        content_type_conformance,
        response_schema_conformance,
    ]

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(operation.as_strategy(schemathesis.GenerationMode(mode)))
    def call(case):
        if path.endswith("invoke"):
            case.path_parameters = {"name": "default"}
        case.call_and_validate(
            server.url, headers={"Authorization": f"Bearer {key}"}, checks=checks, timeout=60
        )

    call()
    server.wait_for(used=0)
