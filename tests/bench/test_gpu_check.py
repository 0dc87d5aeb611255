"""`make gpu-check`, rehearsed on a CPU."""

import json
import os
import shutil
import subprocess
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from packaging.requirements import Requirement
from support.serving import environment, has_ended, wait_until

from voxtick.bench.gpu_check import cuda_tests, machine
from voxtick.bench.gpu_check.plan import CheckPlan
from voxtick.bench.gpu_check.processes import PartFailed, Runner
from voxtick.bench.gpu_check.profiles import summarize_trace
from voxtick.bench.gpu_check.report import CheckReport
from voxtick.cli.gpu_check import app
from voxtick.common.errors import VoxtickError

ROOT = Path(__file__).parents[2]
ON_GPU = CheckPlan("model", "cuda", {}, [], [1], [], [], seconds=1, minutes=8)
# moshi-server's script is not ours to ship. This has its `init`, and speaks one frame for each text.
BASELINE = """
from voxtick.engine.interface.slots import Flag

class init:
    def __init__(self, slots, settings): pass
    def step(self, updates, pcm, flags, codes): flags[:] = (Flag.HAS_PCM | Flag.IS_EOS).value
"""


def bare_python(home):
    """It has links to the run-time packages and pytest, and to nothing else."""
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/*/site-packages")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = project["project"]["dependencies"]
    replaced = {each["name"]: each["requires-dist"] for each in project["tool"]["uv"]["dependency-metadata"]}
    waiting, seen = [Requirement(each) for each in [*wanted, "pytest"]], set()
    while waiting:
        package = distribution((needed := waiting.pop()).name)
        if (key := (package.name, *needed.extras)) in seen:
            continue
        seen.add(key)
        for top in {line.split("/")[0].split(",")[0] for line in package.read_text("RECORD").splitlines()}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
        for each in map(Requirement, replaced.get(package.name, package.requires or [])):
            if not each.marker or any(each.marker.evaluate({"extra": x}) for x in ["", *needed.extras]):
                waiting.append(each)
    assert not [*site.glob("*xdist*"), *site.glob("*pytest_timeout*"), *site.glob("*voxtick*")]
    return home / "bin" / "python"


@pytest.mark.timeout(900)
def test_every_part_runs_from_a_bare_checkout(tmp_path):
    junk = shutil.ignore_patterns(".*", "build", "client", "*.egg-info", "gpu-check.*")
    checkout = shutil.copytree(ROOT, tmp_path / "any name", ignore=junk)
    (checkout / "tts.py").write_text(BASELINE)
    options = "--device cpu --size tiny --n-q 2 --batch-sizes 2 --frames 2 --words 10 --streams 1 --seconds 1"
    options += " --long-streams 1 --minutes 30"  # so that a busy machine meets no time limit
    command = ["make", "gpu-check", f"PYTHON={bare_python(tmp_path / 'bare')}", "BASELINE=tts.py"]
    clean = {name: value for name, value in environment().items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [*command, f"ARGS={options}"], cwd=checkout, env=clean, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr

    report, logs = (checkout / "gpu-check.md").read_text(), checkout / "gpu-check.logs"
    parts = [line.split(" | ")[0].removeprefix("| ") for line in report.split("\n\n")[1].splitlines()[2:]]
    assert parts == [
        *("Machine", "Checkpoint", "CUDA tests", "Sweep, 2 slots, beside the baseline", "Server"),
        *("Short turns, 1 streams", "Turns that fill the ring, 1 streams", "Plot"),
    ]
    assert "## Profiles" in report
    rows = json.loads((logs / "sweep.json").read_text())["results"]
    assert [row["engine"] for row in rows if row["audio_per_second"] > 0] == ["voxtick", "moshi-server"]
    (level,) = json.loads((logs / "long-1.json").read_text())["levels"]
    assert level["clean"] + level["stuttered"] == level["measured"] > 0
    assert "test_graphs.py" in (logs / "tests-0.jsonl").read_text()
    assert (checkout / "gpu-check.png").stat().st_size > 1000
    assert not (checkout / ".venv").exists()


def test_a_part_that_fails_or_hangs_is_on_disk_at_once_and_the_next_one_runs(tmp_path):
    runner, report = Runner(tmp_path, 600, os.environ), CheckReport(tmp_path / "report.md")
    with report.part("crash"), runner.start("crash", ["-c", "exit('no luck')"]) as child:
        runner.finish(child, 60)
    # As a server's worker does, the grandchild leaves the process group.
    hang = (
        "import subprocess as s; p = s.Popen(['sleep', '99'], start_new_session=True); print(p.pid); p.wait()"
    )
    with report.part("hang"), runner.start("hang", ["-u", "-c", hang]) as child:
        (grandchild,) = wait_until(lambda: child.output.splitlines()[1:])
        so_far = report.file.read_text()
        runner.finish(child, 0.01)
    assert "FAILED: exit status 1: no luck" in so_far and "running" in so_far
    assert child.has_ended and has_ended(grandchild)
    assert report.parts[-1].outcome == "FAILED: it was stopped at its time limit"

    late = Runner(tmp_path, 0.2, os.environ)
    for extra in (False, True):
        with report.part("late", extra), late.start("late", ["-c", "import time; time.sleep(99)"]) as child:
            late.finish(child, 60)
        assert "the run's time was up" in report.parts[-1].outcome
    assert [part.passed for part in report.parts] == [False, False, False, True]


def test_shards_share_the_tests_and_report_a_failure_and_a_file_that_cannot_import(tmp_path, monkeypatch):
    monkeypatch.setattr(cuda_tests, "cores", lambda: 4)
    mark = "pytest.mark." + "cuda"  # In one piece, it would make this a file of CUDA tests.
    (tmp_path / "test_broken.py").write_text(f"import absent  # {mark}")
    (tmp_path / "test_some.py").write_text(
        f"import pytest\n@{mark}\n@pytest.mark.parametrize('n', range(4))\n"
        "def test_small(n): assert n < 3\ndef test_other(): assert False"
    )
    runner, report = Runner(tmp_path, 600, os.environ), CheckReport(tmp_path / "report.md")
    with cuda_tests.start_tests(ON_GPU, runner, tmp_path) as shards:
        runner.wait(lambda: cuda_tests.tests_have_ended(shards, report), 60)
    assert len(shards) == 2
    with pytest.raises(PartFailed, match="3 passed, 2 failed, 0 skipped"):
        cuda_tests.judge_tests(ON_GPU, shards)
    assert all(text in report.file.read_text() for text in ("assert 3 < 3", "No module named 'absent'"))


def test_only_the_tuned_path_passes():
    ON_GPU.check_path({"path": "Triton kernels in graphs", "degraded": None})
    for path, degraded in [("Triton kernels", None), ("Triton kernels in graphs", "a kernel is wrong")]:
        with pytest.raises(PartFailed, match=f"fell back to {path}: {degraded or 'not'}"):
            ON_GPU.check_path({"path": path, "degraded": degraded})


@pytest.mark.parametrize(
    ("capability", "triton", "builds"),
    [((9, 0), "3.5.1", True), ((10, 3), "3.5.1", False), ((12, 1), "3.6.0", True)],
)
def test_a_card_that_triton_cannot_build_for_is_named(capability, triton, builds, monkeypatch):
    card, device = SimpleNamespace(name="Card", total_memory=80 * 2**30), torch.device("cuda")
    card.major, card.minor = capability
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(machine, "version", lambda name: triton)
    monkeypatch.delenv("TRITON_PTXAS_PATH", raising=False)
    assert dict(machine.describe(device))["GPU"] == f"Card, sm_{card.major}{card.minor}, 80 GiB"
    assert any("cannot build" in fault for fault in machine.faults(device)) != builds


def test_a_profile_sums_the_time_of_each_gpu_kernel(tmp_path):
    events = [("kernel", "a", 500), ("kernel", "b", 3000), ("kernel", "a", 500), ("cpu_op", "c", 9000)]
    events = [dict(zip(("cat", "name", "dur"), each, strict=True)) for each in events]
    (file := tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    assert summarize_trace(file).splitlines()[2:] == [
        "| `b` | 1 | 3.00 | 75.0% |",
        "| `a` | 2 | 1.00 | 25.0% |",
        "| All | 3 | 4.00 |  |",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--parts swep", "--parts takes"),
        ("--size huge", "--size is one of"),
        ("--batch-sizes 0", "--batch-sizes takes"),
        ("--streams many", "--streams takes"),
    ],
)
def test_a_bad_option_is_refused_before_anything_starts(options, message, tmp_path):
    with pytest.raises(VoxtickError, match=message):
        app(["--device", "cpu", "--out", str(tmp_path), *options.split()], standalone_mode=False)
    assert not list(tmp_path.iterdir())
