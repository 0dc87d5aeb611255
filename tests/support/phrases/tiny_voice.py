"""A Piper voice of a few operators, in the shape of a real one."""

import json

import numpy as np
import onnx
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP

# Each symbol lasts one frame. A speaker shifts the latent, and has a level of its own.
TINY = """
<ir_version: 8, opset_import: ["" : 15]>
tiny (int64[1, N] input, int64[1] input_lengths, float[3] scales, int64[1] sid) => (float[1, 1, T] output) {{
    symbols = Gather(embedding, input)
    mean = Transpose<perm = [0, 2, 1]>(symbols)
    chance = ReduceMax<axes = [1]>(mean)
    short = Sigmoid(chance)
    durations = Ceil(short)
    noise = RandomNormalLike(mean)
    latent = Add(mean, noise)
    shift = Gather(shifts, sid)
    shifted = Add(latent, shift)
    mixed = {flow}(shifted)
    flowed = Conv<kernel_shape = [5], dilations = [2], pads = [4, 4]>(mixed, flow)
    wide = ConvTranspose<kernel_shape = [512], strides = [256], pads = [128, 128]>(flowed, up)
    sound = {vocoder}(wide)
    level = Gather(levels, sid)
    output = Mul(sound, level)
}}"""
SPEAKERS = {"ann": 0, "0": 1, "b#b": 2}


def write_voice(folder, name="trio", flow="Tanh", vocoder="Tanh", graph=TINY, **changes):
    model, random = (
        onnx.parser.parse_model(graph.format(flow=flow, vocoder=vocoder)),
        np.random.default_rng(0),
    )
    shapes = {"embedding": (256, 2), "shifts": (3, 2, 1), "flow": (2, 2, 5), "up": (2, 1, 512)}
    weights = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    weights["levels"] = np.array([0.5, 0.05, 0.2], np.float32).reshape(3, 1, 1)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in weights.items()
    )
    onnx.save(model, file := folder / f"{name}.onnx")
    settings = {"audio": {"sample_rate": 22_050}, "espeak": {"voice": "en-us"}, "num_symbols": 256}
    settings |= {"num_speakers": 3, "speaker_id_map": SPEAKERS, "phoneme_id_map": DEFAULT_PHONEME_ID_MAP}
    (folder / f"{name}.onnx.json").write_text(json.dumps(settings | changes))
    return file
