"""Voices on a running server: its folders, `/v1/voices` and `voxtick voices`."""

import shutil
import socket
import time

import numpy as np
import pytest
from support.serving import ADMIN, KEY, run, running_server, wait_until
from support.voice_files import SUFFIX, embedding, encoded, put, talk

TEXT = "The quick brown fox jumps."


def say(server, voice):
    return server.speak(TEXT, voice=voice, temperature=0).pcm


def assert_same(pcm, expected):
    np.testing.assert_allclose(pcm, expected, atol=1e-4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("my voices")


@pytest.fixture(scope="module")
def options(checkpoint, folder):
    voices = ["--voices", folder, "--voices", checkpoint / "voices"]
    return ["--model", checkpoint, *voices, "--admin-key", ADMIN, "--n-q", 2, "--flush-after-word", 60]


@pytest.fixture(scope="module")
def server(options):
    # A bystander holds a slot while others speak, which a busy machine would not admit.
    with running_server(*options, "--max-upload-bytes", 10**6, overload=True) as server:
        yield server


@pytest.fixture(scope="module")
def stock(checkpoint):
    return {
        name: (checkpoint / "voices" / "team" / f"{name}.wav{SUFFIX}").read_bytes()
        for name in ("alice", "bob")
    }


def test_a_voice_is_copied_in_slowly_and_replaced_while_others_speak(server, folder, stock):
    alice, bob, usual = (say(server, name) for name in ("team/alice", "team/bob", None))
    with server.native() as socket:
        socket.start(TEXT[:20], "bystander", temperature=0)
        with (folder / f"guest{SUFFIX}").open("wb", buffering=0) as file:
            file.write(stock["alice"][:100_000])
            wait_until(lambda: "incomplete" in str(server.voices()["rejected"]))
            assert "guest" not in server.voice_names()
            file.write(stock["alice"][100_000:])
        wait_until(lambda: "guest" in server.voice_names())
        socket.start(TEXT, voice="guest", temperature=0)
        socket.send("flush")
        socket.until("flushed")

        (folder / f"guest{SUFFIX}").write_bytes(stock["bob"])
        wait_until(lambda: np.array_equal(say(server, "guest"), bob))
        (folder / f"guest{SUFFIX}").unlink()
        wait_until(lambda: "guest" not in server.voice_names())
        socket.send("text", text=TEXT)
        socket.send("end")
        assert_same(socket.until("done").pcm, np.concatenate([alice, alice]))
        socket.send("text", "bystander", text=TEXT[20:])
        socket.send("end", "bystander")
        assert_same(socket.until("done", "bystander").pcm, usual)


def test_an_upload_is_usable_at_once_and_can_be_replaced_and_deleted(server, folder, stock):
    name = "invités/zoé 1.wav"
    for source, spelling, status in (("alice", name, 201), ("bob", "invités/zoé 1", 200)):
        response = put(server, spelling, stock[source])
        assert (response.status_code, response.json()) == (status, {"name": name})
        assert_same(say(server, name), say(server, f"team/{source}"))
        assert [file.read_bytes() for file in (folder / "invités").iterdir()] == [stock[source]]
    assert [put(server, name, None, method="DELETE").status_code for _ in range(2)] == [204, 404]
    assert name not in server.voice_names()


def test_writes_need_the_admin_key(server, piper_server, stock):
    for method in ("PUT", "DELETE"):
        assert [put(server, "team/bob", b"", key, method).status_code for key in (None, "no", KEY)] == [
            401,
            401,
            403,
        ]
        assert "--admin-key" in put(piper_server, "a", b"", KEY, method).json()["message"]
    with server.native(key=ADMIN):
        pass


def test_a_bad_upload_is_told_why_and_leaves_the_folder_as_it_was(server, folder, stock, tmp_path):
    put(server, "kept", stock["alice"])
    (folder / "link").symlink_to(tmp_path)
    before = sorted(folder.iterdir())
    uploads = [
        ("kept", stock["bob"][:9999], "incomplete"),
        ("kept", embedding(np.inf), "finite"),
        ("kept", encoded(talk(3)), "kyutai/tts-0.75b-en-public"),
        ("kept", b"hello", "not audio"),
        ("kept", encoded(talk(4096, 1), "flac", "flac", 1), "sample rate is 1 Hz"),
        ("kept", bytes(10**6 + 1), "larger than"),
        ("kept.d6ef30c7@1000.safetensors", stock["bob"], "another model"),
        ("link/new/a", stock["bob"], "outside"),
        *(
            (name, stock["bob"], "name has")
            for name in ("../a", "/a", "a//b", ".a", "a\\b", "a\0", "a" * 201, "")
        ),
    ]
    for name, data, cause in uploads:
        response = put(server, name, data)
        assert (response.is_client_error, cause in response.json()["message"]) == (True, True), response.text
    assert (sorted(folder.iterdir()), list(tmp_path.iterdir())) == (before, [])
    assert (folder / f"kept{SUFFIX}").read_bytes() == stock["alice"]


def test_killing_the_server_in_the_middle_of_an_upload_leaves_the_old_voice_whole(
    server, options, folder, stock
):
    with running_server(*options) as doomed, socket.create_connection(("127.0.0.1", doomed.port)) as upload:
        put(doomed, "survivor", stock["alice"])
        head = f"PUT /v1/voices/survivor?api_key={ADMIN} HTTP/1.1\r\nHost: x\r\n"
        head += f"Content-Length: {len(stock['bob'])}\r\n\r\n"
        upload.sendall(head.encode() + stock["bob"][:-1])
        time.sleep(0.2)
        doomed.process.kill()
    assert (folder / f"survivor{SUFFIX}").read_bytes() == stock["alice"]
    wait_until(lambda: "survivor" in server.voice_names())  # in another process, as after a restart
    assert_same(say(server, "survivor"), say(server, "team/alice"))


def test_the_command_on_a_server(server, stock, tmp_path):
    (file := tmp_path / f"carol.wav{SUFFIX}").write_bytes(stock["bob"])
    assert "pass --admin-key" in run("voices", "add", file, "--url", server.url).stderr
    env = {"VOXTICK_URL": f"localhost:{server.port}", "VOXTICK_ADMIN_KEY": ADMIN, "VOXTICK_API_KEY": KEY}
    assert run("voices", "add", file, env=env).stderr == "Added carol.wav\n"
    other = file.rename(tmp_path / "dave.d6ef30c7@1000.safetensors")
    assert "another model" in run("voices", "add", other, "--name", "eve", env=env).stderr
    assert "carol.wav" in run("voices", "list", env=env).stdout.splitlines()


def test_the_command_on_a_folder_needs_no_model(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint / "voices" / "team", tmp_path / "my voices")
    env = {"VOXTICK_VOICES": str(folder), "HF_HUB_OFFLINE": "1"}
    (clip := tmp_path / "clip.flac").write_bytes(encoded(talk(3), "flac", "flac"))
    assert run("voices", "add", folder / f"bob.wav{SUFFIX}", "--name", "new/Zoé", env=env).returncode == 0
    assert "Kyutai has not published" in run("voices", "add", clip, env=env).stderr
    (slow := tmp_path / "slow.flac").write_bytes(encoded(talk(4096, 1), "flac", "flac", 1))
    assert "sample rate is 1 Hz" in run("voices", "add", slow, env=env).stderr
    assert (done := run("voices", "check", clip, folder, env=env)).returncode == 0
    assert "clip.flac (3.0 s used)" in done.stdout
    (folder / f"bad{SUFFIX}").write_bytes(embedding(1, (1, 2, 3)))
    assert run("voices", "check", env=env).returncode == 1
    done = run("voices", "list", env=env)
    assert done.stdout.splitlines() == ["alice.wav", "bob.wav", "new/Zoé"]
    assert done.stderr == f"Rejected bad{SUFFIX}: a voice must have shape [1, 512, 125], not [1, 2, 3]\n"
