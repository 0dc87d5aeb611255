"""The settings that a worker process gives itself."""

import os
import subprocess
import sys

import pytest

# The worker's own imports come first, as in a real start. Of torch, only its OpenMP is loaded.
START = """
import ctypes, importlib.util, pathlib
from voxtick.engine.serving.worker import become_child
become_child()
torch = pathlib.Path(importlib.util.find_spec("torch").origin).parent
ctypes.CDLL(str(next(torch.parent.glob("torch*/**/libgomp*.so*"))))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU's OpenMP")
@pytest.mark.parametrize(
    ("given", "spins"), [({}, 2000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_a_workers_threads_spin_briefly_unless_the_user_says_otherwise(given, spins):
    others = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment = others | given | {"OMP_DISPLAY_ENV": "verbose"}
    done = subprocess.run([sys.executable, "-c", START], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr
