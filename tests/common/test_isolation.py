"""Calls that crash, hang or take too much, each in a process of its own. Each input is an expression."""

import os
import signal
import threading

import pytest
from support.serving import has_ended, wait_until

from voxtick.common import isolation
from voxtick.common.isolation import CallFailed, Isolated

SERVER = "__import__('os').getppid()"


@pytest.fixture(scope="module")
def evaluate():
    return Isolated(eval, "0", cpu_seconds=0.1)


@pytest.mark.parametrize(
    "harm",
    [
        "__import__('ctypes').string_at(0)",
        "sum(range(10**15))",
        "len(bytes(2**29))",
        "print('text') or 1 / 0",
    ],
)
def test_a_call_that_fails_costs_no_new_server(evaluate, harm):
    before = evaluate.map([SERVER])
    with pytest.raises(CallFailed):
        evaluate.map(["1", harm])
    assert evaluate.map([SERVER, "2"]) == [*before, 2]


def test_what_one_call_changes_is_gone_in_the_next(evaluate):
    look = "hasattr(__import__('os'), 'mark')"
    assert evaluate.map(["setattr(__import__('os'), 'mark', 1)", look])[1]
    assert evaluate.map([look]) == [False]


def test_a_call_that_waits_holds_up_no_other_and_is_killed(evaluate, tmp_path, monkeypatch):
    def wait():
        with pytest.raises(CallFailed):
            evaluate.map([f"open('{tmp_path}/%d' % __import__('os').getpid(), 'w')", f"open('{pipe}')"])
        failed.set()

    os.mkfifo(pipe := tmp_path / "pipe")
    failed = threading.Event()
    monkeypatch.setattr(isolation, "WAIT_SECONDS", 0.5)
    threading.Thread(target=wait).start()
    (file,) = wait_until(lambda: list(tmp_path.glob("[0-9]*")))
    monkeypatch.undo()
    assert evaluate.map(["1"]) == [1]
    wait_until(lambda: failed.is_set() and has_ended(file.name))


def test_a_server_that_is_killed_is_replaced(evaluate):
    (before,) = evaluate.map([SERVER])
    os.kill(before, signal.SIGKILL)
    assert evaluate.map([SERVER]) != [before]


def test_a_function_that_cannot_load_gives_its_own_error():
    with pytest.raises(ModuleNotFoundError) as caught:
        Isolated(__import__, "absent", 1).map(["os"])
    assert caught.value.name == "absent"
