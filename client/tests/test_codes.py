"""A codec's codes through the client."""

import numpy as np
import pytest
from support.serving import KEY, VOXTICK, run, running_server

from voxtick_client import AsyncClient, Audio, Client, VoxtickError

CODES = np.random.default_rng(0).integers(1024, size=(6, 10))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fish")
    run("bench", "checkpoint", folder, "--codec", "fish", "--size", "tiny", command=VOXTICK)
    # Other tests run beside these, and torch's threads spin when they have to share a core.
    with running_server("--model", folder, command=VOXTICK, OMP_NUM_THREADS="1") as server:
        yield server


def test_frames_and_flat_ids_give_the_audio_of_the_whole_clip(server):
    body = {"codes": CODES.T.tolist(), "response_format": "pcm"}
    expected = np.frombuffer(server.http("POST", "/v1/models/default/decode", json=body).content, "<i2")
    with Client(server.url, api_key=KEY) as client, client.open(sample_rate=44_100, id_offset=0) as context:
        context.send_codes(CODES[:2])
        context.send_codes(np.add(CODES[2:], [0, *range(4096, 13_000, 1024)]).ravel())
        context.end()
        got = np.frombuffer(b"".join(event.data for event in context if isinstance(event, Audio)), "<i2")
    assert expected.std() > 100
    np.testing.assert_allclose(got, expected, atol=1)


async def test_a_context_that_has_been_heard_fails_with_its_connection(link):
    async with AsyncClient(link.url, api_key=KEY) as client:
        context = await client.open()
        await context.send_codes(CODES)
        assert isinstance(await anext(context), Audio)
        link.cut()
        with pytest.raises(VoxtickError, match="connection was lost"):
            async for _ in context:
                pass
