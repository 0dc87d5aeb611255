"""`voxtick bench load`, against a real server and against a stand-in for moshi-server with known faults."""

import asyncio
import json
import random
import re
import socket as sockets
import threading
import time
from contextlib import contextmanager, suppress
from itertools import pairwise

import msgpack
import numpy as np
import pytest
from support.serving import KEY, run, running_server
from typer.testing import CliRunner
from websockets import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.sync.server import serve

from voxtick.bench.load import generator
from voxtick.bench.load.call import Call, Outcome
from voxtick.bench.load.dialects import MOSHI_FORMATS, NATIVE_FORMATS, Target
from voxtick.bench.load.generator import Record
from voxtick.bench.load.ogg import OggClock
from voxtick.bench.load.player import Player
from voxtick.bench.load.probe import probe
from voxtick.bench.load.report import conclusion
from voxtick.bench.load.script import LoadPlan, Script, Workload
from voxtick.bench.load.search import search
from voxtick.bench.load.sockets import Sockets
from voxtick.bench.load.summary import Goal, summarize
from voxtick.cli.main import app
from voxtick.common.errors import VoxtickError
from voxtick.gateway.audio.encoding import StreamingEncoder

AUDIO = msgpack.packb({"type": "Audio", "pcm": [0.0] * 1920}, use_single_float=True)
TWO_WORDS = Script([(0, "Hello"), (0.01, " the"), (0.02, "re.")])
GOAL = Goal(first_audio_ms=200, clean_percent=99)


@contextmanager
def mock_server(speak):
    def handle(socket):
        with suppress(ConnectionClosed):
            speak(socket)

    with serve(handle, "127.0.0.1", 0, compression=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}/api/tts_streaming"


def read_words(socket, most=None):
    words = []
    while len(words) != most and (message := msgpack.unpackb(socket.recv()))["type"] != "Eos":
        words.append(message["text"])
    return words


def call(url, format="PcmMessagePack", script=TWO_WORDS, timeout=30, **fields):
    async def main():
        target = Target(url, format, timeout, key=KEY, **fields)
        one = Call(target, script, time.monotonic() - 0.2, buffer=0.08)
        async with Sockets(30) as pool, asyncio.TaskGroup() as group:
            running = group.create_task(one.run(pool))
            await one.settled.wait()
            running.cancel()
        return one.outcome

    return asyncio.run(main())


def test_the_player_stalls_by_how_late_audio_is_and_refills_its_buffer():
    player = Player(buffer=0.25)
    for now in (10, 11.25, 12.75, 13):
        player.feed(now, 1)
    assert (player.underruns, player.stalled, player.least_margin) == (1, 0.75, -0.5)
    assert (player.played, player.ends_at) == (4, 15)
    player.stop(14.5, expecting_more=True)
    assert (player.underruns, player.played) == (1, 3.5)
    player.stop(20, expecting_more=False)
    assert player.underruns == 1
    player.stop(20, expecting_more=True)  # The caller gave up on a stream that had gone silent.
    assert (player.underruns, player.played) == (2, 3.5)


def test_ogg_is_timed_wherever_it_is_cut():
    encoder, noise = (
        StreamingEncoder("opus"),
        np.random.default_rng(0).uniform(-1, 1, (25, 1920)).astype(np.float32),
    )
    data = encoder.header() + b"".join(map(encoder.encode, noise)) + encoder.finish()
    cuts = [0, *sorted(random.Random(0).sample(range(len(data)), 300)), len(data)]
    clock = OggClock()
    # The codec's delay takes one more packet.
    assert sum(clock.seconds(data[start:stop]) for start, stop in pairwise(cuts)) == pytest.approx(2.02)


def test_arrivals_are_poisson_and_follow_from_the_seed():
    def plan(seed):
        return LoadPlan(Workload(25, 50, 0.2, seed), streams=680, seconds=100, seconds_per_word=0.32)

    gaps = np.diff(plan(1).arrivals())
    assert (gaps.mean(), gaps.std()) == pytest.approx((0.01, 0.01), rel=0.03)
    assert plan(1).arrivals() == plan(1).arrivals() != plan(2).arrivals()
    scripts = [plan(1).workload.script(index, 0.32) for index in range(1000)]
    played = [script.barge_in or 0.32 * len(script.words_known()) for script in scripts]
    assert np.mean(played) / gaps.mean() == pytest.approx(680, rel=0.05)
    assert np.mean([script.barge_in is not None for script in scripts]) == pytest.approx(0.2, abs=0.04)
    assert np.mean([len(each.deltas) / each.deltas[-1][0] for each in scripts]) == pytest.approx(50, rel=0.05)


@pytest.mark.parametrize("limit", [0, 1, 5, 16, 300, 5000])
def test_the_search_ends_within_a_tenth_of_the_limit(limit):
    tried = []
    search(lambda streams: tried.append(streams) or streams <= limit, first=16, most=1000)
    found = max([0, *(streams for streams in tried if streams <= limit)])
    assert min(limit, 1000) / 1.1 <= found <= 1000
    assert len(tried) == len(set(tried)) < 12


def test_the_summary_counts_every_stream_and_parts_the_two_waits():
    plan = LoadPlan(Workload(2, 50, 0, 0), streams=1, seconds=10, seconds_per_word=0.5)

    def outcome(arrival, *audio_after, **fields):
        made = Outcome(plan.start + arrival, [0.1, 0.3, 0.5], Player(0), finished_at=0, **fields)
        for delay in audio_after:
            made.player.feed(made.text_at + delay, 1)
        return made

    outcomes = [outcome(0, 0.35, 0.4), outcome(1, 0.2), outcome(3, 0.4, 3), outcome(-1, failure="early")]
    outcomes += [outcome(4, failure="full", refused=True), outcome(5, 0.32, failure="lost")]
    records = [Record(0, outcomes[:2], [0.001], 0.1), Record(0, outcomes[2:], [0.001], 0.5)]
    level = summarize(plan, records, start_words=2, buffer=0.08, goal=GOAL)
    assert (level.measured, level.clean, level.stuttered, level.refused, level.failed) == (5, 2, 1, 1, 1)
    assert (level.clean_percent, level.reasons, level.meets_target) == (40, {"full": 1, "lost": 1}, False)
    assert level.first_audio_ms == {"p50": 320, "p95": 400, "p99": 400, "max": 400}
    assert (level.text_wait_ms["max"], level.server_ms["p50"], level.server_ms["p95"]) == (300, 20, 100)
    assert (level.playing_mean, level.playing_peak, level.generator_behind) == (0.6, 2, False)
    assert all(
        each in " ".join(level.warnings) for each in ("only 5", "0.6 streams played", "1 streams before")
    )
    assert conclusion([level]) == "No level met the target."
    verdicts = [summarize(plan, records, 2, 0.08, Goal(ms, 40)).meets_target for ms in (99, 100)]
    assert verdicts == [False, True]
    outcomes[0].opening = 1
    assert summarize(plan, records, [1, 3], 0.08, GOAL).text_wait_ms == {
        "p50": 100,
        "p95": 350,
        "p99": 350,
        "max": 350,
    }


def test_turns_open_with_short_and_long_phrases():
    scripts = [Workload(30, 0, 0, 0, spread=0).script(index, 0.3) for index in range(4)]
    first_phrases = [re.split("[,.]", script.deltas[0][1])[0] for script in scripts]
    assert [len(phrase.split()) for phrase in first_phrases] == [3, 6, 12, 22]
    assert [script.opening for script in scripts] == [0, 1, 2, 3]


@pytest.mark.parametrize("format", NATIVE_FORMATS + MOSHI_FORMATS)
def test_audio_is_timed_in_every_format(hum_server, format):
    route, rate = ("/v1/stream", 16_000) if format in NATIVE_FORMATS else ("/api/tts_streaming", 24_000)
    outcome = call(f"ws://127.0.0.1:{hum_server.port}{route}", format, sample_rate=rate)
    assert outcome.failure is None
    assert outcome.player.played == pytest.approx(0.74 if "opus" in format.lower() else 0.72)


@pytest.mark.parametrize("route", [("/v1/stream", "mulaw"), ("/api/tts_streaming", "Pcm")])
def test_a_barge_in_reaches_the_server(hum_server, route):
    script = Script([(0, "Hello there "), (60, "again.")], barge_in=0.1)
    outcome = call(f"ws://127.0.0.1:{hum_server.port}{route[0]}", route[1], script)
    assert (outcome.interrupted, outcome.failure) == (True, None)
    assert outcome.player.played <= 0.1001
    hum_server.wait_for(used=0)


def close_as_moshi_does(socket):
    socket.socket.sendall(Frame(Opcode.CLOSE, b"").serialize(mask=False))
    socket.socket.shutdown(sockets.SHUT_WR)


def drop(socket):
    socket.socket.shutdown(sockets.SHUT_RDWR)


def test_opus_as_a_list_of_integers_and_a_close_with_no_code_are_as_moshi_server_sends_them():
    def speak(socket):
        seen.extend([socket.request.path, socket.request.headers["kyutai-api-key"], read_words(socket)])
        encoder = StreamingEncoder("opus")
        for data in (encoder.header(), encoder.encode(np.zeros(1920, np.float32)) + encoder.finish()):
            socket.send(msgpack.packb({"type": "OggOpus", "data": list(data)}))
        close_as_moshi_does(socket)

    seen = []
    with mock_server(speak) as url:
        outcome = call(url, "OggOpusMessagePack", voice="a/b.wav")
    assert seen == ["/api/tts_streaming?format=OggOpusMessagePack&voice=a/b.wav", KEY, ["Hello", "there."]]
    assert (outcome.failure, outcome.player.played) == (None, pytest.approx(0.1))


FULL = msgpack.packb({"type": "Error", "message": "no free channels"})


@pytest.mark.parametrize(
    ("format", "frames", "ending", "refused", "failure"),
    [
        ("PcmMessagePack", [FULL], close_as_moshi_does, True, "no free channels"),
        ("Pcm", [], drop, True, "dropped without a word"),
        ("Pcm", [], lambda socket: socket.close(1013, "full"), True, "full"),
        ("PcmMessagePack", [AUDIO], drop, False, "was lost"),
        ("PcmMessagePack", [AUDIO], lambda socket: socket.close(1011), False, "code 1011"),
        ("PcmMessagePack", [AUDIO], lambda socket: socket.recv(), False, "no audio for 0.5 s"),
        ("PcmMessagePack", [], close_as_moshi_does, False, "ended with no audio"),
        ("PcmMessagePack", [b"\xc1"], close_as_moshi_does, False, "not a msgpack map"),
        ("OggOpus", [bytes(100)], close_as_moshi_does, False, "not Ogg"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_stream_that_goes_wrong_is_refused_or_failed(format, frames, ending, refused, failure):
    def speak(socket):
        read_words(socket)
        for frame in frames:
            socket.send(frame)
        ending(socket)

    with mock_server(speak) as url:
        outcome = call(url, format, timeout=0.5 if "0.5" in failure else 30)
    assert failure in outcome.failure
    assert outcome.refused == refused


def test_the_probe_never_credits_a_server_with_needing_more_words_than_it_does():
    def speak(socket):
        words = read_words(socket, most=3)
        time.sleep(0.1)  # Words that were sent at an LLM's pace would pile up meanwhile.
        socket.send(AUDIO)
        for _ in range(2 * len(words + read_words(socket)) - 1):
            socket.send(AUDIO)

    with mock_server(speak) as url:
        probed = asyncio.run(probe(Target(url, "PcmMessagePack", 30), Workload(8, 50, 0, 0), None))
    assert (probed.start_words, probed.seconds_per_word) == (3, pytest.approx(0.16))


@pytest.mark.slow
def test_known_latency_stutters_and_refusals_are_found(tmp_path):
    def speak(socket):
        with lock:
            fate = fates[len(given) % len(fates)]
            given.append(fate)
        if fate == "refused":
            return socket.send(FULL)
        read_words(socket)
        time.sleep(0.25)
        socket.send(AUDIO)
        time.sleep(1.3 if fate == "stutter" else 0)  # Half a second past the buffer and the first frame.
        socket.send(AUDIO)

    fates, given, lock = ["clean", "stutter", "clean", "refused"], [], threading.Lock()
    options = "--streams 4 --seconds 2 --words 1 --start-words 2 --barge-in-percent 0 --buffer-ms 720"
    with mock_server(speak) as url:
        files = ["--json", tmp_path / "load.json", "--plot", tmp_path / "load.svg"]
        done = run(
            "bench", "load", "--url", f"{url}?auth_id=SECRET", "--processes", 2, *options.split(), *files
        )
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "load.json").read_text())
    (level,) = results["levels"]
    assert (level["measured"], level["failed"], results["most_streams"]) == (50, 0, None)
    assert (level["clean"], level["stuttered"], level["refused"]) == pytest.approx((25, 12.5, 12.5), abs=3)
    # A busy machine cannot shorten these. The tests of the player and of the summary have the exact sums.
    assert level["stalled_seconds"] / level["stuttered"] > 0.72
    assert 249 <= level["server_ms"]["p50"] <= level["first_audio_ms"]["p50"]
    assert f"{level['refused']} × 'no free channels'" in done.stdout
    assert "4 streams: misses the target" in done.stdout
    plot = (tmp_path / "load.svg").read_text()
    assert "server p95" in plot and "No level met the target" in plot
    assert "SECRET" not in f"{done.stdout}{done.stderr}{results}{plot}"


@pytest.mark.slow
def test_a_search_of_the_native_websocket(hum_server, tmp_path):
    options = "--search --streams 10 --max-streams 20 --seconds 1 --words 2 --target-ms 30000 --buffer-ms 100"
    server = ["--url", hum_server.url, "--api-key", KEY, "--json", tmp_path / "load.json"]
    server += ["--plot", tmp_path / "load.svg"]
    done = run("bench", "load", *server, *options.split(), "--target-percent", 0, "--barge-in-percent", 50)
    assert "most that met the target: 20" in (tmp_path / "load.svg").read_text()
    assert "Most streams that met the target: 20" in done.stdout, done.stderr
    assert "No level missed it" in done.stdout
    results = json.loads((tmp_path / "load.json").read_text())
    assert results["probed"] == {"seconds_per_word": pytest.approx(0.36), "start_words": 1}
    assert [(level["streams"], level["reasons"]) for level in results["levels"]] == [(10, {}), (20, {})]
    assert results["levels"][1]["playing_mean"] == pytest.approx(20, rel=0.4)


def test_a_turn_connects_again_if_its_idle_socket_has_been_closed():
    async def main(url):
        async with Sockets(30) as sockets:
            outcomes = []
            for _ in range(2):
                turn = Call(Target(url, "pcm_s16le", 30, key=KEY), TWO_WORDS, time.monotonic(), 0.08)
                await turn.run(sockets)
                outcomes.append((turn.outcome.failure, bool(turn.outcome.connected_at)))
            return outcomes

    with running_server("--model", "hum", "--idle-timeout", 0.3) as server:
        assert asyncio.run(main(f"ws://127.0.0.1:{server.port}/v1/stream")) == [(None, True)] * 2


def test_a_generator_that_falls_behind_says_so(hum_server):
    plan = LoadPlan(Workload(1, 50, 0, 0), streams=1, seconds=0.5, seconds_per_word=0.1)
    target = Target(f"ws://127.0.0.1:{hum_server.port}/v1/stream", "mulaw", 30, key=KEY)

    async def main():
        asyncio.get_running_loop().call_later(plan.start + 0.1, time.sleep, 0.3)
        return await generator._run(target, plan, 0.08, list(enumerate(plan.arrivals())), time.monotonic())

    level = summarize(plan, [asyncio.run(main())], 1, 0.08, Goal(0, 100))
    assert level.generator_lag_ms["max"] >= 280
    assert "fell behind" in level.warnings[0]
    assert "the generator fell behind, so the server may carry more" in conclusion([level])


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--api-key wrong", "pass its key with --api-key"),
        ("--api-key é", "printable ASCII"),
        ("--voice nobody", "unknown voice 'nobody'"),
        ("--url {closed}", "is a server running there"),
        ("--url {url}/nothing", "HTTP 403"),
        ("--url ftp://127.0.0.1", "an address such as"),
        ("--url 127.0.0.1:port", "an address such as"),
        ("--url {url}/v1/stream --format Pcm", "not of /v1/stream"),
        ("--format mp3", "--format is one of"),
        ("--format Pcm --sample-rate 8000", "leave out --sample-rate"),
        ("--streams 0", "--streams takes"),
        ("--streams 1,2 --search", "one number"),
        ("--tokens-per-second inf", "finite"),
        ("--plot load.txt", ".png"),
        ("--json /no/such/folder/load.json", "cannot write"),
    ],
    ids=lambda value: value,
)
def test_a_run_that_cannot_start_says_why(hum_server, options, phrase):
    with sockets.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        options = options.format(url=hum_server.url, closed=f"127.0.0.1:{closed.getsockname()[1]}")
        result = CliRunner().invoke(
            app, ["bench", "load", "--url", hum_server.url, "--api-key", KEY, *options.split()]
        )
    assert isinstance(result.exception, VoxtickError), result.output
    assert phrase in str(result.exception)
