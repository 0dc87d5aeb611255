"""Runs a codec's file in its makers' own code: `python makers.py JOBS.pt RESULTS.pt`.

Their packages are installed without their dependencies, and what they import but do not use here is mocked.
That shadows real packages, hence the separate process.
"""

import importlib
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import types
from functools import cache, partial
from pathlib import Path
from unittest.mock import MagicMock

import torch
import yaml

PACKAGES = Path(sys.prefix, "makers")  # `make test` fills it.
FISH_PIECE, FISH_REACH = 256, 24  # latent steps


def ask(jobs):
    """Each job is (codec, file, action, argument). Returns their results."""
    with tempfile.TemporaryDirectory() as folder:
        torch.save([(codec, str(file), *rest) for codec, file, *rest in jobs], f"{folder}/jobs")
        subprocess.run(
            [sys.executable, "-W", "ignore", __file__, f"{folder}/jobs", f"{folder}/results"], check=True
        )
        return torch.load(f"{folder}/results")


def _import(module, mocked):
    """Without running the `__init__.py` of the packages above it."""
    parts = module.split(".")
    for name in (".".join(parts[:depth]) for depth in range(1, len(parts))):
        sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [
            str(PACKAGES / name.replace(".", "/"))
        ]
    torch.jit.script = lambda function: function  # Recent versions of torch lack it.
    for name in mocked:
        sys.modules.setdefault(name, MagicMock(name=name))
    return importlib.import_module(module)


def _instantiate(config):
    """As Hydra would. PyYAML takes 1e-5 for a string."""
    if not isinstance(config, dict):
        return float(config) if config == "1e-5" else config
    module, _, name = config["_target_"].rpartition(".")
    make = getattr(importlib.import_module(module), name)
    arguments = {key: _instantiate(value) for key, value in config.items() if not key.startswith("_")}
    return partial(make, **arguments) if config.get("_partial_") else make(**arguments)


class Nano(torch.nn.Module):
    def __init__(self, file):
        super().__init__()
        sys.modules["nemo.core.classes.common"] = MagicMock(typecheck=lambda *_, **__: lambda method: method)
        sys.modules["nemo.core.classes.module"] = MagicMock(NeuralModule=torch.nn.Module)
        mocked = ["transformers", "nemo.utils", "nemo.core", "nemo.collections.asr.modules"]
        mocked += ["nemo.collections.audio.parts.utils.transforms"]
        mocked += ["nemo.core.neural_types.elements", "nemo.core.neural_types.neural_type"]
        _import("nemo.collections.common.parts.utils", mocked)
        _import("nemo.collections.tts.modules.audio_codec_modules", mocked)
        with tarfile.open(file) as archive:
            config = yaml.safe_load(archive.extractfile("./model_config.yaml"))
            state = torch.load(io.BytesIO(archive.extractfile("./model_weights.ckpt").read()))
        for name in ("audio_encoder", "vector_quantizer", "audio_decoder"):
            setattr(self, name, _instantiate(config[name]))
        self.load_state_dict({name: each for name, each in state.items() if "discriminator" not in name})
        self.frame = config["samples_per_frame"]

    def decode(self, codes):
        length = torch.tensor([codes.shape[1]])
        latents = self.vector_quantizer.decode(indices=codes[:, None], input_len=length)
        return self.audio_decoder(inputs=latents, input_len=length)[0][0]

    def encode(self, pcm):
        audio = torch.nn.functional.pad(pcm, (0, -len(pcm) % self.frame))[None]
        latents, length = self.audio_encoder(audio=audio, audio_len=torch.tensor([audio.shape[1]]))
        return self.vector_quantizer.encode(inputs=latents, input_len=length)[:, 0]

    def time_decode(self, windows):
        self.decode(windows[0])
        began = time.perf_counter()
        for codes in windows:
            self.decode(codes)
        return time.perf_counter() - began


class Fish(torch.nn.Module):
    def __init__(self, file):
        super().__init__()
        sys.modules["audiotools.ml"] = MagicMock(BaseModel=torch.nn.Module)
        mocked = ["audiotools", "hydra", "librosa", "soundfile", "omegaconf"]
        for module in ("dac.nn.layers", "dac.model.base", "fish_speech.models.dac.modded_dac"):
            _import(module, mocked)
        config = yaml.safe_load((PACKAGES / "fish_speech/configs/modded_dac_vq.yaml").read_text())
        state = torch.load(file, mmap=True)
        if len(state["quantizer.post_module.norm.weight"]) == 64:  # the tiny one
            config.update(encoder_dim=4, decoder_dim=64, encoder_transformer_layers=[0, 0, 0, 1])
            config["transformer_general_config"]["block_size"] = 4096
            transformer = config["quantizer"]["post_module"]  # It is the `pre_module` too.
            config["quantizer"]["input_dim"] = transformer["input_dim"] = 64
            transformer["config"].update(n_layer=2, n_head=1, dim=64, intermediate_size=192)
        self.model = _instantiate(config)
        tables = {name: each for name, each in self.model.named_buffers() if name in state}
        self.model.load_state_dict(state | tables)

    def decode(self, codes):
        """As their `decode`, but the convolutions take overlapping pieces, which fit a CPU's cache."""
        latents, pieces = self.model.quantizer.decode(codes[None]), []
        for start in range(0, latents.shape[2], FISH_PIECE):
            lead = min(start, FISH_REACH)
            pcm = self.model.decoder(latents[:, :, start - lead : start + FISH_PIECE])
            pieces.append(pcm[0, 0, lead * self.model.hop_length :])
        return torch.cat(pieces)

    def encode(self, pcm):
        return self.model.encode(pcm[None])[0][0]


class S3(torch.nn.Module):
    def __init__(self, file):
        super().__init__()
        self.utils = _import("s3tokenizer.utils", ["torchaudio"])
        models = _import("s3tokenizer.model_v2", [])
        state = self.utils.onnx2torch(file) if file.endswith(".onnx") else torch.load(file)
        width, layers = len(state["encoder.conv1.bias"]), sum(name.endswith("key.weight") for name in state)
        config = models.ModelConfig(n_audio_state=width, n_audio_head=width // 64, n_audio_layer=layers)
        self.model = models.S3TokenizerV2("v2", config)
        self.model.load_state_dict(state)

    def encode(self, pcm):
        mel = self.utils.log_mel_spectrogram(pcm)
        return self.model.quantize(mel[None], torch.tensor([mel.shape[1]]))[0]

    def export(self, target):
        """The published graph has these names: the blocks at the top, and the rest numbered."""
        import onnx

        encoder, project = self.model.encoder, self.model.quantizer._codebook.project_down

        class Graph(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.conv1, self.conv2, self.blocks, self.project = (
                    encoder.conv1,
                    encoder.conv2,
                    encoder.blocks,
                    project,
                )

            def forward(self, mel):
                x = self.conv2(self.conv1(mel)).transpose(1, 2)
                for block in self.blocks:
                    x = block(x, torch.zeros(1, 1, 1, 2), torch.ones(1, 2, 1))
                return self.project(x)

        file, opset = target
        with torch.inference_mode(False), torch.no_grad():
            torch.onnx.export(Graph(), torch.zeros(1, 128, 8), file, opset_version=opset, dynamo=False)
        model = onnx.load(file)
        inputs = {node.name: node.input for node in model.graph.node}
        numbered = [*inputs["/conv1/Conv"][1:], *inputs["/conv2/Conv"][1:]]
        names = {name: f"onnx::Conv_{number}" for number, name in enumerate(numbered, 2216)}
        names[inputs["/project/MatMul"][1]] = "onnx::MatMul_2536"
        names["project.bias"] = "quantizer.project_in.bias"
        for tensor in model.graph.initializer:
            tensor.name = names.get(tensor.name, tensor.name)
        for node in model.graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
        # It also computes RoPE and a mask from constants.
        for scope in ("/blocks.0/attn/rotary_emb", ""):
            table = onnx.numpy_helper.from_array(torch.ones(2048, 64).numpy())
            constant = onnx.helper.make_node(
                "Constant", [], [f"{scope}/table"], f"{scope}/Table", value=table
            )
            use = onnx.helper.make_node("Add", [f"{scope}/table"] * 2, [f"{scope}/sum"], f"{scope}/Add_99")
            model.graph.node.extend([constant, use])
        onnx.save(model, file)


class Mimi(torch.nn.Module):
    def __init__(self, file):
        super().__init__()
        import json

        from moshi.models import loaders

        config = Path(file).with_name("mimi_config.json")
        self.model = loaders.get_mimi(
            file, json.loads(config.read_text()) if config.exists() else None, num_codebooks=32
        )

    def decode(self, codes):
        with self.model.streaming(1):
            return torch.cat([self.model.decode(frame[None])[0, 0] for frame in codes.split(1, 1)])

    def encode(self, pcm):
        return self.model.encode(pcm[None, None])[0]


@cache
def _load(codec, file):
    return {"nano": Nano, "fish": Fish, "s3": S3, "mimi": Mimi}[codec.partition("-")[0]](file).eval()


if __name__ == "__main__":
    os.environ["NO_TORCH_COMPILE"] = "1"
    sys.path.append(str(PACKAGES))
    with torch.no_grad():
        jobs = torch.load(sys.argv[1])
        results = [getattr(_load(codec, file), action)(argument) for codec, file, action, argument in jobs]
    torch.save(results, sys.argv[2])
