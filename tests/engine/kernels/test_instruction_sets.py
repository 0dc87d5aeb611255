"""The linear layers on instruction sets other than this machine's own.

ARM's run in QEMU. QEMU has no VNNI, so on a machine without it, older instructions stand in for it.
"""

import platform
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from support.linear_cases import (
    EXTRAS,
    STORAGES,
    assert_largest_sums_fit,
    assert_near,
    assert_rows_are_independent,
    layer_and_input,
)

from voxtick.engine.kernels.cpu.build import FLAGS
from voxtick.engine.kernels.cpu.packing import Layout, pack
from voxtick.engine.kernels.linear import TorchLinear

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs Linux on x86-64"
)


class Target(NamedTuple):
    flags: str
    needs: str | None  # a feature of this machine's, or else the emulator
    instruction: str  # that the build must use
    vnni: str | None = None  # the feature that has that instruction


TARGETS = {
    "AVX2": Target("-march=haswell", "avx2", "vpmaddubsw"),
    "AVX-VNNI": Target("-march=haswell -mavxvnni", "avx2", "{vex} vpdpbusd", "avx_vnni"),
    "AVX-512 VNNI": Target("-march=cascadelake", "avx512bw", "vpdpbusd", "avx512_vnni"),
    "ARM dot products": Target("-march=armv8.2-a+dotprod", None, "sdot"),
}


def machine_has(feature):
    return feature in Path("/proc/cpuinfo").read_text().split()


def spell_out_dot(instruction):
    """vpdpbusd adds to each 32-bit lane the products of its four unsigned bytes with four signed ones."""
    signed, unsigned, sums = instruction["signed"], instruction["unsigned"], instruction["sums"]
    a, b, c = spare = [name for n in range(6) if (name := f"{sums[:4]}{n}") not in instruction.groups()][:3]
    steps = [f"vmovups {name}, spare+{64 * index}(%rip)" for index, name in enumerate(spare)]
    source, broadcast, _ = signed.partition("{1to")
    steps += [f"{'vbroadcastss' if broadcast else 'vmovups'} {source}, {a}"]
    steps += [f"vpsllw $8, {a}, {b}", f"vpsraw $8, {b}, {b}"]  # the even bytes, widened to 16 bits
    steps += [f"vpsllw $8, {unsigned}, {c}", f"vpsrlw $8, {c}, {c}", f"vpmaddwd {b}, {c}, {b}"]
    steps += [f"vpsraw $8, {a}, {a}", f"vpsrlw $8, {unsigned}, {c}", f"vpmaddwd {a}, {c}, {a}"]  # the odd
    steps += [f"vpaddd {a}, {sums}, {sums}", f"vpaddd {b}, {sums}, {sums}"]
    steps += [f"vmovups spare+{64 * index}(%rip), {name}" for index, name in enumerate(spare)]
    return "\n".join(steps)


def build(target, program):
    compiler = "g++" if target.needs else "aarch64-linux-gnu-g++"
    flags = [flag.replace("-fopenmp", "-fopenmp-simd") for flag in FLAGS] + target.flags.split()
    source = Path(__file__).with_name("linear_server.cpp")
    assembly = subprocess.check_output([compiler, *flags, "-S", source, "-o", "-"], text=True)
    assert target.instruction in assembly
    if target.vnni and not machine_has(target.vnni):
        dot = r"(?:\{vex\} )?vpdpbusd\s+(?P<signed>.+), (?P<unsigned>%\w+), (?P<sums>%\w+)"
        assembly = re.sub(dot, spell_out_dot, assembly) + ".lcomm spare, 192\n"
    link = [compiler, *target.flags.split(), "-static", "-x", "assembler", "-", "-lstdc++", "-o", program]
    subprocess.run(link, input=assembly, text=True, check=True)


@pytest.fixture(scope="module", params=TARGETS)
def make(request, tmp_path_factory):
    target, program = TARGETS[request.param], tmp_path_factory.mktemp("kernels") / "linear_server"
    if target.needs and not machine_has(target.needs):
        pytest.skip(f"this machine has no {target.needs}")
    if not target.needs and not all(map(shutil.which, ["aarch64-linux-gnu-g++", "qemu-aarch64"])):
        pytest.skip("install g++-aarch64-linux-gnu and qemu-user")
    build(target, program)
    command = [program] if target.needs else ["qemu-aarch64", "-cpu", "neoverse-n1", program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def receive(count, dtype):
            return torch.frombuffer(bytearray(server.stdout.read(count * dtype.itemsize)), dtype=dtype)

        def apply(packed, x):
            sizes = torch.tensor([*packed[6:], len(x)], dtype=torch.int32)
            for part in (sizes, *packed[:5], torch.tensor([float(packed.eps)]), x):
                data = b"" if part is None else part.flatten().view(torch.uint8).numpy().tobytes()
                server.stdin.write(len(data).to_bytes(8, "little") + data)
            server.stdin.flush()
            return receive(len(x) * packed.groups * packed.outputs, torch.float32).view(len(x), -1)

        def make(weights, storage):
            packed = pack(weights, storage, layout, torch.Tensor.contiguous)
            return lambda x: apply(packed, x)

        layout = Layout(*receive(2, torch.int32).tolist())
        yield make


@pytest.mark.parametrize("storage", STORAGES)
def test_linear_layers(make, storage):
    shapes = [(1, 600, 9), (50, 7, 16), (7, 257, 50), (2, 64, 1), (5, 70, 20)]
    for shape, extras in zip(shapes, EXTRAS, strict=True):
        weights, x = layer_and_input(*shape, extras)
        assert_near(make(weights, storage)(x), TorchLinear(weights, storage)(x), storage)
    assert_rows_are_independent(make, storage)
    assert_largest_sums_fit(make, storage)
