"""Other services' names for voices and models, and the lists of ours in each service's shape."""

import json

import cartesia
import pytest
from elevenlabs import ElevenLabs
from support.phrases.tiny_voice import write_voice
from support.serving import ADMIN, KEY, assert_fails, run, running_server

VOICES = ["anna", "bruno", "team/clara"]
RAW = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": 24_000}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each voice speaks at a pace of its own."""
    folder = tmp_path_factory.mktemp("voices")
    (folder / "team").mkdir()
    for pace, name in enumerate(VOICES, 1):
        write_voice(folder, name, audio={"sample_rate": 16_000 // pace})
    (config := folder / "voxtick.toml").write_text('[alias]\nRachel = "bruno"\nalloy = "anna"\n')
    aliases = ["--alias", "alloy=team/clara", "--alias", "sonic-2=buzz", "--alias", "eleven_v2=bruno"]
    options = ["--model", "piper", "--voices", folder, "--config", config, "--admin-key", ADMIN]
    with running_server(*options, *aliases, "--log-format", "json") as server:
        server.load("buzz", source="hum").raise_for_status()
        yield server


def from_cartesia(server, model, voice):
    body = {"transcript": "Hello.", "model_id": model, "voice": {"id": voice}, "output_format": RAW}
    return server.http("POST", "/tts/bytes", json=body)


def from_elevenlabs(server, model, voice):
    body = {"text": "Hello.", "model_id": model}
    return server.http("POST", f"/v1/text-to-speech/{voice}/stream?output_format=pcm_24000", json=body)


def from_deepgram(server, model, voice):
    return server.http("POST", f"/v1/speak?container=none&model={voice or model}", json={"text": "Hello."})


def from_openai(server, model, voice):
    body = {"input": "Hello.", "model": model, "voice": voice, "response_format": "pcm"}
    return server.http("POST", "/v1/audio/speech", json=body)


@pytest.mark.parametrize(
    ("ask", "model", "voice", "ours"),
    [
        (from_cartesia, "sonic-3", "a0e99841", {}),
        (from_cartesia, "sonic-3", "Rachel", {"voice": "bruno"}),
        (from_cartesia, "sonic-2", "a0e99841", {"model": "buzz"}),
        (from_elevenlabs, "eleven_v2", "JBFqnCBs", {"voice": "bruno"}),
        (from_elevenlabs, "eleven_v2", "team/clara", {"voice": "team/clara"}),
        (from_elevenlabs, "buzz", "JBFqnCBs", {"model": "buzz"}),
        (from_deepgram, None, "aura-2-helena-en", {}),
        (from_deepgram, None, "bruno", {"voice": "bruno"}),
        (from_deepgram, "sonic-2", None, {"model": "buzz"}),
        (from_openai, "tts-1", "alloy", {"voice": "team/clara"}),  # The option beats the file.
        (from_openai, "sonic-2", "nova", {"model": "buzz"}),
        (from_openai, "tts-1", "default", {}),
    ],
)
def test_a_name_is_ours_an_alias_or_the_default(server, ask, model, voice, ours):
    lengths = {len(server.speak("Hello.", voice=each).data) for each in VOICES}
    assert len(lengths | {len(server.speak("Hello.", model="buzz").data)}) == 4
    assert len(ask(server, model, voice).raise_for_status().content) == len(
        server.speak("Hello.", **ours).data
    )


def test_a_voice_of_another_model_is_listed_and_chooses_that_model(server):
    server.load("default", source="hum").raise_for_status()
    try:
        assert {*VOICES} < {each["id"] for each in server.http("GET", "/v1/audio/voices").json()["voices"]}
        expected = len(server.speak("Hello.", model="piper", voice="bruno").data)
        assert [len(ask(server, "tts-1", "bruno").content) for ask in (from_openai, from_cartesia)] == [
            expected
        ] * 2
    finally:
        server.unload("default").raise_for_status()


def test_each_unknown_name_is_logged_once(server):
    for ask in (from_cartesia, from_elevenlabs, from_cartesia):
        ask(server, "new\nmodel", "new-voice").raise_for_status()
    ask(server, "sonic-2", "default").raise_for_status()
    names = [json.loads(line)["name"] for line in server.log.splitlines() if "without an --alias" in line]
    assert names[-2:] == ["new\nmodel", "new-voice"] and len(set(names)) == len(names)


def test_a_malformed_alias_stops_the_start():
    assert_fails(run("serve", "--model", "hum", "--alias", "alloy"), "NAME=VOICE", "'alloy'")


def test_cartesias_sdk_pages_through_the_voices(server):
    voices = cartesia.Cartesia(api_key=KEY, base_url=server.url).voices
    assert [voice.id for voice in voices.list(limit=2)] == VOICES
    assert [voice.name for voice in voices.list(q="CLA")] == ["team/clara"]
    assert [voices.get(name).id for name in ("team/clara", "Rachel", "a0e99841")] == VOICES[::-1]


def test_elevenlabs_sdk_lists_voices_and_models(server):
    client = ElevenLabs(api_key=KEY, base_url=server.url)
    assert [voice.voice_id for voice in client.voices.get_all().voices] == VOICES
    first = client.voices.search(page_size=2)
    last = client.voices.search(page_size=2, next_page_token=first.next_page_token)
    assert [voice.voice_id for voice in first.voices + last.voices] == VOICES
    assert (first.has_more, last.has_more, last.total_count) == (True, False, 3)
    assert client.voices.get("Rachel").name == "bruno"
    assert [model.model_id for model in client.models.list()] == ["piper", "buzz"]


def test_chat_front_ends_find_voices_and_models(server):
    assert [voice["id"] for voice in server.http("GET", "/v1/audio/voices").json()["voices"]] == VOICES
    assert [each["id"] for each in server.http("GET", "/v1/audio/models").json()["models"]] == [
        "piper",
        "buzz",
    ]
    assert server.http("GET", "/health", key=None).json() == {"status": "healthy"}
    assert server.http("GET", "/v1/audio/voices", key=None).status_code == 401


def test_openais_route_speaks_a_dialogue(server):
    text, voices = "Hello. [S2] Hello.", ["anna", "Rachel"]
    reply = server.http(
        "POST", "/v1/audio/speech", json={"input": text, "voices": voices, "response_format": "pcm"}
    )
    assert len(reply.content) == len(server.speak(text, voices=["anna", "bruno"]).data)
    assert len(reply.content) != len(server.speak(text, voices=["anna", "anna"]).data)
