"""The `voxtick` command, run as a user would."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import typer
from support.listening import decode
from support.serving import KEY, assert_fails, run

from voxtick.bench.workload import ServiceWorkload
from voxtick.cli.main import app
from voxtick.engine import Flag, SetupError


@pytest.fixture
def say(piper_server, tmp_path):
    def say(*arguments, name="out.wav", **options):
        env = {"VOXTICK_URL": piper_server.url, "VOXTICK_API_KEY": KEY}
        return run("say", "--seed", 1, "-o", tmp_path / name, *arguments, env=env, **options)

    return say


def test_the_flags_are_pinned():
    def flags(*path):
        command = typer.main.get_command(app)
        for name in path:
            command = command.commands[name]
        return " ".join(name for parameter in command.params for name in parameter.opts)

    assert flags("serve") == flags("worker")
    assert flags("serve") == (
        "--config --honor-n-q --model --name --voices --default-voice --alias --voice-encoder "
        "--prefetch-voices --slots --max-rows --cache-mb --overload --device --cpu --dtype "
        "--codec-dtype --n-q --eager "
        "--temperature --cfg --padding-bonus --host --addr -a --port -p --api-key --admin-key --no-auth "
        "--allow-origin --model-root --hub-owner --log-format --log-level --log -l --silent --log-text "
        "--honor-cfg-alpha --language --pronunciations --keep-markup --fade --max-lead --reserve-for "
        "--flush-after-sentence --flush-after-word --max-message-bytes --max-upload-bytes --max-file-mb "
        "--max-encode --max-word --max-queued-text --socket-budget-mb --server-budget-mb --max-pause "
        "--max-contexts --max-sockets --max-queue --queue-timeout --vendor-queue-timeout --max-live-text "
        "--max-buffered --send-timeout --header-timeout "
        "--idle-timeout --max-models --tick-timeout --load-timeout --restart-wait --drain-timeout"
    )
    assert flags("say") == (
        "--output -o --dry-run text --file -f --voice --speaker --subtitles --seed --speed --language "
        "--pronunciations --keep-markup --url --api-key "
        "--model --voices --device --dtype --codec-dtype --n-q"
    )
    assert flags("bench", "step") == (
        "--model --size --codec --frames-per-step --batch-sizes --frames --words --baseline "
        "--baseline-up-to --profile --json --markdown --plot --voices --device --dtype --codec-dtype "
        "--n-q --eager"
    )
    assert flags("bench", "estimate") == "--gpu --words --model --size --n-q --codec-dtype --json"
    assert flags("bench", "load") == (
        "--url --api-key --format --sample-rate --voice --streams --search --max-streams --target-ms "
        "--target-percent --seconds --words --spread-percent --tokens-per-second --barge-in-percent "
        "--buffer-ms --start-words --timeout --seed --processes --json --plot"
    )
    assert flags("voices", "list") == "--url --api-key --model --voices --voice-encoder --languages"
    assert flags("voices", "add") == "file --name --url --admin-key --model --voices --voice-encoder"
    assert flags("voices", "check") == "paths --model --voices --voice-encoder"
    assert flags("bench", "accuracy") == "--model --size --frames --device --audio"
    assert flags("bench", "operations") == "--model --size"
    assert flags("bench", "checkpoint") == "folder --size --codec"
    assert flags("codec", "encode") == "inputs --output -o --model --format --n-q --device --dtype"
    assert (
        flags("codec", "decode") == "inputs --output -o --model --format --id-offset --device --dtype --eager"
    )


def test_say_writes_the_same_speech_with_and_without_a_server(say, piper_server, tmp_path):
    expected = piper_server.say("Hello there, world.", seed=1).pcm
    for arguments in ([], ["--model", "piper"]):
        done = say("Hello there, world.", *arguments)
        assert "100%" in done.stderr
        np.testing.assert_allclose(decode((tmp_path / "out.wav").read_bytes()), expected, atol=1e-4)
    assert [file.name for file in tmp_path.iterdir()] == ["out.wav"]


@pytest.mark.parametrize("entries", ['# Names\r\nSQL = "sequel"', '{"SQL": "sequel"}'])
def test_say_takes_a_speed_a_language_and_pronunciations(say, piper_server, tmp_path, entries):
    (tmp_path / "words").write_text(entries, "utf-16")
    options = ["--speed", 1.5, "--language", "fr", "--pronunciations", tmp_path / "words"]
    assert say("-", *options, input="2 cafés\r\nSQL".encode("cp1252"), name="out.flac").returncode == 0
    expected = piper_server.speak("deux cafés. sequel", seed=1, speed=1.5).pcm
    np.testing.assert_allclose(decode((tmp_path / "out.flac").read_bytes()), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "minus two dollars."),
        (["--model", "piper"], "minus two dollars."),
        (["--model", "piper", "--language", "de", "--keep-markup", "directions"], "sighs minus zwei Dollar."),
        (["--model", "hum"], "-$2."),
    ],
    ids=["server", "voice", "options", "no language"],
)
def test_a_dry_run_prints_the_words_and_writes_no_file(say, tmp_path, arguments, words):
    done = say("--dry-run", "*sighs* -$2.", *arguments)
    assert (done.stdout, list(tmp_path.iterdir())) == (f"{words}\n", [])


def test_voices_list_adds_languages_only_on_request(piper_server):
    asked = ("voices", "list", "--url", piper_server.url, "--api-key", KEY)
    assert run(*asked).stdout == "en_US-ljspeech-medium\n"
    assert run(*asked, "--languages").stdout == "en_US-ljspeech-medium\ten-US\n"


def test_say_needs_an_output_unless_it_is_a_dry_run():
    assert run("say", "--dry-run", "--language", "en", "5").stdout == "five\n"
    refused = run("say", "5")
    assert (refused.returncode, "--output" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["Hi", "--voice", "nobody"], "unknown voice 'nobody'"),
        (["Hi", "--language", "Englsh"], "not a language"),
        (["Hi", "--keep-markup", "thoughts"], "reasoning, tool_calls"),
        (["Hi", "--pronunciations", __file__], '"word" = "respelling"'),
        (["Hi", "--api-key", "wrong"], "--api-key"),
        (["Hi", "--url", "127.0.0.1:1"], "is a server running"),
        (["Hi", "--url", "127.0.0.1:1", "--model", "piper"], "not both"),
        (["Hi", "-o", "/no/such/folder/out.wav"], "cannot write"),
        (["Hi", "-o", "out.txt"], ".wav"),
        (["-f", "/no/such/file"], "cannot read"),
        ([" "], "no text"),
        ([], "give either"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_say_explains_itself_and_keeps_the_old_file(say, tmp_path, arguments, phrase):
    (tmp_path / "out.wav").write_text("old")
    assert_fails(say(*arguments), phrase)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_fails(run("serve", env={"VOXTICK_PORT": str(taken.getsockname()[1])}), "in use", "--port")


def test_other_machines_are_not_served_without_a_key():
    assert_fails(run("serve", "--host", "0.0.0.0", "--port", 0), "--api-key", "--no-auth")


def test_a_model_that_cannot_be_downloaded_is_not_replaced_by_piper(tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refusing) as hub:
        threading.Thread(target=hub.serve_forever).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        done = run("serve", "--model", "kyutai/tts-1.6b-en_fr", "--port", 0, env=env)
        hub.shutdown()
    assert_fails(done, "kyutai/tts-1.6b-en_fr", "HTTP 403", "local folder")


def test_a_missing_extra(tmp_path):
    (tmp_path / "piper.py").write_text("raise ModuleNotFoundError(name='piper')")
    assert_fails(
        run("serve", "--model", "piper", "--port", 0, env={"PYTHONPATH": str(tmp_path)}), "pip install"
    )


def test_bench_step_sweeps_a_synthetic_checkpoint_offline_beside_a_baseline_and_writes_a_trace(tmp_path):
    """The baseline's script is the one with which moshi-server hosts this engine."""
    (tmp_path / "tts.py").write_text("from voxtick.engine import init\n")
    outputs = ["--json", tmp_path / "results.json", "--profile", tmp_path / "trace.json"]
    outputs += ["--markdown", tmp_path / "table.md", "--plot", tmp_path / "plot.svg"]
    sweep = ["--size", "tiny", "--batch-sizes", "1,3", "--frames", 5, "--words", 2, "--n-q", 2]
    sweep += ["--baseline", tmp_path / "tts.py", "--baseline-up-to", 1]
    done = run("bench", "step", "--device", "cpu", *sweep, *outputs, env={"HF_HUB_OFFLINE": "1"})
    assert "random weights" in done.stdout, done.stderr
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    baseline = results.pop(1)
    assert (baseline["engine"], baseline["slots"], baseline["audio_per_second"] > 0) == (
        "moshi-server",
        1,
        True,
    )
    assert [row["slots"] for row in results] == [1, 3]
    for row in results:
        assert 0 < row["tick_p50_ms"] <= row["tick_p99_ms"]
        assert min(row["first_audio_ms"], row["audio_per_second"], row["peak_memory_mb"]) > 0
        assert min(row["gb_per_second"], row["gflop_per_second"], *row["limits"].values()) > 0
    # Three rows take three times the products from the same weights.
    one, three = (row["gflop_per_second"] / row["gb_per_second"] for row in results)
    assert three == pytest.approx(3 * one)
    table = (tmp_path / "table.md").read_text()
    assert "| 3 | voxtick |" in table and "C++ kernels" in table
    assert "machine's limit" in (tmp_path / "plot.svg").read_text()
    assert any(
        event["name"] == "aten::embedding"
        for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    )


def test_a_baseline_that_does_not_start_leaves_the_other_results(checkpoint, tmp_path):
    (tmp_path / "tts.py").write_text("import no_such_module\n")
    sweep = ["--model", checkpoint, "--batch-sizes", 1, "--frames", 1, "--words", 1, "--device", "cpu"]
    done = run(
        "bench", "step", *sweep, "--baseline", tmp_path / "tts.py", "--json", tmp_path / "results.json"
    )
    ours, theirs = json.loads((tmp_path / "results.json").read_text())["results"]
    assert ours["audio_per_second"] > 0
    assert "no_such_module" in theirs["error"]
    assert "Traceback" not in done.stderr


def test_a_benchmark_stops_if_streams_end_without_audio():
    class Failing:
        def step(self, updates, pcm, flags, codes):
            flags[:], self.errors = Flag.IS_EOS, {0: "no voices"}

    with pytest.raises(SetupError, match="without audio: no voices"):
        ServiceWorkload(Failing(), slots=1, words=2).measure(frames=1)


def test_bench_checkpoint_does_not_overwrite_a_model(checkpoint):
    assert_fails(run("bench", "checkpoint", checkpoint, "--size", "tiny"), "not an empty folder")
