"""A running server has the routes, messages and metrics that it was released with."""

import json
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.released import assert_as_released
from support.serving import ADMIN, KEY, running_server
from websockets import InvalidStatus

HERE = Path(__file__).parent
PROSE = {"title", "description", "examples", "summary"}
# For each field of `open`, values on both sides of what it takes.
OPEN_FIELDS = {
    "model": ["hum", "default", "absent", 1],
    "voice": ["absent", 1],
    "voices": [["absent"], [], ["a", "b", "c"]],
    "encoding": ["pcm_s16le", "pcm_f32le", "mulaw", "alaw", "opus", "absent"],
    "sample_rate": [7999, 8000, 48_000, 48_001],
    "speed": [0.49, 0.5, 2, 2.01],
    "language": ["en", "fr", "en-GB", "", 1],
    "pronunciations": [{"SQL": "sequel"}, 1],
    "background": [True, False, "perhaps"],
    "id_offset": [-1, 0],
    "seed": [-1, 0, 2**64 - 1],
    "temperature": [-0.1, 0, 10, 10.1],
    "top_k": [-1, 0, 250],
    "top_p": [0.5, 1, 1.1],
    "repetition_penalty": [0.09, 0.1, 10, 10.1],
    "cfg": [2, "much"],
    "padding_bonus": [1, "much"],
    "misspelt": [1],
}
NATIVE_MESSAGES = [
    {"type": "text", "text": "Hi"},
    {"type": "text", "text": 1},
    {"type": "text"},
    {"type": "tokens"},
    {"type": "tokens", "tokens": [5], "text": "Hi"},
    {"type": "tokens", "tokens": [5], "text": 1},
    {"type": "codes"},
    {"type": "codes", "codes": [[0]]},
    {"type": "flush"},
    {"type": "cancel"},
    {"type": "cancel", "played_s": 0.5},
    {"type": "cancel", "played_s": -1},
    {"type": "misspelt"},
]
MOSHI_MESSAGES = [
    {"type": "Text", "text": "Hi"},
    {"type": "Text"},
    {"type": "Voice", "shape": [1]},
    {"type": "Voice", "embeddings": [0.0]},
    {"type": "Voice", "embeddings": [0.0], "shape": [1]},
    {"type": "misspelt"},
]
MOSHI_QUERY = {
    "format": ["Pcm", "OggOpus", "PcmMessagePack", "OggOpusMessagePack", "absent"],
    "voice": ["absent"],
    "seed": [1, "much"],
    "temperature": [0.5, "much"],
    "top_k": [1, "much"],
    "cfg_alpha": [1.5],
    "language": ["en", "absent"],
    "paced": ["false", "perhaps"],
    "misspelt": [1],
}


@pytest.fixture(scope="module")
def server():
    options = ["--model", "hum", "--slots", 4, "--admin-key", ADMIN, "--flush-after-word", 60]
    with running_server(*options) as server:
        yield server


def schema_facts(subject, schema, document):
    """References are followed, since the names of schemas are no part of a request."""
    if reference := schema.get("$ref"):
        schema = document["components"]["schemas"][reference.rpartition("/")[2]] | schema
    rules = {key: value for key, value in schema.items() if key not in PROSE | {"$ref"}}
    for name, field in rules.pop("properties", {}).items():
        yield from schema_facts(f"{subject}.{name}", field, document)
    for choice in rules.pop("anyOf", []):
        yield from schema_facts(subject, choice, document)
    for key in ("items", "additionalProperties", "propertyNames"):
        if isinstance(rules.get(key), dict):
            yield from schema_facts(f"{subject}[{key}]", rules.pop(key), document)
    yield from (f"{subject}: takes {value!r}" for value in rules.pop("enum", []))
    required = sorted(rules.pop("required", []))
    if " body" in subject:  # A client may not be asked for more, but an answer may promise more.
        rules |= {"required": required} if required else {}
    else:
        yield from (f"{subject}.{name}: is always there" for name in required)
    yield f"{subject}: {json.dumps(rules, sort_keys=True)}"


def operation_facts(route, operation, document):
    parameters = operation.get("parameters", [])
    yield f"{route}: requires {sorted(each['name'] for each in parameters if each.get('required'))}"
    for each in parameters:
        yield from schema_facts(f"{route} {each['in']} {each['name']}", each["schema"], document)
    for need in operation.get("security", []):
        for scheme in (document["components"]["securitySchemes"][name] for name in need):
            yield f"{route}: takes a key as {sorted(each for each in scheme.items() if each[0] not in PROSE)}"
    for part, what in {"body": operation.get("requestBody"), **operation["responses"]}.items():
        if what:
            yield f"{route} {part}: is described"
            for media, content in what.get("content", {}).items():
                yield from schema_facts(f"{route} {part} {media}", content.get("schema", {}), document)


def shape_facts(subject, value):
    """The names and types of the fields. JSON does not tell integers from floats."""
    if isinstance(value, dict):
        for name, field in value.items():
            yield from shape_facts(f"{subject}.{name}", field)
    elif isinstance(value, list):
        for item in value[:1]:
            yield from shape_facts(f"{subject}[]", item)
    yield f"{subject}: {'number' if type(value) in (int, float) else type(value).__name__}"


def answer_facts(request, response):
    media = response.headers.get("content-type", "").partition(";")[0]
    yield f"{request}: answers {response.status_code} with {media}"
    yield from (f"{request}: has the header {name}" for name in response.headers if name.startswith("x-"))
    if media == "application/json":
        yield from shape_facts(f"{request} -> answer", response.json())
    elif media == "text/event-stream":
        for line in response.iter_lines():
            if line.startswith("data: {"):
                event = json.loads(line.removeprefix("data: "))
                yield from shape_facts(f"{request} -> {event['type']}", event)


def test_the_openapi_document(server):
    document = server.http("GET", "/openapi.json", key=None).json()
    facts = [
        fact
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        for fact in operation_facts(f"{method.upper()} {path}", operation, document)
    ]
    assert_as_released(facts, HERE / "openapi.txt")


def test_the_answers_over_http(server):
    """The OpenAPI document leaves out the pages, the headers, and the fields of some answers."""
    paths = (
        "/ /docs /playground/page.js /healthz /readyz /metrics /api/build_info /api/modules_info /v1/status"
    )
    paths += " /v1/voices /v1/models /v1/models/default /v1/models/absent /absent"
    requests = [("GET", path, None) for path in paths.split()]
    requests += [
        ("POST", path, body)
        for path in ("/api/tts_streaming", "/v1/models/default/invoke")
        for body in ({"text": "Hi"}, {})
    ]
    openai = [{"response_format": each} for each in ("mp3", "opus", "aac", "flac", "wav", "pcm", "absent")]
    openai += [{"stream_format": "sse"}, {"instructions": "Smile."}]
    requests += [("POST", "/v1/audio/speech", {"input": "Hi", "model": "tts-1"} | each) for each in openai]
    facts = []
    for method, path, body in requests:
        request = f"{method} {path} {body}".replace(": ", "=") if body is not None else f"{method} {path}"
        for key, caller in [(KEY, ""), (None, " without a key")]:
            facts += answer_facts(request + caller, server.http(method, path, key, json=body))
    for name, key in [("the API key", KEY), ("the admin key", ADMIN)]:
        facts += answer_facts(f"PUT /v1/models/more with {name}", server.load("more", key, source="hum"))
        facts += answer_facts(f"DELETE /v1/models/more with {name}", server.unload("more", key))
    ways = {name: {"params": {name: KEY}} for name in ("api_key", "auth_id")}
    for name, way in (ways | {"kyutai-api-key": {"headers": {"kyutai-api-key": KEY}}}).items():
        facts.append(f"a key as {name}: {server.http('GET', '/v1/voices', None, **way).status_code}")
    assert_as_released(facts, HERE / "http.txt")


def native_ending(server, *messages):
    """How a context ends that is sent these messages, and the fields that an error names."""
    with server.native() as socket:
        for message in [*messages, {"type": "end"}]:
            socket.raw.send(json.dumps({"context": "c"} | message))
        while (last := socket.receive())["type"] not in ("done", "error"):
            pass
    return f"{last['type']} {last.get('reason') or last['code']}{named_fields(last)}"


def named_fields(error):
    """Tells a field that fails its own check from a message that the model has no use for."""
    fields = ["played_s", "tokens", "codes", "embeddings", "shape", "text", *OPEN_FIELDS]
    return "".join(f" for {name}" for name in fields if f"{name}:" in error.get("message", ""))


def test_the_native_websocket(server):
    facts = []
    for wire in ("msgpack", "json"):
        with server.native(wire=wire) as socket:
            socket.start("Hello there. ", "ended")
            socket.send("flush", "ended")
            socket.until("flushed", "ended")
            socket.send("end", "ended")
            socket.until("done", "ended")
            socket.start("Hello there and ", "cancelled")
            socket.until("status", "cancelled")
            socket.send("cancel", "cancelled", played_s=0.3)
            socket.until("done", "cancelled")
            socket.send("open", "failed", speed=9)
            socket.until("error", "failed")
            socket.raw.send("no map")
            socket.until("error", None)
        for context, messages in socket.contexts.items():
            for message in messages:
                facts += shape_facts(f"{wire}, context {context}, {message['type']}", message)
    for field, values in OPEN_FIELDS.items():
        for value in [*values, None]:
            ending = native_ending(server, {"type": "open", field: value}, {"type": "text", "text": "Hi"})
            facts.append(f"open with {field}={value!r}: {ending}")
    for message in NATIVE_MESSAGES:
        facts.append(
            f"send {message}".replace(": ", "=") + f": {native_ending(server, {'type': 'open'}, message)}"
        )
    assert_as_released(facts, HERE / "native_socket.txt")


def moshi_facts(server, subject, message, **query):
    try:
        with server.connect(**query) as client:
            client.send(**message)
            if message == MOSHI_MESSAGES[0]:
                client.send(type="Eos")
            reply = client.finish()
    except InvalidStatus as refusal:
        yield f"{subject}: answers {refusal.response.status_code}"
        return
    yield f"{subject}: closes with {reply.close_code}"
    for each in reply.messages:
        yield from shape_facts(f"{subject} -> {each['type'] if isinstance(each, dict) else 'frame'}", each)
        if isinstance(each, dict) and each["type"] == "Error":
            yield f"{subject}: fails with {each['code']}{named_fields(each)}"


def test_moshi_servers_websocket(server):
    facts = list(moshi_facts(server, "a wrong key", MOSHI_MESSAGES[0], key="wrong"))
    for name, values in MOSHI_QUERY.items():
        for value in values:
            facts += moshi_facts(server, f"?{name}={value}", MOSHI_MESSAGES[0], **{name: value})
    for message in MOSHI_MESSAGES:
        facts += moshi_facts(server, f"send {message}".replace(": ", "="), message)
    assert_as_released(facts, HERE / "moshi_socket.txt")


def test_the_metrics():
    """On a server that has had no stream, since the series that are there from the start are promised too."""
    with running_server("--model", "hum", "--slots", 1) as server:
        text = server.http("GET", "/metrics", key=None).text
    facts, buckets = [], {}
    for family in text_string_to_metric_families(text):
        facts.append(f"{family.name}: {family.type}")
        for name, labels, *_ in family.samples:
            if "le" in labels:
                buckets.setdefault(name, []).append(labels.pop("le"))
            facts.append(f"{name}: has a series {sorted(labels.items())}")
    facts += [f"{name}: has the bounds {' '.join(bounds)}" for name, bounds in buckets.items()]
    assert_as_released(facts, HERE / "metrics.txt")
