import gc
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache

# moshi is the oracle here, and compiling it would take longer than running it.
os.environ["NO_TORCH_COMPILE"] = "1"
# Test files run side by side, and torch's threads spin when they have to share a core.
os.environ["OMP_NUM_THREADS"] = "1"
# Huge pages halve the time that the system spends on large, short-lived tensors.
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"

import pytest
from support import forking, quick

from voxtick.cli.options.shared import has_gpu

# Without bytecode, each of pytest's processes would compile the source, the tests and the plugins anew.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Without a GPU, Triton's kernels run in its interpreter.
if not has_gpu():
    os.environ["TRITON_INTERPRET"] = "1"

# `make gpu-check` has pytest alone, so this file needs no other package of the extra `dev`. It imports no
# model either, since the process that only hands out the tests would wait seconds for that.
with suppress(ModuleNotFoundError):
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    settings.load_profile("seeded")

BUILD_KERNELS = "from voxtick.engine.kernels.cpu.build import library; library()"
# Eight codebooks keep every kind of depth step, shared weights included, at a quarter of the time.
EIGHT_CODEBOOKS = {
    "n_q": 8,
    "dep_q": 8,
    "delays": [0, 0] + [2] * 7,
    "depformer_weights_per_step_schedule": [0, 1, 2, 3, 4, 4, 5, 5],
}


@pytest.fixture
def offline_hub(tmp_path, monkeypatch):
    """The folder of the Hub's cache, which is empty."""
    import huggingface_hub.utils

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    # The client keeps its HTTP session, so later tests would otherwise be offline too, or this one online.
    utils = huggingface_hub.utils
    reset = utils.reset_sessions if huggingface_hub.__version__.startswith("0.") else utils.close_session
    reset()
    yield tmp_path
    reset()


@pytest.fixture(scope="session")
def make_checkpoint(tmp_path_factory):
    from voxtick.bench.synthetic import write_checkpoint

    forking.skip_initializing_absent_weights()

    def make(**changes):
        folder = tmp_path_factory.mktemp("checkpoint")
        write_checkpoint(folder, "tiny", **EIGHT_CODEBOOKS | changes)
        return folder

    return make


@pytest.fixture(scope="session")
def checkpoint(make_checkpoint):
    """Its rings hold 48 steps and 20 frames, so ordinary utterances wrap both."""
    return make_checkpoint()


@pytest.fixture(scope="session")
def undistilled(make_checkpoint):
    return make_checkpoint(distilled=False)


@pytest.fixture(scope="session")
def cloning(make_checkpoint):
    """Its voices are prefixes of 12, 28, 44 and 60 frames, so the longest wraps the ring on its own."""
    from voxtick.bench.shapes import PREFIX_MODEL

    return make_checkpoint(**PREFIX_MODEL)


@pytest.fixture(scope="session")
def codec_file(tmp_path_factory):
    from support import coding

    from voxtick.bench.synthetic_codecs import write_codec

    return cache(lambda name: write_codec(tmp_path_factory.mktemp("codec"), name, coding.SIZE))


@pytest.fixture(scope="session")
def codec_named(codec_file):
    from voxtick.engine import codecs

    return cache(lambda name: codecs.load(codec_file(name), "cpu"))


@pytest.fixture(scope="session")
def piper_server():
    from support.serving import running_server

    with running_server() as server:
        yield server


@pytest.fixture(scope="session")
def hum_server():
    from support.serving import running_server

    with running_server("--model", "hum", "--slots", "auto", own_children=True) as server:
        yield server


def pytest_addoption(parser, pluginmanager):
    parser.addoption("--quick", action="store_true", help="Skip slow tests, and those of any model but hum.")
    if not pluginmanager.has_plugin("timeout"):
        parser.addini("timeout", "Unused without pytest-timeout.")


def pytest_configure(config):
    gc.set_threshold(20_000)  # The libraries' imports make a million objects, and almost no garbage.
    if config.getoption("quick"):
        quick.turn_on()
    if not hasattr(config, "workerinput"):
        config.add_cleanup((stack := ExitStack()).close)
        stack.enter_context(forking.template_for_this_run())
        if config.getoption("numprocesses", None) and not quick.is_on():
            from support.serving import environment

            # Both go on while the workers start. With a cold cache, each would build the kernels for itself.
            forking.start_template(environment())
            stack.enter_context(subprocess.Popen([sys.executable, "-c", BUILD_KERNELS]))
    if not config.pluginmanager.has_plugin("timeout"):
        config.addinivalue_line("markers", "timeout: unused without pytest-timeout")


def pytest_collection_modifyitems(items):
    """Long files come first, so that no core is left with one at the end.

    Those that mostly wait are spread among those that compute, so that both cores always have work.
    """
    longest = """speech failures playground parity graphs capacity gpu_check kernels load codec_parity
    lifecycle codec_streams model_api native_socket moshi_routes codec_serving fuzz cli independence
    connections packaging deploy memory cloning warm_up service instruction_sets piper lead_in scheduler
    kokoro sockets"""
    rank = {f"test_{name}": index for index, name in enumerate(longest.split())}
    items.sort(key=lambda item: rank.get(item.path.stem, len(rank)))
    gc.freeze()  # Every full collection would walk all the libraries that the tests have imported.


def pytest_runtest_setup(item):
    if os.environ.get("TRITON_INTERPRET") and "triton" in sys.modules:
        from support.tracing import speed_up_the_interpreter

        speed_up_the_interpreter()
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA GPU")
    if item.get_closest_marker("slow") and quick.is_on():
        pytest.skip("it is too slow for a quick run")
    if item.get_closest_marker("soak") and not os.environ.get("VOXTICK_TEST_SOAK"):
        pytest.skip("run make soak")
    if item.get_closest_marker("real_weights") and not os.environ.get("VOXTICK_TEST_REAL_WEIGHTS"):
        pytest.skip("set VOXTICK_TEST_REAL_WEIGHTS=1 to download Kyutai's 4 GB checkpoint")
