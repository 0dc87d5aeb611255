"""`/v1/stream` on a synthetic Kyutai checkpoint, against moshi."""

import numpy as np
import pytest
from support.oracle import Oracle
from support.serving import running_server

from voxtick.engine.interface.slots import Flag


@pytest.fixture(scope="module")
def server(checkpoint):
    patient = ["--flush-after-word", 60, "--flush-after-sentence", 60]
    # A dialogue has to share its ticks with a neighbour, even on a busy machine.
    with running_server("--model", checkpoint, "--slots", 2, *patient, overload=True) as server:
        yield server


@pytest.fixture(scope="module")
def oracle(checkpoint):
    return Oracle(checkpoint)


def test_each_flushed_segment_is_what_moshi_generates_but_for_its_fades(server, oracle):
    texts = ["Let me check that.", 'It is <break time="0.4s"/> on', "time"]
    scripts = [oracle.tts.prepare_script([text], padding_between=1) for text in texts]
    segments = oracle.generate(scripts, [oracle.attributes("team/bob.wav")] * 3)
    with server.native() as socket:
        socket.send("open", voice="team/bob.wav", temperature=0, encoding="pcm_f32le")
        for text in texts:
            for character in text:
                socket.send("text", text=character)
            socket.send("flush")
        frames = 0
        for script, expected in zip(scripts, segments, strict=True):
            reply = socket.until("flushed")
            del socket.contexts["c"]
            pcm, theirs = np.frombuffer(reply.data, "<f4"), np.ravel(expected.pcm)
            np.testing.assert_allclose(pcm[120:-120], theirs[120:-120], atol=1e-4)
            assert pcm[0] == pcm[-1] == 0 != theirs[0] * theirs[-1]
            steps = [step for step, entry in zip(expected.entry_steps, script, strict=True) if entry.tokens]
            starts = [word["start_s"] for word in reply.of_type("word")]
            assert starts == pytest.approx([(frames + step) / 12.5 for step in steps])
            assert Flag.IS_EOS in Flag(reply.of_type("audio")[-1]["flags"])
            frames += len(expected.pcm)


@pytest.mark.parametrize("with_bos", [True, False])
def test_tokens_say_what_their_text_would(server, oracle, with_bos):
    script = oracle.tts.prepare_script(["One two three"])
    with server.native() as socket:
        expected = socket.speak("One two three four", seed=3)
        socket.send("open", seed=3)
        for entry in script:
            socket.send(
                "tokens", tokens=[token for token in entry.tokens if with_bos or token != 1], text=entry.text
            )
        socket.send("text", text="four")
        socket.send("end")
        reply = socket.until("done")
    assert reply.of_type("word") == expected.of_type("word")
    np.testing.assert_allclose(reply.pcm, expected.pcm, atol=1e-4)


def test_every_sampling_setting_reaches_the_model(server):
    changes = [
        {"seed": 2},
        {"temperature": 1.5},
        {"top_k": 2},
        {"top_p": 0.1},
        {"repetition_penalty": 5},
        {"cfg": 1},
        {"padding_bonus": 100},
    ]
    with server.native() as socket:
        usual, *others = (
            socket.speak("a to in of it is", **{"seed": 1} | change).pcm for change in [{}, *changes]
        )
    for change, pcm in zip(changes, others, strict=True):
        assert len(pcm) != len(usual) or np.abs(pcm - usual).max() > 0.01, change


def test_a_token_outside_the_vocabulary_ends_its_context(server):
    with server.native() as socket:
        socket.send("open")
        socket.send("tokens", tokens=[10**6])
        assert "vocabulary" in socket.until("error")[-1]["message"]
    server.wait_for(used=0)


def test_dialogue_is_moshis_two_speaker_script_and_a_flush_keeps_the_speaker(server, oracle):
    voices, turns = (
        ["team/alice.wav", "team/bob.wav"],
        [["Hi there.", "Hello you.", "Well?", "Yes"], ["", "and no"]],
    )
    scripts = [oracle.tts.prepare_script(lines, padding_between=1) for lines in turns]
    expected = oracle.generate(scripts, [oracle.attributes(voices)] * 2)
    with server.native() as socket, server.native() as neighbour:
        neighbour.start("One voice, in the same ticks. " * 3)
        socket.start(
            list("[S1] Hi there.\n**[S2]:** Hello [s2] you.[S1]Well? [S2] Yes"),
            voices=["team/alice", "team/bob"],
            temperature=0,
        )
        socket.send("flush")
        socket.send("text", text="and no")
        socket.send("flush")
        for theirs in expected:
            pcm = socket.until("flushed").pcm
            socket.contexts.clear()
            np.testing.assert_allclose(pcm[120:-120], np.ravel(theirs.pcm)[120:-120], atol=1e-4)
        assert socket.speak("[S2] Hi", "alone").spoken == "S2, Hi"
